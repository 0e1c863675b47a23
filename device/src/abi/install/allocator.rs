//! The allocator as `install!` exports it: with no heap attached, it stops the kernel and says so.

use core::alloc::{GlobalAlloc, Layout};

use super::stop;
use crate::abi::IS_SANITIZED;
use crate::abi::global_alloc::WarpHeap;
use crate::api::{Heap, is_power_of_two};
use crate::platform::Platform;
use crate::platform::ptx::Gpu;

#[inline]
pub(super) fn explained(block: *mut u8) -> *mut u8 {
    if block.is_null() && !Gpu.descriptor().is_attached() {
        stop::for_missing_heap_inlined()
    }
    block
}

/// `INLINE` copies the fast paths into each place that allocates or frees.
pub struct Installed<const INLINE: bool>;

// SAFETY: every call goes to `WarpHeap`, or does what it would.
unsafe impl<const INLINE: bool> GlobalAlloc for Installed<INLINE> {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if INLINE && !IS_SANITIZED {
            // SAFETY: a layout's alignment is a power of two, which saves testing for that.
            unsafe { core::hint::assert_unchecked(is_power_of_two(layout.align())) };
            return explained(Heap::new(Gpu).allocate(layout.size(), layout.align()));
        }
        // SAFETY: the caller's contract.
        explained(unsafe { WarpHeap.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract.
        explained(unsafe { WarpHeap.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller's contract.
        unsafe { WarpHeap.realloc(block, layout, new_size) }
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract.
        unsafe {
            if INLINE && !IS_SANITIZED {
                Heap::new(Gpu).free(block)
            } else {
                WarpHeap.dealloc(block, layout)
            }
        }
    }
}
