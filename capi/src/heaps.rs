//! The program's heaps, one a device.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use warpheap_host::{Heap, HeapBuilder};

use crate::runtime;
use crate::status::{Failure, Status};

/// Shared, so that a call that waits for one device does not hold up the others.
static HEAPS: Mutex<BTreeMap<u32, Arc<Heap>>> = Mutex::new(BTreeMap::new());

pub fn create(builder: HeapBuilder) -> Result<(), Failure> {
    let device = runtime::current_device()?;
    // The limits are set first, since loading the program's code may fix them.
    let heap = builder.device(device).build()?;
    let descriptor = runtime::descriptor()?;
    // SAFETY: that is the descriptor, and the runtime keeps its module loaded.
    unsafe { heap.attach_symbol(descriptor) }?;
    // This replaces any heap that a reset of the device has destroyed.
    heaps().insert(device, Arc::new(heap));
    Ok(())
}

pub fn current() -> Result<Arc<Heap>, Failure> {
    let device = runtime::current_device()?;
    heaps().get(&device).cloned().ok_or_else(|| missing(device))
}

pub fn destroy() -> Result<(), Failure> {
    let device = runtime::current_device()?;
    let heap = heaps().remove(&device).ok_or_else(|| missing(device))?;
    // If another thread is still in a call, the heap goes when that returns.
    Ok(Arc::into_inner(heap).map_or(Ok(()), Heap::close)?)
}

fn heaps() -> MutexGuard<'static, BTreeMap<u32, Arc<Heap>>> {
    HEAPS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn missing(device: u32) -> Failure {
    let message = format!("device {device} has no heap: call warpheap_init first");
    Failure::new(Status::NoHeap, message)
}
