//! The only module that calls the CUDA driver.
//!
//! Everything but [`Context`] acts on the calling thread's current context, and must be dropped
//! with that context current. A drop ignores failure, which only a dead context gives.

pub mod api;
mod context;
mod mapping;
mod memory;
mod module;
mod stream;

#[cfg(any(feature = "cust", feature = "cudarc"))]
pub(super) use api::failure;
pub use api::look_up;
pub(super) use context::{Context, Entered, Limit, device_count, init, wait_for_device};
pub(super) use mapping::{Reservation, granule};
pub(super) use memory::{
    DeviceBuffer, PinnedBuffer, RegisteredPage, download, free_memory, total_memory, upload, zero,
};
pub(super) use module::{Function, Module, ModuleHandle, Symbols};
pub use stream::StreamHandle;
pub(super) use stream::{Event, Stream};

use crate::Error;

/// A context, stream, event, module, library or function.
type Handle = *mut std::ffi::c_void;

/// The values of `CUresult` that the heap acts on.
pub(super) mod status {
    pub const INVALID_VALUE: u32 = 1;
    pub const OUT_OF_MEMORY: u32 = 2;
    pub const NOT_FOUND: u32 = 500;
    pub const NOT_READY: u32 = 600;
    pub const ILLEGAL_ADDRESS: u32 = 700;
    pub const CONTEXT_IS_DESTROYED: u32 = 709;
    pub const ASSERT: u32 = 710;
    pub const ILLEGAL_INSTRUCTION: u32 = 715;
    pub const MISALIGNED_ADDRESS: u32 = 716;
    pub const INVALID_ADDRESS_SPACE: u32 = 717;
    pub const INVALID_PC: u32 = 718;
    pub const LAUNCH_FAILED: u32 = 719;
}

/// Turns the statuses that the caller expects into `None`.
pub(super) fn unless<T>(expected: &[u32], result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Cuda { status, .. }) if expected.contains(&status) => Ok(None),
        result => result.map(Some),
    }
}

/// Returns what a call stores through its pointer.
fn stored<T: Default>(call: impl FnOnce(*mut T) -> Result<(), Error>) -> Result<T, Error> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}
