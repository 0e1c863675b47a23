//! A whole warp that has just freed to a slab of a nearly full heap takes that room again.
//!
//! Its blocks lie far apart, so the cache is short of lines, and each register that a call saves
//! goes out to memory. This is the one case that is simple enough to need few.

use super::allocate::Request;
use super::{Attempt, Heap};
use crate::geometry::{Class, Page};
use crate::platform::team::{Team, Warp};
use crate::platform::{LaneMask, Platform};
use crate::slabs::Slabs;

impl<P: Platform> Heap<P> {
    /// Adds the warp's recent slab to a draw that promised nothing, if that is worth a try.
    #[inline(always)]
    pub(super) fn suggest_retake(
        self,
        team: impl Team,
        group: LaneMask,
        class: Class,
        attempt: Attempt,
    ) -> Attempt {
        let (drawn, _) = attempt.draw();
        // All lanes agree on this, since one group has one cursor.
        if !((team.lanes() == LaneMask::ALL) & (group == LaneMask::ALL) & drawn.is_drawn_shut()) {
            return attempt;
        }
        let mut recent = None;
        if team.lane() == 0 && !drawn.is_overdue(32) {
            recent = Slabs(self.0).recent(class);
        }
        match team.shuffle(recent.map_or(u32::MAX, |head| head.0), 0) {
            u32::MAX => attempt,
            head => attempt.with_recent(Page(head)),
        }
    }

    /// `warpheap-build` knows this name.
    #[inline(never)]
    pub(super) fn retake_apart(self, size: usize, align: usize, attempt: Attempt) -> Attempt {
        self.retake(size, align, attempt)
    }

    /// Finishes an attempt that has a recent slab, or leaves it as it is. It calls nothing.
    #[inline(always)]
    pub fn retake(self, size: usize, align: usize, attempt: Attempt) -> Attempt {
        let (team, slabs) = (Warp(self.0, LaneMask::ALL), Slabs(self.0));
        let (head, (class, stride)) = (attempt.recent(), self.class_of(Request { size, align }));
        let mut slots = 0;
        if team.lane() == 0 {
            match slabs.take(head, class, 32, 32) {
                Some(before) => slots = before.slots(),
                None => slabs.forget_recent(),
            }
        }
        let slots = team.shuffle(slots, 0);
        if slots == 0 {
            return attempt;
        }
        // Carries the leader's acquire to the other lanes.
        team.sync();
        Attempt::finished(self.address(head, slabs.find_slots::<1>(team, head, slots), stride))
    }
}
