//! Snapshots in stream order.

use std::thread;
use std::time::Duration;

use warpheap_host::cust::memory::LockedBuffer;
use warpheap_host::{Backing, Error, Heap, Options};

use crate::harness::{BACKINGS, KIB, MIB, Table, attached, load, own_stream};

gpu_test!(a_snapshot_equals_the_hosts_own_count, || {
    for backing in BACKINGS {
        let (heap, module) = attached(256 * MIB, backing);
        assert_eq!(*heap.snapshot().unwrap().stats(), heap.stats().unwrap());
        let demands = [
            (99_999, 16),
            (5000, 1000),
            (300, 70 * KIB),
            (3, 20 * MIB),
            (2, 900 * MIB),
        ];
        for (threads, size) in demands {
            let blocks = Table::new(threads)
                .launch(&module, "allocate", size)
                .slots();
            let some: Vec<_> = blocks.into_iter().step_by(3).collect();
            let _freeing = Table::of(&some).launch(&module, "release", size);
            // Else a growing heap may map more between the two.
            heap.trim().unwrap();
            assert_eq!(*heap.snapshot().unwrap().stats(), heap.stats().unwrap());
        }
        assert_eq!(heap.snapshot().unwrap().stats().failed_requests, 2);
    }
});

gpu_test!(snapshots_keep_their_places_in_a_stream, || {
    let (heap, module) = attached(64 * MIB, Backing::Buffer);
    let (table, stream) = (Table::new(1000), own_stream());
    let pending: Vec<_> = (0..40)
        .map(|_| {
            table.launch_on(&stream, &module, "allocate", 48);
            heap.snapshot_async(&stream).unwrap()
        })
        .collect();
    drop(heap);
    let waiter = thread::spawn(|| pending.into_iter().map(|one| one.wait().unwrap()).collect());
    let snapshots: Vec<_> = waiter.join().unwrap();
    for pair in snapshots.windows(2) {
        let growth = pair[1].since(&pair[0]).to_string();
        assert_eq!(growth, "+1000 blocks of 48 bytes (+46.9 KiB)");
    }
});

gpu_test!(
    a_snapshot_waits_for_no_later_kernel_and_no_other_stream,
    || {
        let (heap, module) = attached(64 * MIB, Backing::Buffer);
        let mut flag = LockedBuffer::new(&0_u64, 1).unwrap();
        let flag = flag.as_mut_ptr();
        heap.snapshot().unwrap();
        module.get_function("wait_for_host").unwrap();
        let (table, busy, other) = (Table::new(1), own_stream(), own_stream());

        table.launch_on(&busy, &module, "allocate", 64);
        let before = heap.snapshot_async(&busy).unwrap();
        table.launch_on(&busy, &module, "wait_for_host", flag as u64);
        let after = heap.snapshot_async(&busy).unwrap();
        let beside = heap.snapshot_async(&other).unwrap();
        let is_early = (0..5000).any(|_| {
            thread::sleep(Duration::from_millis(1));
            before.is_ready() && beside.is_ready()
        });
        let is_held = !after.is_ready();
        // SAFETY: the buffer lives, and only the kernel reads it.
        unsafe { flag.write_volatile(1) };
        assert!(is_early && is_held, "{is_early} {is_held}");
        assert_eq!(after.wait().unwrap().stats().live_blocks, 1);
    }
);

gpu_test!(snapshots_during_churn_count_every_block_that_stays, || {
    let (heap, module) = attached(128 * MIB, Backing::Buffer);
    let _stays = Table::new(500).launch(&module, "allocate", 4000);
    heap.snapshot().unwrap();
    let (table, busy, other) = (Table::new(8192), own_stream(), own_stream());
    table.launch_on(&busy, &module, "churn", 3000);
    let end = heap.snapshot_async(&busy).unwrap();
    let mut torn = 0;
    while !end.is_ready() {
        let snapshot = heap.snapshot_async(&other).unwrap().wait().unwrap();
        let stays = snapshot
            .stats()
            .classes
            .iter()
            .find(|class| class.block_bytes >= Some(4000));
        assert_eq!(stays.unwrap().live_blocks, 500);
        assert!(snapshot.recommended_heap_size().is_some());
        torn += u32::from(snapshot.stats().live_blocks > 500);
    }
    assert!(torn > 0);
    assert_eq!(end.wait().unwrap().stats().live_blocks, 500);
});

gpu_test!(a_snapshot_from_before_a_trap_can_be_read_after_it, || {
    let (heap, module) = attached(8 * MIB, Backing::Buffer);
    let (table, stream) = (Table::new(100), own_stream());
    table.launch_on(&stream, &module, "allocate", 64);
    let before = heap.snapshot_async(&stream).unwrap();
    table.launch_on(&stream, &module, "churn", 100);
    table.launch_on(&stream, &module, "zeroed_vec", 9 * MIB);
    assert!(matches!(heap.synchronize(), Err(Error::OutOfMemory(_))));
    assert_eq!(before.wait().unwrap().stats().live_blocks, 100);
    assert!(matches!(heap.snapshot(), Err(Error::OutOfMemory(_))));
});

gpu_test!(the_high_water_mark_sees_inside_a_kernel, || {
    let builder = Heap::builder(256 * MIB).backing(Backing::Buffer);
    let heap = builder.build().unwrap();
    let module = heap.attach(load()).unwrap();
    let _table = Table::new(1).launch(&module, "try_reserve", 100 * MIB);
    let snapshot = heap.snapshot().unwrap();
    assert_eq!(snapshot.stats().live_bytes, 0);
    assert_eq!(snapshot.peak_bytes(), 100 * MIB);
    heap.reset().unwrap();
    assert_eq!(heap.snapshot().unwrap().peak_bytes(), 0);
});

gpu_test!(a_counted_heap_sizes_a_peak_inside_a_kernel, || {
    let builder = Heap::builder(1024 * MIB).backing(Backing::Buffer);
    let heap = builder.options(Options::COUNTED).build().unwrap();
    let module = heap.attach(load()).unwrap();
    let _table = Table::new(1).launch(&module, "try_reserve", 100 * MIB);
    let size = heap.snapshot().unwrap().recommended_heap_size().unwrap();
    assert!((105 * MIB..130 * MIB).contains(&size), "{size}");
});
