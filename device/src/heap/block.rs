//! From a pointer to the live block that starts there.

use core::sync::atomic::Ordering::Acquire;

use super::Allocator;
use crate::layout::{GRAIN, Geometry, Page, Slot, bits};
use crate::mailbox::{Faults, report_misuse};
use crate::mixed::{Extent, Mixed};
use crate::pages::{Pages, Run};
use crate::platform::Platform;
use crate::slabs::{Entry, Slabs};

/// The head of every pointer that is not at the start of a slot.
pub(super) const NO_SLAB: Page = Page(1 << 22);

/// A block, by where it lies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Block {
    /// The pointer is to no live block, and has been reported.
    None,
    InSlab {
        stride: u32,
    },
    Mixed(Extent),
    Large(Run),
}

impl Block {
    #[inline(always)]
    pub fn bytes(self, geometry: Geometry) -> usize {
        match self {
            Self::None => 0,
            Self::InSlab { stride } => stride as usize,
            Self::Mixed(extent) => (extent.grains * GRAIN) as usize,
            Self::Large(run) => (run.pages as usize) << geometry.page_shift,
        }
    }
}

impl<P: Platform> Allocator<P> {
    /// The slot just past a slab's last passes for one, but its bit is never set.
    #[inline(always)]
    pub(super) fn slot_of(self, block: *const u8, entry: Entry) -> (Page, Slot) {
        let (page, within) = self.locate(block);
        let offset = entry.distance() << self.geometry().page_shift | within;
        let slot = self.0.small_quotient(offset / GRAIN, entry.grains());
        if (entry.grains() != 0) & (slot.wrapping_mul(entry.grains() * GRAIN) == offset) {
            (entry.head(page), Slot(slot))
        } else {
            (NO_SLAB, Slot(0))
        }
    }

    /// Finds the block at a pointer that is not null. If its slab is being dissolved, it waits for
    /// that.
    #[inline(always)]
    pub fn block_at(self, block: *const u8) -> Block {
        let (geometry, slabs) = (self.geometry(), Slabs(self.0));
        let (page, within) = self.locate(block);
        let (mut fault, mut tries) = (Faults::FOREIGN_POINTER, 0);
        while self.offset_of(block) < geometry.span() {
            let entry = slabs.acquire_entry(page);
            let (head, slot) = self.slot_of(block, entry);
            if entry.is_mixed() {
                let (mixed, grain) = (Mixed(self.0), within / GRAIN);
                let extent = mixed.block_at(page, grain);
                if extent.grains != 0 && within % GRAIN == 0 {
                    return Block::Mixed(extent);
                }
                fault = bad_pointer(within % GRAIN == 0 && !mixed.cells(page, grain).covers(grain));
                break;
            }
            if head == NO_SLAB {
                fault = bad_pointer(!Pages(self.0).is_taken(page));
                break;
            }
            // Acquire pairs with the release in `move_live_slots`.
            if self.0.load(geometry.live_bits(page, slot), Acquire) & bits::bit(slot.0) != 0 {
                return match entry {
                    Entry::LARGE => Block::Large(Run {
                        first: page,
                        pages: slabs.state(page).pages(geometry),
                    }),
                    _ => Block::InSlab {
                        stride: entry.grains() * GRAIN,
                    },
                };
            }
            // A dissolver counts a block in its page's entry before it takes the bit.
            if entry.used() == 0 && slabs.entry(page) == entry {
                fault = Faults::DOUBLE_FREE;
                break;
            }
            self.0.back_off(tries);
            tries += 1;
        }
        self.report(fault, block);
        Block::None
    }

    #[inline(never)]
    pub fn report(self, fault: Faults, block: *const u8) {
        report_misuse(self.0, fault, block as u64);
    }
}

#[inline(always)]
fn bad_pointer(is_free: bool) -> Faults {
    if is_free {
        Faults::DOUBLE_FREE
    } else {
        Faults::INNER_POINTER
    }
}
