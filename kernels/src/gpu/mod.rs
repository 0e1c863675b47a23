//! The bodies' machine on a GPU, under either compiler.

extern crate alloc;

#[cfg(feature = "on-bump")]
mod bump;
#[cfg(feature = "on-cuda-malloc")]
mod cuda_malloc;
#[cfg(any(
    feature = "on-warpheap",
    feature = "on-cuda-malloc",
    feature = "on-bump"
))]
mod entries;
#[cfg(all(
    feature = "on-warpheap",
    not(any(feature = "stress-only", feature = "without-vec"))
))]
mod rejoin;
#[cfg(any(feature = "on-cuda-malloc", feature = "on-bump"))]
mod relocate;

use alloc::alloc::{Layout, alloc, dealloc};
use alloc::vec::Vec;
use core::arch::asm;

use crate::{ALIGN, Machine, WordVec};

/// The calling thread, on whichever global allocator the module has. Its grid has one dimension.
#[derive(Clone, Copy, Debug)]
pub struct GpuThread;

macro_rules! register {
    ($name:literal) => {{
        let value: u32;
        // SAFETY: it only reads a special register.
        unsafe { asm!(concat!("mov.u32 {}, %", $name, ";"), out(reg32) value, options(pure, nomem, nostack)) };
        value
    }};
}

#[inline]
fn clock() -> u64 {
    let now;
    // SAFETY: it only reads a special register.
    unsafe { asm!("mov.u64 {}, %clock64;", out(reg64) now, options(nostack)) };
    now
}

#[inline]
fn layout(size: u32) -> Layout {
    // SAFETY: the alignment is a power of two, and no `u32` overflows an `isize`. rust-cuda
    // miscompiles the checked constructor.
    unsafe { Layout::from_size_align_unchecked(size as usize, ALIGN) }
}

impl Machine for GpuThread {
    type Vec = Vec<u32>;

    #[inline]
    fn index(self) -> u32 {
        let plane = register!("ctaid.x") * register!("ntid.z") + register!("tid.z");
        (plane * register!("ntid.y") + register!("tid.y")) * register!("ntid.x")
            + register!("tid.x")
    }

    #[inline]
    fn allocate(self, size: u32) -> *mut u8 {
        // SAFETY: the size is not zero.
        unsafe { alloc(layout(size)) }
    }

    #[inline]
    unsafe fn free(self, block: *mut u8, size: u32) {
        // SAFETY: the caller's contract.
        unsafe { dealloc(block, layout(size)) }
    }

    #[inline]
    fn vec(self) -> Vec<u32> {
        Vec::new()
    }

    #[inline]
    fn wait(self, cycles: u32) {
        let start = clock();
        while clock().wrapping_sub(start) < cycles.into() {
            // SAFETY: it only suspends the thread.
            unsafe { asm!("nanosleep.u32 500;", options(nostack)) };
        }
    }

    // Both compilers drop the orderings of `core`'s atomics.
    #[inline]
    unsafe fn add(self, word: *mut u64, value: u64) {
        // SAFETY: the caller's contract.
        unsafe {
            asm!("red.relaxed.gpu.add.u64 [{}], {};", in(reg64) word as u64, in(reg64) value, options(nostack))
        }
    }

    #[inline]
    unsafe fn swap(self, word: *mut u64, value: u64) -> u64 {
        let old;
        // SAFETY: the caller's contract.
        unsafe {
            asm!(
                "atom.acq_rel.gpu.exch.b64 {}, [{}], {};",
                out(reg64) old, in(reg64) word as u64, in(reg64) value, options(nostack),
            );
        }
        old
    }
}

impl WordVec for Vec<u32> {
    #[inline]
    fn capacity(&self) -> usize {
        Vec::capacity(self)
    }

    #[inline]
    fn try_push(&mut self, word: u32) -> bool {
        self.try_reserve(1).map(|()| self.push(word)).is_ok()
    }
}
