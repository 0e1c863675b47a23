//! The device functions of `warpheap.cuh`, which documents them and joins the halves of each.
//!
//! `cargo xtask dist` copies the PTX of `alloc_fast` and `free_fast` into a header, to be inlined.
#![no_std]
#![cfg(target_arch = "nvptx64")]

use warpheap_device::internal::install::stop;
use warpheap_device::internal::{AllocResult, FreeWork, Gpu, Heap, Platform};

/// `alignof(max_align_t)`.
const MALLOC_ALIGN: usize = 16;

// The generated header declares these as two words each.
const _: () = assert!(size_of::<AllocResult>() == 16 && size_of::<FreeWork>() == 16);

#[unsafe(no_mangle)]
extern "C" fn warpheap_internal_alloc_fast(size: usize) -> AllocResult {
    Heap::new(Gpu).alloc_fast(size, MALLOC_ALIGN)
}

#[unsafe(no_mangle)]
extern "C" fn warpheap_internal_alloc_fast_aligned(size: usize, align: usize) -> AllocResult {
    Heap::new(Gpu).alloc_fast(size, align)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_internal_await_refills(
    size: usize,
    align: usize,
    result: AllocResult,
) -> AllocResult {
    // SAFETY: the caller passes on what a fast path returned.
    unsafe { Heap::new(Gpu).await_refills(size, align, result) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_internal_alloc_slow(
    size: usize,
    align: usize,
    result: AllocResult,
) -> *mut u8 {
    require_heap();
    // SAFETY: the caller passes on what a fast path returned.
    unsafe { Heap::new(Gpu).alloc_slow(size, align, result) }
}

#[unsafe(no_mangle)]
extern "C" fn warpheap_internal_refuse_alignment(size: usize, align: usize) -> *mut u8 {
    require_heap();
    Heap::new(Gpu).refuse_alignment(size, align)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_internal_free_fast(block: *mut u8) -> FreeWork {
    // SAFETY: the caller owns the block, or it is null.
    unsafe { Heap::new(Gpu).free_fast(block) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_internal_settle(work: FreeWork) {
    // SAFETY: the caller passes on what the fast path returned.
    unsafe { Heap::new(Gpu).settle(work) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_internal_free_slow(block: *mut u8, work: FreeWork) {
    // SAFETY: the caller passes on what the fast path returned.
    unsafe { Heap::new(Gpu).free_slow(block, work) }
}

#[unsafe(no_mangle)]
extern "C" fn warpheap_calloc(count: usize, size: usize) -> *mut u8 {
    require_heap();
    // An overflow becomes a request that no heap can meet, and is reported like one.
    Heap::new(Gpu).allocate_zeroed(count.saturating_mul(size), MALLOC_ALIGN)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_realloc(block: *mut u8, size: usize) -> *mut u8 {
    require_heap();
    // SAFETY: the caller owns the block, or it is null.
    unsafe { Heap::new(Gpu).reallocate(block, size, MALLOC_ALIGN) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_usable_size(block: *mut u8) -> usize {
    // SAFETY: the caller owns the block, or it is null.
    unsafe { Heap::new(Gpu).usable_size(block) }
}

/// Keeps a missing `warpheap_init` from passing for a full heap.
#[inline(always)]
fn require_heap() {
    if !Gpu.descriptor().is_attached() {
        stop::for_missing_heap();
    }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    stop::for_panic(info)
}
