//! Cursors: for each class and shard, a batch of new slabs that one atomic add takes slots from.
//!
//! ```text
//! on trial ──demand──▶ open ──dry, and no batch is wise──▶ shut
//!                      ▲  └──dry: a new batch──┐            │ now and then
//!                      └───────────────────────┴────────────┘
//! ```
//! Callers of a cursor that is not open share their class's listed slabs. A cursor has at most one
//! refiller at a time.

mod refill;
mod word;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub use word::Cursor;

use crate::geometry::{Class, Geometry};
use crate::pages::Run;
use crate::platform::{Platform, Update, Word};
use crate::slabs::Slabs;

/// Set in `Tally::Makers` once a cursor of the class has held a batch.
pub const HAD_BATCH: u64 = 1 << 63;

/// What the holder of tickets that got it no slot must do.
#[derive(PartialEq, Eq)]
pub enum Duty {
    /// Publish a new cursor: others are waiting for it.
    Refill,
    /// Wait for another thread to do that.
    Wait,
    /// Take from the listed slabs.
    Share,
}

/// One cursor's place.
#[derive(Clone, Copy)]
pub struct Shard<P> {
    pub platform: P,
    pub class: Class,
    pub index: u32,
}

impl<P: Platform> Shard<P> {
    #[inline(always)]
    fn geometry(self) -> Geometry {
        self.platform.descriptor().geometry
    }

    #[inline(always)]
    fn word(self) -> Word {
        self.geometry().cursor(self.class, self.index)
    }

    #[inline(always)]
    pub fn stride(self) -> u32 {
        self.geometry().stride(self.class)
    }

    #[inline(always)]
    fn peek(self) -> Cursor {
        Cursor(self.platform.load(self.word(), Relaxed))
    }

    /// Takes tickets, and returns the cursor as it was.
    #[inline(always)]
    pub fn draw(self, tickets: u32) -> Cursor {
        // Acquire pairs with the release in `publish`.
        Cursor(self.platform.fetch(
            self.word(),
            Update::Add(Cursor(0).after(tickets).0),
            Acquire,
        ))
    }

    /// What follows for the holder of `tickets` from `drawn` on, none of which promised a slot.
    #[inline(always)]
    pub fn duty(self, drawn: Cursor, tickets: u32) -> Duty {
        if drawn.is_shut() {
            // The flag means nothing in a cursor that has opened meanwhile.
            let elected = drawn.is_due(tickets) && {
                let old = self
                    .platform
                    .fetch(self.word(), Update::Or(Cursor::REOPENING), Relaxed);
                Cursor(old).is_shut() && old & Cursor::REOPENING == 0
            };
            return if elected { Duty::Refill } else { Duty::Share };
        }
        let refill = drawn.refill_ticket(self.geometry(), self.stride());
        match refill.checked_sub(drawn.ticket()) {
            None => Duty::Wait,
            Some(ahead) if ahead < tickets => Duty::Refill,
            Some(_) => Duty::Share,
        }
    }

    /// Whether the cursor is dry and some thread owes a new one. Waiters draw again only once this
    /// is false, which bounds the ticket.
    #[inline(always)]
    pub fn is_being_refilled(self) -> bool {
        let cursor = self.peek();
        cursor.unclaimed() == 0 && cursor.is_owed_a_refill(self.geometry(), self.stride())
    }

    /// Takes the tickets that are left, and gives their slots back to the slabs. Only while the
    /// gate is closed. The CAS fails only when a ticket was drawn, and they run out.
    #[inline(always)]
    pub fn drain(self) {
        let mut cursor = self.peek();
        while cursor.unclaimed() != 0 {
            // If a refiller is on its way, it is the one to shut the cursor.
            let owed = cursor.is_owed_a_refill(self.geometry(), self.stride());
            let drained = if owed {
                cursor.after(cursor.unclaimed() + 1)
            } else {
                Cursor::NONE
            };
            let seen =
                Cursor(
                    self.platform
                        .compare_swap(self.word(), cursor.0, drained.0, Acquire),
                );
            if seen == cursor {
                return self.give_back(cursor);
            }
            cursor = seen;
        }
    }

    /// Frees the unclaimed slots of a cursor that the caller has replaced, with an acquire.
    #[inline(never)]
    fn give_back(self, old: Cursor) {
        let (geometry, slabs) = (self.geometry(), Slabs(self.platform));
        let pages = geometry.pages_for(old.slots() * self.stride());
        let mut leftovers = old.leftovers(geometry, self.stride());
        let mut first = leftovers.next();
        if let Some((head, slots)) = first.filter(|&(_, slots)| slots < old.slots()) {
            self.platform.fence(Release);
            slabs.credit(head, slots);
            first = leftovers.next();
        }
        if let Some((first, _)) = first {
            slabs.discard(
                Run {
                    first,
                    pages: pages * (1 + leftovers.len() as u32),
                },
                pages,
            );
        }
    }
}
