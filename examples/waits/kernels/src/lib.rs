//! Five kernels that allocate. Each takes a table of rows and a number.

#![no_std]
#![cfg(target_arch = "nvptx64")]
#![feature(abi_ptx)]

extern crate alloc;

use alloc::vec;
use alloc::vec::Vec;
use core::hint::black_box;

use warpheap_device::{Rows, thread_count, thread_index};

warpheap_device::install!(panic_handler);

/// Row `i` counts up from `i`, and has `i % period` elements.
fn fill<T: Copy + Send>(rows: Rows<T>, period: usize, element: fn(usize) -> T) {
    for index in (thread_index()..rows.len()).step_by(thread_count()) {
        rows.put(
            index,
            (index..index + index % period).map(element).collect(),
        );
    }
}

#[unsafe(no_mangle)]
extern "ptx-kernel" fn fill_words(rows: Rows<u32>, period: usize) {
    fill(rows, period, |number| number as u32);
}

#[unsafe(no_mangle)]
extern "ptx-kernel" fn fill_triples(rows: Rows<[u8; 3]>, period: usize) {
    fill(rows, period, |number| [number as u8, 1, 2]);
}

/// Every thread puts its index in the first row, and moves what was there to the row after its own.
#[unsafe(no_mangle)]
extern "ptx-kernel" fn contend(rows: Rows<u32>, length: usize) {
    let index = thread_index();
    let earlier = rows.replace(0, vec![index as u32; length]);
    rows.put(index + 1, earlier);
}

/// Grows a row from below a frame that is larger than CUDA's default stack.
#[unsafe(no_mangle)]
extern "ptx-kernel" fn push_from_deep(rows: Rows<u32>, length: usize) {
    rows.put(thread_index(), through_the_stack(length));
}

#[inline(never)]
fn through_the_stack(length: usize) -> Vec<u32> {
    let mut local = [0_u32; 2048];
    for (index, word) in black_box(&mut local).iter_mut().enumerate() {
        *word = index as u32;
    }
    let mut row = Vec::new();
    (0..length).for_each(|index| row.push(black_box(&local)[index]));
    row
}

/// Leaves a row that claims more than its block has.
#[unsafe(no_mangle)]
extern "ptx-kernel" fn overstate(rows: Rows<u32>, length: usize) {
    let block = vec![0_u32; 4].leak().as_mut_ptr();
    // SAFETY: none, but only the host looks at the row.
    let row = unsafe { Vec::from_raw_parts(block, length, length) };
    rows.put(thread_index(), row);
}
