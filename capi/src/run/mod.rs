//! What `warpheap run` does with each module that the program loads: see `glue/preload.cpp`.
//!
//! A module that calls CUDA's `malloc` or `free` is linked again, with the drop-in, and becomes a
//! part of the program like any other. If that cannot be done the program stops, since the module
//! might be passed blocks of the other heap.

mod cache;
mod link;
mod module;

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::{env, fs, process, ptr};

use parking_lot::Mutex;
use warpheap_device::internal::{DESCRIPTOR_SYMBOL, VERSION_SYMBOL};

use self::module::Module;
use crate::driver::{self, Handle};
use crate::process::parts::{DROP_IN, Part, STACK_IS_SIZED};
use crate::status::say;
use crate::symbols::Calls;
use crate::{exports, loader};

/// The process that has loaded a module, if any has. A forked child has only a copy of this.
static LOADER: AtomicU32 = AtomicU32::new(0);
static HAS_MOVED: AtomicBool = AtomicBool::new(false);

/// A module that was moved, and is loaded.
#[repr(C)]
struct Moved {
    part: Part,
    handle: Handle,
    /// A module's one context. A library has none.
    context: Option<u64>,
}

// SAFETY: the layout is static, and any thread may use the handle.
unsafe impl Send for Moved {}

static MOVED: Mutex<BTreeMap<usize, Box<Moved>>> = Mutex::new(BTreeMap::new());

/// Whether this process is under `warpheap run`.
pub fn is_on() -> bool {
    env::var_os("WARPHEAP_RUN").is_some()
}

/// The cubin to load in place of `image`, or null to load that as it is.
#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_run_replace(image: *const u8) -> *const u8 {
    if image.is_null() {
        return ptr::null();
    }
    // SAFETY: the program is passing it to the driver.
    let module = unsafe { Module::at(image) };
    replace(&module, || {
        let object = loader::object_at(image.cast());
        object.map_or("memory".into(), |object| object.name())
    })
}

/// The same for a file. If that cannot be read, the driver says so.
#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_run_replace_file(path: *const c_char) -> *const u8 {
    if path.is_null() {
        return ptr::null();
    }
    // SAFETY: the program is passing it to the driver.
    let path = OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes());
    match fs::read(path) {
        Ok(code) => replace(&Module::whole(&code), || path.display().to_string()),
        Err(_) => ptr::null(),
    }
}

fn replace(module: &Module, place: impl FnOnce() -> String) -> *const u8 {
    if LOADER.swap(process::id(), Ordering::Relaxed) == 0 {
        // SAFETY: a preloaded library is never unloaded.
        unsafe { libc::atexit(at_exit) };
    }
    // With no GPU, the load fails by itself.
    let Ok(architectures) = link::architectures() else {
        return ptr::null();
    };
    let calls = module.calls(&architectures);
    if calls.as_ref().is_some_and(|calls| !calls.uses_cuda_heap) {
        return ptr::null();
    }
    let name = calls.as_ref().map_or("a module".into(), Calls::name);
    let name = format!("{name} in {}", place());
    let moved = match (calls, &architectures[..]) {
        (None, _) => Err("its code cannot be read, so it may allocate".into()),
        (_, &[architecture]) => link::with_drop_in(module, architecture),
        _ => Err("the GPUs are of several kinds: choose one with CUDA_VISIBLE_DEVICES".into()),
    };
    match moved {
        Ok(linked) => {
            let how = if linked.was_cached { " (cached)" } else { "" };
            say(&format!("moved {name}{how}"));
            HAS_MOVED.store(true, Ordering::Relaxed);
            linked.cubin.as_ptr()
        }
        Err(reason) => {
            say(&format!("cannot move {name}: {reason}"));
            // SAFETY: the program's exit handlers could call CUDA, whose locks may be held here.
            unsafe {
                libc::fflush(ptr::null_mut());
                libc::_exit(libc::EXIT_FAILURE)
            }
        }
    }
}

extern "C" fn at_exit() {
    if LOADER.load(Ordering::Relaxed) == process::id() && !HAS_MOVED.load(Ordering::Relaxed) {
        say("moved nothing: no module that this process loaded calls CUDA's malloc or free");
    }
}

/// `handle` has just been loaded from `replacement`.
#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_run_loaded(handle: Handle, is_library: bool, replacement: *const u8) {
    static LAYOUT: LazyLock<CString> =
        LazyLock::new(|| CString::new(VERSION_SYMBOL).expect("a symbol's name has no NUL"));
    // A reset unloads modules unseen, and their handles are used again.
    warpheap_run_unloading(handle);
    // SAFETY: it is a cubin that is kept for good.
    let calls = Calls::of_cubin(unsafe { module::bytes_at(replacement) });
    let is_sized = calls.is_some_and(|calls| !calls.may_recurse);
    let moved = Box::new(Moved {
        part: Part {
            flags: DROP_IN | if is_sized { STACK_IS_SIZED } else { 0 },
            layout: LAYOUT.as_ptr(),
            locate: Some(locate),
        },
        handle,
        context: driver::context_id().filter(|_| !is_library),
    });
    // SAFETY: the box is kept until the part has left.
    unsafe { exports::warpheap_internal_join(ptr::from_ref(&*moved).cast()) };
    MOVED.lock().insert(handle.addr(), moved);
}

#[unsafe(no_mangle)]
extern "C" fn warpheap_run_unloading(handle: Handle) {
    let moved = MOVED.lock().remove(&handle.addr());
    if let Some(moved) = moved {
        // SAFETY: the part has joined.
        unsafe { exports::warpheap_internal_leave(&moved.part) };
    }
}

unsafe extern "C" fn locate(part: *const Part, address: &mut u64) -> *const c_char {
    let name = DESCRIPTOR_SYMBOL.as_ptr();
    // SAFETY: the part begins a `Moved`, whose handle is loaded, and the calls only store numbers.
    let found = unsafe {
        let moved = &*part.cast::<Moved>();
        match moved.context {
            None => driver::cuLibraryGetGlobal(address, &mut 0, moved.handle, name),
            own if own != driver::context_id() => return ptr::null(),
            _ => driver::cuModuleGetGlobal_v2(address, &mut 0, moved.handle, name),
        }
    };
    driver::text_of(found)
}
