//! What the C interface asks the driver, beyond what a heap does.

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::ptr;

use warpheap_host::Error;
pub use warpheap_host::internal::driver::*;

use crate::status::Failure;
use crate::symbols::demangled;

pub type Handle = *mut c_void;

const LIMIT_STACK_SIZE: c_uint = 0;
const LIMIT_MALLOC_HEAP_SIZE: c_uint = 2;

/// The driver's static text for a failure, or null for a success.
pub fn text_of(result: Result<(), Error>) -> *const c_char {
    let mut text = ptr::null();
    match result {
        Ok(()) => return text,
        // SAFETY: the driver stores a C string, or null.
        Err(Error::Cuda { status, .. }) => _ = unsafe { cuGetErrorString(status, &mut text) },
        Err(_) => {}
    }
    if text.is_null() {
        return c"unknown error".as_ptr();
    }
    text
}

/// # Safety
/// `text` is null or a C string.
pub unsafe fn string(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's contract.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
}

/// The device that the CUDA runtime would use on this thread. It makes no context.
pub fn current_device() -> Result<u32, Failure> {
    let (mut context, mut device) = (ptr::null_mut(), 0);
    // SAFETY: the calls only store a handle and a number.
    unsafe {
        cuInit(0)?;
        cuCtxGetCurrent(&mut context)?;
        // A context that has been reset stays current, and still tells its device.
        if !context.is_null() {
            cuCtxGetDevice(&mut device)?;
        }
    }
    Ok(device as u32)
}

/// Names this thread's context, if it has a live one. A reset changes it.
pub fn context_id() -> Option<u64> {
    let (mut context, mut id) = (ptr::null_mut(), 0);
    // SAFETY: the calls only store a handle and a number.
    unsafe {
        // compute-sanitizer would count asking with no context as the program's error.
        cuCtxGetCurrent(&mut context).ok()?;
        (!context.is_null() && cuCtxGetId(context, &mut id).is_ok()).then_some(id)
    }
}

pub fn is_capturing(stream: Handle) -> bool {
    const CAPTURE_IMPLICIT: c_uint = 906;
    let mut status = 0;
    // SAFETY: the stream is one that the program is launching in.
    let asked = unsafe { cuStreamIsCapturing(stream, &mut status) };
    status != 0
        || matches!(
            asked,
            Err(Error::Cuda {
                status: CAPTURE_IMPLICIT,
                ..
            })
        )
}

/// The name of a `CUfunction` or `CUkernel`, as its source has it.
///
/// # Safety
/// `kernel` is one of those, or null.
pub unsafe fn kernel_name(kernel: Handle) -> Option<String> {
    let mut name = ptr::null();
    // SAFETY: each call refuses a handle of the other kind, and stores a C string.
    unsafe {
        if !kernel.is_null() && cuFuncGetName(&mut name, kernel).is_err() {
            cuKernelGetName(&mut name, kernel).ok()?;
        }
        string(name).map(|name| demangled(&name))
    }
}

/// `None` unless this thread has a live context.
fn limit(which: c_uint) -> Option<usize> {
    context_id()?;
    let mut bytes = 0;
    // SAFETY: the call only stores a number.
    unsafe { cuCtxGetLimit(&mut bytes, which) }
        .is_ok()
        .then_some(bytes)
}

/// `cudaLimitStackSize`, or what it will be once this thread has a live context.
pub fn stack_bytes() -> usize {
    limit(LIMIT_STACK_SIZE).unwrap_or(1024)
}

/// `cudaLimitMallocHeapSize`, if this thread has a live context.
pub fn cuda_heap_bytes() -> Option<u64> {
    Some(limit(LIMIT_MALLOC_HEAP_SIZE)? as u64)
}

/// The kernels may not need it, so a device with no memory for it is no error.
pub fn try_set_stack_bytes(bytes: usize) {
    // SAFETY: the call takes no pointer.
    _ = unsafe { cuCtxSetLimit(LIMIT_STACK_SIZE, bytes) };
}
