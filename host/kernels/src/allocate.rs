//! The kernel that allocates blocks for the host.

use warpheap_device::internal::{GRAIN, Gpu, Heap};

use crate::thread_index;

/// # Safety
/// `blocks` and `sizes` each have `count` elements.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn warpheap_allocate_each(
    blocks: *mut *mut u8,
    sizes: *const usize,
    count: usize,
) {
    let index = thread_index();
    if index < count {
        // SAFETY: each element has one thread.
        unsafe { *blocks.add(index) = Heap::new(Gpu).allocate(*sizes.add(index), GRAIN as usize) };
    }
}
