//! The entry point for Rust's collections under `WARPHEAP_SANITIZE=1`: CUDA's own heap, whose
//! blocks `compute-sanitizer` sees.

use core::alloc::{GlobalAlloc, Layout};

unsafe extern "C" {
    safe fn malloc(size: usize) -> *mut u8;
    safe fn __cuda_syscall_aligned_malloc(size: usize, align: usize) -> *mut u8;
    fn free(block: *mut u8);
}

/// What CUDA's `malloc` promises.
const MALLOC_ALIGN: usize = 16;

// SAFETY: CUDA gives each block to one caller, at the size and alignment asked for.
unsafe impl GlobalAlloc for super::global_alloc::WarpHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match layout.align() {
            ..=MALLOC_ALIGN => malloc(layout.size()),
            align => __cuda_syscall_aligned_malloc(layout.size(), align),
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, _layout: Layout) {
        // SAFETY: the caller owns the block.
        unsafe { free(block) }
    }
}
