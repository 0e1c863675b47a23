//! `warpheap-host` on a mock of the CUDA driver, which can fail any call and stop at any call.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod attaching;
mod backings;
mod capture;
mod driver;
mod failures;
mod growth;
mod races;
mod recorder;
mod refusals;
mod reset;
mod verify;

use warpheap_host::{Backing, DeviceAddress, Error, Heap, StreamHandle};

const MIB: u64 = 1 << 20;

fn heap() -> Heap {
    Heap::builder(MIB).backing(Backing::Buffer).build().unwrap()
}

fn free(heap: &Heap, block: u64) -> Result<(), Error> {
    // SAFETY: the mock's kernel only notes the address.
    unsafe { heap.free_async(StreamHandle::DEFAULT, &[DeviceAddress::new(block)]) }
}
