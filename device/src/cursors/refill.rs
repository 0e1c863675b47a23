//! Giving a cursor its next batch.

use core::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use super::batch::Demand;
use super::{Cursor, Shard};
use crate::growth::Growth;
use crate::layout::{Shape, Tree};
use crate::pages::{PageRequest, Pages, Run};
use crate::platform::team::Warp;
use crate::platform::{Platform, Update};
use crate::slabs::{Slabs, State};
use crate::summary::Summary;

/// What a refiller has decided, and the pages that it got.
#[derive(Clone, Copy)]
struct Claim {
    fate: Fate,
    run: Run,
    shape: Shape,
    may_have_margin: bool,
    stride: u32,
    state: State,
    /// The cursor's ticket when it was last seen.
    ticket: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    /// The lane is no refiller.
    Untouched,
    Cold,
    Closed,
    /// A claim has begun, which may have got no pages.
    Claimed,
}

impl Claim {
    #[inline(always)]
    fn without_pages(fate: Fate) -> Self {
        Self {
            fate,
            run: Run::NONE,
            shape: Shape { pages: 0, slots: 0 },
            may_have_margin: false,
            stride: 0,
            state: State(0),
            ticket: 0,
        }
    }
}

impl<P: Platform> Shard<P> {
    /// Refills or closes each lane's cursor, for a group of `lanes` that drew from `drawn`. Where
    /// those are zero the lane only helps. It waits for nobody but the host of a growing heap.
    ///
    /// If those tickets reserved nothing, the result reserves slots for the group, or is closed
    /// or cold.
    #[inline(never)]
    pub fn refill(self, team: Warp<P>, drawn: Cursor, lanes: u32, is_varied: bool) -> Cursor {
        let mut claim = Claim::without_pages(Fate::Untouched);
        if lanes != 0 {
            claim = self.claim(drawn, lanes, is_varied);
        }
        let Claim { run, shape, .. } = claim;
        Slabs(self.platform).create(team, run, shape.pages, claim.stride, claim.state);

        let mut made = Cursor::NONE;
        if run.pages != 0 {
            made = self.publish(claim, drawn, lanes);
            // No drain lowers the hint of a class that still has an open cursor.
            if drawn.limit() == 0 {
                Summary::of(self.platform, Tree::Cursors).raise(self.class.0, self.class.0);
            }
        }
        if claim.fate == Fate::Claimed {
            Pages(self.platform).end_claim(run.pages);
        }
        if claim.fate == Fate::Cold {
            made = Cursor::cold_in(self.platform.launch_id());
            self.platform.store(self.word(), made.0, Relaxed);
        } else if claim.fate != Fate::Untouched && run.pages == 0 {
            self.give_up(drawn, lanes);
        }
        made
    }

    #[inline(always)]
    fn claim(self, drawn: Cursor, lanes: u32, is_varied: bool) -> Claim {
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
            return Claim::without_pages(Fate::Cold);
        }
        let Some(batch) = self.plan_batch(demand, stats) else {
            return Claim::without_pages(Fate::Closed);
        };
        let request = PageRequest {
            least: batch.shape.pages,
            step: batch.shape.pages,
            most: batch.shape.pages * batch.slabs,
        };
        Claim {
            fate: Fate::Claimed,
            run: Growth(self.platform).claim_for_batch(stats, request),
            shape: batch.shape,
            may_have_margin: batch.may_have_margin,
            stride: self.stride(),
            state: State::new(self.class, batch.shape.slots, self.index, stats.claimed),
            ticket: if drawn.limit() != 0 { self.peek() } else { now }.ticket(),
        }
    }

    /// Puts the claim's slabs in the cursor.
    #[inline(always)]
    fn publish(self, claim: Claim, drawn: Cursor, lanes: u32) -> Cursor {
        let Claim { run, shape, .. } = claim;
        let slabs = self.platform.small_quotient(run.pages, shape.pages);
        let batch = Cursor::new(run.first, slabs, shape.slots, 0);
        let next = batch.after(if drawn.unclaimed() == 0 {
            lanes.min(batch.limit())
        } else {
            0
        });
        // Twice the requests that came during this refill, or some margin while there was one.
        let arrivals = (claim.ticket)
            .saturating_sub(drawn.ticket() + lanes)
            .min(batch.limit() / 4);
        let needed = self
            .platform
            .small_quotient(32 * arrivals + batch.limit() - 1, batch.limit());
        let next = match claim.may_have_margin {
            true => next.with_margin(needed.max(u32::from(drawn.margin() != 0 && slabs > 1))),
            false => next,
        };
        // Either releases to `draw` and `drain`. The swap acquires the old batch for `give_back`,
        // and a cursor with no tickets left spares that round trip.
        if drawn.unclaimed() == 0 {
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
