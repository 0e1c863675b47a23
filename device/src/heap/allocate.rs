//! Allocation's fast path: one atomic for a promise, and one to make it live.

use super::promise::Promise;
use super::{Attempt, Heap};
use crate::cursors::{Cursor, Shard};
use crate::geometry::{Class, GRAIN, Page, Slot};
use crate::platform::team::{Team, with_team};
use crate::platform::{LaneMask, Platform};

/// The class of every lane whose request is for whole pages, or cannot be met.
pub const NO_CLASS: Class = Class(511);

/// A request, as the caller made it.
#[derive(Clone, Copy)]
pub struct Request {
    pub size: usize,
    pub align: usize,
}

/// No caller can ask for this alignment, and it acts like any other below 16.
const TENTATIVE: usize = 3;

impl Request {
    /// A request for [`Heap::allocate_apart`] that settles for half its size.
    #[inline(always)]
    pub fn tentative(size: usize) -> Self {
        Self {
            size,
            align: TENTATIVE,
        }
    }

    #[inline(always)]
    pub fn is_tentative(self) -> bool {
        self.align == TENTATIVE
    }

    /// The last byte's offset, once the size is a multiple of the alignment, and not zero.
    #[inline(always)]
    pub fn last_byte(self) -> usize {
        self.size.saturating_sub(1) | (self.align - 1) | (GRAIN as usize - 1)
    }
}

impl<P: Platform> Heap<P> {
    /// Returns `size` bytes at a multiple of `align`, a power of two, or null.
    ///
    /// The block is also aligned to 16, and to any power of two up to 4,096 that divides its size.
    #[inline(always)]
    pub fn allocate(self, size: usize, align: usize) -> *mut u8 {
        let mut attempt = self.attempt(size, align);
        if attempt.unfinished().is_empty() {
            return attempt.block();
        }
        if attempt.may_retake() {
            attempt = self.retake_apart(size, align, attempt);
            if attempt.unfinished().is_empty() {
                return attempt.block();
            }
        }
        self.finish_apart(size, align, attempt)
    }

    /// The same, as one copy for the whole kernel. `warpheap-build` knows this name.
    #[inline(never)]
    pub fn allocate_apart(self, size: usize, align: usize) -> *mut u8 {
        let attempt = self.attempt(size, align);
        if attempt.unfinished().is_empty() {
            return attempt.block();
        }
        // Nothing is kept across this call, which leaves the registers to this function's callers.
        self.conclude_apart(size, align, attempt)
    }

    /// The first half of [`Heap::allocate`]. It calls nothing, so that it saves no registers when
    /// it is compiled apart from its caller.
    #[inline(always)]
    pub fn attempt(self, size: usize, align: usize) -> Attempt {
        let (lanes, request) = (self.0.active_lanes(), Request { size, align });
        let limit = self.0.descriptor().slab_limit;
        with_team!(self.0, lanes, |team| self
            .attempt_with(team, lanes, request, limit))
    }

    /// Requests above `limit` draw nothing.
    #[inline(always)]
    pub(super) fn attempt_with(
        self,
        team: impl Team,
        lanes: LaneMask,
        request: Request,
        limit: u32,
    ) -> Attempt {
        let (class, stride) = self.class_within(limit, request);
        let group = team.matching(class.0);
        let rank = team.rank(group);
        let shard = self.shard(class, stride, is_mixed(team, rank));
        let mut drawn = Cursor::NONE;
        if (rank == 0) & (class != NO_CLASS) {
            drawn = shard.draw(group.count());
        }
        let drawn = Cursor(team.shuffle_wide(drawn.0, group.lowest()));
        if team.any(!drawn.after(rank).is_plain()) {
            let attempt = Attempt::of_draw(drawn, shard.index).among(lanes);
            return self.suggest_retake(team, group, class, attempt);
        }
        let promise = Promise::of_valid_ticket(self.0, drawn, stride, rank, group.count());
        self.guess(team, lanes, group, promise, stride)
    }

    /// Tries the slots that the promises guess at.
    #[inline(always)]
    pub(super) fn guess(
        self,
        team: impl Team,
        lanes: LaneMask,
        group: LaneMask,
        promise: Promise,
        stride: u32,
    ) -> Attempt {
        let lost = promise.try_guess(self.0, team);
        let mut attempt = Attempt::finished(self.address(promise.head, promise.guess, stride));
        if team.any(lost != 0) {
            if promise.is_among(lost, team, group) {
                attempt = Attempt::of_wrong_guess(promise.head, promise.slots);
            }
            attempt = attempt.among(lanes);
        }
        attempt
    }

    #[inline(always)]
    pub(super) fn address(self, head: Page, slot: Slot, stride: u32) -> u64 {
        let descriptor = self.0.descriptor();
        let offset = u64::from(head.0) << descriptor.geometry.page_shift;
        descriptor
            .first_page
            .wrapping_add(offset)
            .wrapping_add(slot.0.wrapping_mul(stride).into())
    }

    /// A request's class and stride. The stride means nothing for [`NO_CLASS`].
    #[inline(always)]
    pub(super) fn class_of(self, request: Request) -> (Class, u32) {
        self.class_within(self.0.descriptor().geometry.slab_limit(), request)
    }

    #[inline(always)]
    fn class_within(self, limit: u32, request: Request) -> (Class, u32) {
        let descriptor = self.0.descriptor();
        let last_byte = request.last_byte();
        let (class, stride) = descriptor
            .geometry
            .classify((last_byte as u32).wrapping_add(1));
        let has_slabs = (last_byte < limit as usize) & !descriptor.geometry.is_whole_pages(stride);
        (if has_slabs { class } else { NO_CLASS }, stride)
    }

    #[inline(always)]
    fn shard(self, class: Class, stride: u32, is_mixed: bool) -> Shard<P> {
        let geometry = self.0.descriptor().geometry;
        let narrowing = if is_mixed {
            geometry.narrowing(stride)
        } else {
            0
        };
        let index = self.0.warp_hint() & geometry.shards.wrapping_sub(1) >> narrowing;
        Shard {
            platform: self.0,
            class,
            index,
        }
    }
}

/// Whether a team wants many classes. `rank` is the lane's place in its group.
#[inline(always)]
pub fn is_mixed(team: impl Team, rank: u32) -> bool {
    team.ballot(rank == 0).count() > 4
}
