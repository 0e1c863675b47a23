//! The memory that one operation uses while it is under way.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU8, Ordering::Acquire};
use std::{ptr, slice};

use super::queue::Needs;
use crate::Error;
use crate::cuda::driver::{DeviceBuffer, Event, PinnedBuffer, Stream, StreamHandle};

/// Sizes double up to this, and then go in steps of it.
const LARGEST_STEP: usize = 64 << 20;

fn with_room_to_grow(bytes: usize) -> usize {
    bytes.next_multiple_of(bytes.next_power_of_two().min(LARGEST_STEP))
}

/// Words on the device, their mirror in pinned memory, and after that the data of blocks, which
/// kernels reach directly. The last byte on each side is a seal, which comes back after the words.
///
/// It must be made, used and dropped with its context current.
pub(super) struct StagingBuffer {
    /// Dropped first, since freeing it waits for any work that is still using the staging buffer.
    device: DeviceBuffer,
    pinned: PinnedBuffer,
    /// Brings the words back while the caller's stream goes on.
    side: Stream,
    reached: Event,
    done: Event,
}

impl Needs {
    /// Kernels reach the data a grain at a time.
    fn data_at(self) -> usize {
        (self.words * size_of::<u64>()).next_multiple_of(128)
    }

    fn pinned_bytes(self) -> usize {
        self.data_at() + self.data_bytes + 1
    }
}

impl StagingBuffer {
    pub fn new(needs: Needs) -> Result<Self, Error> {
        let staging = Self {
            device: DeviceBuffer::new(with_room_to_grow((needs.data_at() + 1).max(4096)))?,
            pinned: PinnedBuffer::new(with_room_to_grow(needs.pinned_bytes().max(4096)))?,
            side: Stream::non_blocking()?,
            reached: Event::new()?,
            done: Event::new()?,
        };
        // SAFETY: the seal is the staging buffer's.
        unsafe { staging.side.handle().fill(staging.seal_on_device(), 1, 1) }?;
        Ok(staging)
    }

    /// Copies `value` to the device, and waits for nothing else.
    ///
    /// # Safety
    /// The bytes at `to` are the caller's to overwrite.
    pub unsafe fn upload<T>(&self, to: u64, value: &T) -> Result<(), Error> {
        let from = ptr::from_ref(value).cast();
        // SAFETY: the caller's contract. The copy ends before this call does.
        unsafe { self.side.handle().upload(to, from, size_of::<T>()) }?;
        self.side.handle().synchronize()
    }

    fn seal_on_device(&self) -> u64 {
        self.words_on_device() + (self.device.bytes() - 1) as u64
    }

    fn seal_on_host(&self) -> *mut u8 {
        self.pinned
            .on_host()
            .cast::<u8>()
            .wrapping_add(self.pinned.bytes() - 1)
    }

    /// Copies the leading words to the host once `stream` has come this far, and lets it go on.
    ///
    /// # Safety
    /// The staging buffer suits that many words.
    pub unsafe fn bring_back(&mut self, stream: StreamHandle, words: usize) -> Result<(), Error> {
        let (side, bytes) = (self.side.handle(), words * size_of::<u64>());
        let (to, from) = (self.words_on_host(), self.words_on_device());
        let seal = self.seal_on_host();
        // SAFETY: the caller's contract. The buffer was idle, so the seal's last copy is done.
        unsafe {
            seal.write_volatile(0);
            self.reached.record(stream)?;
            self.side.wait_for(&self.reached)?;
            if bytes != 0 {
                side.download(to, from, bytes)?;
            }
            side.download(seal.cast(), self.seal_on_device(), 1)?;
        }
        self.done.record(side)
    }

    /// Whether the words are back, which is the only proof that the buffer may be used again.
    /// Unlike an event, this can be asked of a dead context.
    pub fn has_arrived(&self) -> bool {
        // SAFETY: the byte is the staging buffer's, and only the device writes it meanwhile.
        unsafe { AtomicU8::from_ptr(self.seal_on_host()) }.load(Acquire) != 0
    }

    /// Also true if waiting would fail at once.
    pub fn needs_no_wait(&self) -> bool {
        self.has_arrived() || self.done.has_happened() != Ok(false)
    }

    pub fn wait(&self) -> Result<(), Error> {
        let waited = self.done.synchronize();
        if self.has_arrived() { Ok(()) } else { waited }
    }

    pub fn size(&self) -> usize {
        self.pinned.bytes()
    }

    pub fn suits(&self, needs: Needs) -> bool {
        needs.words < self.device.bytes() / size_of::<u64>()
            && needs.pinned_bytes() <= self.pinned.bytes()
    }

    pub fn words_on_device(&self) -> u64 {
        self.device.address()
    }

    pub fn words_on_host(&self) -> *mut c_void {
        self.pinned.on_host()
    }

    pub fn data_for_kernels(&self, needs: Needs) -> u64 {
        self.pinned.on_device() + needs.data_at() as u64
    }

    /// The pinned words and data.
    ///
    /// # Safety
    /// No work that uses the staging buffer is under way.
    pub unsafe fn contents(&mut self, needs: Needs) -> (&mut [u64], &mut [u8]) {
        assert!(self.suits(needs));
        let start = self.pinned.on_host();
        // SAFETY: the two parts are initialised, lie in the allocation, and do not overlap.
        unsafe {
            (
                slice::from_raw_parts_mut(start.cast(), needs.words),
                slice::from_raw_parts_mut(start.add(needs.data_at()).cast(), needs.data_bytes),
            )
        }
    }
}
