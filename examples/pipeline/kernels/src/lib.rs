//! Keeps the first of each value in a row of numbers. The host runs the same code as its check.

#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx))]

extern crate alloc;

use alloc::vec::Vec;

/// Nonzero numbers, or fewer of them and then zeros.
pub type Row = [u32; 64];

pub fn remove_repeats(row: &mut Row) {
    let mut distinct = Vec::new();
    for &value in row.iter() {
        if !distinct.contains(&value) {
            distinct.push(value);
        }
    }
    for (index, value) in row.iter_mut().enumerate() {
        *value = distinct.get(index).copied().unwrap_or(0);
    }
}

#[cfg(target_arch = "nvptx64")]
mod gpu {
    warpheap_device::install!(panic_handler);

    /// # Safety
    /// `rows` has a row for each thread.
    #[unsafe(no_mangle)]
    unsafe extern "ptx-kernel" fn remove_repeats(rows: *mut super::Row) {
        // SAFETY: the row is this thread's.
        let row = unsafe { &mut *rows.add(warpheap_device::thread_index()) };
        super::remove_repeats(row);
    }
}
