//! The kernel that frees blocks for the host.

use warpheap_device::internal::{Gpu, Heap};

use crate::thread_index;

/// # Safety
/// `blocks` has `count` elements, and those that are live blocks are the caller's to free.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn warpheap_free_each(blocks: *const *mut u8, count: usize) {
    let index = thread_index();
    if index < count {
        // SAFETY: the caller's contract.
        unsafe { Heap::new(Gpu).free(*blocks.add(index)) };
    }
}
