//! Which backing a heap gets.

use warpheap_host::{Backing, DeviceAddress, Error, Heap};

use crate::MIB;
use crate::driver::Mock;

/// Returns the error for a caller who insists on CUDA's heap.
fn assert_falls_back(mock: &Mock, bytes: u64) -> Error {
    let builder = Heap::builder(bytes);
    let error = builder.clone().backing(Backing::CudaHeap).build();
    let heap = builder.build().unwrap();
    assert_eq!(heap.backing(), Some(Backing::Buffer));
    assert!(heap.stats().unwrap().capacity_bytes > bytes / 10 * 9);
    assert_eq!(mock.state().cuda_heap_blocks(), 0);
    error.unwrap_err()
}

#[test]
fn a_locked_limit_gives_a_buffer() {
    let mock = Mock::new();
    let first = Heap::builder(16 * MIB).build().unwrap();
    assert_eq!(first.backing(), Some(Backing::CudaHeap));
    drop(first);
    let error = assert_falls_back(&mock, 64 * MIB);
    assert!(matches!(error, Error::LimitLocked { .. }), "{error}");
}

#[test]
fn a_capped_limit_gives_a_buffer_and_is_put_back() {
    let mock = Mock::new();
    mock.state().cuda_heap_cap = 32 * MIB;
    let limits = mock.state().limits;
    let error = assert_falls_back(&mock, 64 * MIB);
    assert!(matches!(error, Error::LimitClamped { .. }), "{error}");
    assert_eq!(mock.state().limits, limits);
}

#[test]
fn a_cuda_heap_in_use_gives_a_buffer() {
    let mock = Mock::new();
    mock.state().cuda_heap_in_use = 4 * MIB;
    let error = assert_falls_back(&mock, 8 * MIB);
    assert!(matches!(error, Error::CudaHeapInUse { .. }), "{error}");
}

#[test]
fn the_callers_memory_is_no_backing_and_stays_the_callers() {
    let mock = Mock::new();
    let start = DeviceAddress::new(mock.state().allocate(MIB as usize));
    // SAFETY: the mock keeps the memory.
    let heap = unsafe { Heap::builder(MIB).build_in(start) }.unwrap();
    assert_eq!(heap.backing(), None);
    heap.close().unwrap();
    assert_eq!(mock.state().live_objects(), 1);
}
