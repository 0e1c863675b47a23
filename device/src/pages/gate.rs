//! The word that every claim of pages passes, and the counts of pages in use.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::Pages;
use crate::bits::{Field, minus};
use crate::geometry::{STRIPES, global};
use crate::platform::{Platform, Update};

const CLOSED: Field = Field::first(1);
const TIGHT: Field = CLOSED.then(1);
/// More than any GPU has resident threads.
const INSIDE: Field = TIGHT.then(20);
/// The pages released by the last rewind, in coarse units, wrapping.
const MARK: Field = INSIDE.then(18);
/// On top, so that it wraps without harm: it is only a hint.
const ROVER: Field = MARK.then(24);

#[derive(Clone, Copy, Debug)]
pub struct Gate(pub u64);

impl Gate {
    /// A survey is under way, and no claim may start.
    #[inline(always)]
    pub fn is_closed(self) -> bool {
        CLOSED.is_set(self.0)
    }

    /// No cursor holds a ticket and every slab is watched.
    #[inline(always)]
    pub fn is_tight(self) -> bool {
        TIGHT.is_set(self.0)
    }

    /// Claims under way.
    #[inline(always)]
    pub fn inside(self) -> u32 {
        INSIDE.get(self.0)
    }

    /// Where the next claim looks first.
    #[inline(always)]
    pub fn rover(self) -> u32 {
        ROVER.get(self.0)
    }

    /// Whether no claim is under way, and the rover is at no multiple of `cell`.
    #[inline(always)]
    pub(super) fn is_idle_off_grid(self, cell: u32) -> bool {
        self.inside() == 0 && cell > 1 && !self.rover().is_multiple_of(cell)
    }
}

/// How the heap stood a moment ago. It guides choices, and proves nothing.
#[derive(Clone, Copy)]
pub struct Outlook {
    pub closed: bool,
    pub tight: bool,
    pub free: u32,
    /// Pages ever claimed, wrapping: it tells one slab from the last in the same place.
    pub stamp: u32,
    pub(super) gate: Gate,
    pub(super) released: u32,
}

impl<P: Platform> Pages<P> {
    #[inline(always)]
    pub fn gate(self) -> Gate {
        Gate(self.0.load(global::GATE, Relaxed))
    }

    /// Pages ever released. Each stripe only grows, so the sum is one that held during the call.
    #[inline(always)]
    pub fn released(self) -> u64 {
        (0..STRIPES)
            .map(|stripe| self.0.load(global::released(stripe), Relaxed))
            .sum()
    }

    #[inline(always)]
    pub fn claimed(self) -> u64 {
        self.0.load(global::CLAIMED, Relaxed)
    }

    #[inline(always)]
    pub fn free_pages(self, claimed: u64, released: u64) -> u32 {
        let used = claimed.saturating_sub(released) as u32;
        self.geometry().pages.saturating_sub(used)
    }

    /// Reads the counts, and with them relaxes the heap or rewinds the rover if either is due.
    #[inline(always)]
    pub fn outlook(self) -> Outlook {
        let pages = self.geometry().pages;
        let (gate, claimed, released) = (self.gate(), self.claimed(), self.released());
        let holes = self.0.load(global::HOLES, Relaxed);
        let free = self.free_pages(claimed, released);
        let mut tight = gate.is_tight();
        // Tightening again costs a survey, so some work must have been done since the last.
        if tight && free > pages / 16 {
            let turnover =
                (claimed + released).wrapping_sub(self.0.load(global::TURNOVER_AT_SURVEY, Relaxed));
            if turnover as i64 > i64::from(pages / 256) {
                self.0.post(global::GATE, Update::And(!TIGHT.mask()));
                tight = false;
            }
        }
        let is_empty = gate.inside() == 0 && free == pages - holes as u32;
        Outlook {
            closed: gate.is_closed(),
            tight,
            free,
            stamp: claimed as u32,
            gate: self.rewind(gate, released, is_empty),
            released: released as u32,
        }
    }

    /// Sends the rover back to page 0 once nearly all that it passed has been released, which keeps
    /// slabs low and the top of the heap in one run. Any sooner, and it would keep meeting them.
    /// Returns the gate as it was last seen.
    #[inline(always)]
    fn rewind(self, mut gate: Gate, released: u64, mut is_empty: bool) -> Gate {
        let pages = self.geometry().pages;
        let unit = (pages / 1024).max(1).ilog2();
        let mark = MARK.get(MARK.of((released >> unit) as u32));
        for _ in 0..3 {
            // Signed, since the gate's mark may be newer than ours.
            let since = (mark.wrapping_sub(MARK.get(gate.0)) << 14) as i32 >> 14 << unit;
            let passed = gate.rover().min(pages);
            let due = if passed == pages {
                passed / 4
            } else {
                passed - passed / 8
            };
            if !(is_empty && passed != 0 || passed > pages / 64 && since >= due as i32) {
                break;
            }
            let rewound = gate.0 & !(MARK.mask() | ROVER.mask()) | MARK.of(mark);
            let seen = self.0.compare_swap(global::GATE, gate.0, rewound, Relaxed);
            if seen == gate.0 {
                return Gate(rewound);
            }
            (gate, is_empty) = (Gate(seen), false);
        }
        gate
    }

    /// Moves the rover on to a multiple of `cell`, unless the gate has changed.
    #[inline(always)]
    pub(super) fn align_rover(self, gate: Gate, cell: u32) {
        let aligned = gate
            .0
            .wrapping_add(ROVER.of(cell - gate.rover() % cell.max(1)));
        self.0.compare_swap(global::GATE, gate.0, aligned, Relaxed);
    }

    /// Starts a claim and moves the rover on by `pages`, unless the gate is closed.
    #[inline(always)]
    pub fn enter(self, pages: u32) -> Option<Gate> {
        // Acquire pairs with `reopen`: a survey's watching comes before any later slab is made.
        let gate = Gate(self.0.fetch(
            global::GATE,
            Update::Add(INSIDE.of(1) | ROVER.of(pages)),
            Acquire,
        ));
        if gate.is_closed() {
            self.0.post(
                global::GATE,
                Update::Add(minus(INSIDE.of(1) | ROVER.of(pages))),
            );
            return None;
        }
        Some(gate)
    }

    /// Moves the rover on by `pages`, and returns where it stood.
    #[inline(always)]
    pub fn rove(self, pages: u32) -> u32 {
        Gate(
            self.0
                .fetch(global::GATE, Update::Add(ROVER.of(pages)), Relaxed),
        )
        .rover()
    }

    /// Ends a claim that kept `claimed` pages, once whatever was made of them is published.
    #[inline(always)]
    pub fn leave(self, claimed: u32) {
        // Both counts arrive while the fence waits, so the high-water mark adds no round trip.
        let released = self.released();
        let before = self
            .0
            .fetch(global::CLAIMED, Update::Add(claimed.into()), Relaxed);
        // Pairs with the acquire in `close`.
        self.0.fence(Release);
        self.0.post(global::GATE, Update::Add(minus(INSIDE.of(1))));
        let taken = (before + u64::from(claimed)).saturating_sub(released);
        self.0.post(global::PEAK, Update::Max(taken));
        // A verdict holds only the low bits of a count, and must not live to see them come round.
        if (before as u32 ^ (before as u32).wrapping_add(claimed)) >> 31 != 0 {
            self.0.post(global::VERDICT, Update::And(0));
        }
    }

    /// Closes the gate and waits for the claims inside, which wait for nobody. `None` if it was
    /// closed already.
    #[inline(always)]
    pub fn close(self) -> Option<Gate> {
        let mut gate = Gate(
            self.0
                .fetch(global::GATE, Update::Or(CLOSED.mask()), Acquire),
        );
        if gate.is_closed() {
            return None;
        }
        while gate.inside() != 0 {
            self.0.pause();
            gate = Gate(self.0.load(global::GATE, Acquire));
        }
        Some(gate)
    }

    /// Opens the gate on a tight heap.
    #[inline(always)]
    pub fn reopen(self) {
        self.0.post(global::GATE, Update::Or(TIGHT.mask()));
        // Pairs with the acquires in `enter` and `close`.
        self.0
            .fetch(global::GATE, Update::And(!CLOSED.mask()), AcqRel);
    }
}
