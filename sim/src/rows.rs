//! Ragged rows on a simulated heap.

use std::cell::UnsafeCell;
use std::marker::PhantomData;

use warpheap_device::Rows;
use warpheap_device::internal::rows::Row;
use warpheap_host::{Packed, Then};

use crate::SimHeap;

/// A table with a `Vec<T>` in each row, as `warpheap_host::Rows` is on a GPU. Dropping it frees the
/// rows that are left.
pub struct SimRows<T: Copy + Send> {
    table: Box<[UnsafeCell<Row>]>,
    elements: PhantomData<*mut T>,
}

impl SimHeap {
    /// A table of `count` empty rows.
    pub fn rows<T: Copy + Send>(&self, count: usize) -> SimRows<T> {
        SimRows {
            table: (0..count).map(|_| UnsafeCell::default()).collect(),
            elements: PhantomData,
        }
    }
}

impl<T: Copy + Send> SimRows<T> {
    /// The table, as a kernel's argument.
    pub fn argument(&self) -> Rows<'_, T> {
        // SAFETY: only such views use the table, and the borrow keeps it.
        unsafe { Rows::from_raw(UnsafeCell::raw_get(self.table.as_ptr()), self.table.len()) }
    }

    /// Copies every row out of the heap.
    pub fn to_host(&self, then: Then) -> Packed<T> {
        let (rows, mut packed) = (self.argument(), Packed::default());
        for index in 0..rows.len() {
            let row = rows.take(index);
            packed.values.extend_from_slice(&row);
            packed.offsets.push(packed.values.len() as i64);
            if then == Then::Keep {
                rows.put(index, row);
            }
        }
        packed
    }
}

impl<T: Copy + Send> Drop for SimRows<T> {
    fn drop(&mut self) {
        let rows = self.argument();
        (0..rows.len()).for_each(|index| drop(rows.take(index)));
    }
}
