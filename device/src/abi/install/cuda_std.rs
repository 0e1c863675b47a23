//! What `cuda_std`'s global allocator calls, under rust-cuda.
//!
//! They come with the crate and not with the macro, so that no module can have a descriptor to
//! attach and yet allocate from CUDA's heap.

use core::ffi::c_void;

use super::allocator::explained;
use crate::api::Heap;
use crate::platform::ptx::Gpu;

/// The alignment that C's `malloc` promises.
const MIN_ALIGN: usize = 16;
/// The strictest alignment that a type may have.
const MAX_ALIGN: usize = 64 << 10;

/// `cuda_std` drops the alignment, but a type's alignment always divides its size.
#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut c_void {
    let align = (size & size.wrapping_neg()).clamp(MIN_ALIGN, MAX_ALIGN);
    explained(Heap::new(Gpu).allocate_outlined(size, align)).cast()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: the caller keeps C's contract for `free`.
    unsafe { Heap::new(Gpu).free_outlined(block.cast()) }
}

/// `alloc` calls this marker, and rust-cuda's back end does not define it. It is weak, so that it
/// gives way to a back end that does.
#[linkage = "weak"]
#[rustc_std_internal_symbol]
fn __rust_no_alloc_shim_is_unstable_v2() {}
