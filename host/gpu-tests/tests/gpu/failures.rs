//! What the host is told when a kernel goes wrong.

use warpheap_host::cust::{self, prelude::*};
use warpheap_host::{Backing, Cause, DeviceAddress, Error, Faults, Heap, Refusal};

use crate::harness::{KIB, MIB, Setting, Table, attached, load};

const NAMES_THE_CALL: Setting = Setting {
    alone: false,
    prints: "call Heap::attach",
};

fn refusal(result: Result<(), Error>) -> Refusal {
    match result {
        Err(Error::OutOfMemory(refusal)) => {
            eprintln!("{refusal}");
            *refusal
        }
        other => panic!("{other:?}"),
    }
}

gpu_test!(a_vec_that_cannot_be_had_explains_the_trap, || {
    let (heap, module) = attached(8 * MIB, Backing::CudaHeap);
    let _table = Table::new(100_000).launch(&module, "zeroed_vec", 4096);
    let refusal = refusal(heap.synchronize());
    assert_eq!((refusal.request_bytes, refusal.heap_bytes), (4096, 8 * MIB));
    assert_eq!(refusal.cause, Cause::Full);
    assert!(refusal.fatal.is_some());
    for part in [
        "out of heap memory",
        "4096 bytes",
        "8388608 bytes",
        "% full",
        "Heap::builder",
    ] {
        assert!(refusal.to_string().contains(part));
    }
    // The context stays dead, and every later call says why.
    assert_eq!(
        heap.stats().unwrap_err(),
        Error::OutOfMemory(refusal.into())
    );
});

gpu_test!(a_trap_is_blamed_on_its_own_refusal, || {
    let (heap, module) = attached(MIB, Backing::Buffer);
    Table::new(1).launch(&module, "try_reserve", 5 * MIB);
    heap.synchronize().unwrap();
    let _table = Table::new(10_000).launch(&module, "push", 1000);
    assert!(refusal(heap.synchronize()).request_bytes <= 1024);
});

gpu_test!(try_reserve_lets_a_kernel_carry_on, || {
    let (heap, module) = attached(8 * MIB, Backing::Buffer);
    for size in [9 * MIB, 10 * MIB] {
        assert_eq!(
            Table::new(50).launch(&module, "try_reserve", size).served(),
            0
        );
        heap.synchronize().unwrap();
        let refusal = refusal(heap.check());
        assert_eq!(
            (refusal.request_bytes, refusal.cause),
            (size, Cause::TooLarge)
        );
        assert_eq!(refusal.fatal, None);
        let later = refusal.later.unwrap();
        assert_eq!((later.count, later.request_bytes), (49, size));
        heap.check().unwrap();
    }
    assert_eq!(heap.stats().unwrap().failed_requests, 100);
});

gpu_test!(fragmentation_is_told_from_fullness, || {
    let (heap, module) = attached(64 * MIB, Backing::Buffer);
    let mut blocks = Table::new(64).launch(&module, "allocate", MIB).slots();
    assert_eq!(refusal(heap.check()).cause, Cause::Full);
    blocks.sort();
    let every_other: Vec<_> = blocks.into_iter().step_by(2).collect();
    Table::of(&every_other).launch(&module, "release", MIB);
    Table::new(1).launch(&module, "allocate", 8 * MIB);
    let refusal = refusal(heap.check());
    assert_eq!(refusal.cause, Cause::Fragmented);
    let stats = heap.stats().unwrap();
    assert_eq!(refusal.free_bytes, stats.free_bytes);
    assert!(stats.largest_free_block < 8 * MIB);
    assert!(stats.fragmentation > 0.8);
});

gpu_test!(a_panics_message_reaches_the_host, || {
    let (heap, module) = attached(64 * MIB, Backing::CudaHeap);
    Table::new(1).launch(&module, "try_reserve", 99 * MIB);
    let _table = Table::new(100_000).launch(&module, "index_past_the_end", 300);
    let Err(Error::Panic {
        message, thread, ..
    }) = heap.synchronize()
    else {
        panic!("{:?}", heap.synchronize());
    };
    let index = thread.block[0] * 128 + thread.thread[0];
    assert!(index >= 300 && message.contains("lib.rs:"), "{message}");
    assert!(
        message.ends_with(&format!("the len is 3 but the index is {index}")),
        "{message}"
    );
});

gpu_test!(
    a_kernel_with_no_heap_names_the_missing_call,
    NAMES_THE_CALL,
    || {
        let _context = cust::quick_init().unwrap();
        let module = load();
        let _table = Table::new(1000).launch(&module, "zeroed_vec", 64);
        let result = cust::context::CurrentContext::synchronize();
        assert_eq!(result, Err(cust::error::CudaError::AssertError));
    }
);

gpu_test!(
    a_module_that_was_never_attached_is_named,
    NAMES_THE_CALL,
    || {
        let heap = Heap::builder(8 * MIB).build().unwrap();
        let module = load();
        let _table = Table::new(1000).launch(&module, "push", 64);
        assert_eq!(heap.synchronize(), Err(Error::NotAttached));
    }
);

gpu_test!(dropping_a_heap_detaches_its_modules, NAMES_THE_CALL, || {
    let (heap, module) = attached(8 * MIB, Backing::Buffer);
    drop(heap.attach(load()).unwrap());
    heap.close().unwrap();
    let _table = Table::new(1).launch(&module, "allocate", 64);
    let result = cust::context::CurrentContext::synchronize();
    assert_eq!(result, Err(cust::error::CudaError::AssertError));
});

gpu_test!(a_module_without_warpheap_is_refused, || {
    let heap = Heap::builder(8 * MIB).build().unwrap();
    let ptx = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry idle() { ret; }";
    let error = heap
        .attach(Module::from_ptx(ptx, &[]).unwrap())
        .unwrap_err();
    assert_eq!(error, Error::NotLinked);
});

gpu_test!(a_module_of_another_layout_is_refused, || {
    let heap = Heap::builder(8 * MIB).build().unwrap();
    let ptx = ".version 7.0\n.target sm_70\n.address_size 64\n\
        .weak .const .b8 WARPHEAP_DESCRIPTOR[8];\n.weak .const .b8 WARPHEAP_VERSION_0_1_0;\n\
        .weak .global .align 8 .u64 WARPHEAP_UNSIZED_KERNELS[2];";
    let module = Module::from_ptx(ptx, &[]).unwrap();
    assert_eq!(heap.attach(module).unwrap_err(), Error::LayoutMismatch);
});

gpu_test!(each_bad_free_is_named_and_changes_nothing, || {
    let (heap, module) = attached(8 * MIB, Backing::CudaHeap);
    let blocks = Table::new(3).launch(&module, "allocate", KIB).slots();
    Table::of(&blocks[..1]).launch(&module, "release", KIB);
    let before = heap.stats().unwrap();
    let foreign = DeviceBuffer::<u8>::zeroed(64).unwrap();
    for (bad, fault) in [
        (blocks[0].get(), Faults::DOUBLE_FREE),
        (blocks[1].get() + 16, Faults::INNER_POINTER),
        (foreign.as_device_ptr().as_raw(), Faults::FOREIGN_POINTER),
    ] {
        let mut slots = [DeviceAddress::default(); 200];
        slots[131] = DeviceAddress::new(bad);
        Table::of(&slots).launch(&module, "release", KIB);
        let error = heap.synchronize().unwrap_err();
        eprintln!("{error}");
        let Error::Misuse {
            kind,
            address,
            thread,
            ..
        } = error
        else {
            panic!("{error}");
        };
        assert_eq!((kind, address.get()), (fault, bad));
        assert_eq!((thread.block, thread.thread), ([1, 0, 0], [3, 0, 0]));
        heap.check().unwrap();
        heap.verify().unwrap();
        assert_eq!(heap.stats().unwrap(), before);
    }
});
