//! Kernels that find the pieces of a growing heap that can be given back.

use core::slice;

use warpheap_device::internal::{Gpu, trim};

use crate::thread_index;

/// There is a thread for each cursor.
#[unsafe(no_mangle)]
pub extern "ptx-kernel" fn warpheap_drain_cursors() {
    trim::drain_cursor(Gpu, thread_index() as u32);
}

/// # Safety
/// The heap grows, and `pieces` are `count` of the host's pieces, each a first page and an end.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn warpheap_give_back(pieces: *const [u32; 2], count: usize) {
    if thread_index() == 0 {
        // SAFETY: the caller's contract.
        let pieces = unsafe { slice::from_raw_parts(pieces, count) };
        trim::give_back(Gpu, pieces.iter().map(|&[first, end]| first..end));
    }
}
