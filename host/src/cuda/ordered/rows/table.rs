//! A table of rows whose elements are known only by their size.

use std::ffi::c_void;
use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use warpheap_device::internal::rows::Row;
use warpheap_device::internal::rows::pack::{GROUP_ROWS, PIECE_BYTES};

use crate::cuda::driver::{self, Context, DeviceBuffer};
use crate::cuda::ordered::queue::{Kernel, Needs, Operation, Receipt};
use crate::{DeviceAddress, Error, Heap, StreamHandle, Then};

const WORD_BYTES: usize = size_of::<u64>();
/// Arrow's advice for a buffer.
const VALUES_ALIGN: usize = 64;

/// Device memory that may be dropped on any thread.
struct Buffer {
    memory: ManuallyDrop<DeviceBuffer>,
    context: Arc<Context>,
}

impl Buffer {
    fn new(heap: &Heap, bytes: usize) -> Result<Self, Error> {
        let _entered = heap.guard.enter()?;
        Ok(Self {
            // The driver refuses a buffer of no bytes.
            memory: ManuallyDrop::new(DeviceBuffer::new(bytes.max(1))?),
            context: Arc::clone(&heap.guard.context),
        })
    }

    fn address(&self) -> u64 {
        self.memory.address()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // If the context has gone, so has the memory.
        if let Ok(_entered) = self.context.enter() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.memory) }
        }
    }
}

/// Rows in device memory, in the layout of [`Packed`](crate::Packed). Dropping it waits for the
/// device, and frees that memory.
pub struct PackedOnDevice {
    /// The offsets, each row's block, and the values.
    buffer: Buffer,
    rows: usize,
    elements: usize,
}

impl PackedOnDevice {
    /// An `i64` for each row, and one more.
    pub fn offsets(&self) -> DeviceAddress {
        DeviceAddress::new(self.buffer.address())
    }

    /// The elements of every row, aligned to 64 bytes.
    pub fn values(&self) -> DeviceAddress {
        DeviceAddress::new(self.buffer.address() + values_at(self.rows) as u64)
    }

    /// The number of elements, which is the last offset.
    pub fn value_count(&self) -> usize {
        self.elements
    }

    fn offset_bytes(&self) -> usize {
        (self.rows + 1) * WORD_BYTES
    }

    fn blocks(&self) -> u64 {
        self.buffer.address() + self.offset_bytes() as u64
    }
}

impl fmt::Debug for PackedOnDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PackedOnDevice").finish_non_exhaustive()
    }
}

fn values_at(rows: usize) -> usize {
    ((2 * rows + 1) * WORD_BYTES).next_multiple_of(VALUES_ALIGN)
}

/// Each method takes the heap that the table was made for, which [`is_of`](Self::is_of) tests.
pub struct RowTable {
    table: Buffer,
    count: usize,
    element_bytes: usize,
    epoch: u64,
    /// What the last call packed into on its way to the host. Freeing it would stop the device.
    spare: Option<Buffer>,
}

/// The elements that come before each group of rows, and how many there are in all.
struct Measured {
    starts: Vec<u64>,
    elements: usize,
}

impl RowTable {
    /// # Panics
    /// If `element_bytes` is zero.
    pub fn new(heap: &Heap, count: usize, element_bytes: usize) -> Result<Self, Error> {
        assert!(element_bytes != 0, "a row's elements need a size");
        let table = Buffer::new(heap, count.saturating_mul(size_of::<Row>()))?;
        let _entered = heap.guard.enter()?;
        // SAFETY: the buffer is new.
        unsafe { driver::zero(table.address(), table.memory.bytes()) }?;
        // The call may return early, and a non-blocking stream would not wait for it.
        StreamHandle::DEFAULT.synchronize()?;
        Ok(Self {
            table,
            count,
            element_bytes,
            epoch: heap.queue.origin().epoch,
            spare: None,
        })
    }

    /// Of the first [`Row`].
    pub fn address(&self) -> DeviceAddress {
        DeviceAddress::new(self.table.address())
    }

    /// The number of rows.
    pub fn count(&self) -> usize {
        self.count
    }

    /// False for another heap, and after a reset.
    pub fn is_of(&self, heap: &Heap) -> bool {
        self.epoch == heap.queue.origin().epoch
    }

    /// The block of each row that has one. The caller has waited for the kernels that fill it.
    pub fn blocks(&self, heap: &Heap) -> Result<Vec<DeviceAddress>, Error> {
        const ROW_WORDS: usize = size_of::<Row>() / WORD_BYTES;
        let (_entered, mut words) = (heap.guard.enter()?, vec![0_u64; self.count * ROW_WORDS]);
        driver::download(self.table.address(), &mut words)?;
        let blocks = words.into_iter().step_by(ROW_WORDS).map(DeviceAddress::new);
        Ok(blocks.filter(|block| !block.is_null()).collect())
    }

    /// See [`Rows::to_device`](super::Rows::to_device).
    pub fn to_device(
        &mut self,
        heap: &Heap,
        stream: StreamHandle,
        then: Then,
    ) -> Result<PackedOnDevice, Error> {
        explained(heap, || {
            let packed = self.pack(heap, stream, true)?;
            self.finish(heap, stream, &packed, then)?;
            Ok(packed)
        })
    }

    /// Tells `room` the number of elements, which is also the result, and fills what it returns.
    ///
    /// # Safety
    /// `room` returns memory for one more offset than there are rows, and for those elements.
    pub unsafe fn to_host(
        &mut self,
        heap: &Heap,
        stream: StreamHandle,
        then: Then,
        room: impl FnOnce(usize) -> (*mut i64, *mut c_void),
    ) -> Result<usize, Error> {
        explained(heap, || {
            let packed = self.pack(heap, stream, true)?;
            let (elements, (offsets, values)) = (packed.elements, room(packed.elements));
            let _entered = heap.guard.enter()?;
            // SAFETY: the caller's contract. Both copies end before this call does.
            let queued = unsafe {
                let first = packed.offsets().get();
                (stream.download(offsets.cast(), first, packed.offset_bytes())).and_then(|()| {
                    match elements * self.element_bytes {
                        0 => Ok(()),
                        bytes => stream.download(values, packed.values().get(), bytes),
                    }
                })
            };
            queued.and(stream.synchronize())?;
            self.finish(heap, stream, &packed, then)?;
            // The next call may be in another stream, and reuses the list of blocks.
            stream.synchronize()?;
            self.spare = Some(packed.buffer);
            Ok(elements)
        })
    }

    /// Waits for the device, and frees every row, unless a reset has done so.
    pub fn free_rows(&mut self, heap: &Heap) -> Result<(), Error> {
        if !self.is_of(heap) {
            return Ok(());
        }
        explained(heap, || {
            let (_entered, stream) = (heap.guard.enter()?, StreamHandle::DEFAULT);
            driver::wait_for_device()?;
            let listed = self.pack(heap, stream, false)?;
            self.finish(heap, stream, &listed, Then::Free)?;
            stream.synchronize()
        })
    }

    fn measure(&self, heap: &Heap, stream: StreamHandle) -> Result<Measured, Error> {
        let words = 1 + self.count.div_ceil(GROUP_ROWS);
        let mut receipt = send(heap, stream, words, |operation| {
            operation.clear_words()?;
            let [table, count, element_bytes] = self.arguments();
            let arguments = [table, count, element_bytes, operation.word(0)];
            // SAFETY: the words are zero, and there is one for each group after the first.
            unsafe { operation.launch(Kernel::MeasureRows, count, &arguments) }.map(|()| words)
        })?;
        let (&from_bad, sums) = receipt.wait()?.0.split_first().expect("it has a word");
        if from_bad != 0 {
            return Err(self.bad_row(heap, self.count - from_bad as usize)?);
        }
        let mut elements = 0;
        let starts = sums.iter().map(|sum| {
            elements += sum;
            elements - sum
        });
        Ok(Measured {
            starts: starts.collect(),
            elements: elements as usize,
        })
    }

    fn bad_row(&self, heap: &Heap, index: usize) -> Result<Error, Error> {
        let (_entered, mut row) = (heap.guard.enter()?, [0_u64; 2]);
        let entry = self.table.address() + (index * size_of::<Row>()) as u64;
        driver::download(entry, &mut row)?;
        Ok(Error::NotLive {
            address: DeviceAddress::new(row[0]),
            bytes: row[1].saturating_mul(self.element_bytes as u64),
        })
    }

    /// Queues the offsets and the list of blocks, and the values if they are wanted.
    fn pack(
        &mut self,
        heap: &Heap,
        stream: StreamHandle,
        wants_values: bool,
    ) -> Result<PackedOnDevice, Error> {
        assert!(self.is_of(heap), "the rows are of another heap");
        let Measured { starts, elements } = self.measure(heap, stream)?;
        let value_bytes = usize::from(wants_values) * elements * self.element_bytes;
        let bytes = values_at(self.count) + value_bytes;
        let spare = self.spare.take().filter(|it| it.memory.bytes() >= bytes);
        let packed = PackedOnDevice {
            buffer: spare.map_or_else(|| Buffer::new(heap, bytes), Ok)?,
            rows: self.count,
            elements,
        };
        let [table, count, element_bytes] = self.arguments();
        let (offsets, values) = (packed.offsets().get(), packed.values().get());
        // SAFETY: loading comes first, every row fits, and the buffer has room for them all.
        send(heap, stream, starts.len(), |operation| unsafe {
            operation.load(|words, _| words.copy_from_slice(&starts))?;
            if count == 0 {
                stream.fill(offsets, 0, WORD_BYTES)?;
            }
            let (starts, blocks) = (operation.word(0), packed.blocks());
            let arguments = [table, count, element_bytes, offsets, starts, blocks];
            operation.launch(Kernel::OffsetRows, count, &arguments)?;
            let pieces = value_bytes.div_ceil(PIECE_BYTES) as u64;
            let arguments = [table, count, element_bytes, offsets, values];
            operation.launch(Kernel::CopyRows, pieces, &arguments)?;
            Ok(0)
        })?;
        Ok(packed)
    }

    fn finish(
        &self,
        heap: &Heap,
        stream: StreamHandle,
        packed: &PackedOnDevice,
        then: Then,
    ) -> Result<(), Error> {
        if then == Then::Keep {
            return Ok(());
        }
        let count = self.count as u64;
        // SAFETY: the rows own those blocks, and the table is ours.
        let free = |operation: &mut Operation| unsafe {
            operation.launch(Kernel::FreeEach, count, &[packed.blocks(), count])?;
            stream.fill(self.table.address(), 0, self.table.memory.bytes())?;
            Ok(0)
        };
        send(heap, stream, 0, free).map(drop)
    }

    fn arguments(&self) -> [u64; 3] {
        let table = self.table.address();
        [table, self.count as u64, self.element_bytes as u64]
    }
}

fn send(
    heap: &Heap,
    stream: StreamHandle,
    words: usize,
    work: impl FnOnce(&mut Operation) -> Result<usize, Error>,
) -> Result<Receipt, Error> {
    let (_queueing, data_bytes) = (heap.queueing.read(), 0);
    heap.queue.send(stream, Needs { words, data_bytes }, work)
}

/// Replaces the driver's word that a kernel stopped with the reason.
fn explained<T>(heap: &Heap, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    work().map_err(|error| match error {
        Error::Cuda { .. } => heap.after_wait(|_| Ok(())).err().unwrap_or(error),
        _ => error,
    })
}
