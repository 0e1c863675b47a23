//! A growing heap and its thread. Simulated kernels run on the mock's memory, and the thread
//! answers them for real.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::time::{Duration, Instant};

use warpheap_device::internal::trim;
use warpheap_host::{Backing, Cause, Error, Heap, StreamHandle};
use warpheap_sim::{Schedule, Thread};

use crate::MIB;
use crate::driver::{Mock, OUT_OF_MEMORY};

const GIB: u64 = 1 << 30;

fn attached(mock: &Mock, ceiling: u64) -> (Heap, *mut c_void) {
    let (heap, module) = (
        Heap::growing().ceiling(ceiling).build().unwrap(),
        mock.module(),
    );
    // SAFETY: the mock keeps the module.
    unsafe { heap.attach_module(module) }.unwrap();
    (heap, module)
}

fn launch(mock: &Mock, module: *mut c_void, threads: u32, kernel: impl Fn(Thread)) {
    let descriptor = mock.descriptor(module);
    let words = descriptor.geometry.metadata_bytes() as usize / 8;
    // SAFETY: the addresses are reserved, and a kernel that touches a gap's words should fault.
    let words =
        unsafe { std::slice::from_raw_parts(descriptor.metadata as *const Cell<u64>, words) };
    let schedule = Schedule::calm(1).patience(u64::MAX);
    warpheap_sim::run(words, descriptor, threads.into(), schedule, &kernel).unwrap();
}

/// Returns the blocks that were served, each of which it has written at both ends.
fn allocate(mock: &Mock, module: *mut c_void, threads: u32, size: u64) -> Vec<*mut u8> {
    let blocks = RefCell::new(Vec::new());
    launch(mock, module, threads, |thread| {
        let block = thread.heap().allocate(size as usize, 16);
        if !block.is_null() {
            // SAFETY: the block has that size.
            unsafe { (*block, *block.add(size as usize - 1)) = (1, 1) };
            blocks.borrow_mut().push(block);
        }
    });
    blocks.take()
}

fn cause(heap: &Heap) -> Cause {
    match heap.check() {
        Err(Error::OutOfMemory(refusal)) => refusal.cause,
        other => panic!("{other:?}"),
    }
}

fn growing_threads() -> usize {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap();
    let name = |task: std::fs::DirEntry| std::fs::read(task.path().join("comm")).ok();
    let names = tasks.flatten().filter_map(name);
    names.filter(|name| name == b"warpheap-grow\n").count()
}

fn assert_all_is_given_back(mock: &Mock) {
    let mappings = &mock.state().mappings;
    assert_eq!((mappings.mapped_bytes(), mappings.reservations), (0, 0));
}

#[test]
fn what_is_mapped_ahead_serves_kernels_with_no_growth() {
    let mock = Mock::new();
    let heap = Heap::growing().map_ahead(GIB).build().unwrap();
    let module = mock.module();
    // SAFETY: the mock keeps the module.
    unsafe { heap.attach_module(module) }.unwrap();
    let mapped = heap.mapped_bytes().unwrap();
    assert!((GIB..GIB + 64 * MIB).contains(&mapped), "{mapped}");
    assert_eq!(allocate(&mock, module, 64, 8 * MIB).len(), 64);
    assert_eq!(heap.mapped_bytes(), Some(mapped));
    heap.verify().unwrap();
    drop(heap);
    assert_all_is_given_back(&mock);
}

#[test]
fn it_starts_small_if_the_device_lacks_what_was_to_be_mapped_ahead() {
    let mock = Mock::new();
    mock.state().mappings.taken_elsewhere = 15 * GIB;
    let heap = Heap::growing().map_ahead(2 * GIB).build().unwrap();
    assert!(heap.mapped_bytes().unwrap() <= 20 * MIB);
    heap.verify().unwrap();
}

#[test]
fn it_starts_small_grows_beside_a_capture_and_leaves_nothing() {
    let mock = Mock::new();
    let (heap, module) = attached(&mock, u64::MAX);
    assert_eq!(
        (heap.backing(), heap.size()),
        (Some(Backing::Growing), 16 * GIB)
    );
    assert!(heap.mapped_bytes().unwrap() <= 20 * MIB);
    mock.state().is_capturing_elsewhere = true;
    assert_eq!(allocate(&mock, module, 64, 8 * MIB).len(), 64);
    mock.state().is_capturing_elsewhere = false;
    heap.verify().unwrap();
    let stats = heap.stats().unwrap();
    assert!(stats.live_bytes == 512 * MIB && stats.mapped_bytes >= Some(524 * MIB));

    assert_eq!(growing_threads(), 1);
    heap.close().unwrap();
    assert_all_is_given_back(&mock);
    assert_eq!(mock.state().mappings.registered, 0);
    // The system lists a thread for a moment after it was joined.
    let deadline = Instant::now() + Duration::from_secs(10);
    while growing_threads() != 0 {
        assert!(Instant::now() < deadline, "the thread outlives its heap");
    }
}

#[test]
fn an_idle_thread_leaves_the_driver_alone() {
    let mock = Mock::new();
    let _heap = Heap::growing().build().unwrap();
    let calls = mock.state().calls.len();
    std::thread::sleep(Duration::from_millis(30));
    assert_eq!(mock.state().calls.len(), calls);
}

#[test]
fn each_limit_is_named() {
    let mock = Mock::new();
    let (heap, module) = attached(&mock, 65 * MIB);
    assert!((56..64).contains(&allocate(&mock, module, 80, MIB).len()));
    assert_eq!(
        (cause(&heap), heap.mapped_bytes()),
        (Cause::Ceiling, Some(64 * MIB))
    );
    drop(heap);

    let (heap, module) = attached(&mock, u64::MAX);
    mock.state().mappings.taken_elsewhere = 16 * GIB - 80 * MIB;
    assert!((50..80).contains(&allocate(&mock, module, 100, MIB).len()));
    let message = heap.check().unwrap_err().to_string();
    assert!(message.starts_with("out of device memory"), "{message}");
    assert!(
        message.ends_with("free other memory on the device, or allocate less"),
        "{message}"
    );
    assert_eq!(allocate(&mock, module, 1, 17 * GIB), []);
    assert_eq!(cause(&heap), Cause::DeviceFull);
}

#[test]
fn a_driver_that_fails_under_a_kernel_costs_only_a_null() {
    for call in ["cuMemCreate", "cuMemMap", "cuMemSetAccess"] {
        let mock = Mock::new();
        let (heap, module) = attached(&mock, GIB);
        let first = mock.state().mappings.mapped_bytes();
        mock.fail(call, 999);
        assert_eq!(allocate(&mock, module, 2, 200 * MIB), []);
        assert_eq!(cause(&heap), Cause::HostUnresponsive, "{call}");
        assert_eq!(mock.state().mappings.mapped_bytes(), first);
        mock.stop_failing();
        assert_eq!(allocate(&mock, module, 2, 200 * MIB).len(), 2);
        heap.verify().unwrap();
    }
}

#[test]
fn a_heap_that_cannot_start_names_the_call_and_leaves_nothing() {
    for (call, status, words) in [
        ("cuMemAddressReserve", 801, "cuMemAddressReserve failed"),
        ("cuMemHostRegister", 801, "cuMemHostRegister failed"),
        ("cuMemSetAccess", 801, "cuMemSetAccess failed"),
        ("cuMemHostAlloc", 801, "cuMemHostAlloc failed"),
        (
            "cuMemCreate",
            OUT_OF_MEMORY,
            "does not fit in the free memory",
        ),
    ] {
        let mock = Mock::new();
        mock.fail(call, status);
        let message = Heap::growing().build().unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
        assert_all_is_given_back(&mock);
        assert_eq!(mock.state().mappings.registered, 0);
    }
}

#[test]
fn a_piece_that_will_not_unmap_stays_the_heaps() {
    let mock = Mock::new();
    let (heap, module) = attached(&mock, GIB);
    assert_eq!(allocate(&mock, module, 1, 100 * MIB).len(), 1);
    heap.reset().unwrap();
    let (before, descriptor) = (heap.stats().unwrap(), mock.descriptor(module));
    let page =
        |address| ((address - descriptor.first_page) / descriptor.geometry.page_bytes()) as u32;
    let (start, bytes) = mock.state().mappings.last_piece();
    let give_back = || {
        let piece = page(start)..page(start + bytes);
        launch(&mock, module, 1, |thread| {
            trim::give_back(thread, [piece.clone()].into_iter())
        });
        heap.verify().unwrap();
        heap.stats().unwrap().free_bytes
    };
    mock.fail("cuMemUnmap", 999);
    assert_eq!(give_back(), before.free_bytes);
    mock.stop_failing();
    assert_eq!(give_back(), before.free_bytes - bytes);
}

#[test]
fn a_trim_after_a_stream_waits_for_no_other() {
    let mock = Mock::new();
    let (heap, module) = attached(&mock, GIB);
    allocate(&mock, module, 1, 100 * MIB);
    let waits = mock.count("cuCtxSynchronize");
    mock.state().is_capturing_elsewhere = true;
    heap.trim_after(StreamHandle::DEFAULT).unwrap();
    assert_eq!(
        (mock.count("cuLaunchKernel"), mock.count("cuCtxSynchronize")),
        (2, waits)
    );
}

#[test]
fn its_memory_is_freed_after_a_reset_of_the_device() {
    let mock = Mock::new();
    let (heap, module) = attached(&mock, GIB);
    allocate(&mock, module, 1, 100 * MIB);
    mock.state().reset_device();
    assert_eq!(heap.trim(), Err(Error::ContextReset));
    heap.close().unwrap();
    assert_all_is_given_back(&mock);
}
