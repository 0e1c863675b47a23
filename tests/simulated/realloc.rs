//! Where `reallocate` leaves a block, and what it gives back.

use std::cell::RefCell;

use warpheap_device::Options;
use warpheap_device::internal::global;
use warpheap_sim::SimHeap;

use crate::oracle::{GIB, MIB, Shadow, verified_stats};

/// Takes one block through `sizes`. Returns for each after the first whether the block moved, and
/// its usable size.
fn resized(heap: &SimHeap, sizes: &[usize]) -> Vec<(bool, usize)> {
    let steps = RefCell::new(Vec::new());
    heap.launch(1, 0, |thread| {
        let mut block = thread.heap().allocate(sizes[0], 8);
        for &size in &sizes[1..] {
            // SAFETY: the block is this thread's.
            let new = unsafe { thread.heap().reallocate(block, size, 8) };
            assert!(!new.is_null(), "{size} bytes were refused");
            // SAFETY: the same.
            let usable = unsafe { thread.heap().usable_size(new) };
            steps.borrow_mut().push((new != block, usable));
            block = new;
        }
    });
    steps.into_inner()
}

#[test]
fn a_block_that_shrinks_below_half_gives_the_rest_back() {
    const BLOCKS: usize = 1000;
    for size in [256, 5000, 100_000, 1 << 20] {
        let heap = SimHeap::new(256 * MIB);
        (0..BLOCKS).for_each(|_| assert_eq!(resized(&heap, &[size, 100]), [(true, 112)]));
        let stats = verified_stats(&heap);
        assert_eq!(stats.live_bytes, 112 * BLOCKS as u64);
        assert!(stats.free_bytes > 250 * MIB / 100 * 95, "{stats:?}");
    }
}

#[test]
fn a_block_that_cannot_move_stays_and_is_no_refusal() {
    let heap = SimHeap::new(MIB);
    let shadow = Shadow::of(&heap);
    let blocks = shadow.fill(&heap, 1, 0, || 1024);
    heap.launch(1, 0, |thread| {
        // SAFETY: the block is this thread's.
        let shrunk = unsafe { thread.heap().reallocate(blocks[7], 100, 8) };
        assert_eq!(shrunk, blocks[7]);
    });
    assert_eq!(verified_stats(&heap).failed_requests, 1, "the fill's");
}

#[test]
fn a_large_block_grows_and_shrinks_in_place() {
    for options in [Options::empty(), Options::COUNTED] {
        let heap = SimHeap::with_options(256 * MIB, options);
        let sizes = [130, 131, 240, 2].map(|mebibytes| mebibytes << 20);
        let in_place: Vec<_> = sizes[1..].iter().map(|&size| (false, size)).collect();
        assert_eq!(resized(&heap, &sizes), in_place);
        let stats = verified_stats(&heap);
        assert_eq!(stats.free_bytes, stats.capacity_bytes - 2 * MIB);
    }
}

#[test]
fn a_mixed_block_grows_in_place_over_pages() {
    // A heap this small makes no slab for one block of such a size.
    let heap = SimHeap::new(MIB);
    let steps = resized(&heap, &[5120, 6144, 10_240, 30_720]);
    assert_eq!(steps, [(false, 6144), (false, 10_240), (false, 30_720)]);
    assert_eq!(verified_stats(&heap).live_bytes, 30_720);
}

#[test]
fn a_small_block_that_doubles_gets_room_to_double_again() {
    // In the smaller heap blocks are mixed, and may also grow where they are.
    for heap_bytes in [MIB, GIB] {
        let heap = SimHeap::new(heap_bytes);
        let steps = resized(&heap, &[16, 32, 64, 128, 256]);
        let moves_twice = steps.windows(2).any(|pair| pair[0].0 && pair[1].0);
        assert!(!moves_twice, "{steps:?}");
        let usable = resized(&heap, &[32, 48, 80]).into_iter().map(|step| step.1);
        assert!(usable.eq([48, 80]));
    }
}

/// A heap in which a block has doubled where there was room for just that.
fn after_doubling_in_a_full_heap(options: Options) -> SimHeap {
    let heap = SimHeap::with_options(MIB, options);
    let (shadow, geometry) = (Shadow::of(&heap), heap.geometry());
    heap.launch(1, 0, |thread| {
        // Exactly as many as fit, since a refused request would stay in a counted heap's demand.
        let page = geometry.page_bytes() as usize;
        shadow
            .allocate(thread, heap.addresses().len() - page)
            .unwrap();
        (0..page / 16).for_each(|_| _ = shadow.allocate(thread, 16).unwrap());
        let blocks = shadow.blocks();
        let (block, room) = (blocks[9], [blocks[21], blocks[22]]);
        room.into_iter().for_each(|it| shadow.free(thread, it));
        // SAFETY: the block is this thread's.
        assert_eq!(unsafe { thread.heap().reallocate(block, 32, 8) }, room[0]);
    });
    heap
}

#[test]
fn room_to_double_is_never_the_cause_of_a_refusal() {
    let heap = after_doubling_in_a_full_heap(Options::empty());
    let stats = verified_stats(&heap);
    assert_eq!((stats.idle_bytes, stats.failed_requests), (16, 0));
    assert!(warpheap_host::internal::check(heap.geometry(), &heap.take_mailbox()).is_ok());
}

#[test]
fn room_that_was_not_had_is_not_counted() {
    let heap = after_doubling_in_a_full_heap(Options::COUNTED);
    let demand = heap.words()[global::DEMAND.0 as usize].get();
    assert_eq!(demand, verified_stats(&heap).live_bytes);
}
