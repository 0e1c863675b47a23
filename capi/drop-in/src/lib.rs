//! Replaces the three functions through which device code reaches CUDA's heap. `new`, `delete`,
//! and the in-kernel `cudaMalloc` and `cudaFree` all end in these.
//!
//! Their callers expect them to leave all but 32 registers alone. So this library has its own copy
//! of the allocator's code, assembled within that limit, which works on the same heap.
#![no_std]
#![cfg(target_arch = "nvptx64")]

use warpheap_device::internal::install::stop;
use warpheap_device::internal::{Gpu, Heap, Platform};

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut u8 {
    allocate(size, 16)
}

/// What `new` of an over-aligned type and `__nv_aligned_device_malloc` call. Its blocks go to `free`.
#[unsafe(no_mangle)]
extern "C" fn __cuda_syscall_aligned_malloc(size: usize, align: usize) -> *mut u8 {
    allocate(size, align)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut u8) {
    // SAFETY: the caller owns the block, or it is null.
    unsafe { Heap::new(Gpu).free(block) }
}

#[inline(always)]
fn allocate(size: usize, align: usize) -> *mut u8 {
    // First, since whatever is kept across a call takes a register that every caller must save.
    if !Gpu.descriptor().is_attached() {
        stop::for_missing_heap();
    }
    Heap::new(Gpu).allocate(size, align)
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    stop::for_panic(info)
}
