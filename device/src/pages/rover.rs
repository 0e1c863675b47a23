//! The rover: a counter that gives each claim of pages a different place to try.
//!
//! It packs an empty heap without gaps, with one add for each claim. It is only a hint.

use core::sync::atomic::Ordering::{Relaxed, Release};

use super::{PageStats, Pages};
use crate::layout::bits::{Field, minus};
use crate::layout::global;
use crate::platform::{Platform, Update};
use crate::policy;

/// More than any GPU has resident threads.
const CLAIMS: Field = Field::first(20);
/// The pages released by the last rewind, in coarse units, wrapping.
const MARK: Field = CLAIMS.then(18);
/// On top, so that it wraps without harm.
const PLACE: Field = MARK.then(26);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rover(pub u64);

impl Rover {
    /// Claims under way. Each may hold pages that it will give back.
    #[inline(always)]
    pub fn claims(self) -> u32 {
        CLAIMS.get(self.0)
    }

    #[inline(always)]
    pub fn place(self) -> u32 {
        PLACE.get(self.0)
    }
}

impl<P: Platform> Pages<P> {
    /// A mark's unit, as a power of two: fine enough for a heap that has mapped little of its range.
    #[inline(always)]
    fn mark_shift(self) -> u32 {
        ((self.geometry().pages / 1024) | 1).ilog2().min(6)
    }

    #[inline(always)]
    fn mark(self, stats: PageStats) -> u32 {
        stats.released >> self.mark_shift() & MARK.most()
    }

    /// About how many pages have been released since the rover was last at page 0.
    #[inline(always)]
    pub(super) fn released_since_rewind(self, stats: PageStats, rover: Rover) -> u32 {
        match self.mark(stats).wrapping_sub(MARK.get(rover.0)) & MARK.most() {
            // The rover's mark is newer than the counts.
            since if since > MARK.most() / 2 => 0,
            since => since << self.mark_shift(),
        }
    }

    /// Sends the rover back to page 0 if that is due, and returns it as it was last seen.
    #[inline(always)]
    pub(super) fn rewind(self, stats: PageStats) -> Rover {
        let (pages, mut rover) = (stats.end, stats.rover);
        let mut is_empty = rover.claims() == 0 && stats.used == 0;
        for _ in 0..policy::ROVER_TURNS {
            let since = self.released_since_rewind(stats, rover);
            let passed = rover.place().min(pages);
            let is_due = (!stats.is_aged() || stats.is_lavish())
                && policy::is_rewind_due(passed, since, stats.used, pages);
            if !(is_due || is_empty && passed != 0) {
                break;
            }
            let rewound = rover.0 & CLAIMS.mask() | MARK.of(self.mark(stats));
            let seen = self
                .0
                .compare_swap(global::ROVER, rover.0, rewound, Relaxed);
            if seen == rover.0 {
                return Rover(rewound);
            }
            (rover, is_empty) = (Rover(seen), false);
        }
        rover
    }

    /// Sends the rover to pages that are new, unless it will come to them from those below `end`.
    #[inline(always)]
    pub fn lead_rover_to(self, first: u32, end: u32) {
        let place = Rover(self.0.load(global::ROVER, Relaxed)).place();
        if place >= end || first < end {
            let change = PLACE.of(first.wrapping_sub(place) & PLACE.most());
            self.0.post(global::ROVER, Update::Add(change));
        }
    }

    /// Starts a claim, moves the rover on by `pages`, and returns it as it stood.
    #[inline(always)]
    pub fn begin_claim(self, pages: u32) -> Rover {
        self.add_to_rover(CLAIMS.of(1), pages)
    }

    /// Moves the rover on again.
    #[inline(always)]
    pub fn rove(self, pages: u32) -> Rover {
        self.add_to_rover(0, pages)
    }

    #[inline(always)]
    fn add_to_rover(self, claims: u64, pages: u32) -> Rover {
        let change = claims | PLACE.of(pages.min(self.geometry().pages));
        Rover(self.0.fetch(global::ROVER, Update::Add(change), Relaxed))
    }

    /// Ends a claim that kept `claimed` pages, once searches can find what is unused of them.
    #[inline(always)]
    pub fn end_claim(self, claimed: u32) {
        let released = self.released();
        // Pairs with the fence before a refusal.
        self.0.fence(Release);
        self.0.post(global::ROVER, Update::Add(minus(CLAIMS.of(1))));
        if claimed != 0 {
            let before = self
                .0
                .fetch(global::CLAIMED, Update::Add(claimed.into()), Relaxed);
            let taken = (before + u64::from(claimed)).saturating_sub(released);
            self.0.post(global::PEAK, Update::Max(taken));
        }
    }
}
