//! Work that must not be far dearer than an ordinary allocation, counted in accesses to metadata.

use std::cell::Cell;

use warpheap_sim::{Report, Schedule, SimHeap};

use crate::oracle::{Dice, MIB, Shadow};

const THREADS: u32 = 27_000;

/// Accesses for each thread, when each makes one request that is served or, if not `served`, refused.
fn accesses(heap: &SimHeap, served: bool, size: impl Fn() -> usize) -> f64 {
    let Report { counts, .. } = heap.launch(THREADS, Schedule::calm(0), |thread| {
        assert_eq!(thread.heap().allocate(size(), 16).is_null(), !served);
    });
    (counts.loads + counts.stores + counts.updates) as f64 / f64::from(THREADS)
}

#[test]
fn a_warp_of_one_size_shares_its_accesses() {
    let each = accesses(&SimHeap::new(512 * MIB), true, || 64);
    assert!(each < 1.0, "{each} accesses a thread");
}

#[test]
fn large_blocks_cost_about_what_small_ones_do() {
    let dice = Dice::new(0);
    let small = accesses(&SimHeap::new(8192 * MIB), true, || 1 + dice.below(4096));
    let large = accesses(&SimHeap::new(8192 * MIB), true, || 1 + dice.below(256_000));
    assert!(
        large < 20.0 * small,
        "{large} accesses a thread, against {small}"
    );
}

#[test]
fn a_full_heap_refuses_in_a_few_accesses() {
    let heap = SimHeap::new(512 * MIB);
    Shadow::of(&heap).fill(&heap, 256, 0, || 1 << 16);
    for size in [64, 5000, 1 << 16, 4 << 20] {
        let each = accesses(&heap, false, || size);
        assert!(each < 2.0, "{each} accesses a thread for {size} bytes");
    }
}

/// A large heap, full of blocks of one page, in the order of their addresses.
fn full_of_pages() -> (SimHeap, Shadow, usize) {
    let heap = SimHeap::new(4096 * MIB);
    let (shadow, page) = (Shadow::of(&heap), heap.geometry().page_bytes() as usize);
    shadow.fill(&heap, 256, 0, || page);
    (heap, shadow, page)
}

#[test]
fn a_crowd_that_frees_and_is_refused_does_not_sweep_the_bitmap_once_each() {
    const CROWD: u32 = 1024;
    let (heap, shadow, page) = full_of_pages();
    let blocks = shadow.blocks();
    let Report { counts, .. } = heap.launch(CROWD, Schedule::calm(0), |thread| {
        shadow.free(thread, blocks[thread.index() * 61]);
        assert_eq!(shadow.allocate(thread, 2 * page), None);
    });
    let (each, words) = (counts.loads / u64::from(CROWD), blocks.len() as u64 / 64);
    assert!(each < words / 4, "{each} loads a thread, of {words} words");
}

#[test]
fn the_only_run_that_fits_is_found_while_others_cut_every_sweep_short() {
    const MOST_ROUNDS: usize = 8;
    let (heap, shadow, page) = full_of_pages();
    let blocks = shadow.blocks();
    for seed in 0..8 {
        let hole = 8000 * seed + 200;
        shadow.free_each(&heap, 0, &blocks[hole..hole + 4]);
        let is_served = Cell::new(false);
        heap.launch(64, seed as u64, |thread| match thread.index() {
            0 => is_served.set(shadow.allocate(thread, 4 * page).is_some()),
            // Each free makes the verdict stale, so each refusal takes a survey.
            32 => {
                for round in 0..MOST_ROUNDS {
                    shadow.free(thread, blocks[hole + 1000 + 2 * round]);
                    assert_eq!(shadow.allocate(thread, 5 * page), None);
                }
                assert!(is_served.get(), "seed {seed}");
            }
            _ => {}
        });
    }
}
