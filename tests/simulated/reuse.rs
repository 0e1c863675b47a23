//! Blocks that stay where they are, or go where others were.

use warpheap_device::Options;
use warpheap_device::internal::global;
use warpheap_sim::{Schedule, SimHeap};

use crate::oracle::{MIB, Shadow, verified_stats};

/// The sizes at which a block that starts with 16 bytes, and grows by `next`, has to move.
fn moves(heap: &SimHeap, next: impl Fn(usize) -> usize) -> Vec<usize> {
    let moves = std::cell::RefCell::new(Vec::new());
    heap.launch(1, 0, |thread| {
        let (mut block, mut size) = (thread.heap().allocate(16, 8), next(16));
        while size <= 1024 {
            // SAFETY: the block is this thread's.
            let grown = unsafe { thread.heap().reallocate(block, size, 8) };
            assert!(!grown.is_null());
            moves.borrow_mut().extend((grown != block).then_some(size));
            (block, size) = (grown, next(size));
        }
    });
    moves.into_inner()
}

#[test]
fn a_small_block_that_doubles_gets_room_to_double_again() {
    let heap = SimHeap::new(8 * MIB);
    assert_eq!(moves(&heap, |size| 2 * size), [32, 128, 512, 1024]);
    assert_eq!(moves(&heap, |size| size + 48)[..3], [64, 160, 208]);
}

/// A heap in which a block has doubled where there was room for just that.
fn after_doubling_in_a_full_heap(options: Options) -> SimHeap {
    let heap = SimHeap::with_options(MIB, options);
    let (shadow, geometry) = (Shadow::of(&heap), heap.geometry());
    heap.launch(1, 0, |thread| {
        // These leave no page, and the heap does not know it yet.
        let most = u64::from(geometry.pages() - 2) * geometry.page_bytes();
        let sizes = [most as usize, 16, 32];
        let [_, block, _] = sizes.map(|size| shadow.allocate(thread, size).unwrap());
        // SAFETY: the block is this thread's.
        assert!(!unsafe { thread.heap().reallocate(block, 32, 8) }.is_null());
    });
    heap
}

#[test]
fn room_to_double_is_never_the_cause_of_a_refusal() {
    let heap = after_doubling_in_a_full_heap(Options::empty());
    let stats = verified_stats(&heap);
    assert_eq!((stats.live_blocks, stats.failed_requests), (3, 0));
    assert!(warpheap_host::internal::check(heap.geometry(), &heap.take_mailbox()).is_ok());
}

#[test]
fn room_that_was_not_had_is_not_counted() {
    let heap = after_doubling_in_a_full_heap(Options::COUNTED);
    let demand = heap.words()[global::DEMAND.0 as usize].get();
    assert_eq!(demand, verified_stats(&heap).live_bytes);
}

#[test]
fn a_warp_in_a_nearly_full_heap_takes_the_slab_that_it_freed_to() {
    let heap = SimHeap::new(4 * MIB);
    let shadow = Shadow::of(&heap);
    shadow.fill(&heap, 256, 0, || 64);
    let (blocks, page) = (shadow.blocks(), heap.geometry().page_bytes() as usize);
    let (own, others) = blocks.split_at(blocks.len() / 2 / 1024 * 1024);
    let scattered: Vec<_> = others.iter().copied().step_by(2).collect();
    shadow.free_each(&heap, 0, &scattered);
    heap.launch(32, Schedule::calm(0), |thread| {
        let mut block = own[2 * thread.index()];
        for _ in 0..20 {
            shadow.free(thread, block);
            block = shadow.allocate(thread, 64).unwrap();
            assert_eq!(block as usize / page, own[0] as usize / page);
        }
    });
    verified_stats(&heap);
}
