//! Giving a cursor its next batch, and deciding how large that is.

use core::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use super::{Cursor, Shard};
use crate::growth::Growth;
use crate::layout::{GRAIN, Shape, Tree};
use crate::pages::{PageRequest, PageStats, Pages, Run};
use crate::platform::{Platform, Update};
use crate::policy::{self, BATCH_PAGES, FORESIGHT, LONG_SLAB_PAGES, LONG_SLAB_SLOTS};
use crate::slabs::{Slabs, State};
use crate::summary::{Key, Summary};

impl<P: Platform> Shard<P> {
    /// Refills or closes the cursor, for a group of `lanes` that drew from `drawn`. It waits for
    /// nobody but the host of a growing heap.
    ///
    /// If those tickets reserved nothing, the result reserves slots for the group, or is closed or cold.
    #[inline(never)]
    pub fn refill(self, drawn: Cursor, lanes: u32, is_varied: bool) -> Cursor {
        let (geometry, pages) = (self.geometry(), Pages(self.platform));
        let (now, mut stats) = (self.peek(), pages.stats());
        let is_too_full = policy::is_too_full_for_batches(stats.free, stats.pages(), lanes);
        let grains = waiting(now, lanes).saturating_mul(self.stride() / GRAIN);
        if Growth(self.platform).for_batch(stats, grains, is_too_full) {
            stats = pages.stats();
        }
        pages.note_if_tidy(stats);
        let launch = self.platform.launch_id();
        let is_shared = self.index == geometry.shards;
        let (is_aged, is_wise) = (
            !stats.trusts_slabs(stats.pages()),
            self.is_batch_wise(stats, lanes),
        );
        // A shard opens for one launch's demand. Holes serve requests that trickle in over many.
        if !is_shared
            && !drawn.remembers(launch)
            && (drawn.is_cold() && is_aged || drawn.is_closed() && is_wise)
        {
            self.platform
                .store(self.word(), Cursor::cold_in(launch).0, Relaxed);
            return Cursor::cold_in(launch);
        }
        let mut batch = Cursor::NONE;
        let shortest = geometry.shape(self.stride());
        let suits_rare_sizes = !is_aged
            && policy::is_slab_affordable(
                shortest.pages,
                geometry.classes,
                stats.pages(),
                self.platform.launch_scale(),
            );
        if is_wise && (suits_rare_sizes || !is_shared) {
            let mut slots = forecast(drawn.after(lanes), now, lanes);
            if lanes < policy::NARROW_GROUP && !is_varied {
                // Each refill may split such a warp further, for good, so there must be few.
                slots = slots.max(2 * drawn.limit());
            }
            let room = policy::batch_room(stats.free, stats.pages(), lanes, is_varied);
            let (shape, slabs) = self.plan_batch(shortest, slots, room);
            let request = PageRequest {
                least: shape.pages,
                step: shape.pages,
                most: shape.pages * slabs,
            };
            let run = pages.claim_for_batch(stats, request);
            if run.pages != 0 {
                let state = State::new(self.class, shape.slots, self.index, stats.claimed);
                batch = self.publish(run, shape, state, [drawn, now], lanes);
                Summary::of(self.platform, Tree::Cursors).raise(self.class.0, self.class.0);
            }
            pages.end_claim(run.pages);
        }
        if batch == Cursor::NONE {
            self.give_up(drawn);
        }
        batch
    }

    /// New slabs are the quickest room, and are worth it until too much other room lies idle.
    #[inline(always)]
    fn is_batch_wise(self, stats: PageStats, lanes: u32) -> bool {
        let (pages, key) = (stats.pages(), Key::of(self.stride() / GRAIN));
        !(policy::is_too_full_for_batches(stats.free, pages, lanes)
            || stats.has_idle_slabs(pages)
            || stats.has_idle_holes(pages)
                && !stats.may_pass_over_holes()
                && stats.roots.admit(Tree::Holes, key))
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
        let most_slots = geometry.page_grains().min(LONG_SLAB_SLOTS);
        while slabs >= 4
            && 2 * shape.slots <= most_slots
            && 2 * shape.pages <= LONG_SLAB_PAGES
            // Two tails may add up to a page, which no slot would reach.
            && geometry.pages_for(2 * shape.slots * self.stride()) == 2 * shape.pages
        {
            (shape.pages, shape.slots, slabs) = (2 * shape.pages, 2 * shape.slots, slabs / 2);
        }
        (shape, slabs.min(Cursor::MOST_SLABS))
    }

    /// Makes slabs of `run` and puts them in the cursor, which was `drawn` from and seen `earlier`.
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

    /// Closes the cursor, or leaves that to the holder of the limit if that is yet to be drawn.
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
        self.platform.store(
            self.word(),
            Cursor::closed_in(self.platform.launch_id()).0,
            Relaxed,
        );
    }
}

/// How many requests the next batch should serve, from the cursor as the refiller's group left it
/// and as it is now. A margin of a sixteenth keeps a busy cursor's batches as they are.
#[inline(always)]
fn forecast(left: Cursor, now: Cursor, lanes: u32) -> u32 {
    let steady = left.margin() * if now.ticket() > left.ticket() { 16 } else { 8 };
    steady.max(FORESIGHT * waiting(now, lanes))
}

#[inline(always)]
fn waiting(now: Cursor, lanes: u32) -> u32 {
    if now.is_closed() {
        lanes
    } else {
        now.ticket().saturating_sub(now.limit())
    }
}
