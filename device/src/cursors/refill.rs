//! Giving a cursor its next batch.

use core::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use super::batch::Demand;
use super::{Cursor, Shard};
use crate::growth::Growth;
use crate::layout::{Shape, Tree};
use crate::pages::{PageRequest, Pages, Run};
use crate::platform::{Platform, Update};
use crate::slabs::{Slabs, State};
use crate::summary::Summary;

impl<P: Platform> Shard<P> {
    /// Refills or closes the cursor, for a group of `lanes` that drew from `drawn`. It waits for
    /// nobody but the host of a growing heap.
    ///
    /// If those tickets reserved nothing, the result reserves slots for the group, or is closed
    /// or cold.
    #[inline(never)]
    pub fn refill(self, drawn: Cursor, lanes: u32, is_varied: bool) -> Cursor {
        let pages = Pages(self.platform);
        let (now, stats) = (self.peek(), pages.stats());
        pages.note_if_tidy(stats);
        let demand = Demand {
            drawn,
            now,
            lanes,
            is_varied,
        };
        if self.must_turn_cold(demand, stats) {
            let cold = Cursor::cold_in(self.platform.launch_id());
            self.platform.store(self.word(), cold.0, Relaxed);
            return cold;
        }
        let mut made = Cursor::NONE;
        if let Some(batch) = self.plan_batch(demand, stats) {
            let request = PageRequest {
                least: batch.shape.pages,
                step: batch.shape.pages,
                most: batch.shape.pages * batch.slabs,
            };
            let run = Growth(self.platform).claim_for_batch(stats, request);
            if run.pages != 0 {
                let state = State::new(self.class, batch.shape.slots, self.index, stats.claimed);
                made = self.publish(run, batch.shape, state, demand);
                Summary::of(self.platform, Tree::Cursors).raise(self.class.0, self.class.0);
            }
            pages.end_claim(run.pages);
        }
        if made == Cursor::NONE {
            self.give_up(drawn, lanes);
        }
        made
    }

    /// Makes slabs of `run` and puts them in the cursor.
    #[inline(always)]
    fn publish(self, run: Run, shape: Shape, state: State, demand: Demand) -> Cursor {
        let Demand { drawn, lanes, .. } = demand;
        // A cursor with no batch has no tickets to give back, which spares two round trips.
        let had_batch = drawn.limit() != 0;
        let now = if had_batch { self.peek() } else { demand.now };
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
    fn give_up(self, drawn: Cursor, lanes: u32) {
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
            drawn.closed_after(lanes, self.platform.launch_id()).0,
            Relaxed,
        );
    }
}
