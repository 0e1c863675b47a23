//! Freeing: from a pointer to its slot, one atomic on the live bit, and one on the count.

use core::sync::atomic::Ordering::{Relaxed, Release};

use super::block::NO_SLAB;
use super::{Allocator, Block};
use crate::cursors::Shard;
use crate::layout::bits::{self, Field};
use crate::layout::{GRAIN, Page};
use crate::mailbox::Faults;
use crate::mixed::{Extent, Mixed};
use crate::pages::Pages;
use crate::platform::team::{Team, Warp, with_team};
use crate::platform::{LaneMask, Platform, Update};
use crate::slabs::{Entry, Slabs, State};

/// The slots that the lane added to its slab's count, if the slab must be settled, and its head.
const SETTLE: Field = Field::first(6);
const HEAD: Field = SETTLE.then(23);
/// The lane's pointer is to no live slot, as every pointer is in a checked or counted heap.
const ELSEWHERE: Field = HEAD.then(1);
const ANY_ELSEWHERE: Field = ELSEWHERE.then(2);
/// Empty if no lane has a task. Otherwise the lanes, which all finish together.
const UNFINISHED: Field = ANY_ELSEWHERE.then(32);

/// What the fast path left for a lane to do.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct FreeWork {
    /// The slab's state before the lane added to its count.
    before: u64,
    tasks: u64,
}

impl FreeWork {
    /// The bits of the second word that are set if anything is left to do.
    pub const UNFINISHED: u64 = UNFINISHED.mask();
    /// Those that are set if that is more than settling slabs.
    pub const ANY_ELSEWHERE: u64 = ANY_ELSEWHERE.mask();

    #[inline(always)]
    pub(crate) fn unfinished(self) -> LaneMask {
        LaneMask(UNFINISHED.get(self.tasks))
    }

    #[inline(always)]
    pub(crate) fn only_settles(self) -> bool {
        !ANY_ELSEWHERE.is_set(self.tasks)
    }
}

impl<P: Platform> Allocator<P> {
    #[inline(always)]
    pub fn free_fast(self, block: *mut u8) -> FreeWork {
        let (lanes, span) = (self.0.active_lanes(), self.0.descriptor().fast_span);
        with_team!(self.0, lanes, |team| self
            .free_fast_with(team, lanes, block, span))
    }

    /// Pointers `span` or more past the first page are left to the slow path.
    #[inline(always)]
    pub fn free_fast_with(
        self,
        team: impl Team,
        lanes: LaneMask,
        block: *mut u8,
        span: u64,
    ) -> FreeWork {
        let (page, within) = self.locate(block);
        let mut entry = Entry(0);
        if self.offset_of(block) < span {
            entry = Slabs(self.0).entry(page);
        }
        // Releases every lane's writes to its block, through the AND and through the count.
        team.sync();
        self.0.fence(Release);
        let (head, slot) = self.slot_of(block, entry);

        // Lanes that free neighbouring slots in order are a streak, as when they allocated them.
        let group = team.matching(head.0);
        let earlier = group.below(team.lane());
        let previous = team.shuffle(slot.0, earlier.highest_or(team.lane()));
        let is_first_in_page = within / GRAIN < entry.grains();
        let leads = (previous + 1 != slot.0) | (slot.0 % 64 == 0) | is_first_in_page;
        let followers = team.followers(group, leads);
        // The streak's slots that were not live. A pointer to no slot is a streak of its own.
        let mut dead = u32::from(head == NO_SLAB);
        if leads & (head != NO_SLAB) {
            let freed = bits::few_ones(1 + followers.count());
            let update = Update::And(!(u64::from(freed) << (slot.0 % 64)));
            let live = self
                .0
                .fetch(self.geometry().live_bits(page, slot), update, Relaxed);
            dead = !(live >> (slot.0 % 64)) as u32 & freed;
        }
        let (mut was_live, mut cleared) = (true, group);
        if team.any(dead != 0) {
            let leader = (team.ballot(leads) & group).up_to(team.lane()).highest();
            let place = group.up_to(team.lane()).above(leader).count();
            was_live = team.shuffle(dead, leader) >> place & 1 == 0;
            cleared = team.ballot(was_live) & group;
        }

        let (mut before, mut tasks) = (
            State(0),
            ELSEWHERE.of((!was_live & !block.is_null()).into()),
        );
        if earlier.is_empty() & !cleared.is_empty() {
            before = Slabs(self.0).add_freed(head, cleared.count());
            tasks |= SETTLE.of(if before.is_moved_by(cleared.count()) {
                cleared.count()
            } else {
                0
            });
        }
        if team.any(tasks != 0) {
            tasks |=
                UNFINISHED.of(lanes.0) | ANY_ELSEWHERE.of(team.any(ELSEWHERE.is_set(tasks)).into());
        }
        FreeWork {
            before: before.0,
            tasks: tasks | HEAD.of(head.0),
        }
    }

    /// For work that [`FreeWork::only_settles`]. It calls nothing.
    #[inline(always)]
    pub fn settle(self, work: FreeWork) {
        let (team, slabs) = (Warp(self.0, work.unfinished()), Slabs(self.0));
        let (head, before) = (Page(HEAD.get(work.tasks)), State(work.before));
        let slots = SETTLE.get(work.tasks);
        slabs.settle(team, head, before, slots);
        // One lane notes it, or all of a launch's first threads would update that word
        // [freeing 16,384 × 64 KiB: 50% slower].
        if team.any((slots != 0) & (before.freed() == 0)) && team.lane() == team.leader() {
            Pages(self.0).note_free();
        }
        let after = before.after_freeing(slots);
        if slots != 0 && after.may_be_idle() && !Shard::of(self.0, after).is_drawing_from(head) {
            slabs.count_as_idle(head, after);
        }
        team.sync();
    }

    /// For any work.
    #[inline(never)]
    pub fn free_slow(self, block: *mut u8, work: FreeWork) {
        self.settle(work);
        let team = Warp(self.0, work.unfinished());
        let mut found = Block::None;
        if ELSEWHERE.is_set(work.tasks) {
            found = self.block_at(block);
        }
        let (extent, mut is_double) = match found {
            Block::None => (Extent::NONE, false),
            Block::Mixed(extent) => (extent, false),
            // The slot was not live when the call began.
            Block::InSlab { .. } | Block::Large(_) => (Extent::NONE, true),
        };
        if team.any(extent.grains != 0) {
            is_double |= !Mixed(self.0).free(team, extent);
            if team.lane() == team.leader() {
                Pages(self.0).note_free();
            }
        }
        if is_double {
            self.report(Faults::DOUBLE_FREE, block);
        }
        self.0.sync(work.unfinished());
    }

    /// Both paths, whatever the heap's options.
    #[inline(always)]
    pub fn free_with(self, team: impl Team, lanes: LaneMask, block: *mut u8) {
        let work = self.free_fast_with(team, lanes, block, self.geometry().span());
        if !work.unfinished().is_empty() {
            self.free_slow(block, work);
        }
    }
}
