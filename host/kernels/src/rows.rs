//! Kernels that pack ragged rows. `warpheap_device`'s `rows::pack` has the plan.

use core::arch::asm;

use warpheap_device::internal::Descriptor;
use warpheap_device::internal::rows::Row;
use warpheap_device::internal::rows::pack::{GROUP_ROWS, Packing};

use crate::inspect::metadata;
use crate::thread_index;

/// Adds each row's length to its group's word, from `words[1]` on. `words[0]` becomes the number of
/// rows from the first that is not inside a live block to the end.
///
/// # Safety
/// The heap outlives the kernel, the table has `count` rows, and the words are zero.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn warpheap_measure_rows(
    heap: Descriptor,
    rows: *const Row,
    count: usize,
    element_bytes: u64,
    words: *mut u64,
) {
    let index = thread_index();
    if index >= count {
        return;
    }
    // SAFETY: the caller's contract.
    unsafe {
        let row = *rows.add(index);
        let offset = row.data.wrapping_sub(heap.first_page);
        let rest = metadata(&heap).and_then(|metadata| metadata.rest_of_block(offset));
        if row.fits(element_bytes, rest) {
            asm!("red.relaxed.gpu.global.add.u64 [{}], {};",
                in(reg64) words.add(1 + index / GROUP_ROWS), in(reg64) row.length, options(nostack));
        } else {
            asm!("red.relaxed.gpu.global.max.u64 [{}], {};",
                in(reg64) words, in(reg64) count - index, options(nostack));
        }
    }
}

/// Also lists each row's block, in the form in which blocks are freed.
///
/// # Safety
/// As for [`Packing::write_offset`], and `blocks` has `count` elements.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn warpheap_offset_rows(
    rows: *const Row,
    count: usize,
    element_bytes: usize,
    offsets: *mut u64,
    starts: *const u64,
    blocks: *mut u64,
) {
    let packing = Packing {
        rows,
        count,
        element_bytes,
        offsets,
    };
    let index = thread_index();
    if index < count {
        // SAFETY: the caller's contract.
        unsafe {
            packing.write_offset(index, starts);
            *blocks.add(index) = (*rows.add(index)).data;
        }
    }
}

/// # Safety
/// As for [`Packing::copy_piece`].
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn warpheap_copy_rows(
    rows: *const Row,
    count: usize,
    element_bytes: usize,
    offsets: *mut u64,
    values: *mut u8,
) {
    let packing = Packing {
        rows,
        count,
        element_bytes,
        offsets,
    };
    // SAFETY: the caller's contract.
    unsafe { packing.copy_piece(thread_index(), values) }
}
