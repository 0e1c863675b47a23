//! The driver's functions, looked up when the first is called.
//!
//! `cust` links the driver, so a program cannot start without one. `cudarc` loads it, but panics if
//! it is missing, and would impose a CUDA version on the user's own copy of that crate.

#![allow(non_snake_case, reason = "the names are the driver's")]
#![allow(clippy::too_many_arguments, reason = "so are the signatures")]
#![allow(missing_docs, clippy::missing_safety_doc, reason = "and the contracts")]

use std::error::Error as _;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::LazyLock;

use libloading::Library;

use super::Handle;
use super::mapping::{Access, Properties};
use crate::Error;

const FILE: &str = if cfg!(windows) {
    "nvcuda.dll"
} else {
    "libcuda.so.1"
};

static LIBRARY: LazyLock<Result<Library, Error>> =
    // SAFETY: the driver's initialisers ask nothing of the program.
    LazyLock::new(|| unsafe { Library::new(FILE) }.map_err(no_driver));

fn no_driver(error: libloading::Error) -> Error {
    let cause = error.source().map(ToString::to_string);
    Error::NoDriver {
        detail: cause.unwrap_or_else(|| error.to_string()),
    }
}

/// Finds one of the driver's functions.
///
/// # Safety
/// `F` is the type of the function.
pub unsafe fn look_up<F: Copy>(name: &str) -> Result<F, Error> {
    let library = LIBRARY.as_ref().map_err(Error::clone)?;
    // SAFETY: the caller's contract. The library is never unloaded.
    Ok(*unsafe { library.get::<F>(name) }.map_err(no_driver)?)
}

/// The error for a call that returned `status`, in the driver's own words.
pub(in crate::cuda) fn failure(call: &'static str, status: u32) -> Error {
    type Describe = unsafe extern "system" fn(c_uint, *mut *const c_char) -> c_uint;
    let mut text = ptr::null();
    // SAFETY: the driver stores a static C string, or null for a status that it does not know.
    let description = unsafe {
        match look_up::<Describe>("cuGetErrorString").map(|describe| describe(status, &mut text)) {
            Ok(0) if !text.is_null() => CStr::from_ptr(text).to_string_lossy().into_owned(),
            _ => "unknown error".to_owned(),
        }
    };
    Error::Cuda {
        call,
        status,
        description,
    }
}

/// Each function is looked up by itself, so an older driver fails only the calls that it lacks.
macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub unsafe fn $name($($argument: $type),*) -> Result<(), Error> {
            type Function = unsafe extern "system" fn($($type),*) -> c_uint;
            static FUNCTION: LazyLock<Result<Function, Error>> =
                // SAFETY: the signature is that of cuda.h.
                LazyLock::new(|| unsafe { look_up(stringify!($name)) });
            // SAFETY: the caller keeps the driver's contract for this function.
            match unsafe { FUNCTION.clone()?($($argument),*) } {
                0 => Ok(()),
                status => Err(failure(stringify!($name).trim_end_matches("_v2"), status)),
            }
        }
    )*};
}

functions! {
    cuInit(flags: c_uint);
    cuGetErrorString(status: c_uint, text: *mut *const c_char);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: c_uint, device: c_int);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    cuDevicePrimaryCtxRelease_v2(device: c_int);
    cuDevicePrimaryCtxGetState(device: c_int, flags: *mut c_uint, is_active: *mut c_int);
    cuCtxGetCurrent(context: *mut Handle);
    cuCtxSetCurrent(context: Handle);
    cuCtxPushCurrent_v2(context: Handle);
    cuCtxPopCurrent_v2(context: *mut Handle);
    cuCtxGetDevice(device: *mut c_int);
    cuCtxGetId(context: Handle, id: *mut u64);
    cuCtxGetLimit(value: *mut usize, limit: c_uint);
    cuCtxSetLimit(limit: c_uint, value: usize);
    cuCtxSynchronize();
    cuThreadExchangeStreamCaptureMode(mode: *mut c_uint);

    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemHostAlloc(host: *mut *mut c_void, bytes: usize, flags: c_uint);
    cuMemHostGetDevicePointer_v2(device: *mut u64, host: *mut c_void, flags: c_uint);
    cuMemFreeHost(host: *mut c_void);
    cuMemHostRegister_v2(host: *mut c_void, bytes: usize, flags: c_uint);
    cuMemHostUnregister(host: *mut c_void);
    cuMemcpyHtoD_v2(to: u64, from: *const c_void, bytes: usize);
    cuMemcpyDtoH_v2(to: *mut c_void, from: u64, bytes: usize);
    cuMemsetD8_v2(to: u64, value: u8, bytes: usize);
    cuPointerGetAttributes(count: c_uint, names: *const c_uint, values: *const *mut c_void, address: u64);

    cuMemGetAllocationGranularity(bytes: *mut usize, properties: *const Properties, option: c_uint);
    cuMemAddressReserve(start: *mut u64, bytes: usize, alignment: usize, wish: u64, flags: u64);
    cuMemAddressFree(start: u64, bytes: usize);
    cuMemCreate(memory: *mut u64, bytes: usize, properties: *const Properties, flags: u64);
    cuMemRelease(memory: u64);
    cuMemMap(start: u64, bytes: usize, offset: usize, memory: u64, flags: u64);
    cuMemSetAccess(start: u64, bytes: usize, access: *const Access, count: usize);
    cuMemUnmap(start: u64, bytes: usize);

    cuStreamCreate(stream: *mut Handle, flags: c_uint);
    cuStreamDestroy_v2(stream: Handle);
    cuStreamSynchronize(stream: Handle);
    cuStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint);
    cuStreamIsCapturing(stream: Handle, status: *mut c_uint);
    cuMemcpyHtoDAsync_v2(to: u64, from: *const c_void, bytes: usize, stream: Handle);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: u64, bytes: usize, stream: Handle);
    cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle);
    cuMemsetD8Async(to: u64, value: u8, bytes: usize, stream: Handle);
    cuEventCreate(event: *mut Handle, flags: c_uint);
    cuEventDestroy_v2(event: Handle);
    cuEventRecord(event: Handle, stream: Handle);
    cuEventQuery(event: Handle);
    cuEventSynchronize(event: Handle);

    cuModuleLoadDataEx(module: *mut Handle, image: *const c_char, count: c_uint, options: *mut c_uint, values: *mut *mut c_void);
    cuModuleUnload(module: Handle);
    cuModuleGetGlobal_v2(address: *mut u64, bytes: *mut usize, module: Handle, name: *const c_char);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuLibraryGetModule(module: *mut Handle, library: Handle);
    cuLibraryGetGlobal(address: *mut u64, bytes: *mut usize, library: Handle, name: *const c_char);
    cuFuncGetName(name: *mut *const c_char, function: Handle);
    cuKernelGetName(name: *mut *const c_char, kernel: Handle);
    cuFuncGetAttribute(value: *mut c_int, attribute: c_uint, function: Handle);
    cuLaunchKernel(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
        stream: Handle, arguments: *const *const c_void, extra: *const *const c_void
    );

    cuLinkCreate_v2(count: c_uint, options: *const c_uint, values: *mut usize, link: *mut Handle);
    cuLinkAddData_v2(
        link: Handle, kind: c_uint, data: *const u8, bytes: usize, name: *const c_char,
        count: c_uint, options: *const c_uint, values: *mut usize
    );
    cuLinkComplete(link: Handle, cubin: *mut *const u8, bytes: *mut usize);
    cuLinkDestroy(link: Handle);
}
