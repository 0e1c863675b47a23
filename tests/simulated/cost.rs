//! Work that must not be far dearer than an ordinary allocation, counted in accesses to metadata.

use std::cell::Cell;
use std::ptr::null_mut;

use warpheap_device::internal::{Metadata, global};
use warpheap_host::Stats;
use warpheap_sim::{Report, Schedule, SimHeap, Thread};

use crate::oracle::{Dice, GIB, MIB, Shadow, verified_stats};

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
    for heap_bytes in [16 * MIB, 4 * GIB] {
        let heap = SimHeap::new(heap_bytes);
        Shadow::of(&heap).fill(&heap, 256, 0, || heap.geometry().page_bytes() as usize);
        // A warp looks twice at some twenty words, and each lane notes a size above the classes.
        for (size, most) in [(64, 2.0), (5000, 2.0), (1 << 16, 2.0), (4 << 20, 4.0)] {
            let each = accesses(&heap, false, || size);
            assert!(each < most, "{each} accesses a thread for {size} bytes");
        }
    }
}

/// The accesses of one thread's first refused request, and of its second.
fn two_refusals(heap: &SimHeap, size: usize) -> [u64; 2] {
    let accesses = [(); 2].map(|()| {
        let Report { counts, .. } = heap.launch(1, Schedule::calm(0), |thread| {
            assert!(thread.heap().allocate(size, 16).is_null());
        });
        counts.loads + counts.stores + counts.updates
    });
    println!("{accesses:?} accesses in {} pages", heap.geometry().pages());
    accesses
}

#[test]
fn hints_that_are_too_high_cost_one_lap_and_no_second() {
    const BLOCK: usize = 16 << 20;
    let heap = SimHeap::new(16 * GIB);
    let shadow = Shadow::of(&heap);
    shadow.fill(&heap, 1, 0, || BLOCK);
    let blocks = shadow.blocks();
    shadow.free_each(&heap, 0, &[10, 20, 30].map(|nth| blocks[nth]));
    let [first, second] = two_refusals(&heap, 2 * BLOCK);
    assert!(first < 2 * u64::from(heap.geometry().pages()) && second < 1000);
}

#[test]
fn slabs_are_dissolved_once() {
    let heap = SimHeap::new(8 * MIB);
    let shadow = Shadow::of(&heap);
    shadow.fill(&heap, 256, 0, || 256);
    let blocks = shadow.blocks();
    let freed: Vec<_> = blocks.iter().copied().step_by(8).collect();
    shadow.free_each(&heap, 0, &freed);
    let [first, second] = two_refusals(&heap, 1024);
    assert!(first < 32 * blocks.len() as u64 && second < 1000);
}

#[test]
fn a_search_stops_dissolving_slabs_once_a_run_has_been_freed() {
    const BLOCK: usize = 1 << 20;
    let heap = SimHeap::new(32 * MIB);
    let shadow = Shadow::of(&heap);
    heap.launch(1, 0, |thread| {
        (0..6).for_each(|_| _ = shadow.allocate(thread, BLOCK).unwrap());
    });
    let large = shadow.blocks();
    let small = shadow.fill(&heap, 256, 0, || 256);
    let freed: Vec<_> = small.iter().copied().step_by(8).collect();
    shadow.free_each(&heap, 0, &freed);
    // Enough pages are free, so the search makes a lap of the runs, and in vain.
    shadow.free_each(&heap, 0, &[large[0], large[2], large[4]]);

    let slabs = || {
        let metadata = Metadata::new(heap.geometry(), heap.words()).unwrap();
        metadata.slabs().count()
    };
    let before = slabs();
    heap.launch(64, Schedule::calm(0), |thread| match thread.index() {
        0 => _ = shadow.allocate(thread, 2 * BLOCK).unwrap(),
        32 => {
            while slabs() + 10 > before {
                thread.interleave();
            }
            shadow.free(thread, large[1]);
        }
        _ => {}
    });
    assert!(slabs() > before / 2, "{} slabs of {before}", slabs());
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
    assert!(each < words / 2, "{each} loads a thread, of {words} words");
}

#[test]
fn the_only_run_that_fits_is_found_while_others_free_and_search() {
    let (heap, shadow, page) = full_of_pages();
    let blocks = shadow.blocks();
    for seed in 0..8 {
        let hole = 8000 * seed + 200;
        shadow.free_each(&heap, 0, &blocks[hole..hole + 4]);
        let is_served = Cell::new(false);
        heap.launch(64, seed as u64, |thread| match thread.index() {
            0 => is_served.set(shadow.allocate(thread, 4 * page).is_some()),
            // Each free makes hints dirty, and each refusal locks and lowers them.
            32 => {
                for round in 0..8 {
                    shadow.free(thread, blocks[hole + 1000 + 2 * round]);
                    assert_eq!(shadow.allocate(thread, 5 * page), None);
                }
            }
            _ => {}
        });
        assert!(is_served.get(), "seed {seed}");
    }
}

/// The accesses of a lone thread's `call`.
fn accesses_of(heap: &SimHeap, call: impl Fn(Thread)) -> u64 {
    let Report { counts, .. } = heap.launch(1, 0, call);
    counts.loads + counts.stores + counts.updates
}

#[test]
fn a_long_mixed_block_is_measured_without_reading_its_cells() {
    let heap = SimHeap::new(512 * MIB);
    for size in [30_000, 100_000, 900_000] {
        let block = Cell::new(null_mut());
        heap.launch(1, 0, |thread| block.set(thread.heap().allocate(size, 16)));
        let cost = accesses_of(&heap, |thread| {
            // SAFETY: the block is live.
            assert_eq!(unsafe { thread.heap().usable_size(block.get()) }, size);
        });
        assert!(cost < 16, "{cost} accesses for {size} B");
    }
}

#[test]
fn only_a_launch_that_frees_as_it_goes_rounds_a_rare_size_up_to_pages() {
    const SIZE: usize = 100_000;
    let heap = SimHeap::new(512 * MIB);
    let usable = |frees_first: bool| {
        let usable = Cell::new(0);
        // SAFETY: each block is this thread's.
        heap.launch(1, 0, |thread| unsafe {
            if frees_first {
                thread.heap().free(thread.heap().allocate(SIZE, 16));
            }
            usable.set(thread.heap().usable_size(thread.heap().allocate(SIZE, 16)));
        });
        usable.get()
    };
    assert_eq!([false, true, false].map(usable), [SIZE, 128 << 10, SIZE]);
}

#[test]
fn a_warp_shares_the_claim_and_the_release_of_neighbouring_pages() {
    const PAGES: u32 = 1024;
    let heap = SimHeap::new(512 * MIB);
    let (shadow, page) = (Shadow::of(&heap), heap.geometry().page_bytes() as usize);
    let updates = |body: &dyn Fn(Thread)| {
        let Report { counts, .. } = heap.launch(PAGES, Schedule::calm(0), body);
        counts.updates as f64 / f64::from(PAGES)
    };
    let claiming = updates(&|thread| _ = shadow.allocate(thread, page).unwrap());
    let blocks = shadow.blocks();
    let freeing = updates(&|thread| shadow.free(thread, blocks[thread.index()]));
    // Each lane sets its own live bit, and clears and counts it.
    assert!(
        claiming < 1.5 && freeing < 2.5,
        "{claiming} and {freeing} updates a block"
    );
}

#[test]
fn tickets_left_in_other_shards_are_used_before_slabs_are_dissolved() {
    let heap = SimHeap::new(8 * MIB);
    let (shadow, page) = (Shadow::of(&heap), heap.geometry().page_bytes() as usize);
    heap.launch(4096, Schedule::calm(0), |thread| {
        _ = shadow.allocate(thread, 64).unwrap()
    });
    let free_pages = (0..heap.geometry().bitmap_words())
        .map(|index| {
            heap.words()[global::bitmap(index).0 as usize]
                .get()
                .count_zeros()
        })
        .sum::<u32>();
    heap.launch(free_pages, Schedule::calm(0), |thread| {
        shadow.allocate(thread, page).unwrap();
    });
    let Stats {
        free_bytes,
        idle_bytes,
        ..
    } = verified_stats(&heap);
    let rounds = (free_bytes + idle_bytes) / 64 / 32 * 3 / 4;
    assert!(rounds > 16, "too little is left in cursors");
    let Report { counts, .. } = heap.launch(32, Schedule::calm(0), |thread| {
        (0..rounds).for_each(|_| _ = shadow.allocate(thread, 64).unwrap());
    });
    // A block in a hole takes two updates of its own.
    let each = counts.updates as f64 / (32 * rounds) as f64;
    assert!(each < 0.5, "{each} updates a block");
}
