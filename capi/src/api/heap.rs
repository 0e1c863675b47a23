//! Making, checking and counting a heap.

use warpheap_host::{DeviceAddress, StreamHandle};

use super::answer;
use super::records::{
    BACKINGS, CALLERS_MEMORY, ClassStats, Config, Limits, Record, Refusal, Stats,
};
use crate::driver::Handle;
use crate::process::plan::Plan;
use crate::process::{heaps, watch};
use crate::status::{self, Failure};

pub fn init(bytes: usize) -> Result<(), Failure> {
    heaps::create(Plan::of_size(bytes as u64))
}

pub unsafe fn init_with(config: *const Config) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    heaps::create(unsafe { Config::checked(config)?.read() }.plan()?)
}

pub unsafe fn init_in(config: *const Config, memory: DeviceAddress) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    let plan = unsafe { Config::checked(config)?.read() }.plan()?;
    if memory.is_null() {
        return Err(Failure::null("the memory"));
    }
    if plan.backing.is_some() {
        let advice = "warpheap_init_in takes no backing: leave it at WARPHEAP_BACKING_ANY";
        return Err(Failure::argument(advice.into()));
    }
    // SAFETY: the caller lends the memory.
    heaps::create(unsafe { plan.inside(memory) })
}

pub fn shutdown() -> Result<(), Failure> {
    heaps::destroy()
}

pub fn synchronize() -> Result<(), Failure> {
    let heap = heaps::current()?;
    watch::telling(&heap, heap.synchronize())
}

pub fn check() -> Result<(), Failure> {
    let heap = heaps::current()?;
    watch::telling(&heap, heap.check())
}

pub fn reset() -> Result<(), Failure> {
    Ok(heaps::current()?.reset()?)
}

pub fn trim() -> Result<(), Failure> {
    Ok(heaps::current()?.trim().map(drop)?)
}

pub unsafe fn trim_after(stream: Handle) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    let stream = unsafe { StreamHandle::from_raw(stream) };
    Ok(heaps::current()?.trim_after(stream).map(drop)?)
}

pub unsafe fn get_mapped_bytes(bytes: *mut u64) -> Result<(), Failure> {
    let find = || heaps::current().map(|heap| heap.mapped_bytes().unwrap_or(heap.size()));
    // SAFETY: the caller's promise.
    unsafe { answer(bytes, "bytes", find) }
}

pub fn verify() -> Result<(), Failure> {
    Ok(heaps::current()?.verify()?)
}

pub unsafe fn get_stats(stats: *mut Stats) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    unsafe { Stats::checked(stats)?.write(Stats::from(&heaps::current()?.stats()?)) };
    Ok(())
}

pub unsafe fn get_class_stats(
    classes: *mut ClassStats,
    capacity: usize,
    count: *mut usize,
) -> Result<(), Failure> {
    // SAFETY: the caller's promise. The array has `capacity` entries, of the size that is checked.
    unsafe {
        answer(count, "count", || {
            if capacity > 0 {
                ClassStats::checked(classes)?;
            }
            let stats = heaps::current()?.stats()?;
            for (index, class) in stats.classes.iter().take(capacity).enumerate() {
                classes.add(index).write(class.into());
            }
            Ok(stats.classes.len())
        })
    }
}

pub unsafe fn get_backing(backing: *mut u32) -> Result<(), Failure> {
    let find = || {
        let used = heaps::current()?.backing();
        let known = BACKINGS.iter().find(|&&(_, backing)| Some(backing) == used);
        Ok(known.map_or(CALLERS_MEMORY, |&(code, _)| code))
    };
    // SAFETY: the caller's promise.
    unsafe { answer(backing, "backing", find) }
}

pub unsafe fn get_limits(limits: *mut Limits) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    unsafe { Limits::checked(limits)?.write(heaps::current()?.limits()?.into()) };
    Ok(())
}

pub unsafe fn last_refusal(refusal: *mut Refusal) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    unsafe { Refusal::checked(refusal)?.write(status::LAST_REFUSAL.get()) };
    Ok(())
}
