//! The device functions of `warpheap.cuh`, which documents them and joins the halves of each.
//!
//! `cargo xtask dist` copies the PTX of `attempt` and `begin_free` into a header, to be inlined.
#![no_std]
#![cfg(target_arch = "nvptx64")]

use warpheap_device::internal::install::stop;
use warpheap_device::internal::{Attempt, Errand, Gpu, Heap, Platform};

/// `alignof(max_align_t)`.
const MALLOC_ALIGN: usize = 16;

// The header has its own declarations of these.
const _: () = assert!(size_of::<Attempt>() == 16 && size_of::<Errand>() == 16);

#[unsafe(no_mangle)]
extern "C" fn warpheap_internal_attempt(size: usize) -> Attempt {
    Heap::new(Gpu).attempt(size, MALLOC_ALIGN)
}

#[unsafe(no_mangle)]
extern "C" fn warpheap_internal_attempt_aligned(size: usize, align: usize) -> Attempt {
    Heap::new(Gpu).attempt(size, align)
}

#[unsafe(no_mangle)]
extern "C" fn warpheap_internal_retake(size: usize, align: usize, attempt: Attempt) -> Attempt {
    Heap::new(Gpu).retake(size, align, attempt)
}

#[unsafe(no_mangle)]
extern "C" fn warpheap_internal_finish(size: usize, align: usize, attempt: Attempt) -> *mut u8 {
    require_heap();
    Heap::new(Gpu).finish(size, align, attempt)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_internal_begin_free(block: *mut u8) -> Errand {
    // SAFETY: the caller owns the block, or it is null.
    unsafe { Heap::new(Gpu).begin_free(block) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_internal_tally(errand: Errand) {
    // SAFETY: the caller passes on what `warpheap_internal_begin_free` returned.
    unsafe { Heap::new(Gpu).tally(errand) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_internal_settle(errand: Errand) {
    // SAFETY: the caller passes on what `warpheap_internal_begin_free` returned.
    unsafe { Heap::new(Gpu).settle(errand) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_internal_finish_free(block: *mut u8, errand: Errand) {
    // SAFETY: the caller passes on what `warpheap_internal_begin_free` returned.
    unsafe { Heap::new(Gpu).finish_free(block, errand) }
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
