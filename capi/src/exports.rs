//! The library's C symbols.
#![allow(clippy::unused_unit, reason = "the macro needs each result's type")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{mem, ptr};

use warpheap_host::DeviceAddress;
use warpheap_report::Recorder;

use crate::api::python::{self, Code, Mark};
use crate::api::records::{ClassStats, Config, Limits, Refusal, Stats};
use crate::api::rows::{self, Packed, Rows};
use crate::api::snapshots::{self, Queued, Work};
use crate::api::{heap, modules, transfers};
use crate::hub;
use crate::process::launches;
use crate::process::parts::{self, Part};
use crate::status::{self, Status, boundary, say};

/// Defines each symbol, which calls the hub's function of that name, and `find`, by which a hub
/// gives out its own. A function of the first list fails with a `Failure`. One of the second has
/// its own result, and after `or`, the result if the hub is from a release that lacks it.
macro_rules! export {
    (
        { $($name:ident($($argument:ident: $type:ty),*) = $body:path;)* }
        { $($other:ident($($input:ident: $kind:ty),*) -> $result:ty = $whole:path, or $lacking:expr;)* }
    ) => {
        export!(@all
            $($name($($argument: $type),*) -> c_int {
                boundary(|| $body($($argument),*))
            } or Status::Other as c_int;)*
            $($other($($input: $kind),*) -> $result { $whole($($input),*) } or $lacking;)*
        );
    };
    (@all $($name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block or $lacking:expr;)*) => {
        mod own {
            use super::*;
            $(
                #[allow(unused_unsafe, reason = "only some functions take pointers")]
                pub unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
                    // SAFETY: the caller promises that a pointer is null or is what the header says.
                    unsafe { $body }
                }
            )*
        }

        pub unsafe extern "C" fn find(name: *const c_char) -> *const c_void {
            // SAFETY: a name is a C string.
            match unsafe { CStr::from_ptr(name) }.to_str() {
                $(Ok(stringify!($name)) => own::$name as _,)*
                _ => ptr::null(),
            }
        }

        $(
            #[unsafe(no_mangle)]
            pub unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
                type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                static FUNCTION: hub::Function = hub::Function::new(concat!(stringify!($name), "\0"));
                let function = FUNCTION.address();
                if function.is_null() {
                    say(concat!(
                        "the warpheap that was loaded first is from a release without ",
                        stringify!($name), ": build every part of the program with one release"
                    ));
                    return $lacking;
                }
                // SAFETY: a name keeps its signature in every release, and the caller its contract.
                unsafe { mem::transmute::<*const c_void, Function>(function)($($argument),*) }
            }
        )*
    };
}

export! {
    {
        warpheap_init(bytes: usize) = heap::init;
        warpheap_init_with(config: *const Config) = heap::init_with;
        warpheap_init_in(config: *const Config, memory: DeviceAddress) = heap::init_in;
        warpheap_shutdown() = heap::shutdown;
        warpheap_synchronize() = heap::synchronize;
        warpheap_check() = heap::check;
        warpheap_reset() = heap::reset;
        warpheap_trim() = heap::trim;
        warpheap_trim_after(stream: *mut c_void) = heap::trim_after;
        warpheap_get_mapped_bytes(bytes: *mut u64) = heap::get_mapped_bytes;
        warpheap_verify() = heap::verify;
        warpheap_get_stats(stats: *mut Stats) = heap::get_stats;
        warpheap_get_class_stats(classes: *mut ClassStats, capacity: usize, count: *mut usize) = heap::get_class_stats;
        warpheap_get_backing(backing: *mut u32) = heap::get_backing;
        warpheap_get_limits(limits: *mut Limits) = heap::get_limits;
        warpheap_last_refusal(refusal: *mut Refusal) = heap::last_refusal;

        warpheap_attach_module(module: *mut c_void) = modules::attach_module;
        warpheap_attach_library(library: *mut c_void) = modules::attach_library;
        warpheap_detach(handle: *mut c_void) = modules::detach;

        warpheap_read(host: *mut u8, block: DeviceAddress, bytes: usize) = transfers::read;
        warpheap_read_many(
            hosts: *const *mut u8, blocks: *const DeviceAddress, sizes: *const usize, count: usize, stream: *mut c_void
        ) = transfers::read_many;
        warpheap_write_async(
            table: DeviceAddress, hosts: *const *const u8, sizes: *const usize, count: usize, stream: *mut c_void
        ) = transfers::write_async;
        warpheap_free_async(blocks: *const DeviceAddress, count: usize, stream: *mut c_void) = transfers::free_async;

        warpheap_rows_create(
            rows: *mut Box<Rows>, table: *mut DeviceAddress, count: usize, element_bytes: usize
        ) = rows::create;
        warpheap_rows_to_host(rows: Option<&mut Rows>, then: u32, packed: *mut Packed, stream: *mut c_void) = rows::to_host;
        warpheap_rows_to_device(rows: Option<&mut Rows>, then: u32, packed: *mut Packed, stream: *mut c_void) = rows::to_device;
        warpheap_rows_destroy(rows: Option<Box<Rows>>) = rows::destroy;
        warpheap_packed_release(packed: *mut Packed) = rows::release;

        warpheap_snapshot_async(snapshot: *mut Box<Queued>, stream: *mut c_void) = snapshots::snapshot_async;
        warpheap_snapshot_get_stats(snapshot: Option<&Queued>, stats: *mut Stats) = snapshots::get_stats;
        warpheap_snapshot_get_sizing(
            snapshot: Option<&Queued>, peak_bytes: *mut u64, recommended_bytes: *mut u64
        ) = snapshots::get_sizing;
        warpheap_snapshot_check_leaks(earlier: Option<&Queued>, later: Option<&Queued>) = snapshots::check_leaks;
        warpheap_recorder_create(recorder: *mut Box<Recorder>, capacity: usize) = snapshots::create_recorder;
        warpheap_record(recorder: Option<&mut Recorder>, label: *const c_char, stream: *mut c_void) = snapshots::record;
        warpheap_recorder_save(recorder: Option<&mut Recorder>, path: *const c_char) = snapshots::save;
        warpheap_estimate(sizes: *const u64, counts: *const u64, kinds: usize, bytes: *mut u64) = snapshots::estimate;

        // For the Python package. The hub may be of another release, so a change needs a new name.
        warpheap_internal_attach(handle: *mut c_void, is_library: bool, may_recurse: bool) = modules::attach;
        warpheap_internal_parse_size(typed: *const c_char, bytes: *mut u64) = python::parse_size;
        warpheap_internal_read_code(start: *const u8, bytes: usize, code: *mut Code) = python::read_code;
        warpheap_internal_has_machine_code(
            start: *const u8, bytes: usize, architecture: u32, has: *mut bool
        ) = python::has_machine_code;
        warpheap_internal_begin_scope(mark: *mut Box<Mark>, frees: bool) = python::begin_scope;
        warpheap_internal_end_scope(mark: Option<&Mark>, tables: *const &Rows, count: usize) = python::end_scope;
    }
    {
        warpheap_last_error() -> *const c_char = status::last_message, or c"".as_ptr();
        warpheap_check_leaks_in(work: Option<Work>, context: *mut c_void) -> c_int = snapshots::check_leaks_in, or Status::Other as c_int;
        warpheap_snapshot_destroy(snapshot: Option<Box<Queued>>) -> () = drop, or mem::forget(snapshot);
        warpheap_recorder_destroy(recorder: Option<Box<Recorder>>) -> () = drop, or mem::forget(recorder);
        warpheap_internal_drop_mark(mark: Option<Box<Mark>>) -> () = drop, or mem::forget(mark);

        // For `glue/`. Other releases call these too, so a change needs a new name.
        warpheap_internal_join(part: *const Part) -> () = parts::join, or {};
        warpheap_internal_leave(part: *const Part) -> () = parts::leave, or {};
        warpheap_internal_before_launch(part: *const Part, stream: *mut c_void) -> bool = launches::before_launch, or false;
        warpheap_internal_after_launch(kernel: *mut c_void, stream: *mut c_void) -> () = launches::after_launch, or {};
        warpheap_internal_before_reset(device: c_int) -> () = launches::before_reset, or {};
        warpheap_internal_after_reset() -> () = launches::after_reset, or {};
    }
}
