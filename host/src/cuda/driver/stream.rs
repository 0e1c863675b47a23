//! Streams and events.

use std::ffi::{c_uint, c_void};
use std::marker::PhantomData;
use std::ptr;

use super::{Handle, api, status, stored, unless};
use crate::Error;

const STREAM_DEFAULT: c_uint = 0;
const STREAM_NON_BLOCKING: c_uint = 1;
const EVENT_DISABLE_TIMING: c_uint = 2;

/// A stream of the heap's context, from `cust`, from `cudarc` or from anywhere else.
#[derive(Clone, Copy, Debug)]
pub struct StreamHandle<'a> {
    pub(super) raw: Handle,
    stream: PhantomData<&'a ()>,
}

impl StreamHandle<'_> {
    /// CUDA's legacy default stream.
    pub const DEFAULT: Self = Self {
        raw: ptr::null_mut(),
        stream: PhantomData,
    };

    /// # Safety
    /// `stream` is a `CUstream` or `cudaStream_t`, and outlives the result.
    pub unsafe fn from_raw(stream: *mut c_void) -> Self {
        Self {
            raw: stream,
            stream: PhantomData,
        }
    }

    pub(crate) fn is_capturing(self) -> Result<bool, Error> {
        // SAFETY: the stream is live, and the call only stores a number.
        Ok(stored(|state| unsafe { api::cuStreamIsCapturing(self.raw, state) })? != 0)
    }

    pub(crate) fn synchronize(self) -> Result<(), Error> {
        // SAFETY: the stream is live.
        unsafe { api::cuStreamSynchronize(self.raw) }
    }

    /// # Safety
    /// Both ranges are the caller's until the stream has done this.
    pub(crate) unsafe fn upload(
        self,
        to: u64,
        from: *const c_void,
        bytes: usize,
    ) -> Result<(), Error> {
        // SAFETY: the caller's contract.
        unsafe { api::cuMemcpyHtoDAsync_v2(to, from, bytes, self.raw) }
    }

    /// # Safety
    /// As for [`upload`](Self::upload).
    pub(crate) unsafe fn download(
        self,
        to: *mut c_void,
        from: u64,
        bytes: usize,
    ) -> Result<(), Error> {
        // SAFETY: the caller's contract.
        unsafe { api::cuMemcpyDtoHAsync_v2(to, from, bytes, self.raw) }
    }

    /// # Safety
    /// As for [`upload`](Self::upload).
    pub(crate) unsafe fn copy(self, to: u64, from: u64, bytes: usize) -> Result<(), Error> {
        // SAFETY: the caller's contract.
        unsafe { api::cuMemcpyDtoDAsync_v2(to, from, bytes, self.raw) }
    }

    /// # Safety
    /// The range is the caller's until the stream has done this.
    pub(crate) unsafe fn fill(self, to: u64, value: u8, bytes: usize) -> Result<(), Error> {
        // SAFETY: the caller's contract.
        unsafe { api::cuMemsetD8Async(to, value, bytes, self.raw) }
    }
}

/// One of this crate's own streams.
pub struct Stream(Handle);

// SAFETY: the driver's handles work on any thread that has their context current.
unsafe impl Send for Stream {}

impl Stream {
    /// One that takes turns with the legacy default stream.
    pub fn blocking() -> Result<Self, Error> {
        Self::new(STREAM_DEFAULT)
    }

    pub fn non_blocking() -> Result<Self, Error> {
        Self::new(STREAM_NON_BLOCKING)
    }

    fn new(flags: c_uint) -> Result<Self, Error> {
        // SAFETY: the call only stores a handle.
        stored(|stream| unsafe { api::cuStreamCreate(stream, flags) }).map(Self)
    }

    pub fn handle(&self) -> StreamHandle<'_> {
        // SAFETY: the borrow keeps the stream.
        unsafe { StreamHandle::from_raw(self.0) }
    }

    /// Holds the stream's later work until `event` has happened.
    pub fn wait_for(&self, event: &Event) -> Result<(), Error> {
        // SAFETY: both handles are live.
        unsafe { api::cuStreamWaitEvent(self.0, event.0, 0) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        let _ = unsafe { api::cuStreamDestroy_v2(self.0) };
    }
}

pub struct Event(Handle);

// SAFETY: as for a stream.
unsafe impl Send for Event {}

impl Event {
    pub fn new() -> Result<Self, Error> {
        // SAFETY: the call only stores a handle.
        stored(|event| unsafe { api::cuEventCreate(event, EVENT_DISABLE_TIMING) }).map(Self)
    }

    pub fn record(&self, stream: StreamHandle) -> Result<(), Error> {
        // SAFETY: both handles are live.
        unsafe { api::cuEventRecord(self.0, stream.raw) }
    }

    pub fn has_happened(&self) -> Result<bool, Error> {
        // SAFETY: the event is live.
        Ok(unless(&[status::NOT_READY], unsafe { api::cuEventQuery(self.0) })?.is_some())
    }

    pub fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: the event is live.
        unsafe { api::cuEventSynchronize(self.0) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        let _ = unsafe { api::cuEventDestroy_v2(self.0) };
    }
}
