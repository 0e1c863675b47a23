//! Freeing: from a pointer to its slot, one atomic on the live bit, and one on the count.

use core::sync::atomic::Ordering::{Relaxed, Release};

use super::promise::streak_bit;
use super::{Errand, Heap};
use crate::bits;
use crate::geometry::{GRAIN, Page, Slot};
use crate::mailbox::{Faults, report_misuse};
use crate::pages::Pages;
use crate::platform::team::{Team, with_team};
use crate::platform::{LaneMask, Platform, Update};
use crate::slabs::{Entry, Slabs};

/// The head of every pointer that is not at the start of a slot.
pub(super) const NO_SLAB: Page = Page(1 << 22);

impl<P: Platform> Heap<P> {
    /// Frees a block. Null does nothing; a pointer that is no live block is reported and ignored.
    ///
    /// # Safety
    ///
    /// If `block` is a live block, or becomes one meanwhile, it must be the caller's to free.
    #[inline(always)]
    pub unsafe fn free(self, block: *mut u8) {
        // SAFETY: the same contract, and the errand is this lane's.
        unsafe { self.run_apart(block, self.begin_free(block)) }
    }

    /// The same, as one copy for the whole kernel. `warpheap-build` knows this name.
    ///
    /// # Safety
    ///
    /// As for [`Heap::free`].
    #[inline(never)]
    pub unsafe fn free_apart(self, block: *mut u8) {
        // SAFETY: the same contract.
        unsafe { self.free(block) }
    }

    /// The first half of [`Heap::free`], which calls nothing, like [`Heap::attempt`].
    ///
    /// # Safety
    ///
    /// As for [`Heap::free`].
    #[inline(always)]
    pub unsafe fn begin_free(self, block: *mut u8) -> Errand {
        let lanes = self.0.active_lanes();
        let span = self.0.descriptor().fast_span;
        with_team!(self.0, lanes, |team| self
            .free_with(team, lanes, block, span))
    }

    /// Frees a slot as a heap that is neither checked nor counted would.
    #[inline(always)]
    pub(super) fn free_plainly(self, team: impl Team, lanes: LaneMask, block: *mut u8) {
        let span = self.0.descriptor().geometry.span();
        let errand = self.free_with(team, lanes, block, span);
        if !errand.unfinished().is_empty() {
            self.run_errand(block, errand);
        }
    }

    #[inline(always)]
    fn free_with(self, team: impl Team, lanes: LaneMask, block: *mut u8, span: u64) -> Errand {
        let entry = self.entry_within(span, block);
        // Releases every lane's writes to its block, through the AND and through the count.
        team.sync();
        self.0.fence(Release);
        let (head, slot) = self.slot_of(block, entry);

        // Lanes that free neighbouring slots in order are a streak, as when they allocated them.
        let group = team.matching(head.0);
        let earlier = group.below(team.lane());
        let previous = team.shuffle(
            slot.0,
            if earlier.is_empty() {
                team.lane()
            } else {
                earlier.highest()
            },
        );
        let leads = (previous + 1 != slot.0) | (slot.0 % 64 == 0);
        let leaders = team.ballot(leads) & group;
        // The streak's slots that were not live. A pointer to no slot is a streak of its own.
        let mut dead = u32::from(head == NO_SLAB);
        if leads & (head != NO_SLAB) {
            let followers = group.above(team.lane()).before(leaders.above(team.lane()));
            let (word, freed) = (
                self.0.descriptor().geometry.live_bits(head, slot),
                bits::few_ones(1 + followers.count()),
            );
            let update = Update::And(!(u64::from(freed) << (slot.0 % 64)));
            dead = !(self.0.fetch(word, update, Relaxed) >> (slot.0 % 64)) as u32 & freed;
        }
        let (mut was_live, mut cleared) = (true, group);
        if team.any(dead != 0) {
            was_live = !streak_bit(team, group, leaders, dead);
            cleared = team.ballot(was_live) & group;
        }
        let mut errand = Errand::new(!was_live & !block.is_null());
        if earlier.is_empty() & !cleared.is_empty() {
            let before = Slabs(self.0).add_free(head, cleared.count());
            errand = errand.after_adding(before, cleared.count());
        }
        errand.among(team, lanes, head)
    }

    #[inline(always)]
    pub(super) fn offset_of(self, block: *const u8) -> u64 {
        (block as u64).wrapping_sub(self.0.descriptor().first_page)
    }

    #[inline(always)]
    pub(super) fn page_of(self, block: *const u8) -> Page {
        Page((self.offset_of(block) >> self.0.descriptor().geometry.page_shift) as u32)
    }

    /// Zero if the pointer is in no slab.
    #[inline(always)]
    fn entry_within(self, span: u64, block: *const u8) -> Entry {
        if self.offset_of(block) >= span {
            return Entry(0);
        }
        Slabs(self.0).entry(self.page_of(block))
    }

    /// The slot just past a slab's last passes for one, but its bit is never set.
    #[inline(always)]
    fn slot_of(self, block: *const u8, entry: Entry) -> (Page, Slot) {
        let shift = self.0.descriptor().geometry.page_shift;
        let offset =
            entry.distance() << shift | self.offset_of(block) as u32 & !(u32::MAX << shift);
        let slot = self.0.small_quotient(offset / GRAIN, entry.grains());
        if (entry.grains() != 0) & (slot.wrapping_mul(entry.grains() * GRAIN) == offset) {
            (entry.head(self.page_of(block)), Slot(slot))
        } else {
            (NO_SLAB, Slot(0))
        }
    }

    /// The live block at `block`, as its entry, or else a report.
    #[inline(always)]
    pub(super) fn live_entry(self, block: *const u8) -> Option<Entry> {
        let entry = self.entry_within(self.0.descriptor().geometry.span(), block);
        let (head, slot) = self.slot_of(block, entry);
        let geometry = self.0.descriptor().geometry;
        if head != NO_SLAB
            && self.0.load(geometry.live_bits(head, slot), Relaxed) & bits::bit(slot.0) != 0
        {
            return Some(entry);
        }
        self.report_bad_pointer(block, head != NO_SLAB);
        None
    }

    #[inline(never)]
    pub(super) fn report_bad_pointer(self, block: *const u8, starts_a_slot: bool) {
        let page = self.page_of(block).0;
        let kind = if self.offset_of(block) >= self.0.descriptor().geometry.span() {
            Faults::FOREIGN_POINTER
        } else if starts_a_slot || Pages(self.0).taken_bits(page / 64) & bits::bit(page) == 0 {
            Faults::DOUBLE_FREE
        } else {
            Faults::INNER_POINTER
        };
        report_misuse(self.0, kind, block as u64);
    }
}
