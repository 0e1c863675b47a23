//! What freeing's fast path leaves to do. There are three ways to do it, each more general than the
//! last. A call saves the registers that it uses, so a team takes the first that will serve.

use super::Heap;
use super::free::NO_SLAB;
use crate::bits::Field;
use crate::geometry::Page;
use crate::platform::team::Team;
use crate::platform::{LaneMask, Platform};
use crate::slabs::{Slabs, State};

/// What the fast path left for a lane to do.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Errand {
    /// The slab's state before the lane added to its count.
    before: u64,
    tasks: u64,
}

/// The fields of an errand's tasks: the slots added, if the slab must be settled, and its head.
const SETTLE: Field = Field::first(6);
const BAD_POINTER: Field = SETTLE.then(1);
const HEAD: Field = BAD_POINTER.then(23);
/// Some lane retires a slab. `warpheap.cuh` knows this bit and the next.
const RETIRING: Field = HEAD.then(1);
/// Some lane has a bad pointer, as every block is in a checked or counted heap.
const RARE: Field = RETIRING.then(1);
/// Empty if no lane has a task. Otherwise the lanes, which all finish, as in an `Attempt`.
const UNFINISHED: Field = RARE.then(32);

impl Errand {
    #[inline(always)]
    pub(super) fn new(has_bad_pointer: bool) -> Self {
        Self {
            before: 0,
            tasks: BAD_POINTER.of(has_bad_pointer.into()),
        }
    }

    /// The same, for the lane that added `slots` to its slab's count.
    #[inline(always)]
    pub(super) fn after_adding(self, before: State, slots: u32) -> Self {
        Self {
            before: before.0,
            tasks: self.tasks | SETTLE.of(if before.is_moved_by(slots) { slots } else { 0 }),
        }
    }

    /// The same, with the lane's slab and what the whole team of `lanes` must do.
    #[inline(always)]
    pub(super) fn among(self, team: impl Team, lanes: LaneMask, head: Page) -> Self {
        let (before, mut tasks) = (State(self.before), self.tasks);
        if team.any(tasks != 0) {
            let retires = before.free() + SETTLE.get(tasks) == before.slots();
            tasks |= UNFINISHED.of(lanes.0)
                | RETIRING.of(team.any(SETTLE.is_set(tasks) & retires).into())
                | RARE.of(team.any(BAD_POINTER.is_set(tasks)).into());
        }
        Self {
            tasks: tasks | HEAD.of(head.0),
            ..self
        }
    }

    #[inline(always)]
    pub(super) fn unfinished(self) -> LaneMask {
        LaneMask(UNFINISHED.get(self.tasks))
    }

    #[inline(always)]
    fn head(self) -> Page {
        Page(HEAD.get(self.tasks))
    }
}

impl<P: Platform> Heap<P> {
    /// The second half of [`Heap::free`].
    ///
    /// # Safety
    ///
    /// As for [`Heap::finish_free`].
    #[inline(always)]
    pub(super) unsafe fn run_apart(self, block: *mut u8, errand: Errand) {
        // SAFETY: the same contract.
        unsafe {
            if RARE.is_set(errand.tasks) {
                self.finish_free_apart(block, errand);
            } else if RETIRING.is_set(errand.tasks) {
                self.settle_apart(errand);
            } else if !errand.unfinished().is_empty() {
                self.tally_apart(errand);
            }
        }
    }

    // `warpheap-build` knows these three names.

    #[inline(never)]
    unsafe fn tally_apart(self, errand: Errand) {
        // SAFETY: the same contract.
        unsafe { self.tally(errand) }
    }

    #[inline(never)]
    unsafe fn settle_apart(self, errand: Errand) {
        // SAFETY: the same contract.
        unsafe { self.settle(errand) }
    }

    #[inline(never)]
    unsafe fn finish_free_apart(self, block: *mut u8, errand: Errand) {
        // SAFETY: the same contract.
        unsafe { self.finish_free(block, errand) }
    }

    /// For an errand that only keeps lists and tallies. It calls nothing.
    ///
    /// # Safety
    ///
    /// As for [`Heap::finish_free`].
    #[inline(always)]
    pub unsafe fn tally(self, errand: Errand) {
        let (before, freed) = (State(errand.before), SETTLE.get(errand.tasks));
        if freed != 0 {
            let (slabs, head) = (Slabs(self.0), errand.head());
            slabs.keep_tallies(head, before, before.with_free(before.free() + freed));
            if freed == 32 {
                slabs.note_recent(head, before.class());
            }
        }
        self.0.sync(errand.unfinished());
    }

    /// For an errand that also retires slabs. It calls nothing.
    ///
    /// # Safety
    ///
    /// As for [`Heap::finish_free`].
    #[inline(always)]
    pub unsafe fn settle(self, errand: Errand) {
        self.settle_slab(errand);
        self.0.sync(errand.unfinished());
    }

    /// For any errand.
    ///
    /// # Safety
    ///
    /// `errand` must come from freeing `block`, and be run once, by each of its lanes.
    #[inline(always)]
    pub unsafe fn finish_free(self, block: *mut u8, errand: Errand) {
        if self.is_counted() {
            self.free_counted(errand.unfinished(), block);
        } else if self.is_checked() {
            self.free_checked(errand.unfinished(), block);
        } else {
            self.run_errand(block, errand);
        }
    }

    #[inline(never)]
    pub(super) fn run_errand(self, block: *mut u8, errand: Errand) {
        self.settle_slab(errand);
        if BAD_POINTER.is_set(errand.tasks) {
            self.report_bad_pointer(block, errand.head() != NO_SLAB);
        }
        self.0.sync(errand.unfinished());
    }

    #[inline(always)]
    fn settle_slab(self, errand: Errand) {
        let freed = SETTLE.get(errand.tasks);
        if freed != 0 {
            Slabs(self.0).settle(errand.head(), State(errand.before), freed);
        }
    }
}
