//! What a snapshot counts, on a quiet heap, a busy one and a damaged one.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use warpheap_device::internal::{Geometry, Metadata};
use warpheap_host::Options;
use warpheap_report::Recorder;
use warpheap_sim::SimHeap;

use crate::program::{KIB, MIB, allocate, free, free_all_but_every};

#[test]
fn a_snapshot_counts_exactly_the_live_blocks() {
    for (seed, bytes) in [(0, 8 * MIB), (1, 300 * MIB), (2, 9000 * MIB)] {
        let (heap, dice) = (
            SimHeap::new(bytes),
            RefCell::new(fastrand::Rng::with_seed(seed)),
        );
        let live = RefCell::new(BTreeMap::<u64, u64>::new());
        heap.launch(2000, seed, |thread| {
            let size = 1 + (dice.borrow_mut().usize(..4 << 20) >> (thread.index() % 20));
            let block = thread.heap().allocate(size, 16);
            // SAFETY: the block is this thread's, or null.
            match unsafe { thread.heap().usable_size(block) } {
                // SAFETY: as above.
                _ if thread.index() % 3 == 0 => unsafe { thread.heap().free(block) },
                0 => {}
                usable => *live.borrow_mut().entry(usable as u64).or_default() += 1,
            }
        });
        let (live, snapshot) = (live.into_inner(), heap.snapshot());
        let stats = snapshot.stats();
        assert_eq!(stats.live_blocks, live.values().sum::<u64>());
        assert_eq!(
            stats.live_bytes,
            live.iter().map(|(size, count)| size * count).sum::<u64>()
        );
        assert_eq!(
            stats.live_bytes + stats.idle_bytes + stats.free_bytes,
            stats.capacity_bytes
        );
        let mut least = 0;
        for class in &stats.classes {
            let most = class.block_bytes.unwrap_or(u64::MAX);
            let blocks = live.range(least..=most).map(|(_, count)| count);
            assert_eq!(class.live_blocks, blocks.sum::<u64>(), "{most}");
            least = most.saturating_add(1);
        }
    }
}

#[test]
fn an_aged_heaps_figures_add_up_and_its_largest_free_block_is_served() {
    for seed in 0..6 {
        let (heap, mut dice) = (SimHeap::new(MIB), fastrand::Rng::with_seed(seed));
        let mut live = 0;
        for _ in 0..5 {
            let size = 16 * dice.usize(16..400);
            let blocks = allocate(&heap, (1024 * KIB / size) as u32, size);
            live += free_all_but_every(&heap, &blocks, dice.usize(2..9)).len() as u64;
            let stats = heap.snapshot().stats().clone();
            assert_eq!(stats.live_blocks, live);
            assert_eq!(
                stats.live_bytes + stats.idle_bytes + stats.free_bytes,
                stats.capacity_bytes
            );
            let largest = allocate(&heap, 1, stats.largest_free_block as usize);
            assert_eq!(largest.len(), 1, "seed {seed}: {stats:?}");
            free(&heap, &largest);
        }
    }
}

#[test]
fn the_metadata_of_a_heap_of_64_mib_or_more_is_at_most_3_percent() {
    let sizes = std::iter::successors(Some(64 * MIB), |bytes| Some(bytes + bytes / 16));
    for bytes in sizes.take_while(|&bytes| bytes <= warpheap_host::MAX_HEAP_BYTES) {
        let metadata = Geometry::for_heap(bytes).unwrap().metadata_bytes();
        assert!(100 * metadata <= 3 * bytes, "{metadata} of {bytes}");
    }
}

#[test]
fn gaps_are_neither_free_nor_used_nor_fragmentation() {
    let geometry = Geometry::for_heap(8 * MIB).unwrap();
    let heap = SimHeap::with_layout(geometry, &[100..300, 1000..1001], Options::empty()).unwrap();
    let snapshot = heap.snapshot();
    let (stats, pages) = (snapshot.stats(), u64::from(geometry.pages()));
    assert_eq!(stats.free_bytes, (pages - 201) * geometry.page_bytes());
    assert_eq!(
        stats.largest_free_block,
        (pages - 1001) * geometry.page_bytes()
    );
    assert_eq!(
        (stats.fragmentation, stats.capacity_bytes),
        (0.0, stats.free_bytes)
    );
    allocate(&heap, 1, 64 * KIB);
    assert_eq!(heap.snapshot().peak_bytes(), 64 << 10);
}

#[test]
fn the_high_water_mark_keeps_a_peak_inside_a_launch_until_a_reset() {
    let mut heap = SimHeap::new(64 * MIB);
    heap.launch(1, 0, |thread| {
        for sizes in [[5 << 20, 2 << 20], [1 << 20, 3 << 20]] {
            for block in sizes.map(|size| thread.heap().allocate(size, 16)) {
                // SAFETY: the block is this thread's.
                unsafe { thread.heap().free(block) };
            }
        }
    });
    let snapshot = heap.snapshot();
    assert_eq!(
        (snapshot.stats().live_bytes, snapshot.peak_bytes()),
        (0, 7 * MIB)
    );
    heap.reset();
    assert_eq!(heap.snapshot().peak_bytes(), 0);
}

#[test]
fn snapshots_amid_other_threads_count_every_block_that_stays() {
    let heap = SimHeap::new(2 * MIB);
    allocate(&heap, 40, 3 * KIB);
    let (recorder, saw_others) = (RefCell::new(Recorder::new()), Cell::new(false));
    heap.launch(256, 3, |thread| {
        for round in 0..6 {
            let block = thread
                .heap()
                .allocate(16 << ((thread.index() + round) % 7), 16);
            if thread.index() % 16 == 0 {
                let snapshot = heap.snapshot();
                let stays = snapshot.stats().classes.last().unwrap();
                assert_eq!((stays.block_bytes, stays.live_blocks), (Some(3072), 40));
                saw_others.set(saw_others.get() || snapshot.stats().live_blocks > 41);
                recorder.borrow_mut().push("busy", &snapshot).unwrap();
            }
            // SAFETY: the block is this thread's.
            unsafe { thread.heap().free(block) };
        }
    });
    assert!(saw_others.get());
}

#[test]
fn no_metadata_makes_a_snapshot_panic_or_spoil_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.json");
    for seed in 0..60 {
        let (heap, mut dice) = (SimHeap::new(MIB), fastrand::Rng::with_seed(seed));
        let blocks = allocate(&heap, 100, 16 << (seed % 12));
        let earlier = heap.metadata();
        free_all_but_every(&heap, &blocks, 7);
        allocate(&heap, 50, 700);
        for (word, earlier) in heap.words().iter().zip(earlier) {
            // Torn between two states, or outright noise.
            word.set(match (seed % 3, dice.u8(..8)) {
                (0, ..4) => earlier,
                (1, 0) | (2, _) => dice.u64(..) >> dice.u32(..64),
                _ => word.get(),
            });
        }
        let mut recorder = Recorder::new();
        recorder.push("torn", &heap.snapshot()).unwrap();
        recorder.save(&path).unwrap();
        let loaded = warpheap_report::Recording::load(&path).unwrap();
        assert!(!loaded.report().headline().is_empty());
    }
}

/// The check that a batch of reads makes on the GPU.
#[test]
fn an_address_leads_to_the_end_of_its_live_block_only() {
    let heap = SimHeap::new(64 * MIB);
    for size in [48, 5 * KIB, 900 * KIB + 4 * KIB] {
        let blocks = allocate(&heap, 20, size);
        let rest = |block: *mut u8, inset| {
            let offset = (block as usize + inset - heap.addresses().start) as u64;
            Metadata::new(heap.geometry(), heap.words())
                .unwrap()
                .rest_of_block(offset)
        };
        free(&heap, &blocks[7..8]);
        assert_eq!(rest(blocks[6], 0), Some(size as u64));
        assert_eq!(rest(blocks[6], size - 1), Some(1));
        assert_eq!([0, size - 1].map(|inset| rest(blocks[7], inset)), [None; 2]);
        assert_eq!(rest(blocks[6], 64 << 20), None);
    }
}
