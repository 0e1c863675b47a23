//! The host functions of `warpheap.cuh`, which documents them.
//!
//! The caller of each promises that a pointer is null or points to what the header says.
#![cfg(feature = "cuda")]

mod heaps;
mod records;
mod runtime;
mod snapshots;
mod status;
mod transfers;

use std::ffi::{c_char, c_int};
use std::slice;

use records::{BACKINGS, ClassStats, Config, Limits, Record, Refusal, Stats};
use status::{Failure, boundary};
use warpheap_host::DeviceAddress;

#[unsafe(no_mangle)]
extern "C" fn warpheap_init(bytes: usize) -> c_int {
    boundary(|| heaps::create(warpheap_host::Heap::builder(bytes as u64)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_init_with(config: *const Config) -> c_int {
    // SAFETY: the caller's promise.
    boundary(|| heaps::create(unsafe { Config::checked(config)?.read() }.builder()?))
}

#[unsafe(no_mangle)]
extern "C" fn warpheap_shutdown() -> c_int {
    boundary(heaps::destroy)
}

#[unsafe(no_mangle)]
extern "C" fn warpheap_synchronize() -> c_int {
    boundary(|| Ok(heaps::current()?.synchronize()?))
}

#[unsafe(no_mangle)]
extern "C" fn warpheap_check() -> c_int {
    boundary(|| Ok(heaps::current()?.check()?))
}

#[unsafe(no_mangle)]
extern "C" fn warpheap_reset() -> c_int {
    boundary(|| Ok(heaps::current()?.reset()?))
}

#[unsafe(no_mangle)]
extern "C" fn warpheap_verify() -> c_int {
    boundary(|| Ok(heaps::current()?.verify()?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_get_stats(stats: *mut Stats) -> c_int {
    boundary(|| {
        // SAFETY: the caller's promise.
        unsafe { Stats::checked(stats)?.write(Stats::from(&heaps::current()?.stats()?)) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_get_class_stats(
    classes: *mut ClassStats,
    capacity: usize,
    count: Option<&mut usize>,
) -> c_int {
    boundary(|| {
        let count = count.ok_or_else(|| Failure::null("count"))?;
        if capacity > 0 {
            // SAFETY: the caller's promise.
            unsafe { ClassStats::checked(classes) }?;
        }
        let stats = heaps::current()?.stats()?;
        *count = stats.classes.len();
        for (index, class) in stats.classes.iter().take(capacity).enumerate() {
            // SAFETY: the array has `capacity` entries, of the size that was checked.
            unsafe { classes.add(index).write(class.into()) };
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_get_backing(backing: *mut u32) -> c_int {
    let find = || {
        let used = heaps::current()?.backing();
        let known = BACKINGS.iter().find(|&&(_, backing)| Some(backing) == used);
        Ok(known.expect("C can ask for no other").0)
    };
    // SAFETY: the caller's promise.
    boundary(|| unsafe { snapshots::answer(backing, "backing", find) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_get_limits(limits: *mut Limits) -> c_int {
    boundary(|| {
        // SAFETY: the caller's promise.
        unsafe { Limits::checked(limits)?.write(heaps::current()?.limits()?.into()) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_read(host: *mut u8, block: *const u8, bytes: usize) -> c_int {
    boundary(|| {
        if bytes == 0 {
            return Ok(());
        }
        if host.is_null() {
            return Err(Failure::null("host"));
        }
        let heap = heaps::current()?;
        if bytes as u64 > heap.size() {
            return Err(Failure::argument(format!(
                "no block holds {bytes} bytes: the whole heap has {}",
                heap.size()
            )));
        }
        // SAFETY: the caller's promise.
        let host = unsafe { slice::from_raw_parts_mut(host, bytes) };
        Ok(heap.read(DeviceAddress::new(block as u64), host)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn warpheap_last_error() -> *const c_char {
    status::last_message()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_last_refusal(refusal: *mut Refusal) -> c_int {
    boundary(|| {
        // SAFETY: the caller's promise.
        unsafe { Refusal::checked(refusal)?.write(status::LAST_REFUSAL.get()) };
        Ok(())
    })
}
