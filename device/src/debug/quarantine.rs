//! The ring in which a checked heap's freed blocks wait before they can be used again.
//!
//! A place holds a block's offset plus one, or zero. Whoever swaps a block out of it owns the block.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::layout::{Geometry, bits, global};
use crate::platform::{Platform, Update};
use crate::policy::QUARANTINE_SHIFT;

/// Places whose loads are in flight together.
const AT_ONCE: u32 = 8;

#[derive(Clone, Copy)]
pub struct Quarantine<P>(pub P);

impl<P: Platform> Quarantine<P> {
    #[inline(always)]
    fn geometry(self) -> Geometry {
        self.0.descriptor().geometry
    }

    /// Adds the block at `offset`, and calls `evict` on each that it displaces.
    #[inline(always)]
    pub fn admit(self, offset: u64, bytes: usize, evict: impl Fn(u64)) {
        let (geometry, places) = (self.geometry(), self.geometry().quarantine_places());
        let place_shift = (geometry.page_shift + (geometry.pages | 1).ilog2())
            .saturating_sub(QUARANTINE_SHIFT + (places | 1).ilog2());
        let taken = (1 + (bytes >> place_shift)).min(places as usize) as u32;
        self.0.post(global::ADMITTED, Update::Add(1));
        let ticket = Update::Add(taken.into());
        let first = self.0.fetch(global::QUARANTINE_TICKET, ticket, Relaxed) as u32;
        let last = first.wrapping_add(taken - 1);
        // A large block leaves its other places empty.
        let mut step = 0;
        while step + 1 < taken {
            self.empty(first.wrapping_add(step), taken - 1 - step, &evict);
            step += AT_ONCE;
        }
        self.replace(last, offset + 1, &evict);
    }

    /// Evicts as many blocks as had been admitted at its start, or until the caller has taken
    /// about `most`. It may wait for another thread's `admit` or eviction, which waits for nothing
    /// but a report to the host.
    #[inline(always)]
    pub fn flush(self, mut most: u32, evict: impl Fn(u64)) {
        let admitted = self.0.load(global::ADMITTED, Relaxed);
        let start = bits::scatter(self.0.seed());
        let mut step = 0u32;
        // Pairs with the fence in `replace`.
        while self.0.load(global::EVICTED, Acquire) < admitted && most != 0 {
            most = most.saturating_sub(self.empty(start.wrapping_add(step), AT_ONCE, &evict));
            step = step.wrapping_add(AT_ONCE);
            // The eviction that it waits for may be another lane's, which must not wait out a lap.
            if P::RECONVERGES || step & (self.geometry().quarantine_places() - 1) == 0 {
                self.0.pause();
            }
        }
    }

    /// Empties up to [`AT_ONCE`] of `count` places. Most are empty already, so it looks first.
    /// Returns how many were not.
    #[inline(always)]
    fn empty(self, first: u32, count: u32, evict: impl Fn(u64)) -> u32 {
        let place = |ahead: u32| first.wrapping_add(ahead.min(count - 1));
        let is_used = |ahead| {
            self.0
                .load(self.geometry().quarantine(place(ahead)), Relaxed)
                != 0
        };
        let mut used =
            (0..AT_ONCE).fold(0_u32, |all, ahead| all | u32::from(is_used(ahead)) << ahead);
        let found = used.count_ones();
        while used != 0 {
            self.replace(place(used.trailing_zeros()), 0, &evict);
            used &= used - 1;
        }
        found
    }

    #[inline(always)]
    fn replace(self, place: u32, new: u64, evict: impl Fn(u64)) {
        // Releases the new block's poison, and acquires the old one's.
        let word = self.geometry().quarantine(place);
        let old = self.0.fetch(word, Update::Swap(new), AcqRel);
        if old != 0 {
            evict(old - 1);
            self.0.fence(Release);
            self.0.post(global::EVICTED, Update::Add(1));
        }
    }
}
