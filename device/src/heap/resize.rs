//! The operations that know a block's extent or touch its bytes.

use super::Heap;
use super::allocate::Request;
use crate::checked::MarkedSlot;
use crate::geometry::{GRAIN, Page};
use crate::pages::Pages;
use crate::platform::Platform;
use crate::slabs::{Entry, Slabs};

/// The widest access of a GPU thread, which every block is made of.
type Grain = u128;

/// The largest block that is given twice its size, and so the most that this can waste.
const MOST_DOUBLED: usize = 128;

impl<P: Platform> Heap<P> {
    /// As [`Heap::allocate`], with every byte zero.
    #[inline(always)]
    pub fn allocate_zeroed(self, size: usize, align: usize) -> *mut u8 {
        let block = self.allocate_apart(size, align);
        if !block.is_null() {
            for index in 0..size.div_ceil(GRAIN as usize) {
                // SAFETY: a block is whole, aligned grains. Volatile, or this becomes a byte loop.
                unsafe { block.cast::<Grain>().add(index).write_volatile(0) };
            }
            if self.is_checked() {
                // SAFETY: the block is new, and has that size.
                unsafe { MarkedSlot::mend_guard(block, size) };
            }
        }
        block
    }

    /// The bytes of `block` that may be used: at least as many as were asked for. Zero for null,
    /// and for a pointer that is no live block, which is reported.
    ///
    /// # Safety
    ///
    /// No other thread may free `block` meanwhile.
    #[inline(always)]
    pub unsafe fn usable_size(self, block: *const u8) -> usize {
        if block.is_null() {
            return 0;
        }
        match self.live_entry(block) {
            None => 0,
            Some(_) if self.is_checked() => self.checked_size(block),
            Some(entry) => self.slot_bytes(self.page_of(block), entry),
        }
    }

    /// The size of a slot that starts in `page`, which has `entry`.
    #[inline(always)]
    pub(super) fn slot_bytes(self, page: Page, entry: Entry) -> usize {
        let geometry = self.0.descriptor().geometry;
        match entry {
            Entry::LARGE => {
                (Slabs(self.0).state(page).pages(geometry) as usize) << geometry.page_shift
            }
            _ => (entry.grains() * GRAIN) as usize,
        }
    }

    /// Gives `block` a new size and alignment, in place if it fits. A null `block` is allocated.
    /// On failure it returns null, and `block` stays whole.
    ///
    /// # Safety
    ///
    /// As for [`Heap::free`].
    #[inline(always)]
    pub unsafe fn reallocate(self, block: *mut u8, size: usize, align: usize) -> *mut u8 {
        // SAFETY: the block is the caller's.
        let usable = unsafe { self.usable_size(block) };
        if usable == 0 && !block.is_null() {
            return core::ptr::null_mut();
        }
        if usable >= size.max(1) && block as usize & (align - 1) == 0 {
            return block;
        }
        let (request, kept) = (
            self.larger(usable, Request { size, align }),
            usable.min(size),
        );
        let moved = self.allocate_apart(request.size, request.align);
        if !moved.is_null() {
            type Raw = core::mem::MaybeUninit<Grain>;
            for index in 0..kept.div_ceil(GRAIN as usize) {
                // SAFETY: both blocks are whole, aligned grains, and reach this far.
                unsafe {
                    moved
                        .cast::<Raw>()
                        .add(index)
                        .write(block.cast::<Raw>().add(index).read())
                };
            }
            if self.is_checked() {
                // SAFETY: the block is new, and has that size.
                unsafe { MarkedSlot::mend_guard(moved, self.checked_size(moved)) };
            }
            // SAFETY: the block is the caller's.
            unsafe { self.free_apart(block) };
        }
        moved
    }

    /// What to ask for a block that has outgrown its `usable` bytes.
    ///
    /// A small block that doubles gets room to double again in place, unless the heap is short.
    #[inline(always)]
    fn larger(self, usable: usize, request: Request) -> Request {
        let doubles = usable != 0 && (2 * usable..=MOST_DOUBLED).contains(&request.size);
        if doubles
            && request.align <= GRAIN as usize
            && !self.is_checked()
            && !Pages(self.0).gate().is_tight()
        {
            return Request::tentative(2 * request.size);
        }
        request
    }
}
