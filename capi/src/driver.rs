//! What the C interface asks the driver, beyond what a heap does.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::LazyLock;

use warpheap_host::Error;

use crate::status::{Failure, Status};
use crate::symbols::demangled;

pub type Handle = *mut c_void;

const LIMIT_STACK_SIZE: c_uint = 0;
const LIMIT_MALLOC_HEAP_SIZE: c_uint = 2;

/// Each returns a `CUresult`, or the reason why there is no driver.
macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[allow(non_snake_case, clippy::too_many_arguments, reason = "they are the driver's")]
        pub unsafe fn $name($($argument: $type),*) -> Outcome {
            type Function = unsafe extern "C" fn($($type),*) -> c_uint;
            static FUNCTION: LazyLock<Result<Function, Error>> =
                // SAFETY: the signature is that of cuda.h.
                LazyLock::new(|| unsafe { warpheap_host::driver_function(stringify!($name)) });
            // SAFETY: the caller keeps the driver's contract for this function.
            let status = FUNCTION.clone().map(|function| unsafe { function($($argument),*) });
            Outcome { call: stringify!($name), status }
        }
    )*};
}

functions! {
    cuInit(flags: c_uint);
    cuGetErrorString(status: c_uint, text: *mut *const c_char);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: c_uint, device: c_int);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    cuDevicePrimaryCtxRelease_v2(device: c_int);
    cuCtxGetCurrent(context: *mut Handle);
    cuCtxPushCurrent_v2(context: Handle);
    cuCtxPopCurrent_v2(context: *mut Handle);
    cuCtxGetDevice(device: *mut c_int);
    cuCtxGetId(context: Handle, id: *mut u64);
    cuCtxGetLimit(value: *mut usize, limit: c_uint);
    cuCtxSetLimit(limit: c_uint, value: usize);
    cuStreamIsCapturing(stream: Handle, status: *mut c_uint);
    cuFuncGetName(name: *mut *const c_char, function: Handle);
    cuKernelGetName(name: *mut *const c_char, kernel: Handle);
    cuModuleGetGlobal_v2(address: *mut u64, bytes: *mut usize, module: Handle, name: *const c_char);
    cuLibraryGetGlobal(address: *mut u64, bytes: *mut usize, library: Handle, name: *const c_char);
    cuLinkCreate_v2(count: c_uint, options: *const c_uint, values: *mut usize, link: *mut Handle);
    cuLinkAddData_v2(
        link: Handle, kind: c_uint, data: *const u8, bytes: usize, name: *const c_char,
        count: c_uint, options: *const c_uint, values: *mut usize
    );
    cuLinkComplete(link: Handle, cubin: *mut *const u8, bytes: *mut usize);
    cuLinkDestroy(link: Handle);
}

pub struct Outcome {
    call: &'static str,
    status: Result<c_uint, Error>,
}

impl Outcome {
    pub fn is_ok(&self) -> bool {
        self.status == Ok(0)
    }

    /// The driver's static text for a failure, or null.
    pub fn text(&self) -> *const c_char {
        let mut text = ptr::null();
        match self.status {
            Ok(0) => return text,
            // SAFETY: the driver stores a C string, or null.
            Ok(status) => _ = unsafe { cuGetErrorString(status, &mut text) },
            Err(_) => {}
        }
        if text.is_null() {
            return c"unknown error".as_ptr();
        }
        text
    }

    pub fn result(self) -> Result<(), Failure> {
        // SAFETY: that is null or a C string.
        let Some(text) = (unsafe { string(self.text()) }) else {
            return Ok(());
        };
        let (call, status) = (self.call.trim_end_matches("_v2"), self.status?);
        let message = format!("{call} failed: {text} (CUDA error {status})");
        Err(Failure::new(Status::Cuda, message))
    }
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
        cuInit(0).result()?;
        cuCtxGetCurrent(&mut context).result()?;
        // A context that has been reset stays current, and still tells its device.
        if !context.is_null() {
            cuCtxGetDevice(&mut device).result()?;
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
        cuCtxGetCurrent(&mut context);
        (!context.is_null() && cuCtxGetId(context, &mut id).is_ok()).then_some(id)
    }
}

pub fn is_capturing(stream: Handle) -> bool {
    const CAPTURE_IMPLICIT: c_uint = 906;
    let mut status = 0;
    // SAFETY: the stream is one that the program is launching in.
    let asked = unsafe { cuStreamIsCapturing(stream, &mut status) };
    status != 0 || asked.status == Ok(CAPTURE_IMPLICIT)
}

/// The name of a `CUfunction` or `CUkernel`, as its source has it.
///
/// # Safety
/// `kernel` is one of those, or null.
pub unsafe fn kernel_name(kernel: Handle) -> Option<String> {
    let mut name = ptr::null();
    // SAFETY: each call refuses a handle of the other kind, and stores a C string.
    unsafe {
        if !kernel.is_null() && !cuFuncGetName(&mut name, kernel).is_ok() {
            cuKernelGetName(&mut name, kernel);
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
    unsafe { cuCtxSetLimit(LIMIT_STACK_SIZE, bytes) };
}
