//! A kernel's view of a table of rows.

extern crate alloc;

use alloc::vec::Vec;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ptr;

use super::Row;

/// In `Row::data` while a thread exchanges the row. No block has this address.
const LOCKED: u64 = u64::MAX;

/// A table with a `Vec<T>` in each row, which outlives the launch. A kernel takes it as an argument.
///
/// The host makes it with `Heap::rows`, or `SimHeap::rows` in a test, and every row starts empty.
/// Any thread may use any row: each call is atomic, and the thread that takes a vector sees all
/// that was written before it was put.
///
/// ```
/// use warpheap_device::{Rows, thread_index};
///
/// fn append(rows: Rows<u32>, value: u32) {
///     let mut row = rows.take(thread_index());
///     row.push(value);
///     rows.put(thread_index(), row);
/// }
/// ```
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Rows<'a, T> {
    table: *mut Row,
    count: usize,
    /// Invariant in `T`, as any place that can be both read and written must be.
    elements: PhantomData<&'a mut T>,
}

impl<T: Copy + Send> Rows<'_, T> {
    /// # Safety
    /// The table has `count` rows, each empty or a `Vec<T>`, and only such views use it meanwhile.
    #[doc(hidden)]
    pub unsafe fn from_raw(table: *mut Row, count: usize) -> Self {
        let elements = PhantomData;
        Self {
            table,
            count,
            elements,
        }
    }

    /// The number of rows.
    #[inline]
    pub fn len(self) -> usize {
        self.count
    }

    /// Whether the table has no rows at all.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.count == 0
    }

    /// Leaves `row` at `index`, and frees what was there.
    ///
    /// # Panics
    /// If the table has no such row. So do `take` and `replace`.
    #[inline]
    #[track_caller]
    pub fn put(self, index: usize, row: Vec<T>) {
        self.replace(index, row);
    }

    /// Moves a row out, and leaves it empty.
    #[inline]
    #[track_caller]
    pub fn take(self, index: usize) -> Vec<T> {
        self.replace(index, Vec::new())
    }

    /// Leaves `row` at `index`, and returns what was there.
    #[inline]
    #[track_caller]
    pub fn replace(self, index: usize, row: Vec<T>) -> Vec<T> {
        const { assert!(size_of::<T>() != 0, "a row's elements need a size") };
        assert!(index < self.count, "the table has no row at this index");
        let mut row = ManuallyDrop::new(row);
        let data = match row.capacity() {
            0 => 0,
            _ => row.as_mut_ptr().expose_provenance() as u64,
        };
        // SAFETY: the entry is in the table, and the lock admits one thread to it. What it held
        // was a `Vec<T>`, and is now this thread's alone.
        unsafe {
            let entry = self.table.add(index);
            // The thread that holds the lock waits for nothing.
            let old = loop {
                match word::swap_acquire(&raw mut (*entry).data, LOCKED) {
                    LOCKED => {}
                    old => break old,
                }
            };
            let length = ptr::replace(&raw mut (*entry).length, row.len() as u64);
            let capacity = ptr::replace(&raw mut (*entry).capacity, row.capacity() as u64);
            word::store_release(&raw mut (*entry).data, data);
            if old == 0 {
                return Vec::new();
            }
            let start = ptr::with_exposed_provenance_mut(old as usize);
            // A row that C++ wrote may give no capacity.
            Vec::from_raw_parts(start, length as usize, capacity.max(length) as usize)
        }
    }
}

/// The acquire of each lock pairs with the release that ended the last.
#[cfg(target_arch = "nvptx64")]
mod word {
    use core::arch::asm;

    #[inline(always)]
    pub unsafe fn swap_acquire(word: *mut u64, value: u64) -> u64 {
        let old;
        // SAFETY: the caller passes a word of the table.
        unsafe {
            asm!("atom.acquire.gpu.exch.b64 {0}, [{1}], {2};",
                out(reg64) old, in(reg64) word as u64, in(reg64) value, options(nostack))
        };
        old
    }

    #[inline(always)]
    pub unsafe fn store_release(word: *mut u64, value: u64) {
        // SAFETY: as above.
        unsafe {
            asm!("st.release.gpu.u64 [{0}], {1};",
                in(reg64) word as u64, in(reg64) value, options(nostack))
        };
    }
}

#[cfg(not(target_arch = "nvptx64"))]
#[allow(clippy::disallowed_types, reason = "no GPU compiler sees this")]
mod word {
    use core::sync::atomic::{AtomicU64, Ordering};

    pub unsafe fn swap_acquire(word: *mut u64, value: u64) -> u64 {
        // SAFETY: the caller passes a word of the table.
        unsafe { AtomicU64::from_ptr(word) }.swap(value, Ordering::Acquire)
    }

    pub unsafe fn store_release(word: *mut u64, value: u64) {
        // SAFETY: as above.
        unsafe { AtomicU64::from_ptr(word) }.store(value, Ordering::Release);
    }
}
