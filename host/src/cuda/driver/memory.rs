//! Device and pinned memory, and copies that are in no stream.

use std::ffi::{c_uint, c_void};
use std::mem::ManuallyDrop;
use std::ptr;

use memmap2::{MmapOptions, MmapRaw};

use super::{api, stored};
use crate::Error;

const HOST_ALLOC_DEVICE_MAP: c_uint = 2;
const HOST_REGISTER_DEVICE_MAP: c_uint = 2;

pub fn free_memory() -> Result<u64, Error> {
    // SAFETY: the call only stores two numbers.
    Ok(stored(|free| unsafe { api::cuMemGetInfo_v2(free, &mut 0) })? as u64)
}

pub fn total_memory() -> Result<u64, Error> {
    // SAFETY: the call only stores two numbers.
    Ok(stored(|total| unsafe { api::cuMemGetInfo_v2(&mut 0, total) })? as u64)
}

/// Uninitialised device memory.
pub struct DeviceBuffer {
    address: u64,
    bytes: usize,
}

impl DeviceBuffer {
    pub fn new(bytes: usize) -> Result<Self, Error> {
        // SAFETY: the call only stores an address.
        let address = stored(|address| unsafe { api::cuMemAlloc_v2(address, bytes) })?;
        Ok(Self { address, bytes })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Like dropping it, but tells of a failure.
    pub fn free(self) -> Result<(), Error> {
        // SAFETY: the memory is ours, and is not freed again.
        unsafe { api::cuMemFree_v2(ManuallyDrop::new(self).address) }
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        // SAFETY: the memory is ours.
        let _ = unsafe { api::cuMemFree_v2(self.address) };
    }
}

/// Host memory that kernels can reach, and that outlives a trap. It starts as zeros.
pub struct PinnedBuffer {
    host: *mut c_void,
    device: u64,
    bytes: usize,
}

// SAFETY: the memory belongs to no host thread.
unsafe impl Send for PinnedBuffer {}

impl PinnedBuffer {
    pub fn new(bytes: usize) -> Result<Self, Error> {
        // SAFETY: each call only stores an address, and the memory is ours once it is allocated.
        unsafe {
            let host = stored(|host| api::cuMemHostAlloc(host, bytes, HOST_ALLOC_DEVICE_MAP))?;
            host.write_bytes(0, bytes);
            let mut pinned = Self {
                host,
                device: 0,
                bytes,
            };
            api::cuMemHostGetDevicePointer_v2(&mut pinned.device, host, 0)?;
            Ok(pinned)
        }
    }

    pub fn on_host(&self) -> *mut c_void {
        self.host
    }

    pub fn on_device(&self) -> u64 {
        self.device
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        // SAFETY: the memory is ours.
        let _ = unsafe { api::cuMemFreeHost(self.host) };
    }
}

/// A page of zeros that kernels can reach. Unlike a [`PinnedBuffer`], the host can still read it
/// after a reset of the device, and while the process exits.
pub struct RegisteredPage {
    page: MmapRaw,
    device: u64,
}

impl RegisteredPage {
    const BYTES: usize = 4096;

    pub fn new() -> Result<Self, Error> {
        let page = MmapOptions::new().len(Self::BYTES).map_anon();
        let page = MmapRaw::from(page.map_err(Error::system)?);
        // After a fork, a write could move the host's side to a copy that kernels do not see.
        #[cfg(target_os = "linux")]
        page.advise(memmap2::Advice::DontFork)
            .map_err(Error::system)?;
        let mut it = Self { page, device: 0 };
        // SAFETY: the page is ours, and the second call only stores an address.
        unsafe {
            api::cuMemHostRegister_v2(it.on_host(), Self::BYTES, HOST_REGISTER_DEVICE_MAP)?;
            let host = it.on_host();
            api::cuMemHostGetDevicePointer_v2(&mut it.device, host, 0)
                .inspect_err(|_| it.unregister())?;
        }
        Ok(it)
    }

    pub fn on_host(&self) -> *mut c_void {
        self.page.as_mut_ptr().cast()
    }

    pub fn on_device(&self) -> u64 {
        self.device
    }

    /// Due before the drop, unless the device was reset.
    pub fn unregister(&self) {
        // SAFETY: the page is ours.
        let _ = unsafe { api::cuMemHostUnregister(self.on_host()) };
    }
}

/// # Safety
/// The bytes at `to` are the caller's to overwrite.
pub unsafe fn upload<T: ?Sized>(to: u64, value: &T) -> Result<(), Error> {
    // SAFETY: `value` covers the source, and the caller vouches for the destination.
    unsafe { api::cuMemcpyHtoD_v2(to, ptr::from_ref(value).cast(), size_of_val(value)) }
}

/// # Safety
/// The bytes at `to` are the caller's to overwrite.
pub unsafe fn zero(to: u64, bytes: usize) -> Result<(), Error> {
    // SAFETY: the caller vouches for the destination.
    unsafe { api::cuMemsetD8_v2(to, 0, bytes) }
}

/// Types of which any bytes are a value.
pub trait AnyBytes {}
impl AnyBytes for u8 {}
impl AnyBytes for u64 {}

pub fn download<T: AnyBytes>(from: u64, out: &mut [T]) -> Result<(), Error> {
    // SAFETY: `out` covers the destination, and the driver checks the source.
    unsafe { api::cuMemcpyDtoH_v2(out.as_mut_ptr().cast(), from, size_of_val(out)) }
}
