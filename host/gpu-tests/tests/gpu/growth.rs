//! A heap that grows.

use std::sync::Arc;
use std::thread;

use warpheap_host::cust::memory::{DevicePointer, DeviceSlice, mem_get_info};
use warpheap_host::cust::{self, prelude::*};
use warpheap_host::{Backing, Cause, DeviceAddress, Error, Heap, HeapBuilder, Options};

use crate::harness::{GIB, KIB, MIB, Setting, Table, load};

const ALONE: Setting = Setting {
    alone: true,
    prints: "",
};

fn growing(builder: HeapBuilder) -> (Heap, Arc<Module>) {
    let heap = builder.build().unwrap();
    assert_eq!(heap.backing(), Some(Backing::Growing));
    let module = heap.attach(load()).unwrap();
    (heap, module)
}

fn cause(heap: &Heap) -> Cause {
    match heap.check() {
        Err(Error::OutOfMemory(refusal)) => {
            eprintln!("{refusal}");
            refusal.cause
        }
        other => panic!("{other:?}"),
    }
}

fn free_bytes() -> u64 {
    mem_get_info().unwrap().0 as u64
}

/// With the driver's own copy.
fn copy(block: DeviceAddress, bytes: u64) -> Vec<u8> {
    let start = DevicePointer::from_raw(block.get());
    // SAFETY: the tests pass live blocks.
    let slice = unsafe { DeviceSlice::from_raw_parts(start, bytes as usize) };
    slice.as_host_vec().unwrap()
}

gpu_test!(one_launch_grows_it_and_a_trim_shrinks_it, || {
    for options in [Options::empty(), Options::CHECKED, Options::COUNTED] {
        let (heap, module) = growing(Heap::growing().options(options));
        let first = heap.mapped_bytes().unwrap();
        for (threads, size) in [(1 << 18, 1000), (2000, 300 * KIB), (3, 200 * MIB)] {
            let table = Table::new(threads).launch(&module, "allocate", size);
            heap.check().unwrap();
            heap.verify().unwrap();
            let stats = heap.stats().unwrap();
            assert!(stats.live_blocks == threads && stats.mapped_bytes > Some(stats.live_bytes));
            let block = copy(table.slots()[2], size);
            assert_eq!((block[0], block[size as usize - 1]), (2, 2));

            table.launch(&module, "release", size);
            // A checked heap's quarantine keeps its blocks.
            if options == Options::CHECKED {
                heap.verify().unwrap();
                heap.reset().unwrap();
            }
            assert!(heap.trim().unwrap() >= threads * size - 8 * MIB);
            assert_eq!(heap.mapped_bytes(), Some(first));
            assert_eq!(heap.snapshot().unwrap().stats().mapped_bytes, Some(first));
        }
    }
});

gpu_test!(the_middle_is_trimmed_around_blocks_that_stay_whole, || {
    let (heap, module) = growing(Heap::growing());
    let blocks = Table::new(4000).launch(&module, "allocate", MIB).slots();
    let grown = heap.mapped_bytes().unwrap();
    let mut order: Vec<_> = (0..blocks.len()).collect();
    order.sort_by_key(|&thread| blocks[thread]);
    let kept = [order[3999], order[2000], order[0]];
    order.retain(|thread| !kept.contains(thread));
    let others: Vec<_> = order.into_iter().map(|thread| blocks[thread]).collect();
    Table::of(&others).launch(&module, "release", MIB);
    heap.trim().unwrap();
    assert!(heap.mapped_bytes().unwrap() < grown / 8);

    let again = Table::new(1 << 19).launch(&module, "allocate", 4000);
    assert_eq!(again.served(), 1 << 19);
    heap.verify().unwrap();
    for thread in kept {
        assert_eq!(copy(blocks[thread], MIB), [thread as u8; MIB as usize]);
    }
    // A second free of a block whose memory has gone is misuse, and no fault.
    again.launch(&module, "release", 4000);
    heap.trim().unwrap();
    Table::of(&others[1000..1001]).launch(&module, "release", MIB);
    assert!(matches!(heap.synchronize(), Err(Error::Misuse { .. })));
});

gpu_test!(it_stops_at_its_ceiling, || {
    let (heap, module) = growing(Heap::growing().ceiling(301 * MIB));
    let served = Table::new(100_000)
        .launch(&module, "allocate", 4 * KIB)
        .served();
    assert_eq!(cause(&heap), Cause::Ceiling);
    assert!(served * 4 * KIB > 280 * MIB && heap.mapped_bytes() <= Some(301 * MIB));
    heap.verify().unwrap();
});

gpu_test!(one_block_can_take_all_that_the_device_has, ALONE, || {
    let (heap, module) = growing(Heap::growing());
    let size = free_bytes() / 100 * 96;
    for size in [size / 2, size] {
        let table = Table::new(1).launch(&module, "allocate", size);
        heap.check().unwrap();
        table.launch(&module, "release", size);
    }
});

gpu_test!(a_full_device_gives_nulls_until_it_has_room, ALONE, || {
    let (heap, module) = growing(Heap::growing());
    let table = Table::new(20_000);
    // SAFETY: it is never read.
    let rest = unsafe { DeviceBuffer::<u8>::uninitialized((free_bytes() - GIB) as usize) };
    let table = table.launch(&module, "allocate", 64 * KIB);
    assert_eq!(cause(&heap), Cause::DeviceFull);
    assert!(table.served() * 64 * KIB > 900 * MIB);
    drop(rest.unwrap());
    assert_eq!(table.launch(&module, "allocate", 64 * KIB).served(), 20_000);
    heap.verify().unwrap();
});

gpu_test!(it_is_trimmed_while_another_thread_launches, || {
    let (heap, module) = growing(Heap::growing());
    let (table, stream) = (Table::new(100_000), crate::harness::own_stream());
    thread::scope(|scope| {
        let trimmer = scope.spawn(|| (0..30).map(|_| heap.trim().unwrap()).sum::<u64>());
        let mut launches = 0;
        while !trimmer.is_finished() {
            table.launch_on(&stream, &module, "churn", 10);
            stream.synchronize().unwrap();
            launches += 1;
        }
        assert!(
            table
                .slots()
                .iter()
                .all(|whole| whole.get() == 10 * launches)
        );
    });
    heap.check().unwrap();
    heap.verify().unwrap();
});

gpu_test!(it_grows_after_a_fork, || {
    unsafe extern "C" {
        fn fork() -> i32;
        fn _exit(status: i32) -> !;
    }
    let (heap, module) = growing(Heap::growing());
    // SAFETY: the child only ends.
    if unsafe { fork() } == 0 {
        drop(heap);
        // SAFETY: as above.
        unsafe { _exit(0) }
    }
    Table::new(1000).launch(&module, "allocate", MIB);
    heap.check().unwrap();
});

gpu_test!(its_memory_goes_with_it_even_after_a_reset, ALONE, || {
    let context = cust::quick_init().unwrap();
    let before = free_bytes();
    let (heap, module) = growing(Heap::growing());
    Table::new(4000).launch(&module, "allocate", MIB);
    heap.check().unwrap();
    std::mem::forget((module, context));
    // SAFETY: nothing of the old context is used again.
    unsafe { Context::reset(&Device::get_device(0).unwrap()) }.unwrap();
    drop(heap);
    let _heap = Heap::growing().build().unwrap();
    assert!(free_bytes() + GIB > before);
});
