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

/// What the running launch was last refused.
#[derive(Clone, Copy)]
pub enum Refused {
    Nothing,
    ThisSize,
    AnotherSize,
}

/// How the heap stood a moment ago.
#[derive(Clone, Copy, Default)]
pub struct PageStats {
    pub free: u32,
    /// Taken pages that are not gaps.
    pub used: u32,
    /// No page from this one on is the heap's.
    pub end: u32,
    /// The low bits of the pages ever claimed and released.
    pub claimed: u32,
    pub released: u32,
    pub idle: Idle,
    /// Whether this launch, or a later one, has seen few slabs idle.
    was_tidy: bool,
    /// The pages claimed since then.
    claimed_since_tidy: u32,
    /// Whether this launch has freed blocks.
    is_freeing: bool,
    pub rover: Rover,
    pub roots: Roots,
}

impl PageStats {
    /// The pages that the heap has now, which is what its thresholds are shares of.
    #[inline(always)]
    pub fn pages(self) -> u32 {
        self.free + self.used
    }

    /// Whether no room came, went or moved between two looks.
    #[inline(always)]
    pub fn is_like(self, earlier: Self) -> bool {
        (self.claimed, self.released, self.free, self.roots)
            == (
                earlier.claimed,
                earlier.released,
                earlier.free,
                earlier.roots,
            )
    }

    #[inline(always)]
    pub fn has_idle_holes(self, pages: u32) -> bool {
        self.idle.hole_pages() > policy::idle_holes(self.used, pages)
    }

    /// Whether there are many half-free slabs that seem unlikely to retire. Those that a launch
    /// has made itself mostly do, unless the heap is aged, so they get some time.
    #[inline(always)]
    pub fn has_idle_slabs(self, pages: u32) -> bool {
        let has_grace = self.was_tidy
            && self.trusts_slabs(pages)
            && self.claimed_since_tidy < policy::grace_pages(self.used, pages);
        !self.is_tidy(pages) && !has_grace
    }

    #[inline(always)]
    fn is_tidy(self, pages: u32) -> bool {
        let idle = self.idle.half_free_pages();
        let is_in_step = self.was_tidy
            && self.trusts_slabs(pages)
            && policy::may_be_passing(idle, self.used.saturating_sub(idle), pages);
        idle <= policy::idle_slabs(pages) || is_in_step
    }

    /// How many collisions a request puts up with before it is refused, in a launch that was
    /// `refused` before, perhaps for another size.
    #[inline(always)]
    pub fn patience(self, pages: u32, refused: Refused) -> u32 {
        let room = self.free + self.idle.hole_pages() + self.idle.half_free_pages();
        let is_full =
            policy::is_scarce(room, pages) && !(self.roots.admit(Tree::Slabs, Key::ANY) && 1 != 0);
        match refused {
            Refused::AnotherSize if policy::is_scarce_for_many_sizes(room, pages) => {
                policy::PATIENCE
            }
            Refused::ThisSize if is_full => policy::PATIENCE,
            _ if is_full && !(self.roots.has_any_to_reclaim() && 1 != 0) => 1000,
            _ => u32::MAX,
        }
    }

    /// Whether there is room that should be used before any new page.
    #[inline(always)]
    pub fn has_idle_room(self) -> bool {
        self.has_idle_slabs(self.pages())
            || self.has_idle_holes(self.pages()) && !self.may_pass_over_holes()
    }

    /// Whether the launch frees as it goes, and the holes that it would pass over are few.
    #[inline(always)]
    pub fn may_pass_over_holes(self) -> bool {
        self.is_freeing && policy::are_holes_few(self.idle.hole_pages(), self.free)
    }

    /// Whether new slabs are likely to retire.
    #[inline(always)]
    pub fn trusts_slabs(self, pages: u32) -> bool {
        !self.is_aged(pages) || self.may_pass_over_holes()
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

    /// The pages that are not gaps.
    #[inline(always)]
    pub fn owned(self) -> u32 {
        self.geometry().pages - self.0.load(global::GAPS, Relaxed) as u32
    }

    /// The page after the last that may be the heap's.
    #[inline(always)]
    pub fn end(self) -> u32 {
        self.geometry().pages - self.0.load(global::TAIL, Relaxed) as u32
    }

    /// The free pages and the roots, if nothing is left to reclaim, no hole admits `shortest`, the
    /// heap cannot grow, no claim is under way and no room moved while it looked.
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
        let owned = self.owned();
        if self.0.descriptor().grows() && owned < self.geometry().pages {
            return None;
        }
        self.0.fence(AcqRel);
        let free = owned.saturating_sub(claimed.wrapping_sub(released));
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
        let (claimed, owned, end) = (load(global::CLAIMED) as u32, self.owned(), self.end());
        let (released, idle) = (self.released() as u32, self.idle());
        let (tidy, launch) = (load(global::LAST_TIDY), self.0.launch_id());
        let is_freeing = load(global::LAST_FREEING) == launch.into();
        let used = ((claimed.wrapping_sub(released) as i32).max(0) as u32).min(owned);
        PageStats {
            free: owned - used,
            used,
            end,
            claimed,
            released,
            idle,
            was_tidy: (tidy as u32).wrapping_sub(launch) as i32 >= 0,
            claimed_since_tidy: (claimed.wrapping_sub((tidy >> 32) as u32) as i32).max(0) as u32,
            is_freeing,
            rover,
            roots,
        }
    }

    /// Remembers that the launch has freed a block.
    #[inline(always)]
    pub fn note_free(self) {
        let launch = self.0.launch_id().into();
        if self.0.load(global::LAST_FREEING, Relaxed) < launch {
            self.0.post(global::LAST_FREEING, Update::Max(launch));
        }
    }

    /// Remembers that the launch has seen few slabs idle, if `stats` show that.
    #[inline(always)]
    pub fn note_if_tidy(self, stats: PageStats) {
        let pages = stats.pages();
        let is_news = !stats.was_tidy
            || stats.claimed_since_tidy > policy::grace_pages(stats.used, pages) / 4;
        if is_news && stats.is_tidy(pages) {
            let tidy = u64::from(stats.claimed) << 32 | u64::from(self.0.launch_id());
            self.0.store(global::LAST_TIDY, tidy, Relaxed);
        }
    }

    #[inline(always)]
    pub fn refused(self, size: u32) -> Refused {
        let last = self.0.load(global::LAST_EXHAUSTED, Relaxed);
        match (
            last as u32 == !self.0.launch_id(),
            (last >> 32) as u32 == size,
        ) {
            (false, _) => Refused::Nothing,
            (true, true) => Refused::ThisSize,
            (true, false) => Refused::AnotherSize,
        }
    }

    /// Remembers that the launch was refused a request of `size`.
    #[inline(always)]
    pub fn note_refusal(self, size: u32) {
        let exhausted = u64::from(size) << 32 | u64::from(!self.0.launch_id());
        self.0
            .fetch(global::LAST_EXHAUSTED, Update::Swap(exhausted), Relaxed);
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
