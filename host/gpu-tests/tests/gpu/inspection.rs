//! Seeing into a heap, and emptying it.

use warpheap_host::cust::{self, prelude::*};
use warpheap_host::{Backing, DeviceAddress, Error, Heap};

use crate::harness::{BACKINGS, MIB, Table, attached, load};

gpu_test!(a_leak_shows_by_class_and_a_reset_clears_it, || {
    for backing in BACKINGS {
        let (heap, module) = attached(16 * MIB, backing);
        let empty = heap.stats().unwrap();
        let second_module = heap.attach(load()).unwrap();
        for (launches, module) in (1..=4).zip([&module, &second_module].iter().cycle()) {
            Table::new(1000).launch(module, "allocate", 64);
            let stats = heap.stats().unwrap();
            let [class] = &stats.classes[..] else {
                panic!("{stats:?}")
            };
            assert_eq!(
                (class.block_bytes, class.live_blocks),
                (Some(64), 1000 * launches)
            );
            assert_eq!(stats.live_bytes, 64_000 * launches);
            assert_eq!(
                stats.live_bytes + stats.idle_bytes + stats.free_bytes,
                stats.capacity_bytes
            );
        }
        let served = Table::new(20_000)
            .launch(&module, "allocate", 1024)
            .served();
        assert_eq!(heap.stats().unwrap().failed_requests, 20_000 - served);

        heap.reset().unwrap();
        heap.check().unwrap();
        heap.trim().unwrap();
        assert_eq!(heap.stats().unwrap(), empty);
        assert!(
            Table::new(20_000)
                .launch(&module, "allocate", 1024)
                .served()
                > served
        );
    }
});

gpu_test!(the_host_reads_a_list_that_a_kernel_built, || {
    for backing in BACKINGS {
        let (heap, module) = attached(16 * MIB, backing);
        let mut node = Table::new(40).launch(&module, "build_list", 50).slots()[7];
        let mut values = Vec::new();
        while !node.is_null() {
            let mut words = [[0; 8]; 2];
            heap.read(node, words.as_flattened_mut()).unwrap();
            node = DeviceAddress::new(u64::from_le_bytes(words[0]));
            values.push(u64::from_le_bytes(words[1]));
        }
        assert!(values.into_iter().eq((0..50).rev()));
    }
});

gpu_test!(a_read_stays_inside_a_live_block, || {
    for (backing, size) in BACKINGS.into_iter().flat_map(|b| [(b, 64), (b, 9 * MIB)]) {
        let (heap, module) = attached(128 * MIB, backing);
        let table = Table::new(4).launch(&module, "allocate", size);
        let block = table.slots()[3].get();
        let read = |offset, bytes| {
            let mut out = vec![0; bytes as usize];
            heap.read(DeviceAddress::new(block + offset), &mut out)
                .map(|()| out)
        };
        let whole = read(0, size).unwrap();
        assert_eq!((whole[0], whole[size as usize - 1]), (3, 3));
        assert_eq!(read(size - 5, 5).unwrap(), [3; 5]);
        assert!(matches!(read(size - 5, 6), Err(Error::NotLive { .. })));
        assert!(matches!(read(1 << 40, 1), Err(Error::NotLive { .. })));
        let _freed = table.launch(&module, "release", size);
        assert!(matches!(read(0, 1), Err(Error::NotLive { .. })));
    }
});

gpu_test!(verify_sees_damaged_metadata, || {
    let _context = cust::quick_init().unwrap();
    let buffer = DeviceBuffer::<u8>::zeroed(16 << 20).unwrap();
    let start = DeviceAddress::new(buffer.as_device_ptr().as_raw());
    // SAFETY: the buffer outlives the heap, and no kernel runs after the damage.
    let heap = unsafe { Heap::builder(16 * MIB).build_in(start) }.unwrap();
    heap.verify().unwrap();
    let metadata_bytes = heap.stats().unwrap().metadata_bytes as usize;
    buffer.index(..metadata_bytes).set_8(0x5a).unwrap();
    assert!(matches!(heap.verify(), Err(Error::Corrupt { .. })));
    heap.reset().unwrap();
    heap.verify().unwrap();
});

gpu_test!(the_macro_supplies_memcmp_and_strlen, || {
    let (heap, module) = attached(16 * MIB, Backing::CudaHeap);
    let table = Table::new(1000).launch(&module, "compare_as_text", 42);
    heap.check().unwrap();
    for (index, order) in table.slots().into_iter().enumerate() {
        assert_eq!(
            order.get() as i64,
            index.to_string().as_str().cmp("42") as i64
        );
    }
});
