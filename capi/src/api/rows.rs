//! Tables in which kernels leave a block in each row, and their packing.

use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Weak};

use warpheap_host::internal::RowTable;
use warpheap_host::{DeviceAddress, Heap, PackedOnDevice, StreamHandle, Then};

use super::answer;
use super::records::Record;
use crate::driver::Handle;
use crate::process::heaps;
use crate::status::Failure;

/// `warpheap_rows`.
pub struct Rows {
    heap: Weak<Heap>,
    table: RowTable,
    element_bytes: usize,
}

#[repr(C)]
pub struct Packed {
    struct_size: usize,
    offsets: *const i64,
    values: *mut c_void,
    row_count: u64,
    value_count: u64,
    owner: Option<Box<Owner>>,
}

enum Owner {
    Host(OnHost),
    Device(#[expect(dead_code, reason = "dropping it frees the memory")] PackedOnDevice),
}

/// Only their capacity is used.
#[derive(Default)]
struct OnHost {
    offsets: Vec<i64>,
    values: Vec<Line>,
}

/// Arrow's advice for a buffer.
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "the caller reads it")] [u8; 64]);

impl Record for Packed {
    const NAME: &str = "warpheap_packed";
}

impl Packed {
    /// Empties it.
    fn take(&mut self) -> Option<Box<Owner>> {
        (self.offsets, self.values) = (ptr::null(), ptr::null_mut());
        (self.row_count, self.value_count) = (0, 0);
        self.owner.take()
    }
}

impl Rows {
    fn heap(&self) -> Option<Arc<Heap>> {
        self.heap.upgrade().filter(|heap| self.table.is_of(heap))
    }

    /// The blocks that its rows have in this heap.
    pub(super) fn blocks(&self, heap: &Heap) -> Result<Vec<DeviceAddress>, Failure> {
        match self.table.is_of(heap) {
            true => Ok(self.table.blocks(heap)?),
            false => Ok(Vec::new()),
        }
    }
}

pub unsafe fn create(
    rows: *mut Box<Rows>,
    table: *mut DeviceAddress,
    count: usize,
    element_bytes: usize,
) -> Result<(), Failure> {
    if element_bytes == 0 {
        return Err(Failure::argument("element_bytes cannot be 0".into()));
    }
    if table.is_null() {
        return Err(Failure::null("the table"));
    }
    // SAFETY: the caller's promise.
    unsafe {
        answer(rows, "the rows", || {
            let heap = heaps::current()?;
            let rows = Rows {
                heap: Arc::downgrade(&heap),
                table: RowTable::new(&heap, count, element_bytes)?,
                element_bytes,
            };
            table.write(rows.table.address());
            Ok(Box::new(rows))
        })
    }
}

/// What both ways of packing check.
unsafe fn arguments(
    rows: Option<&mut Rows>,
    then: u32,
    packed: *mut Packed,
) -> Result<(&mut Rows, Arc<Heap>, Then, &mut Packed), Failure> {
    let rows = rows.ok_or_else(|| Failure::null("the rows"))?;
    // SAFETY: the caller's promise.
    let packed = unsafe { &mut *Packed::checked(packed)? };
    let then = match then {
        0 => Then::Keep,
        1 => Then::Free,
        _ => return Err(Failure::argument(format!("{then} is no warpheap_then"))),
    };
    let gone = "the heap was reset or shut down, which freed these rows: make a new table";
    let heap = rows.heap().ok_or_else(|| Failure::argument(gone.into()))?;
    Ok((rows, heap, then, packed))
}

pub unsafe fn to_host(
    rows: Option<&mut Rows>,
    then: u32,
    packed: *mut Packed,
    stream: Handle,
) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    let (rows, heap, then, packed) = unsafe { arguments(rows, then, packed) }?;
    // Used again, since the page faults of new memory can take longer than the copy.
    let mut memory = match packed.take().map(|owner| *owner) {
        Some(Owner::Host(memory)) => memory,
        _ => OnHost::default(),
    };
    let (count, element_bytes) = (rows.table.count(), rows.element_bytes);
    let room = |elements: usize| {
        let lines = (elements * element_bytes).div_ceil(size_of::<Line>());
        memory.offsets.reserve(count + 1);
        memory.values.reserve(lines);
        (
            memory.offsets.as_mut_ptr(),
            memory.values.as_mut_ptr().cast(),
        )
    };
    // SAFETY: the caller's promise, and both vectors have the room.
    let elements =
        unsafe { (rows.table).to_host(&heap, StreamHandle::from_raw(stream), then, room) }?;
    (packed.offsets, packed.values) = (memory.offsets.as_ptr(), memory.values.as_mut_ptr().cast());
    (packed.row_count, packed.value_count) = (count as u64, elements as u64);
    packed.owner = Some(Box::new(Owner::Host(memory)));
    Ok(())
}

pub unsafe fn to_device(
    rows: Option<&mut Rows>,
    then: u32,
    packed: *mut Packed,
    stream: Handle,
) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    let ((rows, heap, then, packed), stream) = unsafe {
        (
            arguments(rows, then, packed)?,
            StreamHandle::from_raw(stream),
        )
    };
    drop(packed.take());
    let memory = rows.table.to_device(&heap, stream, then)?;
    (packed.offsets, packed.values) = (memory.offsets().get() as _, memory.values().get() as _);
    (packed.row_count, packed.value_count) =
        (rows.table.count() as u64, memory.value_count() as u64);
    packed.owner = Some(Box::new(Owner::Device(memory)));
    Ok(())
}

pub unsafe fn release(packed: *mut Packed) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    drop(unsafe { &mut *Packed::checked(packed)? }.take());
    Ok(())
}

pub fn destroy(rows: Option<Box<Rows>>) -> Result<(), Failure> {
    match rows.and_then(|rows| Some((rows.heap()?, rows))) {
        Some((heap, mut rows)) => Ok(rows.table.free_rows(&heap)?),
        None => Ok(()),
    }
}
