//! Kernels that are never launched: `tests/ptx.rs` reads what they compile to.
#![no_std]
#![cfg(target_arch = "nvptx64")]
#![feature(abi_ptx)]

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use warpheap_device::internal::{
    AllocResult, FreeWork, Gpu, Heap, LaneMask, Platform, Update, Word,
};

const WORD: Word = Word(7);

/// A kernel for each operation. The first plain store is dead, unless the compiler knows that it
/// may not move memory accesses across the operation.
macro_rules! probes {
    ($($name:ident: $operation:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "ptx-kernel" fn $name(plain: *mut u32) {
            // SAFETY: the caller passes a word of its own.
            unsafe { plain.write(1) };
            $operation;
            // SAFETY: the same.
            unsafe { plain.write(2) };
        }
    )*};
}

probes! {
    load_relaxed: Gpu.load(WORD, Relaxed);
    load_acquire: Gpu.load(WORD, Acquire);
    store_relaxed: Gpu.store(WORD, 1, Relaxed);
    store_release: Gpu.store(WORD, 1, Release);
    store_column: Gpu.store_column(WORD, 3, 1, 1);
    add_relaxed: Gpu.fetch(WORD, Update::Add(1), Relaxed);
    add_acquire: Gpu.fetch(WORD, Update::Add(1), Acquire);
    add_release: Gpu.fetch(WORD, Update::Add(1), Release);
    add_acq_rel: Gpu.fetch(WORD, Update::Add(1), AcqRel);
    and_acq_rel: Gpu.fetch(WORD, Update::And(1), AcqRel);
    or_acquire: Gpu.fetch(WORD, Update::Or(1), Acquire);
    xor_relaxed: Gpu.fetch(WORD, Update::Xor(1), Relaxed);
    max_relaxed: Gpu.fetch(WORD, Update::Max(1), Relaxed);
    exchange_acq_rel: Gpu.fetch(WORD, Update::Swap(1), AcqRel);
    swap_relaxed: Gpu.compare_swap(WORD, 0, 1, Relaxed);
    swap_acquire: Gpu.compare_swap(WORD, 0, 1, Acquire);
    post_add: Gpu.post(WORD, Update::Add(1));
    post_and: Gpu.post(WORD, Update::And(1));
    post_or: Gpu.post(WORD, Update::Or(1));
    post_xor: Gpu.post(WORD, Update::Xor(1));
    post_max: Gpu.post(WORD, Update::Max(1));
    fence_release: Gpu.fence(Release);
    fence_acq_rel: Gpu.fence(AcqRel);
    fence_for_host: Gpu.fence_for_host();
    warp_sync: Gpu.sync(LaneMask(3));
}

#[unsafe(no_mangle)]
extern "C" fn alloc_fast(size: usize, align: usize) -> AllocResult {
    Heap::new(Gpu).alloc_fast(size, align)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free_fast(block: *mut u8) -> FreeWork {
    // SAFETY: the caller owns the block.
    unsafe { Heap::new(Gpu).free_fast(block) }
}

/// Brings in all the rest of the allocator.
#[unsafe(no_mangle)]
unsafe extern "C" fn reallocate(block: *mut u8, size: usize, align: usize) -> *mut u8 {
    // SAFETY: the caller owns the block.
    unsafe { Heap::new(Gpu).reallocate(block, size, align) }
}

#[unsafe(no_mangle)]
extern "C" fn allocate_zeroed(size: usize, align: usize) -> *mut u8 {
    Heap::new(Gpu).allocate_zeroed(size, align)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    Gpu.trap()
}
