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
    /// No page from this one on is the heap's.
    pub end: u32,
    /// Gaps that the heap counts on having filled.
    pub credit: u32,
    /// The low bits of the pages ever claimed and released.
    pub claimed: u32,
    pub released: u32,
    pub idle: Idle,
    /// The pages claimed since this launch last saw few slabs idle, if it has.
    pub(super) claimed_since_tidy: Option<u32>,
    /// Whether this launch has freed blocks.
    pub is_freeing: bool,
    pub rover: Rover,
    pub roots: Roots,
}

impl PageStats {
    /// The pages that are not gaps.
    #[inline(always)]
    pub fn owned(self) -> u32 {
        self.free + self.used
    }

    /// The heap's size for policy, which is what thresholds are shares of. A growing heap acts as
    /// a fixed one that has some more free pages.
    #[inline(always)]
    pub fn pages(self) -> u32 {
        self.room() + self.used
    }

    /// The free pages, likewise.
    #[inline(always)]
    pub fn room(self) -> u32 {
        self.free + self.credit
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
        let (tidy, freeing) = (
            self.recall(global::LAST_TIDY),
            self.recall(global::LAST_FREEING),
        );
        // The counts wrap, and are not read at one moment.
        let claimed_since = |earlier: u32| (claimed.wrapping_sub(earlier) as i32).max(0) as u32;
        let used = claimed_since(released).min(owned);
        PageStats {
            free: owned - used,
            used,
            end,
            credit: (load(global::CREDIT) as u32).min(self.geometry().pages - owned),
            claimed,
            released,
            idle,
            claimed_since_tidy: tidy.map(claimed_since),
            is_freeing: freeing.is_some(),
            rover,
            roots,
        }
    }

    /// False while any slab has a freed slot, since the counts miss slabs that are under half free.
    #[inline(never)]
    pub fn is_nearly_full(self) -> bool {
        let stats = self.stats();
        stats.room_and_idle() < stats.pages() / policy::STARVED_PART
            && !stats.roots.admit(Tree::Slabs, Key::ANY)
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
