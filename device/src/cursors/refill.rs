//! Giving a cursor its next batch, and deciding how large that is.

use core::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use super::{Cursor, HAD_BATCH, Shard};
use crate::geometry::{Shape, Tally};
use crate::pages::{Pages, Run, Wish};
use crate::platform::{Platform, Update};
use crate::slabs::{List, Slabs, State};

/// A batch's entries are written by one lane.
const BATCH_PAGES: u32 = 160;
/// A batch serves this many times the requests that wait for it.
const FORESIGHT: u32 = 8;
/// How far a big batch's slabs are lengthened. One live block pins a whole slab.
const LONG_SLAB_SLOTS: u32 = 1024;
const LONG_SLAB_PAGES: u32 = 16;
/// Groups smaller than this, unless they are mixed, come from warps whose lanes have diverged.
const NARROW_GROUP: u32 = 8;

impl<P: Platform> Shard<P> {
    /// Does the duty of a group of `lanes` that drew from `drawn`, and waits for nobody. It
    /// `is_mixed` if its team wants many classes.
    ///
    /// If those tickets promised nothing, the result grants the group slots, or is shut.
    #[inline(never)]
    pub fn refill(self, drawn: Cursor, lanes: u32, is_mixed: bool) -> Cursor {
        let (geometry, pages) = (self.geometry(), Pages(self.platform));
        let now = self.peek();
        let idle = Slabs(self.platform).half_free_pages(self.class);
        let has_listed = !List(self.platform, self.class).is_empty();
        let outlook = pages.outlook();
        // New pages are quicker than part-used slabs, and are worth it while there are plenty.
        let reuse = has_listed && (idle >= outlook.free / 16 || outlook.free < geometry.pages / 64);
        if !(reuse || outlook.closed || outlook.tight) {
            let shortest = geometry.shape(self.stride());
            pages.align_for_slabs(outlook, shortest.pages);
            let (slots, room) = self.size_batch([drawn, now], lanes, is_mixed, outlook.free);
            let (shape, slabs) = self.plan_batch(shortest, slots, room);
            let wish = Wish {
                unit: shape.pages,
                most: shape.pages * slabs,
            };
            if let Some(gate) = pages.enter(wish.most) {
                let run = if gate.is_tight() {
                    Run::NONE
                } else {
                    pages.claim(gate, wish, shortest.pages, outlook.free)
                };
                let mut batch = Cursor::NONE;
                if run.pages != 0 {
                    let state = State::new(self.class, shape.slots, false, outlook.stamp);
                    batch = self.publish(run, shape, state, [drawn, now], lanes);
                }
                pages.leave(run.pages);
                if run.pages != 0 {
                    return batch;
                }
            }
        }
        self.give_up(drawn);
        Cursor::NONE
    }

    /// The requests that the next batch should serve, and the part of the `free` pages that all
    /// the class's cursors may hold. So batches shrink as the heap fills.
    #[inline(always)]
    fn size_batch(
        self,
        [drawn, now]: [Cursor; 2],
        lanes: u32,
        is_mixed: bool,
        free: u32,
    ) -> (u32, u32) {
        let (geometry, slots) = (self.geometry(), forecast(drawn.after(lanes), now, lanes));
        if is_mixed {
            // Many classes hold batches. A bulky one has fewer cursors to share its part.
            let halvings = 5 + u32::from(free < geometry.pages / 2)
                - u32::from(geometry.is_bulky(self.stride()));
            (slots, free >> halvings)
        } else if lanes < NARROW_GROUP {
            // Each refill may split such a warp further, for good, so there must be few.
            (slots.max(2 * drawn.limit()), free / 8)
        } else {
            (slots, free / 2)
        }
    }

    /// The shape and number of the slabs for about `slots` requests, in a shard's part of `room`.
    /// A big batch gets longer slabs, since each slab costs a listing and a retirement.
    #[inline(always)]
    fn plan_batch(self, mut shape: Shape, slots: u32, room: u32) -> (Shape, u32) {
        let geometry = self.geometry();
        let quotient = |dividend, divisor| self.platform.small_quotient(dividend, divisor);
        let pages = (room >> (geometry.shards | 1).ilog2()).min(BATCH_PAGES);
        let slots = (slots + shape.slots - 1).min(1 << 16);
        let mut slabs = quotient(slots, shape.slots)
            .min(quotient(pages, shape.pages))
            .max(1);
        let most_slots = geometry.most_slots().min(LONG_SLAB_SLOTS);
        while slabs >= 4
            && 2 * shape.slots <= most_slots
            && 2 * shape.pages <= LONG_SLAB_PAGES
            // Two tails may add up to a page, and the slab would then leave its grid.
            && geometry.pages_for(2 * shape.slots * self.stride()) == 2 * shape.pages
        {
            (shape.pages, shape.slots, slabs) = (2 * shape.pages, 2 * shape.slots, slabs / 2);
        }
        (shape, slabs.min(Cursor::MOST_SLABS))
    }

    /// Makes slabs of `run` and puts them in the cursor, which was `drawn` from and seen `earlier`.
    /// Only inside the gate.
    #[inline(always)]
    fn publish(
        self,
        run: Run,
        shape: Shape,
        state: State,
        [drawn, earlier]: [Cursor; 2],
        lanes: u32,
    ) -> Cursor {
        // A cursor with no batch has no tickets to give back, which spares two round trips.
        let had_batch = drawn.limit() != 0;
        let now = if had_batch { self.peek() } else { earlier };
        let slabs = Slabs(self.platform).create(run, shape.pages, self.stride(), state);
        self.platform.post(
            self.geometry().tally(self.class, Tally::Makers),
            Update::Or(HAD_BATCH),
        );
        let batch = Cursor::new(run.first, slabs, shape.slots, 0);
        let next = batch.after(if drawn.unclaimed() == 0 {
            lanes.min(batch.limit())
        } else {
            0
        });
        // Twice the requests that came during this refill, or some margin while there was one.
        let arrivals = now
            .ticket()
            .saturating_sub(drawn.ticket() + lanes)
            .min(batch.limit() / 4);
        let needed = self
            .platform
            .small_quotient(32 * arrivals + batch.limit() - 1, batch.limit());
        let next = next.with_margin(needed.max(u32::from(drawn.margin() != 0 && slabs > 1)));
        // Either releases to `draw` and `drain`. The swap acquires the old batch for `give_back`.
        if !had_batch {
            self.platform.store(self.word(), next.0, Release);
            return batch;
        }
        let old = Cursor(
            self.platform
                .fetch(self.word(), Update::Swap(next.0), AcqRel),
        );
        if old.unclaimed() != 0 {
            self.give_back(old);
        }
        batch
    }

    /// Shuts the cursor, or leaves the duty to the holder of the limit if that is yet to be drawn.
    #[inline(always)]
    fn give_up(self, drawn: Cursor) {
        if drawn.margin() != 0 {
            let old = Cursor(self.platform.fetch(
                self.word(),
                Update::And(!Cursor::MARGIN),
                Relaxed,
            ));
            if old.ticket() <= old.limit() {
                return;
            }
        }
        self.platform.store(self.word(), Cursor::NONE.0, Relaxed);
    }
}

/// How many requests the next batch should serve, from the cursor as the refiller's group left it
/// and as it is now. A margin of a sixteenth keeps a busy cursor's batches as they are.
#[inline(always)]
fn forecast(left: Cursor, now: Cursor, lanes: u32) -> u32 {
    let waiting = if now.is_shut() {
        lanes
    } else {
        now.ticket().saturating_sub(now.limit())
    };
    let steady = left.margin() * if now.ticket() > left.ticket() { 16 } else { 8 };
    steady.max(FORESIGHT * waiting)
}
