//! Tables in which kernels leave a `Vec` in each row.

mod table;

use std::fmt;
use std::marker::PhantomData;

pub use table::{PackedOnDevice, RowTable};

use crate::{DeviceAddress, Error, Heap, Packed, StreamHandle, Then};

/// A table with a `Vec<T>` in each row, which kernels fill and the host packs.
///
/// Dropping it waits for the device, and frees the rows that are left.
///
/// ```no_run
/// # use warpheap_host::{Heap, StreamHandle, Then};
/// # let heap = Heap::builder(512 << 20).build()?;
/// let mut paths = heap.rows::<u32>(1 << 20)?;
/// // Launch a kernel that takes a `warpheap_device::Rows<u32>`, and pass it `paths.argument()`.
/// let paths = paths.to_host(StreamHandle::DEFAULT, Then::Free)?;
/// println!("{:?}", &paths[0]);
/// # Ok::<(), warpheap_host::Error>(())
/// ```
pub struct Rows<'h, T> {
    heap: &'h Heap,
    table: RowTable,
    elements: PhantomData<fn(T) -> T>,
}

/// What a launch passes for a kernel's parameter of the type `warpheap_device::Rows<T>`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RowsArgument {
    table: DeviceAddress,
    count: u64,
}

#[cfg(feature = "cust")]
// SAFETY: two integers, which mean the same on both sides of the bus.
unsafe impl cust::memory::DeviceCopy for RowsArgument {}
#[cfg(feature = "cudarc")]
// SAFETY: as above.
unsafe impl cudarc::driver::DeviceRepr for RowsArgument {}

impl Heap {
    /// A table of `count` empty rows. It takes 24 bytes a row of device memory, outside the heap.
    pub fn rows<T: Copy + Send>(&self, count: usize) -> Result<Rows<'_, T>, Error> {
        const { assert!(size_of::<T>() != 0, "a row's elements need a size") };
        Ok(Rows {
            heap: self,
            table: RowTable::new(self, count, size_of::<T>())?,
            elements: PhantomData,
        })
    }
}

impl<T: Copy + Send> Rows<'_, T> {
    /// The table, as a kernel's argument.
    ///
    /// Whoever launches with it vouches that the kernel's `T` is this one, that the table outlives
    /// the launch, and that the launch does not overlap a call that packs the table.
    ///
    /// # Panics
    /// If the heap has been reset since the table was made. So do the calls that pack it.
    #[track_caller]
    pub fn argument(&self) -> RowsArgument {
        self.require_current();
        RowsArgument {
            table: self.table.address(),
            count: self.table.count() as u64,
        }
    }

    /// Waits for the stream's earlier work, and brings every row to the host.
    ///
    /// If a kernel has stopped, the error says why. After any error the rows are as they were.
    #[track_caller]
    pub fn to_host<'a>(
        &mut self,
        stream: impl Into<StreamHandle<'a>>,
        then: Then,
    ) -> Result<Packed<T>, Error> {
        let mut packed = Packed::default();
        self.to_host_into(stream, then, &mut packed)?;
        Ok(packed)
    }

    /// As [`to_host`](Self::to_host), reusing the memory of `packed`. That saves the page faults of
    /// a new vector, which can take longer than the copy.
    #[track_caller]
    pub fn to_host_into<'a>(
        &mut self,
        stream: impl Into<StreamHandle<'a>>,
        then: Then,
        Packed { offsets, values }: &mut Packed<T>,
    ) -> Result<(), Error> {
        self.require_current();
        let rows = self.table.count();
        offsets.clear();
        values.clear();
        let room = |elements| {
            offsets.reserve(rows + 1);
            values.reserve(elements);
            (offsets.as_mut_ptr(), values.as_mut_ptr().cast())
        };
        // SAFETY: both vectors have the room, and are then filled: with `T`s, by each launch's
        // contract.
        unsafe {
            let elements = self.table.to_host(self.heap, stream.into(), then, room)?;
            offsets.set_len(rows + 1);
            values.set_len(elements);
        }
        Ok(())
    }

    /// Packs every row into new buffers on the device, for the stream's later work. It waits for
    /// the earlier work, to learn their size.
    #[track_caller]
    pub fn to_device<'a>(
        &mut self,
        stream: impl Into<StreamHandle<'a>>,
        then: Then,
    ) -> Result<PackedOnDevice, Error> {
        self.require_current();
        self.table.to_device(self.heap, stream.into(), then)
    }
}

impl<T> Rows<'_, T> {
    #[track_caller]
    fn require_current(&self) {
        assert!(
            self.table.is_of(self.heap),
            "the heap was reset, which freed these rows: make a new table with Heap::rows"
        );
    }
}

impl<T> Drop for Rows<'_, T> {
    fn drop(&mut self) {
        // Whatever fails here, the heap's next call reports.
        let _ = self.table.free_rows(self.heap);
    }
}

impl<T> fmt::Debug for Rows<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = f.debug_struct("Rows");
        rows.field("count", &self.table.count());
        rows.finish_non_exhaustive()
    }
}
