//! Whether a cursor should get another batch, and how large that is.

use super::{Cursor, Shard};
use crate::layout::{GRAIN, Shape, Tree};
use crate::pages::PageStats;
use crate::platform::Platform;
use crate::policy;
use crate::summary::Key;

/// The group whose ticket makes it the refiller.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    /// The cursor as the group found it, and as it was seen since.
    pub drawn: Cursor,
    pub now: Cursor,
    pub lanes: u32,
    pub is_varied: bool,
}

/// Slabs to make.
#[derive(Clone, Copy)]
pub(super) struct Batch {
    pub shape: Shape,
    pub slabs: u32,
    /// Whether it may be replaced before it is dry, which strands the rest of a slab.
    pub may_have_margin: bool,
}

impl<P: Platform> Shard<P> {
    /// Whether the cursor should count demand afresh. A shard opens for what one launch asks, since
    /// requests that trickle in over many would leave its slabs nearly empty.
    #[inline(always)]
    pub(super) fn must_turn_cold(self, demand: Demand, stats: PageStats) -> bool {
        let is_doubtful = match demand.drawn {
            drawn if drawn.is_closed() => self.are_slabs_wise(stats, demand.lanes),
            drawn => drawn.is_cold() && (demand.is_varied || !stats.trusts_slabs()),
        };
        is_doubtful && !self.is_shared() && !demand.drawn.remembers(self.platform.launch_id())
    }

    /// `None` if the cursor should close.
    #[inline(always)]
    pub(super) fn plan_batch(self, demand: Demand, stats: PageStats) -> Option<Batch> {
        let Demand {
            drawn,
            now,
            lanes,
            is_varied,
        } = demand;
        if !self.are_slabs_wise(stats, lanes) {
            return None;
        }
        let (geometry, stride) = (self.geometry(), self.stride());
        // Larger blocks of such a launch get pages to themselves.
        let is_lavish = self.is_shared() && stats.is_lavish() && stride >> geometry.page_shift == 0;
        let mut tail_shift = geometry.tail_shift(stride);
        if is_lavish {
            tail_shift = policy::LAVISH_TAIL_SHIFT;
        }
        let shortest = geometry.shape_within(stride, tail_shift);
        let is_busy = is_lavish || policy::is_large_launch(self.platform.launch_scale());
        let suits_rare_sizes = stats.trusts_slabs()
            && policy::is_slab_affordable(shortest.pages, geometry.classes, stats.pages(), is_busy);
        if self.is_shared() && !suits_rare_sizes {
            return None;
        }
        let mut slots = forecast(drawn.after(lanes), now, lanes);
        if is_lavish || lanes < policy::NARROW_GROUP && !is_varied {
            slots = slots.max(2 * drawn.limit());
        }
        let room = policy::batch_room(stats.free, stats.credit, lanes, is_varied);
        let sharers = match self.is_shared() && (is_lavish || !is_varied) {
            true => geometry.shards >> policy::SHARED_WIDENING,
            false => geometry.shards,
        };
        let room = room >> (sharers | 1).ilog2();
        let (shape, slabs) = self.shape_batch(shortest, slots, room);
        Some(Batch {
            shape,
            slabs,
            may_have_margin: room >= policy::MARGIN_ROOM * shape.pages || stats.is_freeing,
        })
    }

    /// New slabs are the quickest room, and are worth it until too much other room lies idle.
    #[inline(always)]
    fn are_slabs_wise(self, stats: PageStats, lanes: u32) -> bool {
        let has_holes = stats.has_idle_holes()
            && stats
                .roots
                .admit(Tree::Holes, Key::of(self.stride() / GRAIN));
        !(policy::is_too_full_for_batches(stats.room(), stats.pages(), lanes, stats.is_freeing)
            || stats.has_idle_slabs()
            || has_holes && !stats.may_pass_over_holes())
    }

    /// The shape and number of the slabs for about `slots` requests, in at most `room` pages.
    /// A big batch gets longer slabs, since each slab costs a retirement.
    #[inline(always)]
    fn shape_batch(self, mut shape: Shape, slots: u32, room: u32) -> (Shape, u32) {
        let geometry = self.geometry();
        let quotient = |dividend, divisor| self.platform.small_quotient(dividend, divisor);
        let pages = room.min(policy::BATCH_PAGES);
        let slots = (slots + shape.slots - 1).min(1 << 16);
        let mut slabs = quotient(slots, shape.slots)
            .min(quotient(pages, shape.pages))
            .max(1);
        let most_slots = geometry.page_grains().min(policy::LONG_SLAB_SLOTS);
        while slabs >= 4
            && 2 * shape.slots <= most_slots
            && 2 * shape.pages <= policy::LONG_SLAB_PAGES
            // Two tails may add up to a page, which no slot would reach.
            && geometry.pages_for(2 * shape.slots * self.stride()) == 2 * shape.pages
        {
            (shape.pages, shape.slots, slabs) = (2 * shape.pages, 2 * shape.slots, slabs / 2);
        }
        (shape, slabs.min(Cursor::MOST_SLABS))
    }
}

/// How many requests the next batch should serve, from the cursor as the refiller's group left it
/// and as it is now. A margin of a sixteenth keeps a busy cursor's batches as they are.
#[inline(always)]
fn forecast(left: Cursor, now: Cursor, lanes: u32) -> u32 {
    let steady = left.margin() * if now.ticket() > left.ticket() { 16 } else { 8 };
    steady.max(policy::FORESIGHT * waiting(now, lanes))
}

/// The requests that have drawn from a dry cursor.
#[inline(always)]
fn waiting(now: Cursor, lanes: u32) -> u32 {
    if now.is_closed() {
        lanes
    } else {
        now.ticket().saturating_sub(now.limit())
    }
}
