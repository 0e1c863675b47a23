//! Devices, their primary contexts, and a context's limits.

use std::ffi::{c_int, c_uint};
use std::marker::PhantomData;
use std::{mem, ptr};

use super::status::CONTEXT_IS_DESTROYED;
use super::{Handle, api, stored, unless};
use crate::Error;

const CAPTURE_MODE_RELAXED: c_uint = 2;
const POINTER_ATTRIBUTE_CONTEXT: c_uint = 1;

pub fn init() -> Result<(), Error> {
    // SAFETY: the call takes no pointer.
    unsafe { api::cuInit(0) }
}

pub fn device_count() -> Result<u32, Error> {
    // SAFETY: the call only stores a number.
    Ok(stored(|count| unsafe { api::cuDeviceGetCount(count) })? as u32)
}

/// Waits for every stream of the current context.
pub fn wait_for_device() -> Result<(), Error> {
    // SAFETY: the call takes no pointer.
    unsafe { api::cuCtxSynchronize() }
}

/// Keeps a device's primary context alive.
pub struct Context {
    handle: Handle,
    device: c_int,
    /// A reset keeps the handle and changes this. Drivers before CUDA 12 have none.
    id: Option<u64>,
}

// SAFETY: any thread may use a context's handle.
unsafe impl Send for Context {}
// SAFETY: the driver locks the context itself.
unsafe impl Sync for Context {}

impl Context {
    pub fn retain(ordinal: u32) -> Result<Self, Error> {
        // SAFETY: each call only stores a value.
        unsafe {
            let device = stored(|device| api::cuDeviceGet(device, ordinal as c_int))?;
            let handle = stored(|handle| api::cuDevicePrimaryCtxRetain(handle, device))?;
            let id = stored(|id| api::cuCtxGetId(handle, id)).ok();
            Ok(Self { handle, device, id })
        }
    }

    fn current() -> Result<Handle, Error> {
        // SAFETY: the call only stores a handle.
        stored(|handle| unsafe { api::cuCtxGetCurrent(handle) })
    }

    /// The device of this thread's current context, if it has a live one.
    pub fn current_device() -> Result<Option<u32>, Error> {
        if Self::current()?.is_null() {
            return Ok(None);
        }
        // SAFETY: the call only stores a number.
        let device = stored(|device| unsafe { api::cuCtxGetDevice(device) });
        Ok(unless(&[CONTEXT_IS_DESTROYED], device)?.map(|device| device as u32))
    }

    pub fn is_current(&self) -> Result<bool, Error> {
        Ok(Self::current()? == self.handle)
    }

    /// Makes the context current on this thread, and never releases it.
    pub fn keep_current(self) -> Result<(), Error> {
        // SAFETY: the context is retained.
        unsafe { api::cuCtxSetCurrent(self.handle) }?;
        mem::forget(self);
        Ok(())
    }

    /// Whether a reset has destroyed all that was made in the context. Those handles and addresses
    /// may since have been given to someone else, so they must be neither used nor freed.
    pub fn was_reset(&self) -> bool {
        // SAFETY: the call only stores two numbers.
        let is_active = stored(|is_active| unsafe {
            api::cuDevicePrimaryCtxGetState(self.device, &mut 0, is_active)
        });
        // SAFETY: a reset does not release the context, so its handle stays valid.
        let id_now = || stored(|id| unsafe { api::cuCtxGetId(self.handle, id) });
        // A failure here is left for the call that follows to report.
        is_active == Ok(0)
            || self
                .id
                .is_some_and(|id| id_now().is_ok_and(|now| now != id))
    }

    /// Makes the context current on this thread until the result is dropped.
    ///
    /// The thread's capture mode is relaxed meanwhile. In the default mode, allocating or asking
    /// after an event fails while any stream is being captured, and ruins that capture.
    pub fn enter(&self) -> Result<Entered<'_>, Error> {
        if self.was_reset() {
            return Err(Error::ContextReset);
        }
        // SAFETY: the borrow keeps the context alive.
        unsafe { api::cuCtxPushCurrent_v2(self.handle) }?;
        let mut entered = Entered {
            callers_mode: None,
            context: PhantomData,
        };
        let mut mode = CAPTURE_MODE_RELAXED;
        // SAFETY: the call only swaps a number.
        unsafe { api::cuThreadExchangeStreamCaptureMode(&mut mode) }?;
        entered.callers_mode = Some(mode);
        Ok(entered)
    }

    /// Whether `address` belongs to some other context.
    pub fn is_foreign(&self, address: u64) -> Result<bool, Error> {
        // SAFETY: this attribute's value is one context handle.
        let owner: Handle = stored(|owner: *mut Handle| unsafe {
            api::cuPointerGetAttributes(1, &POINTER_ATTRIBUTE_CONTEXT, &owner.cast(), address)
        })?;
        // Memory from a pool or from `cuMemMap` belongs to no context.
        Ok(!owner.is_null() && owner != self.handle)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // The context that replaced this one is someone else's to end.
        if !self.was_reset() {
            // SAFETY: undoes `retain`.
            let _ = unsafe { api::cuDevicePrimaryCtxRelease_v2(self.device) };
        }
    }
}

/// Not `Send`, since the context stack and the capture mode are a thread's.
pub struct Entered<'a> {
    callers_mode: Option<c_uint>,
    context: PhantomData<(&'a Context, Handle)>,
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        // SAFETY: undoes `enter`, which fails only once the driver has shut down.
        unsafe {
            if let Some(mode) = &mut self.callers_mode {
                let _ = api::cuThreadExchangeStreamCaptureMode(mode);
            }
            let _ = api::cuCtxPopCurrent_v2(&mut ptr::null_mut());
        }
    }
}

/// A `CUlimit`.
#[derive(Clone, Copy)]
pub enum Limit {
    StackSize = 0,
    MallocHeapSize = 2,
    PendingLaunchCount = 4,
}

impl Limit {
    pub fn get(self) -> Result<u64, Error> {
        // SAFETY: the call only stores a number.
        Ok(stored(|value| unsafe { api::cuCtxGetLimit(value, self as c_uint) })? as u64)
    }

    pub fn set(self, value: u64) -> Result<(), Error> {
        // SAFETY: the call takes no pointer.
        unsafe { api::cuCtxSetLimit(self as c_uint, value as usize) }
    }
}
