//! The heap's own calls, on several threads.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use warpheap_host::{DeviceAddress, Error, Heap, StreamHandle};

use crate::driver::{Mock, PATIENCE};
use crate::{free, heap};

/// Long enough for a thread that nothing holds back to get through a call.
const HEAD_START: Duration = Duration::from_millis(100);

type Call = fn(&Heap) -> Result<(), Error>;

const QUEUEING: [Call; 4] = [
    |heap| free(heap, 0xa000),
    |heap| {
        // SAFETY: there is no table.
        unsafe { heap.write_async(StreamHandle::DEFAULT, &[b"a"], DeviceAddress::new(0)) }.map(drop)
    },
    |heap| {
        heap.read_async(StreamHandle::DEFAULT, &[(DeviceAddress::new(16), 1)])
            .map(drop)
    },
    |heap| heap.snapshot_async(StreamHandle::DEFAULT).map(drop),
];

/// Each with the driver call at which it touches the metadata.
const EXCLUSIVE: [(Call, &str); 3] = [
    (Heap::reset, "cuMemsetD8"),
    (Heap::verify, "cuMemcpyDtoH"),
    (|heap| heap.stats().map(drop), "cuMemcpyDtoH"),
];

/// Stops `first` at a driver call, and sees that `second` does not reach its own meanwhile.
fn assert_excludes((first, pause_at): (Call, &'static str), (second, held): (Call, &str)) {
    let mock = Mock::new();
    let heap = heap();
    let (pause, before) = (mock.pause_at(pause_at), mock.count(held));
    thread::scope(|scope| {
        scope.spawn(|| first(&heap).unwrap());
        pause.wait_for_arrival();
        scope.spawn(|| second(&heap).unwrap());
        thread::sleep(HEAD_START);
        let meanwhile = mock.count(held);
        drop(pause);
        assert_eq!(meanwhile, before, "{held} ran during {pause_at}");
    });
    assert!(mock.count(held) > before);
}

#[test]
fn no_work_is_queued_while_the_metadata_is_cleared_or_copied() {
    for exclusive in EXCLUSIVE {
        for queueing in QUEUEING {
            assert_excludes(exclusive, (queueing, "cuLaunchKernel"));
        }
    }
}

#[test]
fn the_metadata_is_left_alone_while_work_is_queued() {
    for exclusive in EXCLUSIVE {
        for queueing in QUEUEING {
            assert_excludes((queueing, "cuLaunchKernel"), exclusive);
        }
    }
}

#[test]
fn a_long_wait_for_the_device_holds_back_no_stream() {
    for waiting in [Heap::synchronize, Heap::reset] {
        let mock = Mock::new();
        let heap = heap();
        let pause = mock.pause_at("cuCtxSynchronize");
        thread::scope(|scope| {
            scope.spawn(|| waiting(&heap).unwrap());
            pause.wait_for_arrival();
            let (freeing, start) = (scope.spawn(|| free(&heap, 0xa000).unwrap()), Instant::now());
            while !freeing.is_finished() && start.elapsed() < PATIENCE {
                thread::yield_now();
            }
            let got_through = freeing.is_finished();
            drop(pause);
            assert!(got_through);
        });
        assert_eq!(mock.state().freed, [0xa000]);
    }
}

#[test]
fn no_thread_starves_among_others_that_never_rest() {
    const CALLS_EACH: usize = 100;
    let mock = Mock::new();
    let heap = heap();
    let calls = [
        QUEUEING[0],
        QUEUEING[0],
        QUEUEING[0],
        Heap::reset,
        Heap::reset,
        Heap::verify,
    ];
    let (counts, start) = (calls.map(|_| AtomicUsize::new(0)), Instant::now());
    let all_served = || counts.iter().all(|count| count.load(Relaxed) >= CALLS_EACH);
    thread::scope(|scope| {
        for (call, count) in calls.iter().zip(&counts) {
            scope.spawn(|| {
                while !all_served() && start.elapsed() < PATIENCE {
                    call(&heap).unwrap();
                    count.fetch_add(1, Relaxed);
                }
            });
        }
    });
    assert!(all_served(), "{counts:?}");
    heap.synchronize().unwrap();
    let frees: usize = counts[..3].iter().map(|count| count.load(Relaxed)).sum();
    assert_eq!(mock.state().freed.len(), frees);
}
