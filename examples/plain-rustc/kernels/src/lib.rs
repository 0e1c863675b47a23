#![no_std]
#![cfg(target_arch = "nvptx64")]
#![feature(abi_ptx)]

extern crate alloc;

use alloc::vec;

warpheap_device::install!(panic_handler);

/// Thread `i` walks the Collatz sequence from `i + 1`, and writes out its length.
///
/// # Safety
/// `lengths` has an element for each thread.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn collatz(lengths: *mut u32) {
    let thread = warpheap_device::thread_index();
    let mut path = vec![thread as u64 + 1];
    while let Some(&n @ 2..) = path.last() {
        path.push(if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
    }
    // SAFETY: this element is this thread's.
    unsafe { lengths.add(thread).write(path.len() as u32) };
}
