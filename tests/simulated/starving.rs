//! Crowds that wait so long that the allocator looks at the clock, which the simulator lacks.

use std::cell::Cell;
use std::sync::atomic::Ordering;

use warpheap_device::internal::{Heap, LaneMask, Platform, Update, Word};
use warpheap_sim::{Schedule, Shape, SimHeap, Thread};

use crate::forward::forward_the_rest;
use crate::oracle::{MIB, Shadow, verified_stats};

/// A thread that is slow to dissolve a slab, and for which a millisecond passes between any two looks
/// at the clock.
#[derive(Clone, Copy)]
struct Slow<'a> {
    thread: Thread<'a>,
    looks: &'a Cell<u32>,
}

impl Platform for Slow<'_> {
    fn microseconds(self) -> u32 {
        1000 * self.looks.replace(self.looks.get() + 1)
    }

    fn fetch(self, word: Word, update: Update, order: Ordering) -> u64 {
        if matches!((update, order), (Update::And(_), Ordering::Release)) {
            (0..200).for_each(|_| self.thread.interleave());
        }
        self.thread.fetch(word, update, order)
    }

    forward_the_rest!();
}

/// The heap's counts do not show the room in slabs that are less than half free.
#[test]
fn a_starved_crowd_is_not_refused_beside_slabs_with_freed_slots() {
    const WARPS: u32 = 1024;
    let heap = SimHeap::new(MIB);
    let shadow = Shadow::of(&heap);
    shadow.fill(&heap, 256, 0, || 16);
    // Every slab has a freed slot, and only the last few have room for the crowd's size.
    let mut freed = shadow.blocks();
    let last_few = freed[freed.len() * 3 / 4];
    freed.retain(|&block| block as usize % 4096 < if block < last_few { 16 } else { 1800 });
    shadow.free_each(&heap, 0, &freed);

    let (was_timed, refused) = (Cell::new(false), Cell::new(0));
    let lone_lanes = Shape::new([WARPS, 1, 1], [1, 1, 1]);
    heap.launch(lone_lanes, Schedule::calm(0), |thread| {
        let looks = &Cell::new(0);
        let block = Heap::new(Slow { thread, looks }).allocate(48, 16);
        refused.update(|refused| refused + u32::from(block.is_null()));
        was_timed.update(|was_timed| was_timed || looks.get() > 4);
    });
    assert!(was_timed.get(), "nobody starved");
    assert_eq!(refused.get(), 0);
    verified_stats(&heap);
}
