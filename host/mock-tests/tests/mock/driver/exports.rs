//! The functions of `cuda.h`. Every handle and address is a `u64`.

use std::ffi::{CStr, CString, c_char};
use std::ptr;

use super::mappings::{DEVICE_BYTES, GRANULE};
use super::{CAPTURE_MODE, CURRENT, FRAME_BYTES, INVALID_VALUE, PUSHED, State, call, kernels};

const CONTEXT: u64 = 0xc0;
const NOT_FOUND: u32 = 500;
const NOT_READY: u32 = 600;
const CONTEXT_IS_DESTROYED: u32 = 709;
const LIMIT_MALLOC_HEAP_SIZE: u32 = 2;

macro_rules! export {
    ($state:ident; $($name:ident($($argument:tt: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, unused_variables, reason = "only some bodies need them")]
        unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
            call(stringify!($name), |$state| {
                // SAFETY: the caller keeps the driver's contract.
                unsafe { $body };
                Ok(())
            })
        }
    )*};
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(status: u32, text: &mut *const c_char) -> u32 {
    *text = CString::new(format!("the text of {status}"))
        .unwrap()
        .into_raw();
    0
}

export! { state;
    cuInit(flags: u32) {}
    cuDeviceGetCount(count: *mut i32) { *count = 1 }
    cuDeviceGet(device: *mut i32, ordinal: i32) { *device = ordinal }
    cuDevicePrimaryCtxRetain(context: *mut u64, device: i32) { (*context, state.is_active) = (CONTEXT, true) }
    cuDevicePrimaryCtxRelease_v2(device: i32) {}
    cuDevicePrimaryCtxGetState(device: i32, flags: u64, is_active: *mut i32) { *is_active = state.is_active.into() }
    cuCtxGetCurrent(context: *mut u64) { *context = CURRENT.get() }
    cuCtxSetCurrent(context: u64) { CURRENT.set(context) }
    cuCtxPushCurrent_v2(context: u64) { PUSHED.set([PUSHED.take(), vec![CURRENT.replace(context)]].concat()) }
    cuCtxPopCurrent_v2(context: *mut u64) {
        let mut pushed = PUSHED.take();
        *context = CURRENT.replace(pushed.pop().unwrap());
        PUSHED.set(pushed);
    }
    cuCtxGetDevice(device: *mut i32) { *device = state.is_active.then_some(0).ok_or(CONTEXT_IS_DESTROYED)? }
    cuCtxGetId(context: u64, id: *mut u64) { *id = state.is_active.then_some(state.context_id).ok_or(CONTEXT_IS_DESTROYED)? }
    cuCtxGetLimit(value: *mut u64, limit: u32) { *value = state.limits[limit as usize] }
    cuCtxSetLimit(limit: u32, value: u64) {
        state.limits[limit as usize] = match limit {
            LIMIT_MALLOC_HEAP_SIZE if state.cuda_heap.is_some() => return Err(INVALID_VALUE),
            LIMIT_MALLOC_HEAP_SIZE => value.min(state.cuda_heap_cap),
            _ => value,
        }
    }
    cuCtxSynchronize() { state.run_queue() }
    cuThreadExchangeStreamCaptureMode(mode: *mut u32) { *mode = CAPTURE_MODE.replace(*mode) }

    cuMemGetInfo_v2(free: *mut u64, total: *mut u64) { (*free, *total) = (state.mappings.free_bytes(), DEVICE_BYTES) }
    cuMemAlloc_v2(address: *mut u64, bytes: usize) {
        if bytes == 0 {
            return Err(INVALID_VALUE);
        }
        *address = state.allocate(bytes);
    }
    cuMemFree_v2(address: u64) { state.run_queue(); state.destroy(address)? }
    cuMemHostAlloc(address: *mut u64, bytes: usize, flags: u32) { *address = state.allocate(bytes) }
    cuMemHostGetDevicePointer_v2(device: *mut u64, host: u64, flags: u32) { *device = host }
    cuMemFreeHost(address: u64) { state.destroy(address)? }
    cuMemHostRegister_v2(host: u64, bytes: usize, flags: u32) { state.mappings.registered += 1 }
    cuMemHostUnregister(host: u64) { state.mappings.registered -= 1 }
    cuMemcpyHtoD_v2(to: u64, from: u64, bytes: usize) { state.require(to, bytes)?; copy(to, from, bytes) }
    cuMemcpyDtoH_v2(to: u64, from: u64, bytes: usize) { state.require(from, bytes)?; copy(to, from, bytes) }
    cuMemsetD8_v2(to: u64, value: u8, bytes: usize) {
        if !state.queue.is_empty() {
            state.faults.push("memory was cleared under queued work".into());
        }
        state.require(to, bytes)?;
        (to as *mut u8).write_bytes(value, bytes);
    }
    cuPointerGetAttributes(count: u32, names: u64, values: *const *mut u64, address: u64) { **values = CONTEXT }

    cuMemGetAllocationGranularity(bytes: *mut u64, properties: u64, option: u32) { *bytes = GRANULE }
    cuMemAddressReserve(start: *mut u64, bytes: u64, alignment: u64, wish: u64, flags: u64) { *start = state.mappings.reserve(bytes) }
    cuMemAddressFree(start: u64, bytes: u64) { state.mappings.free(start, bytes)? }
    cuMemCreate(memory: *mut u64, bytes: u64, properties: u64, flags: u64) { *memory = state.mappings.create(bytes)? }
    cuMemRelease(memory: u64) {}
    cuMemMap(start: u64, bytes: u64, offset: u64, memory: u64, flags: u64) { state.mappings.map(start, bytes, memory)? }
    cuMemSetAccess(start: u64, bytes: u64, access: u64, count: u64) { state.mappings.open(start, bytes)? }
    cuMemUnmap(start: u64, bytes: u64) { state.mappings.unmap(start, bytes)? }

    cuStreamCreate(stream: *mut u64, flags: u32) { *stream = state.allocate(1) }
    cuStreamDestroy_v2(stream: u64) { state.destroy(stream)? }
    cuStreamSynchronize(stream: u64) { state.run_queue() }
    cuStreamWaitEvent(stream: u64, event: u64, flags: u32) { state.require(event, 1)? }
    cuStreamIsCapturing(stream: u64, status: *mut u32) { *status = 0 }
    cuMemcpyHtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: u64) { copy_later(state, to, from, bytes) }
    cuMemcpyDtoHAsync_v2(to: u64, from: u64, bytes: usize, stream: u64) { copy_later(state, to, from, bytes) }
    cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: u64) { copy_later(state, to, from, bytes) }
    cuMemsetD8Async(to: u64, value: u8, bytes: usize, stream: u64) {
        state.later(move |state| {
            if state.require(to, bytes).is_ok() {
                (to as *mut u8).write_bytes(value, bytes);
            }
        })
    }
    cuEventCreate(event: *mut u64, flags: u32) { *event = state.allocate(1) }
    cuEventDestroy_v2(event: u64) { state.destroy(event)? }
    cuEventRecord(event: u64, stream: u64) { state.require(event, 1)? }
    cuEventQuery(event: u64) { state.require(event, 1)?; state.queue.is_empty().then_some(()).ok_or(NOT_READY)? }
    cuEventSynchronize(event: u64) { state.require(event, 1)?; state.run_queue() }

    cuModuleLoadDataEx(module: *mut u64, image: *const c_char, count: u32, options: u64, values: u64) {
        *module = state.load(&text(image))
    }
    cuModuleUnload(module: u64) { state.destroy(module)? }
    cuModuleGetGlobal_v2(address: *mut u64, bytes: *mut usize, module: u64, name: *const c_char) {
        state.require(module, 1)?;
        (*address, *bytes) = *state.variables.get(&(module, text(name))).ok_or(NOT_FOUND)?;
    }
    cuModuleGetFunction(function: *mut usize, module: u64, name: *const c_char) {
        state.require(module, 1)?;
        state.kernels.push(text(name));
        *function = state.kernels.len();
    }
    cuLibraryGetModule(module: *mut u64, library: u64) { *module = library }
    cuFuncGetAttribute(value: *mut i32, attribute: u32, function: usize) { *value = FRAME_BYTES as i32 }
    cuLaunchKernel(
        function: usize, _: u32, _: u32, _: u32, _: u32, _: u32, _: u32, _: u32, stream: u64,
        arguments: *const *const u64, extra: u64
    ) {
        let work = kernels::launch(&state.kernels[function - 1], |index| **arguments.add(index));
        state.queue.push_back(work);
    }

    // Only `cust` and `cudarc` call these.
    cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32) { *value = 0 }
    cuModuleLoadData(module: *mut u64, image: *const c_char) { *module = state.load(&text(image)) }
    cuStreamCreateWithPriority(stream: *mut u64, flags: u32, priority: i32) { *stream = state.allocate(1) }
}

unsafe fn text(start: *const c_char) -> String {
    // SAFETY: the caller passes a C string.
    unsafe { CStr::from_ptr(start) }
        .to_string_lossy()
        .into_owned()
}

unsafe fn copy(to: u64, from: u64, bytes: usize) {
    // SAFETY: the caller passes two ranges of that size.
    unsafe { ptr::copy(from as *const u8, to as *mut u8, bytes) }
}

/// A pageable source is read at once, and any other when its turn comes.
unsafe fn copy_later(state: &mut State, to: u64, from: u64, bytes: usize) {
    let mut objects = state.objects.iter();
    let is_known = objects.any(|(_, memory)| memory.as_ptr_range().contains(&(from as _)));
    let staged = (!is_known).then(|| {
        // SAFETY: the caller passes a range of that size.
        unsafe { std::slice::from_raw_parts(from as *const u8, bytes) }.to_vec()
    });
    state.later(move |state| {
        if state.require(to, bytes).is_ok() {
            // SAFETY: the destination was checked, and the mock frees no source.
            unsafe {
                copy(
                    to,
                    staged.as_ref().map_or(from, |it| it.as_ptr() as u64),
                    bytes,
                )
            };
        }
    });
}
