//! Kernels written as a user would write them, for the host crate's tests.

#![no_std]
#![cfg(target_arch = "nvptx64")]
#![feature(abi_ptx, stdarch_nvptx)]

extern crate alloc;

use alloc::alloc::{Layout, alloc, dealloc};
use alloc::boxed::Box;
use alloc::string::ToString;
use alloc::vec;
use alloc::vec::Vec;
use core::arch::nvptx;
use core::ffi::CStr;

warpheap_device::install!(panic_handler);

fn thread_index() -> usize {
    // SAFETY: these registers can always be read.
    unsafe { (nvptx::_block_idx_x() * nvptx::_block_dim_x() + nvptx::_thread_idx_x()) as usize }
}

/// Each kernel gives each thread one slot of a table, the thread's index, and a size.
macro_rules! kernel {
    ($name:ident, $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "ptx-kernel" fn $name(table: *mut u64, threads: usize, size: usize) {
            let body: fn(&mut u64, usize, usize) = $body;
            let index = thread_index();
            if index < threads {
                // SAFETY: the table has a slot for each thread.
                body(unsafe { &mut *table.add(index) }, index, size);
            }
        }
    };
}

fn layout(size: usize) -> Layout {
    // SAFETY: the tests' sizes are far below `isize::MAX`.
    unsafe { Layout::from_size_align_unchecked(size, 1) }
}

// Fills up to 1 MiB at each end of a new block with the low byte of the index.
kernel!(allocate, |slot, index, size| {
    // SAFETY: the size is not zero, and both parts lie inside the block.
    unsafe {
        let (block, part) = (alloc(layout(size)), size.min(1 << 20));
        if !block.is_null() {
            block.write_bytes(index as u8, part);
            block.add(size - part).write_bytes(index as u8, part);
        }
        *slot = block as u64;
    }
});

kernel!(release, |slot, _, size| {
    if *slot != 0 {
        // SAFETY: the slot holds a block, or an address that the heap is to turn away.
        unsafe { dealloc(*slot as *mut u8, layout(size)) }
    }
});

kernel!(zeroed_vec, |slot, _, size| {
    *slot = vec![0u8; size].leak().as_ptr() as u64;
});

// Its frame is larger than the default stack.
kernel!(push_from_array, |slot, index, size| {
    let mut array = [0_u32; 512];
    (0..size).for_each(|step| array[(index + step) * 7 % 512] += 1);
    let mut copy = Vec::new();
    array.iter().for_each(|&count| copy.push(count));
    *slot = copy.iter().map(|&count| u64::from(count)).sum();
});

kernel!(push, |slot, _, size| {
    let mut bytes = Vec::new();
    (0..size).for_each(|byte| bytes.push(byte as u8));
    *slot = bytes.leak().as_ptr() as u64;
});

kernel!(try_reserve, |slot, _, size| {
    let mut bytes = Vec::<u8>::new();
    *slot = bytes
        .try_reserve_exact(size)
        .map_or(0, |()| bytes.as_ptr() as u64);
});

// A node is the address of the next, and a value.
kernel!(build_list, |slot, _, nodes| {
    let link = |next, value| Box::into_raw(Box::new([next, value as u64])) as u64;
    *slot = (0..nodes).fold(0, link);
});

kernel!(index_past_the_end, |slot, index, culprit| {
    let numbers = vec![*slot; 3 + *slot as usize];
    *slot = numbers[if index >= culprit { index } else { 0 }];
});

// Compares two numbers as text, which needs `memcmp` and `strlen`.
kernel!(compare_as_text, |slot, index, other| {
    let text = index.to_string() + "\0";
    // SAFETY: the text ends with a zero.
    let text = unsafe { CStr::from_ptr(text.as_ptr().cast()) }.to_bytes();
    *slot = text.cmp(other.to_string().as_bytes()) as i64 as u64;
});

kernel!(cuda_malloc, |slot, _, size| {
    // SAFETY: any size may be asked for.
    *slot = unsafe { nvptx::malloc(size) } as u64;
});

// Frees a block that the host wrote, and leaves the sum of its first bytes in its place.
kernel!(sum_and_release, |slot, _, size| {
    // SAFETY: the slot holds a block of at least that size.
    let bytes = unsafe { Vec::from_raw_parts(*slot as *mut u8, size, size) };
    *slot = bytes.into_iter().map(u64::from).sum();
});

// Makes and drops vectors of many sizes, and adds the count of those that stayed whole.
kernel!(churn, |slot, index, rounds| {
    for round in 0..rounds {
        let words = vec![index as u64; 1 + (index + 7 * round) % 40];
        *slot += u64::from(
            core::hint::black_box(words)
                .iter()
                .all(|&word| word == index as u64),
        );
    }
});

// Runs until the host sets the word of mapped memory at `flag`.
kernel!(wait_for_host, |_, _, flag| {
    // SAFETY: the word outlives the kernel.
    while unsafe { (flag as *const u64).read_volatile() } == 0 {}
});
