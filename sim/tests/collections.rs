//! Kernels as users write them, on the simulated heap.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BinaryHeap};
use std::hint::black_box;
use std::mem::forget;

use warpheap_device::{thread_count, thread_index};
use warpheap_sim::{Cause, Error, Failure, Faults, Options, Shape, SimHeap, on_host};

warpheap_sim::install!();

const MIB: u64 = 1 << 20;
const SEED: u64 = 41;

fn heap_error(failure: Failure) -> Error {
    assert!(format!("{failure:?}").contains(&format!("of seed {SEED}: ")));
    match failure.cause {
        Cause::Heap(error) => error,
        cause => panic!("{cause}"),
    }
}

fn fault(failure: Failure) -> Faults {
    match heap_error(failure) {
        Error::Misuse { kind, .. } => kind,
        error => panic!("{error}"),
    }
}

#[test]
fn collections_come_from_the_heap_and_a_seed_replays() {
    let run = |seed, options| {
        let heap = SimHeap::with_options(16 * MIB, options);
        let addresses = heap.addresses();
        let kernel = || {
            let (mut map, mut queue) = (BTreeMap::new(), BinaryHeap::new());
            for key in 0..thread_index() % 20 {
                map.insert(key, Box::new(key));
                queue.push(key);
            }
            let zeros = black_box(vec![0_u8; 100]);
            assert!(addresses.contains(&zeros.as_ptr().addr()) && *zeros == [0; 100]);
            assert!(map.into_values().map(|it| *it).eq(queue.into_sorted_vec()));
        };
        let report = heap.assert_no_leaks(|| heap.launch(64, seed, |_| kernel()));
        heap.check().and(heap.verify()).unwrap();
        report.digest
    };
    assert_eq!(run(1, Options::empty()), run(1, Options::empty()));
    assert_ne!(run(1, Options::CHECKED), run(2, Options::CHECKED));
}

#[test]
#[should_panic(expected = "24 bytes at 0x")]
fn a_forgotten_vec_is_named() {
    let heap = SimHeap::with_options(MIB, Options::CHECKED);
    heap.assert_no_leaks(|| heap.launch(1, 0, |_| forget(black_box(vec![1_u64; 3]))));
}

#[test]
fn each_thread_knows_its_place() {
    let sum = Cell::new(0);
    SimHeap::new(MIB).launch(Shape::new([2, 1, 3], [4, 5, 1]), 0, |thread| {
        drop(black_box(Box::new(1)));
        assert_eq!((thread_index(), thread_count()), (thread.index(), 120));
        sum.update(|sum| sum + on_host(thread_index));
    });
    assert_eq!(sum.get(), 119 * 120 / 2);
}

#[test]
#[should_panic(expected = "only a kernel has a thread index")]
fn the_host_has_no_thread_index() {
    SimHeap::new(MIB).launch(1, 0, |_| {});
    thread_index();
}

#[test]
fn running_out_stops_the_launch_with_its_own_refusal() {
    let mut heap = SimHeap::new(MIB);
    heap.launch(1, 0, |it| assert!(it.heap().allocate(1 << 30, 1).is_null()));
    let stopped = heap.try_launch(64, SEED, |_| forget(black_box(vec![1_u8; 100_000])));
    let failure = stopped.unwrap_err();
    assert_eq!(heap.check(), Err(failure.clone()));
    let error = heap_error(failure);
    assert!(matches!(&error, Error::OutOfMemory(it) if it.request_bytes == 100_000));
    heap.reset();
    heap.check().unwrap();
}

#[test]
fn a_fallible_request_carries_on_and_is_checked_once() {
    let heap = SimHeap::new(MIB);
    heap.launch(3, SEED, |_| {
        let mut bytes = vec![7_u8];
        assert!(bytes.try_reserve(1 << 30).is_err());
        assert!(String::new().try_reserve_exact(1 << 30).is_err());
        assert_eq!(black_box(bytes), [7]);
    });
    heap.launch(1, 0, |_| {});
    let Error::OutOfMemory(refusal) = heap_error(heap.check().unwrap_err()) else {
        panic!("no refusal");
    };
    assert_eq!(refusal.later.map(|later| later.count), Some(5));
    heap.check().unwrap();
}

#[test]
fn misuse_fails_its_launch_whether_or_not_it_traps() {
    for options in [Options::CHECKED, Options::CHECKED | Options::TRAP_ON_MISUSE] {
        let twice = SimHeap::with_options(MIB, options).try_launch(1, SEED, |thread| {
            let block = black_box(Box::new(5_u64));
            // SAFETY: none, which is the test.
            unsafe { thread.heap().free((&raw const *block).cast_mut().cast()) };
        });
        assert_eq!(fault(twice.unwrap_err()), Faults::DOUBLE_FREE);
        let overrun = SimHeap::with_options(MIB, options).try_launch(1, SEED, |_| {
            let mut bytes = vec![0_u8; 10];
            // SAFETY: none, but the guard is there to be hit.
            unsafe { black_box(bytes.as_mut_ptr()).add(10).write_volatile(1) };
        });
        assert_eq!(fault(overrun.unwrap_err()), Faults::OVERRUN);
    }
}

#[test]
fn verify_finds_a_write_after_free() {
    let heap = SimHeap::with_options(MIB, Options::CHECKED);
    heap.launch(1, SEED, |_| {
        let stale = black_box(vec![0_u8; 10].as_mut_ptr());
        // SAFETY: none, but the block is in quarantine.
        unsafe { stale.write_volatile(1) };
    });
    assert_eq!(fault(heap.verify().unwrap_err()), Faults::WRITE_AFTER_FREE);
}

#[test]
fn a_panic_among_live_collections_keeps_its_message() {
    let panicked = SimHeap::new(MIB).try_launch(64, SEED, |_| {
        let name = thread_index().to_string();
        assert!(name != "40", "{name} is unlucky");
    });
    let text = panicked.unwrap_err().to_string();
    assert!(text.ends_with("40 panicked: 40 is unlucky"), "{text}");
}

fn vec_from(heap: &SimHeap, value: u8) -> Vec<u8> {
    let out = Cell::default();
    heap.launch(1, 0, |_| out.set(vec![value; 100]));
    out.take()
}

#[test]
fn the_test_may_grow_or_drop_a_kernels_vec() {
    let heap = SimHeap::new(MIB);
    let grown = heap.assert_no_leaks(|| {
        let (dropped, mut grown) = (vec_from(&heap, 1), vec_from(&heap, 2));
        std::thread::spawn(|| drop(dropped)).join().unwrap();
        grown.resize(1000, 2);
        grown
    });
    assert_eq!(grown, [2; 1000]);
}

#[test]
fn a_vec_outlives_a_reset_and_its_heap() {
    let mut heap = SimHeap::new(MIB);
    let first = vec_from(&heap, 1);
    heap.reset();
    let second = vec_from(&heap, 2);
    drop(heap);
    assert_eq!([first, second], [[1; 100], [2; 100]]);
}

#[test]
fn the_tests_own_work_stays_off_the_heap() {
    let (heap, seen) = (SimHeap::new(MIB), RefCell::new(Vec::new()));
    heap.assert_no_leaks(|| {
        heap.launch(40, SEED, |_| {
            let name = thread_index().to_string();
            on_host(|| println!("{name}"));
            let snapshot = heap.snapshot();
            on_host(|| seen.borrow_mut().push((name.clone(), snapshot)));
        })
    });
    assert_eq!(seen.borrow().len(), 40);
}
