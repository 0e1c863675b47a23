//! The counts that tell how full the heap is.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::{Pages, Rover};
use crate::layout::global::{self, STRIPES};
use crate::layout::{Page, Tree, Word, bits};
use crate::platform::{Platform, Update};
use crate::policy;
use crate::summary::{Key, Roots};

/// Unused room in pages that are taken, as two signed counts that add up as one word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Idle(pub u64);

impl Idle {
    /// So many of [`policy::PARTS_OF_A_PAGE`] in holes.
    #[inline(always)]
    pub fn in_holes(parts: u32) -> Self {
        Self(parts.into())
    }

    #[inline(always)]
    pub fn in_half_free_slabs(pages: u32) -> Self {
        Self(u64::from(pages) << 32)
    }

    #[inline(always)]
    pub fn hole_pages(self) -> u32 {
        (self.0 as i32).max(0) as u32 / policy::PARTS_OF_A_PAGE
    }

    #[inline(always)]
    pub fn half_free_pages(self) -> u32 {
        ((self.0 >> 32) as i32).max(0) as u32
    }
}

/// How the heap stood a moment ago.
#[derive(Clone, Copy)]
pub struct PageStats {
    pub free: u32,
    /// Taken pages that are not gaps.
    pub used: u32,
    /// The low bits of the pages ever claimed and released.
    pub claimed: u32,
    pub released: u32,
    pub idle: Idle,
    /// Whether this launch, or a later one, has seen few slabs idle.
    pub was_tidy: bool,
    pub rover: Rover,
    pub roots: Roots,
}

impl PageStats {
    /// Like no heap that has ever been short of room.
    pub const NONE: Self = Self {
        free: 0,
        used: 0,
        claimed: 0,
        released: 0,
        idle: Idle(0),
        was_tidy: false,
        rover: Rover(0),
        roots: Roots(u64::MAX),
    };

    /// Whether no room came, went or moved between two looks.
    #[inline(always)]
    pub fn is_like(self, earlier: Self) -> bool {
        (self.claimed, self.released, self.roots)
            == (earlier.claimed, earlier.released, earlier.roots)
    }

    #[inline(always)]
    pub fn has_idle_holes(self, pages: u32) -> bool {
        self.idle.hole_pages() > policy::idle_holes(self.used, pages)
    }

    /// Whether there are many half-free slabs that seem unlikely to retire. Those that a launch
    /// has made itself mostly do, unless the heap is aged.
    #[inline(always)]
    pub fn has_idle_slabs(self, pages: u32) -> bool {
        let idle = self.idle.half_free_pages();
        let may_retire = self.was_tidy
            && (0 != 0 || !self.is_aged(pages))
            && policy::may_be_passing(idle, self.used.saturating_sub(idle), pages);
        idle > policy::idle_slabs(pages) && !may_retire
    }

    /// Whether blocks have outlived their neighbours, as new ones may too.
    #[inline(always)]
    pub fn is_aged(self, pages: u32) -> bool {
        self.idle.hole_pages() > policy::aged_holes(self.used, pages)
    }
}

impl<P: Platform> Pages<P> {
    #[inline(always)]
    fn sum(self, word: impl Fn(u32) -> Word) -> u64 {
        (0..STRIPES).fold(0, |sum: u64, stripe| {
            sum.wrapping_add(self.0.load(word(stripe), Relaxed))
        })
    }

    /// Pages ever released. Each stripe only grows, so the sum is one that held during the call.
    #[inline(always)]
    pub(super) fn released(self) -> u64 {
        self.sum(global::released)
    }

    /// The free pages and the roots, if nothing is left to reclaim, no hole admits `shortest`, no
    /// claim is under way and no room moved while it looked.
    #[inline(always)]
    pub fn settled_room(self, shortest: Key) -> Option<(u32, Roots)> {
        // Each acquire pairs with a release that follows a move of room into what is read next.
        let roots = self.0.load(global::ROOTS, Acquire);
        if Roots(roots).has_any_to_reclaim() || Roots(roots).admit(Tree::Holes, shortest) {
            return None;
        }
        let (released, claimed) = (
            self.released() as u32,
            self.0.load(global::CLAIMED, Relaxed) as u32,
        );
        let is_idle = Rover(self.0.load(global::ROVER, Relaxed)).claims() == 0;
        self.0.fence(AcqRel);
        let free = self
            .geometry()
            .pages
            .saturating_sub(claimed.wrapping_sub(released));
        ((is_idle | (free == 0)) && self.0.load(global::ROOTS, Relaxed) == roots)
            .then_some((free, Roots(roots)))
    }

    #[inline(always)]
    pub fn idle(self) -> Idle {
        Idle(self.sum(global::idle))
    }

    /// All its loads are in flight together.
    #[inline(always)]
    pub fn stats(self) -> PageStats {
        let load = |word| self.0.load(word, Relaxed);
        let (rover, roots) = (Rover(load(global::ROVER)), Roots(load(global::ROOTS)));
        let (claimed, gaps) = (load(global::CLAIMED) as u32, load(global::GAPS) as u32);
        let (released, idle) = (self.released() as u32, self.idle());
        let tidy_launch = load(global::TIDY_LAUNCH) as u32;
        let taken = (claimed.wrapping_sub(released) as i32).max(0) as u32;
        PageStats {
            free: self.geometry().pages.saturating_sub(taken),
            used: taken.saturating_sub(gaps),
            claimed,
            released,
            idle,
            was_tidy: tidy_launch.wrapping_sub(self.0.launch_id()) as i32 >= 0,
            rover,
            roots,
        }
    }

    /// Remembers that the launch has seen few slabs idle, if `stats` show that.
    #[inline(always)]
    pub fn note_if_tidy(self, stats: PageStats) {
        let is_tidy = stats.idle.half_free_pages() <= policy::idle_slabs(self.geometry().pages);
        if is_tidy && !stats.was_tidy {
            self.0
                .store(global::TIDY_LAUNCH, self.0.launch_id().into(), Relaxed);
        }
    }

    /// Counts a change to the idle room of the slab or mixed page at `page`.
    #[inline(always)]
    pub fn count_idle(self, page: Page, before: Idle, after: Idle) {
        if before != after {
            let change = Update::Add(after.0.wrapping_sub(before.0));
            self.0
                .post(global::idle(bits::scatter(page.0) >> 8), change);
        }
    }
}
