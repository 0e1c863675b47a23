//! A module with no heap has a descriptor of zeros, so any access to the metadata would crash its
//! kernel before that could say what is missing.

use std::sync::atomic::Ordering;

use warpheap_device::internal::{Descriptor, Heap, LaneMask, Platform, ThreadId, Update, Word};

/// One lane, with no memory.
#[derive(Clone, Copy)]
struct NoHeap;

impl Platform for NoHeap {
    fn descriptor(self) -> Descriptor {
        Descriptor::default()
    }
    fn lane(self) -> u32 {
        0
    }
    fn active_lanes(self) -> LaneMask {
        LaneMask(1)
    }
    fn ballot(self, _: LaneMask, vote: bool) -> LaneMask {
        LaneMask(vote.into())
    }
    fn matching(self, lanes: LaneMask, _: u32) -> LaneMask {
        lanes
    }
    fn shuffle(self, _: LaneMask, value: u32, _: u32) -> u32 {
        value
    }
    fn sync(self, _: LaneMask) {}
    fn load(self, word: Word, _: Ordering) -> u64 {
        panic!("word {} was read", word.0)
    }
    fn store(self, word: Word, _: u64, _: Ordering) {
        panic!("word {} was written", word.0)
    }
    fn fetch(self, word: Word, _: Update, _: Ordering) -> u64 {
        panic!("word {} was updated", word.0)
    }
    fn compare_swap(self, word: Word, _: u64, _: u64, _: Ordering) -> u64 {
        panic!("word {} was swapped", word.0)
    }
    fn fence(self, _: Ordering) {}
    fn pause(self) {}
    fn warp_hint(self) -> u32 {
        0
    }
    fn thread_id(self) -> ThreadId {
        ThreadId::default()
    }
}

#[test]
fn every_request_gets_null() {
    let heap = Heap::new(NoHeap);
    for size in [0, 1, 64, 5000, 1 << 20, 1 << 40, usize::MAX] {
        for align in [1, 3, 16, 4096, 1 << 30] {
            assert!(heap.allocate(size, align).is_null());
            assert!(heap.allocate_zeroed(size, align).is_null());
            for old in [0, 1_usize << 32] {
                // SAFETY: it is no live block.
                assert!(unsafe { heap.reallocate(old as _, size, align) }.is_null());
            }
        }
    }
}

#[test]
fn no_pointer_is_a_block() {
    for block in [0, 16, 1 << 32, usize::MAX] {
        // SAFETY: it is no live block.
        unsafe {
            assert_eq!(Heap::new(NoHeap).usable_size(block as _), 0);
            Heap::new(NoHeap).free(block as _);
        }
    }
}
