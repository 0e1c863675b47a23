//! The host crate's own kernels. It ships them compiled, as `host/ptx/<feature>.ptx`.

#![no_std]
#![feature(stdarch_nvptx)]
#![cfg_attr(
    any(
        feature = "allocate",
        feature = "audit",
        feature = "free",
        feature = "inspect",
        feature = "takeover",
        feature = "trim"
    ),
    feature(abi_ptx)
)]
#![cfg_attr(feature = "inspect", feature(asm_experimental_arch))]

#[cfg(feature = "allocate")]
mod allocate;
#[cfg(feature = "audit")]
mod audit;
#[cfg(feature = "free")]
mod free;
#[cfg(feature = "inspect")]
mod inspect;
#[cfg(feature = "inspect")]
mod rows;
#[cfg(feature = "takeover")]
mod takeover;
#[cfg(feature = "trim")]
mod trim;

use core::arch::nvptx;

/// The thread's number in its launch.
#[cfg(any(
    feature = "allocate",
    feature = "audit",
    feature = "free",
    feature = "inspect",
    feature = "trim"
))]
fn thread_index() -> usize {
    // SAFETY: the special registers can always be read.
    unsafe {
        nvptx::_block_idx_x() as usize * nvptx::_block_dim_x() as usize
            + nvptx::_thread_idx_x() as usize
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: ends the kernel.
    unsafe { nvptx::trap() }
}
