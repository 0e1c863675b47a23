//! Checked mode: an ordinary slot, with marks around the caller's bytes and a wait before reuse.
//!
//! The descriptor makes both fast paths miss, so they hold no code for it. A block in quarantine
//! keeps its live bit, and is counted as held in its slab's first entry.

use core::sync::atomic::Ordering::Relaxed;

use super::allocate::Request;
use super::{Attempt, Heap};
use crate::bits;
use crate::checked::{MarkedSlot, Quarantine};
use crate::geometry::{Page, Slot};
use crate::mailbox::{Faults, report_misuse, report_misuse_by};
use crate::platform::team::{Solo, Team, Warp};
use crate::platform::{LaneMask, Platform, Update};
use crate::slabs::{Entry, Slabs};

/// A block is aligned to any power of two up to this that divides its size.
const NATURAL_ALIGN: usize = 4096;

impl Request {
    /// The request for a slot that also holds the marks.
    #[inline(always)]
    pub(super) fn with_marks(self) -> Self {
        let usable = self.size.max(1);
        Self {
            size: usable.saturating_add(MarkedSlot::OVERHEAD),
            align: (usable & usable.wrapping_neg())
                .min(NATURAL_ALIGN)
                .max(self.align),
        }
    }
}

impl<P: Platform> Heap<P> {
    #[inline(always)]
    pub(super) fn is_checked(self) -> bool {
        self.0.descriptor().is_checked()
    }

    /// `attempt` drew no ticket, so it suits a request of any size.
    #[inline(never)]
    pub(super) fn finish_checked(self, size: usize, align: usize, mut attempt: Attempt) -> *mut u8 {
        let slot = Request { size, align }.with_marks();
        let (team, mut flushed) = (Warp(self.0, attempt.unfinished()), false);
        let block = loop {
            let block = self.finish_plain(slot.size, slot.align, attempt);
            let refused = Warp(self.0, attempt.unfinished()).ballot(block.is_null());
            if !block.is_null() {
                self.marked(block).mark_live(self.0, size.max(1));
                break block;
            }
            if flushed {
                self.refuse(Warp(self.0, refused), Request { size, align });
                break block;
            }
            Quarantine(self.0).flush(|offset| self.evict(offset));
            // The next try's leader must see what each lane has freed.
            self.0.sync(refused);
            (attempt, flushed) = (attempt.among(refused), true);
        };
        team.sync();
        block
    }

    #[inline(never)]
    pub(super) fn free_checked(self, lanes: LaneMask, block: *mut u8) {
        if !block.is_null() && self.live_entry(block).is_some() {
            self.check_and_hold(block);
        }
        self.0.sync(lanes);
    }

    #[inline(always)]
    fn check_and_hold(self, block: *mut u8) {
        let slot = self.marked(block);
        let tag = slot.tag();
        if !slot.claim(self.0, tag) {
            return report_misuse(self.0, Faults::DOUBLE_FREE, block as u64);
        }
        if !slot.is_intact(tag) {
            report_misuse(self.0, Faults::OVERRUN, block as u64);
        }
        slot.mark_freed(self.0);
        self.count_held(block, Entry::ONE_HELD);
        let evict = |offset| self.evict(offset);
        Quarantine(self.0).admit(self.offset_of(block), slot.bytes(), evict);
    }

    /// For a block whose live bit is set.
    #[inline(never)]
    pub(super) fn checked_size(self, block: *const u8) -> usize {
        let slot = self.marked(block.cast_mut());
        let tag = slot.tag();
        if tag.is_freed() {
            report_misuse(self.0, Faults::DOUBLE_FREE, block as u64);
            return 0;
        }
        slot.size(tag)
    }

    /// Frees for good a block that the caller took from the quarantine.
    #[inline(never)]
    fn evict(self, offset: u64) {
        let block = (self.0.descriptor().first_page + offset) as *mut u8;
        // Only a block that was freed again after a write to its tag is in the quarantine twice.
        if self.live_entry(block).is_none() {
            return;
        }
        self.check_poison(self.marked(block));
        self.count_held(block, bits::minus(Entry::ONE_HELD));
        self.free_plainly(Solo, LaneMask(1 << self.0.lane()), block);
    }

    /// The writer is unknown, so the report names the thread that freed the block.
    #[inline(always)]
    fn check_poison(self, slot: MarkedSlot) {
        let tag = slot.tag();
        if !slot.is_poisoned(tag) {
            let address = slot.start() as u64;
            report_misuse_by(self.0, Faults::WRITE_AFTER_FREE, address, || tag.thread());
        }
    }

    /// Reports damage to the blocks of the slab at `head`, if there is one, without waiting for
    /// them to be freed or evicted. An overrun is reported with the thread that made the block.
    ///
    /// # Safety
    ///
    /// The heap is checked, has that page, and has no other calls in progress.
    pub unsafe fn audit(self, head: Page) {
        let (geometry, slabs) = (self.0.descriptor().geometry, Slabs(self.0));
        let stride = self.slot_bytes(head, slabs.entry(head).without_held()) as u32;
        for slot in (0..slabs.state(head).slots()).map(Slot) {
            if self.0.load(geometry.live_bits(head, slot), Relaxed) & bits::bit(slot.0) == 0 {
                continue;
            }
            let marked = self.marked(self.address(head, slot, stride) as *mut u8);
            let tag = marked.tag();
            if tag.is_freed() {
                self.check_poison(marked);
            } else if !marked.is_intact(tag) {
                let address = marked.start() as u64;
                report_misuse_by(self.0, Faults::OVERRUN, address, || tag.thread());
            }
        }
    }

    /// For a block whose live bit is set.
    #[inline(always)]
    fn marked(self, block: *mut u8) -> MarkedSlot {
        let page = self.page_of(block);
        let bytes = self.slot_bytes(page, Slabs(self.0).entry(page).without_held());
        // SAFETY: every slot of a checked heap was asked for with the overhead.
        unsafe { MarkedSlot::new(block, bytes) }
    }

    #[inline(always)]
    fn count_held(self, block: *mut u8, change: u64) {
        let page = self.page_of(block);
        let head = Slabs(self.0).entry(page).head(page);
        let entry = self.0.descriptor().geometry.entry(head);
        self.0.post(entry, Update::Add(change));
    }
}
