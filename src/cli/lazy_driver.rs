//! Lets the program start with no driver, for `report` and `stress --sim`.
//!
//! `cust` links `libcuda.so.1`, but the linker leaves that library out if nothing is needed from
//! it. So each function that this program calls through `cust` is defined here, and passes the call
//! on to the driver that `warpheap-host` loads. `cargo xtask package` fails if one is missing.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

const ERROR_NOT_INITIALIZED: c_uint = 3;

type Handle = *mut c_void;

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        // Or it would stand in for the driver's own function in every library of the process.
        std::arch::global_asm!(concat!(".hidden ", stringify!($name)));

        #[unsafe(no_mangle)]
        unsafe extern "system" fn $name($($argument: $type),*) -> c_uint {
            type Function = unsafe extern "system" fn($($type),*) -> c_uint;
            static FUNCTION: LazyLock<Option<Function>> =
                // SAFETY: the signature is that of cuda.h.
                LazyLock::new(|| unsafe { warpheap_host::driver_function(stringify!($name)) }.ok());
            // SAFETY: the caller keeps the driver's contract for this function.
            FUNCTION.map_or(ERROR_NOT_INITIALIZED, |function| unsafe { function($($argument),*) })
        }
    )*};
}

forward! {
    cuCtxSetCurrent(context: Handle);
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, bytes: c_int, device: c_int);
    cuDevicePrimaryCtxRelease_v2(device: c_int);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    cuGetErrorString(status: c_uint, text: *mut *const c_char);
    cuLaunchKernel(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
        stream: Handle, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );
    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemcpyDtoH_v2(to: *mut c_void, from: u64, bytes: usize);
    cuMemcpyHtoD_v2(to: u64, from: *const c_void, bytes: usize);
    cuMemsetD8_v2(to: u64, value: u8, bytes: usize);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuModuleGetGlobal_v2(address: *mut u64, bytes: *mut usize, module: Handle, name: *const c_char);
    cuModuleLoadDataEx(module: *mut Handle, image: *const c_void, count: c_uint, options: *mut c_uint, values: *mut *mut c_void);
    cuModuleUnload(module: Handle);
    cuStreamCreateWithPriority(stream: *mut Handle, flags: c_uint, priority: c_int);
    cuStreamDestroy_v2(stream: Handle);
}
