//! Making and dropping heaps.

use warpheap_host::cust::context::legacy;
use warpheap_host::cust::memory::mem_get_info;
use warpheap_host::cust::{self, prelude::*};
use warpheap_host::{Backing, DeviceAddress, Error, Heap, MAX_HEAP_BYTES, MIN_HEAP_BYTES};

use crate::harness::{GIB, KIB, MIB, Setting, Table, attached, load};

/// Returns the error for a caller who insists on CUDA's heap.
fn assert_falls_back(bytes: u64) -> Error {
    let builder = Heap::builder(bytes);
    let error = builder
        .clone()
        .backing(Backing::CudaHeap)
        .build()
        .unwrap_err();
    let heap = builder.build().unwrap();
    assert_eq!(heap.backing(), Some(Backing::Buffer));
    let module = heap.attach(load()).unwrap();
    assert_eq!(
        Table::new(900).launch(&module, "allocate", 256).served(),
        900
    );
    error
}

fn takes_over(bytes: u64) {
    let heap = Heap::builder(bytes).build().unwrap();
    assert_eq!(heap.backing(), Some(Backing::CudaHeap));
    let stats = heap.stats().unwrap();
    let share = (stats.capacity_bytes + stats.metadata_bytes) as f64 / bytes as f64;
    eprintln!("{bytes} bytes: {share:.5} of them had; {stats:?}");
    assert!((0.99..=1.0).contains(&share));
    assert!(bytes < 64 * MIB || stats.metadata_bytes <= bytes / 32);

    let module = heap.attach(load()).unwrap();
    let size = if bytes < 64 * MIB { 4 * KIB } else { 64 * KIB };
    let table = Table::new(bytes / size).launch(&module, "allocate", size);
    heap.verify().unwrap();
    assert!(table.served() * size >= stats.capacity_bytes / 100 * 99);
    assert_eq!(heap.stats().unwrap().live_blocks, table.served());
    table.launch(&module, "release", size);
    assert_eq!(heap.stats().unwrap().free_bytes, stats.capacity_bytes);
    // CUDA's own records lie between the pieces, and this needs them whole.
    heap.close().unwrap();
}

gpu_test!(cudas_heap_is_taken_over_at_1_mib, || takes_over(MIB));
gpu_test!(cudas_heap_is_taken_over_at_8_mib, || takes_over(8 * MIB));
gpu_test!(cudas_heap_is_taken_over_at_64_mib, || takes_over(64 * MIB));
gpu_test!(cudas_heap_is_taken_over_at_2_gib, || takes_over(2 * GIB));
gpu_test!(cudas_heap_is_taken_over_at_8_gib, || takes_over(8 * GIB));

gpu_test!(a_part_is_left_to_cuda_only_if_asked, || {
    let (heap, module) = attached(256 * MIB, Backing::CudaHeap);
    assert_eq!(
        Table::new(1).launch(&module, "cuda_malloc", MIB).served(),
        0
    );
    drop(heap);
    let heap = Heap::builder(224 * MIB)
        .leave_to_cuda(32 * MIB - 3 * MIB)
        .build()
        .unwrap();
    let served = Table::new(32).launch(&module, "cuda_malloc", MIB).served();
    assert!(served >= 24, "{served}");
    assert_eq!(heap.stats().unwrap().live_blocks, 0);
});

gpu_test!(blocks_from_cudas_malloc_stop_a_takeover, || {
    let (heap, module) = attached(256 * MIB, Backing::CudaHeap);
    drop(heap);
    assert_eq!(
        Table::new(128).launch(&module, "cuda_malloc", MIB).served(),
        128
    );
    let error = assert_falls_back(256 * MIB);
    assert!(matches!(error, Error::CudaHeapInUse { .. }), "{error}");
    Heap::builder(64 * MIB).build().unwrap();
});

gpu_test!(a_used_limit_is_reused_but_cannot_grow, || {
    let first = Heap::builder(256 * MIB).build().unwrap();
    let limit = first.limits().unwrap().cuda_heap_bytes;
    drop(first);
    let error = assert_falls_back(512 * MIB);
    assert!(
        matches!(error, Error::LimitLocked { current, .. } if current == limit),
        "{error}"
    );
    assert!(error.to_string().contains("Backing::Buffer"));
    let smaller = Heap::builder(64 * MIB).build().unwrap();
    assert_eq!(smaller.limits().unwrap().cuda_heap_bytes, limit);
    assert!((61 * MIB..64 * MIB).contains(&smaller.stats().unwrap().capacity_bytes));
});

gpu_test!(
    an_impossible_size_gives_the_range,
    Setting {
        alone: true,
        ..Setting::default()
    },
    || {
        let _context = cust::quick_init().unwrap();
        let (free, total) = mem_get_info().unwrap();
        for backing in [Backing::CudaHeap, Backing::Buffer] {
            for bytes in [0, 100, total as u64 + 1, u64::MAX] {
                let message = Heap::builder(bytes)
                    .backing(backing)
                    .build()
                    .unwrap_err()
                    .to_string();
                assert!(message.contains(&format!("{bytes} bytes")), "{message}");
                assert!(
                    message.contains(&format!("({MIN_HEAP_BYTES} bytes) to ")),
                    "{message}"
                );
            }
        }
        // Whether the driver clamps this depends on the card, but it may never do so unnoticed.
        let bytes = (free as u64 / 2).min(MAX_HEAP_BYTES);
        match Heap::builder(bytes).backing(Backing::CudaHeap).build() {
            Ok(heap) => assert!(heap.stats().unwrap().capacity_bytes > bytes / 10 * 9),
            Err(Error::LimitClamped {
                needed, granted, ..
            }) => assert!(granted < needed),
            Err(error) => panic!("{error}"),
        }
        Heap::builder(64 * MIB).build().unwrap();
        Heap::builder(bytes).build().unwrap();
    }
);

gpu_test!(
    a_hundred_heaps_leak_nothing,
    Setting {
        alone: true,
        ..Setting::default()
    },
    || {
        let _context = cust::quick_init().unwrap();
        let module = std::sync::Arc::new(load());
        let own = DeviceBuffer::<u8>::zeroed(64 << 20).unwrap();
        let start = DeviceAddress::new(own.as_device_ptr().as_raw());
        for backing in [Some(Backing::CudaHeap), Some(Backing::Buffer), None] {
            let mut after_first = None;
            for _ in 0..100 {
                let builder = Heap::builder(64 * MIB);
                let heap = match backing {
                    Some(backing) => builder.backing(backing).build(),
                    // SAFETY: `own` outlives the heap, and has no other use.
                    None => unsafe { builder.build_in(start) },
                };
                let heap = heap.unwrap();
                heap.attach(module.clone()).unwrap();
                assert_eq!(
                    Table::new(900).launch(&module, "allocate", 256).served(),
                    900
                );
                let capacity = heap.stats().unwrap().capacity_bytes;
                drop(heap);
                let now = (mem_get_info().unwrap().0, capacity);
                let first = *after_first.get_or_insert(now);
                assert!(
                    now.0 >= first.0 && now.1 >= first.1 - 128 * KIB,
                    "{backing:?} {now:?} {first:?}"
                );
            }
        }
    }
);

gpu_test!(the_callers_odd_buffer_keeps_its_canaries, || {
    const BYTES: usize = 10_000_019;
    const MARGIN: usize = 100_001;
    let _context = cust::quick_init().unwrap();
    let buffer = DeviceBuffer::from_slice(&vec![0xa5_u8; BYTES + 2 * MARGIN]).unwrap();
    let start = DeviceAddress::new(buffer.as_device_ptr().as_raw() + MARGIN as u64);
    // SAFETY: the buffer outlives the heap, and is only read afterwards.
    let heap = unsafe { Heap::builder(BYTES as u64).build_in(start) }.unwrap();
    let module = heap.attach(load()).unwrap();
    let served = Table::new(50_000).launch(&module, "allocate", 256).served();
    assert!((36_000..39_063).contains(&served), "{served}");
    heap.verify().unwrap();
    heap.close().unwrap();
    let bytes = buffer.as_host_vec().unwrap();
    assert!(
        bytes[..MARGIN]
            .iter()
            .chain(&bytes[MARGIN + BYTES..])
            .all(|&byte| byte == 0xa5)
    );
});

gpu_test!(a_block_of_5_gib_fits_in_a_buffer_of_6, || {
    let (heap, module) = attached(6 * GIB, Backing::Buffer);
    let table = Table::new(2).launch(&module, "allocate", 5 * GIB);
    let (index, block) = table
        .slots()
        .into_iter()
        .enumerate()
        .max_by_key(|slot| slot.1)
        .unwrap();
    assert_eq!(
        (table.served(), heap.stats().unwrap().live_bytes),
        (1, 5 * GIB)
    );
    let mut last = [0xff];
    heap.read(DeviceAddress::new(block.get() + 5 * GIB - 1), &mut last)
        .unwrap();
    assert_eq!(last, [index as u8]);
    table.launch(&module, "release", 5 * GIB);
    assert_eq!(heap.stats().unwrap().live_bytes, 0);
});

gpu_test!(each_device_has_one_heap, || {
    cust::init(CudaFlags::empty()).unwrap();
    let count = Device::num_devices().unwrap();
    let build = |device| Heap::builder(16 * MIB).device(device).build();
    let heaps: Vec<_> = (0..count).map(|device| build(device).unwrap()).collect();
    for (device, heap) in (0..).zip(heaps) {
        assert!(matches!(build(device), Err(Error::HeapExists { .. })));
        let _current = Context::new(Device::get_device(device).unwrap()).unwrap();
        let module = heap.attach(load()).unwrap();
        Table::new(10 + u64::from(device)).launch(&module, "allocate", 64);
        // A thread with no current context can use the heap, and drop it.
        let live = std::thread::spawn(move || heap.stats().unwrap().live_blocks);
        assert_eq!(live.join().unwrap(), 10 + u64::from(device));
        build(device).unwrap();
    }
    assert!(matches!(build(count), Err(Error::NoSuchDevice { .. })));
});

gpu_test!(a_module_of_another_context_is_refused, || {
    let heap = Heap::builder(16 * MIB).build().unwrap();
    let (flags, device) = (
        legacy::ContextFlags::SCHED_AUTO,
        Device::get_device(0).unwrap(),
    );
    let _other = legacy::Context::create_and_push(flags, device).unwrap();
    let module = std::sync::Arc::new(load());
    let error = heap.attach(module.clone()).unwrap_err();
    assert!(matches!(error, Error::WrongContext { .. }), "{error}");
    drop(heap);
    assert!(matches!(
        Heap::builder(16 * MIB).build(),
        Err(Error::WrongContext { .. })
    ));
});

gpu_test!(a_large_frame_leaves_room_for_the_slow_path, || {
    let (heap, module) = attached(64 * MIB, Backing::Buffer);
    assert!(heap.limits().unwrap().stack_bytes >= 4 * KIB);
    let table = Table::new(10_000).launch(&module, "push_from_array", 99);
    heap.check().unwrap();
    assert!(table.slots().iter().all(|sum| sum.get() == 99));
});

gpu_test!(the_stack_and_the_launch_pool_are_set_and_read_back, || {
    let builder = Heap::builder(64 * MIB);
    let error = builder.clone().stack_size(GIB).build().unwrap_err();
    assert!(
        matches!(error, Error::LimitRefused { requested: GIB, .. }),
        "{error}"
    );
    let heap = builder
        .stack_size(4 * KIB)
        .pending_launches(10_000)
        .build()
        .unwrap();
    let limits = heap.limits().unwrap();
    assert_eq!(
        (limits.stack_bytes, limits.pending_launches),
        (4 * KIB, 10_000)
    );
    assert!(
        (61 * MIB..=64 * MIB).contains(&limits.cuda_heap_bytes),
        "{limits:?}"
    );
});
