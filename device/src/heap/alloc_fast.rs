//! Allocation's fast path: one atomic for the tickets, and one that makes their slots live.

use super::{Allocator, NO_CLASS, Request};
use crate::cursors::{Cursor, Shard};
use crate::layout::Page;
use crate::layout::bits::{self, Field};
use crate::platform::team::{Team, with_team};
use crate::platform::{LaneMask, Platform, Update};
use crate::policy;

/// Empty if every lane has its block. Otherwise the lanes, which all finish, and so leave,
/// together: nothing would rejoin a warp that split here.
const UNFINISHED: Field = Field::first(32);
const SHARD: Field = UNFINISHED.then(8);
/// Every lane's cursor is dry, and another thread refills it.
const ONLY_WAITS: Field = SHARD.then(1);

/// How far the fast path got. Rust passes two words in registers, and three through memory.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AllocResult {
    /// The block, or the cursor that the lane's group drew from.
    value: u64,
    progress: u64,
}

impl AllocResult {
    /// The bits of the second word that are set if the slow path must follow.
    pub const UNFINISHED: u64 = UNFINISHED.mask();
    /// Those that are set if it is enough to wait, and then to draw again.
    pub const ONLY_WAITS: u64 = ONLY_WAITS.mask();

    /// For `lanes` that have drawn no ticket.
    #[inline(always)]
    pub(crate) fn without_draw(lanes: LaneMask) -> Self {
        Self {
            value: Cursor::NONE.0,
            progress: UNFINISHED.of(lanes.0),
        }
    }

    #[inline(always)]
    pub(crate) fn unfinished(self) -> LaneMask {
        LaneMask(UNFINISHED.get(self.progress))
    }

    #[inline(always)]
    pub(crate) fn only_waits(self) -> bool {
        ONLY_WAITS.is_set(self.progress)
    }

    /// Only if no lane is unfinished.
    #[inline(always)]
    pub(crate) fn block(self) -> *mut u8 {
        self.value as *mut u8
    }

    /// Otherwise, the cursor that the lane's group drew from, and the lane's shard.
    #[inline(always)]
    pub(super) fn draw(self) -> (Cursor, u32) {
        (Cursor(self.value), SHARD.get(self.progress))
    }
}

impl<P: Platform> Allocator<P> {
    #[inline(always)]
    pub fn alloc_fast(self, request: Request) -> AllocResult {
        let (lanes, limit) = (self.0.active_lanes(), self.0.descriptor().class_limit);
        with_team!(self.0, lanes, |team| self
            .alloc_fast_with(team, lanes, request, limit))
    }

    /// Requests above `limit` draw nothing.
    #[inline(always)]
    pub fn alloc_fast_with(
        self,
        team: impl Team,
        lanes: LaneMask,
        request: Request,
        limit: u32,
    ) -> AllocResult {
        let (class, stride) = request.class(self.geometry(), limit);
        let group = team.matching(class.0);
        let rank = team.rank(group);
        let narrowing = if is_varied(team, rank) {
            policy::VARIED_NARROWING
        } else {
            0
        };
        let index = self.0.warp_hint() & self.geometry().shards.wrapping_sub(1) >> narrowing;
        let mut drawn = Cursor::NONE;
        if (rank == 0) & (class != NO_CLASS) {
            drawn = Shard {
                platform: self.0,
                class,
                index,
            }
            .draw(group.count());
        }
        let drawn = Cursor(team.shuffle_wide(drawn.0, group.lowest()));
        if team.any(!drawn.after(rank).is_plain()) {
            let only_waits = !team.any(!drawn.is_long_dry());
            return AllocResult {
                value: drawn.0,
                progress: UNFINISHED.of(lanes.0)
                    | SHARD.of(index)
                    | ONLY_WAITS.of(only_waits.into()),
            };
        }
        AllocResult {
            value: self.make_live(team, group, drawn, rank, stride),
            progress: 0,
        }
    }

    /// Sets the live bit of the slot that is `rank` after the next of `cursor`, and returns its
    /// address. `group` has the lanes with that cursor, and is empty in a lane with no ticket.
    ///
    /// Lanes whose bits lie in one word are a *streak*, and the first sets the bits of all.
    #[inline(always)]
    pub(super) fn make_live(
        self,
        team: impl Team,
        group: LaneMask,
        cursor: Cursor,
        rank: u32,
        stride: u32,
    ) -> u64 {
        let (geometry, ticket) = (self.geometry(), cursor.ticket() + rank);
        let slab = self.0.small_quotient(ticket, cursor.slots());
        let (head, slot) = cursor.locate(geometry, stride, ticket, slab);
        let offset = slot.0.wrapping_mul(stride);
        let is_first_in_page = offset & !(u32::MAX << geometry.page_shift) < stride;
        let leads = (rank == 0) | (slot.0 % 64 == 0) | is_first_in_page;
        let followers = team.followers(group, leads);
        // Passes on the acquire of whoever drew the tickets.
        team.sync();
        if leads & !group.is_empty() {
            let word = geometry.live_bits(Page(head.0 + (offset >> geometry.page_shift)), slot);
            let streak = u64::from(bits::few_ones(1 + followers.count())) << (slot.0 % 64);
            self.0.post(word, Update::Or(streak));
        }
        // Puts that before any follower's free.
        team.sync();
        self.address(head, offset)
    }
}

/// Whether a team wants many classes. `rank` is the lane's place in its group.
#[inline(always)]
pub(super) fn is_varied(team: impl Team, rank: u32) -> bool {
    team.ballot(rank == 0).count() > policy::FEW_CLASSES
}
