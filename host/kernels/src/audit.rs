//! The kernel that looks at a checked heap's guards and poison.

use warpheap_device::internal::{Gpu, Heap, Page};

use crate::thread_index;

/// # Safety
/// The heap is checked and quiet, and has that many pages.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn warpheap_audit(pages: usize) {
    let index = thread_index();
    if index < pages {
        // SAFETY: the caller's contract.
        unsafe { Heap::new(Gpu).audit(Page(index as u32)) };
    }
}
