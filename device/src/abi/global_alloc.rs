//! The entry point for Rust's collections.
#![cfg_attr(warpheap_sanitize, allow(unused_imports))]

use core::alloc::{GlobalAlloc, Layout};

use crate::api::Heap;
use crate::platform::ptx::Gpu;

/// The heap that the host attached to this module.
#[derive(Clone, Copy, Debug, Default)]
pub struct WarpHeap;

// SAFETY: `Heap` gives each block to one caller, at the size and alignment asked for.
#[cfg(not(warpheap_sanitize))]
unsafe impl GlobalAlloc for WarpHeap {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        Heap::new(Gpu).allocate_outlined(layout.size(), layout.align())
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, _layout: Layout) {
        // SAFETY: the caller owns the block.
        unsafe { Heap::new(Gpu).free_outlined(block) }
    }

    #[inline(never)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        Heap::new(Gpu).allocate_zeroed(layout.size(), layout.align())
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller owns the block.
        unsafe { Heap::new(Gpu).reallocate(block, size, layout.align()) }
    }
}
