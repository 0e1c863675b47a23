//! Which of the heap's bytes a call writes, and which lanes write them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use warpheap_device::Options;
use warpheap_sim::{Schedule, SimHeap, Thread};

use crate::oracle::{MIB, verified_stats};

const PAINT: u8 = 0xa5;
/// Long enough for lanes to share.
const BULK: usize = 16 << 10;

/// A heap whose pages are all [`PAINT`].
fn painted(bytes: u64, options: Options) -> SimHeap {
    let heap = SimHeap::with_options(bytes, options);
    let pages = heap.addresses();
    // SAFETY: the pages are mapped, and hold no block.
    unsafe { with_exposed_provenance_mut::<u8>(pages.start).write_bytes(PAINT, pages.len()) };
    heap
}

fn written_bytes(heap: &SimHeap) -> usize {
    let pages = heap.addresses();
    let start = with_exposed_provenance_mut::<[u8; 16]>(pages.start);
    // SAFETY: the pages are mapped, and no other lane runs before this returns.
    let grains = unsafe { std::slice::from_raw_parts(start, pages.len() / 16) };
    16 * grains.iter().filter(|&&grain| grain != [PAINT; 16]).count()
}

#[test]
fn an_alignment_that_is_no_power_of_two_is_refused_and_writes_nothing() {
    let heap = painted(MIB, Options::empty());
    heap.launch(1, 0, |thread| {
        let (heap, block) = (thread.heap(), thread.heap().allocate(100, 16));
        for align in [0, 3, 24, usize::MAX] {
            for size in [1, 1000, 3 << 19] {
                assert!(heap.allocate(size, align).is_null());
                assert!(heap.allocate_zeroed(size, align).is_null());
                // SAFETY: the block is this thread's.
                assert!(unsafe { heap.reallocate(block, size, align) }.is_null());
            }
        }
    });
    assert_eq!(written_bytes(&heap), 0);
    assert_eq!(verified_stats(&heap).live_blocks, 1);
}

#[test]
fn a_checked_heap_writes_a_few_kibibytes_of_any_block() {
    for size in [4096, 60_000, 64 << 10, 1 << 20] {
        let heap = painted(8 * MIB, Options::CHECKED);
        let report = heap.launch(1, Schedule::calm(0), |thread| {
            // SAFETY: the block is this thread's.
            unsafe { thread.heap().free(thread.heap().allocate(size, 16)) };
        });
        let (written, counts) = (written_bytes(&heap), report.counts);
        assert!((1024..=4096).contains(&written), "{written} of {size} B");
        assert!(counts.loads + counts.updates < 1000, "{size} B: {counts:?}");
    }
}

/// The parts in which one warp's `call` writes `BULK` bytes for its first lane, as other warps see
/// them come. A lane never gives way while it writes, so one that did it all would make one part.
fn parts_seen(heap: &SimHeap, call: impl Fn(Thread, usize)) -> usize {
    let (before, seen) = (written_bytes(heap), RefCell::new(BTreeSet::new()));
    let callers = Cell::new(32);
    heap.launch(64, Schedule::calm(0), |thread| {
        if thread.index() < 32 {
            call(thread, if thread.index() == 0 { BULK } else { 0 });
            return callers.update(|callers| callers - 1);
        }
        while callers.get() != 0 {
            seen.borrow_mut().insert(written_bytes(heap));
            thread.interleave();
        }
    });
    assert_eq!(written_bytes(heap), before + BULK);
    seen.into_inner().len() - 1
}

#[test]
fn the_lanes_of_a_call_share_its_zeroing_and_copying() {
    let heap = painted(128 << 10, Options::empty());
    let zeroing = parts_seen(&heap, |thread, size| {
        thread.heap().allocate_zeroed(size, 16);
    });
    // The block cannot stay where it is, since it lacks the new alignment.
    let (heap, old) = (painted(256 << 10, Options::empty()), Cell::new(null_mut()));
    heap.launch(1, 0, |thread| {
        old.set(thread.heap().allocate_zeroed(BULK, 16))
    });
    assert_ne!(old.get().addr() % (2 * BULK), 0);
    let copying = parts_seen(&heap, |thread, size| {
        let (block, align) = match size {
            0 => (null_mut(), 16),
            _ => (old.get(), 2 * BULK),
        };
        // SAFETY: the block is null or this thread's.
        unsafe { thread.heap().reallocate(block, size, align) };
    });
    assert!(
        zeroing >= 8 && copying >= 8,
        "{zeroing} and {copying} parts"
    );
}

#[test]
fn a_team_of_any_width_moves_every_grain_of_any_length_and_no_more() {
    const ALIGN: usize = 32 << 10;
    for lanes in [1, 3, 32] {
        for grains in (1..20).chain([255, 256, 257, 263, 264, 1001]) {
            let (heap, bytes) = (painted(256 << 10, Options::empty()), 16 * grains);
            let contents = Vec::from_iter((0..bytes).map(|index| (index % 163) as u8));
            let old = Cell::new(null_mut());
            heap.launch(1, 0, |thread| {
                // The first block would have any alignment, and would not move.
                thread.heap().allocate(16, 16);
                old.set(thread.heap().allocate(bytes, 16));
                // SAFETY: the block is new, and has that size.
                unsafe { old.get().copy_from(contents.as_ptr(), bytes) };
            });
            heap.launch(lanes, Schedule::calm(0), |thread| {
                let is_owner = thread.index() == 0;
                let (block, size, align) = match is_owner {
                    true => (old.get(), bytes, ALIGN),
                    false => (null_mut(), 0, 16),
                };
                // SAFETY: the block is null or this thread's, and the new one has that size.
                unsafe {
                    let moved = thread.heap().reallocate(block, size, align);
                    assert_eq!(std::slice::from_raw_parts(moved, size), &contents[..size]);
                }
            });
            let copies = 1 + usize::from(old.get().addr() % ALIGN != 0);
            assert_eq!(written_bytes(&heap), copies * bytes, "by {lanes} lanes");
        }
    }
}
