//! What `check` says of the requests that the allocator refused.

use std::cell::Cell;
use std::slice;

use warpheap_device::internal::{Descriptor, Mailbox};
use warpheap_host::{Cause, Error, Heap, Options, Refusal};
use warpheap_sim::SimHeap;

use crate::driver::Mock;
use crate::heap;

const KIB: usize = 1 << 10;

/// A heap on the mock, whose kernels run on the simulator.
struct Simulated {
    heap: Heap,
    descriptor: Descriptor,
    simulator: SimHeap,
    _mock: Mock,
}

impl Simulated {
    fn new() -> Self {
        let mock = Mock::new();
        let (heap, module) = (heap(), mock.module());
        // SAFETY: the mock keeps the module.
        unsafe { heap.attach_module(module) }.unwrap();
        let descriptor = mock.descriptor(module);
        Self {
            heap,
            descriptor,
            simulator: SimHeap::with_layout(descriptor.geometry, &[], Options::empty()).unwrap(),
            _mock: mock,
        }
    }

    /// Runs a kernel on the mock's metadata and mailbox, by way of a copy of each.
    fn launch(&self, threads: usize, kernel: impl Fn(warpheap_sim::Thread<'_>)) {
        let words = self.simulator.words();
        let mailboxes = [self.descriptor, self.simulator.descriptor()];
        let [ours, theirs] = mailboxes.map(|descriptor| descriptor.mailbox as *mut Mailbox);
        let copy = |from: &[Cell<u64>], to: &[Cell<u64>]| {
            to.iter()
                .zip(from)
                .for_each(|(to, from)| to.set(from.get()));
        };
        // SAFETY: the mock's memory is the host's, and nothing else is using either heap.
        unsafe {
            let metadata = slice::from_raw_parts(self.descriptor.metadata as _, words.len());
            copy(metadata, words);
            *theirs = *ours;
            self.simulator.launch(threads as u32, 0, kernel);
            copy(words, metadata);
            *ours = *theirs;
        }
    }

    /// The blocks that were served, in address order.
    fn allocate(&self, count: usize, size: usize, align: usize) -> Vec<*mut u8> {
        let blocks = vec![Cell::new(std::ptr::null_mut()); count];
        self.launch(count, |thread| {
            blocks[thread.index()].set(thread.heap().allocate(size, align));
        });
        let mut blocks: Vec<_> = blocks.iter().map(Cell::get).collect();
        blocks.retain(|block| !block.is_null());
        blocks.sort();
        blocks
    }

    #[track_caller]
    fn refusal(&self) -> Refusal {
        match self.heap.check() {
            Err(Error::OutOfMemory(refusal)) => *refusal,
            other => panic!("{other:?}"),
        }
    }
}

#[track_caller]
fn assert_says(refusal: &Refusal, parts: &[&str]) {
    let message = refusal.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn an_alignment_that_is_no_power_of_two_is_named() {
    let it = Simulated::new();
    for align in [0, 3, 48, usize::MAX] {
        assert!(it.allocate(1, 100, align).is_empty());
        let refusal = it.refusal();
        assert_eq!(
            (refusal.cause, refusal.alignment, refusal.later),
            (Cause::BadAlignment, align as u64, None)
        );
        assert_eq!(
            refusal.to_string(),
            format!(
                "bad alignment: thread [0, 0, 0] of block [0, 0, 0] asked for 100 bytes aligned \
                 to {align}: make each alignment a power of two"
            )
        );
    }
}

#[test]
fn a_full_heap_does_not_hide_the_fragmentation_that_follows() {
    let it = Simulated::new();
    let blocks = it.allocate(1100, KIB, 16);
    it.heap.synchronize().unwrap();
    it.launch(blocks.len(), |thread| {
        if thread.index() % 20 != 0 {
            // SAFETY: the block is this thread's.
            unsafe { thread.heap().free(blocks[thread.index()]) };
        }
    });
    assert!(it.allocate(3, 200 * KIB, 16).is_empty());

    let refusal = it.refusal();
    let later = refusal.later.unwrap();
    assert_eq!((refusal.cause, refusal.request_bytes), (Cause::Full, 1024));
    assert_eq!(
        (later.cause, later.request_bytes),
        (Cause::Fragmented, 200 << 10)
    );
    assert_eq!(1 + later.count as usize, 1100 - blocks.len() + 3);
    assert!(later.free_bytes + later.idle_bytes > refusal.capacity_bytes * 8 / 10);
    let count = format!(
        "; {} more requests were refused, the latest for 200.0 KiB",
        later.count
    );
    assert_says(
        &refusal,
        &["no room", &count, "% full but fragmented: raise"],
    );
    it.heap.check().unwrap();
}

#[test]
fn each_check_counts_from_the_last_check_or_reset() {
    let it = Simulated::new();
    for (count, resets) in [(5, false), (1, false), (40, true), (3, false)] {
        it.allocate(count, 2048 * KIB, 16);
        let later = it.refusal().later.map_or(0, |later| later.count);
        assert_eq!(1 + later as usize, count);
        if resets {
            it.heap.reset().unwrap();
        }
    }
}

#[test]
fn the_latest_refusal_brings_its_own_advice_and_any_size() {
    let it = Simulated::new();
    it.allocate(1, 2048 * KIB, 16);
    it.allocate(1, 64, 24);
    let parts = [
        "; 1 more request was refused, for 64 bytes with a bad alignment: raise",
        ", and make each alignment a power of two",
    ];
    assert_says(&it.refusal(), &parts);
    for (size, words) in [(63 << 30, "for 63.0 GiB"), (usize::MAX, "64 GiB or more")] {
        it.allocate(2, size, 16);
        assert_says(&it.refusal(), &[words, "even the empty heap"]);
    }
}
