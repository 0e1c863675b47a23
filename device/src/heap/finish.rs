//! The way from an unfinished attempt to a block, or to null.

use super::allocate::{Request, is_mixed};
use super::promise::Promise;
use super::{Attempt, Heap};
use crate::cursors::{Cursor, Shard};
use crate::platform::team::{Team, Warp};
use crate::platform::{LaneMask, Platform};
use crate::slabs::Slabs;

impl<P: Platform> Heap<P> {
    /// `warpheap-build` knows this name.
    #[inline(never)]
    pub(super) fn finish_apart(self, size: usize, align: usize, attempt: Attempt) -> *mut u8 {
        self.finish(size, align, attempt)
    }

    /// All that follows an unfinished attempt. `warpheap-build` knows this name.
    #[inline(never)]
    pub(super) fn conclude_apart(self, size: usize, align: usize, mut attempt: Attempt) -> *mut u8 {
        if attempt.may_retake() {
            attempt = self.retake_apart(size, align, attempt);
            if attempt.unfinished().is_empty() {
                return attempt.block();
            }
        }
        let block = self.finish(size, align, attempt);
        if block.is_null() & (Request { size, align }).is_tentative() {
            let alone = Attempt::of_draw(Cursor::NONE, 0).among(LaneMask(1 << self.0.lane()));
            if self.is_counted() {
                self.count_halving(size);
            }
            return self.finish_plain(size / 2, 1, alone);
        }
        block
    }

    /// The second half of [`Heap::allocate`], for every lane of an unfinished attempt.
    #[inline(always)]
    pub fn finish(self, size: usize, align: usize, mut attempt: Attempt) -> *mut u8 {
        if self.is_counted() {
            attempt = self.attempt_counted(size, align, attempt);
            if attempt.unfinished().is_empty() {
                return attempt.block();
            }
        }
        if self.is_checked() {
            return self.finish_checked(size, align, attempt);
        }
        let lanes = attempt.unfinished();
        if self.has_shortcut(Request { size, align }, attempt) {
            attempt = self.take_shortcut(self.class_of(Request { size, align }).0, attempt);
        }
        let mut block = attempt.block();
        if !attempt.unfinished().is_empty() {
            block = self.finish_plain(size, align, attempt);
        }
        self.0.sync(lanes);
        block
    }

    /// For lanes that have no promise yet.
    #[inline(never)]
    pub(super) fn finish_plain(self, size: usize, align: usize, attempt: Attempt) -> *mut u8 {
        let (team, request) = (Warp(self.0, attempt.unfinished()), Request { size, align });
        let stride = self.class_of(request).1;
        let (promise, group) = self.promise_slowly(team, request, attempt);
        let attempt = self.guess(team, team.lanes(), group, promise, stride);
        let mut block = attempt.block();
        if promise.is_none() {
            block = core::ptr::null_mut();
        }
        if !attempt.unfinished().is_empty() {
            let (head, slots) = attempt.wrong_guess();
            let slot = Slabs(self.0).find_slots::<3>(team, head, slots);
            if slots != 0 {
                block = self.address(head, slot, stride) as *mut u8;
            }
        }
        team.sync();
        block
    }

    /// A promise for each lane that is not refused, and the lanes of its class.
    #[inline(always)]
    fn promise_slowly(
        self,
        team: Warp<P>,
        request: Request,
        attempt: Attempt,
    ) -> (Promise, LaneMask) {
        let (class, stride) = self.class_of(request);
        let group = team.matching(class.0);
        let ((drawn, index), rank) = (attempt.draw(), team.rank(group));
        // Hints may differ within a warp, and a duty belongs to the cursor that was drawn from.
        let shard = Shard {
            platform: self.0,
            class,
            index: team.shuffle(index, group.lowest()),
        };
        let is_mixed = is_mixed(team, rank);
        if rank == 0 && drawn.starts_margin(group.count()) {
            shard.refill(drawn, group.count(), is_mixed);
        }
        let had = Promise::of_ticket(self.0, drawn, stride, rank, group.count());
        (
            self.insist(team, request, shard, drawn.after(rank), had, is_mixed),
            group,
        )
    }
}
