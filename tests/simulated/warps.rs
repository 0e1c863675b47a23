//! Many warps at once, over many seeds.

use std::cell::RefCell;
use std::sync::atomic::Ordering;

use warpheap::internal::{Kernel, SimThread, run_body};
use warpheap_device::Options;
use warpheap_device::internal::{Geometry, LaneMask, Platform, Update, Word};
use warpheap_host::internal as host;
use warpheap_kernels::tally::{self, Tally};
use warpheap_kernels::{Job, Sizes};
use warpheap_sim::{Report, Schedule, Shape, SimHeap, Thread};

use crate::forward::forward_the_rest;
use crate::oracle::{Dice, MIB, Shadow, verified_stats};

/// `WARPHEAP_SEEDS=100..5000` makes a longer run, and `17..18` replays one seed.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("WARPHEAP_SEEDS") else {
        return 0..usual;
    };
    let ends = range
        .split_once("..")
        .and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    ends.expect("WARPHEAP_SEEDS is a range such as 0..1000")
}

/// Threads allocate, and free each other's blocks. The seed picks the heap, the sizes and the load.
fn free_for_all(heap: &SimHeap, seed: u64) -> Report {
    let (shadow, dice, pool) = (Shadow::of(heap), Dice::new(seed), RefCell::new(Vec::new()));
    let most_log2 = 5 + dice.below(heap.addresses().len().ilog2() as usize - 8);
    let sizes: Vec<_> = (0..[1, 2, 5, 100][dice.below(4)])
        .map(|_| dice.size(most_log2))
        .collect();
    let shape = Shape::new(
        [2 + dice.below(5) as u32, 1, 1],
        [[128, 1, 1], [33, 1, 1], [8, 4, 3]][dice.below(3)],
    );
    let (frees_in_8, refused) = (2 + dice.below(3), RefCell::new(0));
    let report = heap.launch(shape, seed, |thread| {
        for round in 0..12 {
            // Warps mostly act as one, as a kernel's do.
            let key = (thread.index() / 32 * 12 + round) as u32 ^ seed as u32;
            let choice = if dice.below(8) == 0 {
                dice.below(1 << 16)
            } else {
                warpheap_kernels::mix(key) as usize
            };
            if choice % 8 < frees_in_8 {
                dice.take(&pool)
                    .into_iter()
                    .for_each(|block| shadow.free(thread, block));
            } else if let Some(block) = shadow.allocate(thread, sizes[choice / 8 % sizes.len()]) {
                pool.borrow_mut().push(block);
            } else {
                *refused.borrow_mut() += 1;
            }
        }
    });
    let (stats, pool) = (verified_stats(heap), pool.take());
    assert_eq!(
        (stats.live_blocks, stats.failed_requests),
        (pool.len() as u64, refused.take())
    );
    shadow.free_each(heap, seed, &pool);
    assert_eq!(verified_stats(heap).live_blocks, 0);
    assert_eq!(heap.take_mailbox().misuse.sent, 0);
    report
}

#[test]
fn no_byte_has_two_owners_under_any_seed() {
    for seed in seeds(150) {
        println!("seed {seed}");
        let heap_bytes = [64 << 10, MIB / 4, MIB, 8 * MIB, 130 * MIB, 600 * MIB][seed as usize % 6];
        free_for_all(&SimHeap::new(heap_bytes), seed);
    }
}

#[test]
fn the_same_seed_gives_the_same_run() {
    let run = |seed| {
        let heap = SimHeap::new(MIB);
        (free_for_all(&heap, seed), heap.metadata())
    };
    for seed in 0..4 {
        assert!(run(seed) == run(seed), "seed {seed}");
    }
    let digest = |seed| {
        SimHeap::new(MIB)
            .launch(256, seed, |thread| _ = thread.heap().allocate(64, 16))
            .digest
    };
    assert_ne!(digest(1), digest(2));
}

#[test]
fn pages_that_are_not_the_heaps_are_never_served() {
    let geometry = Geometry::for_heap(MIB).unwrap();
    let gaps = [
        0..1,
        63..66,
        100..101,
        geometry.pages() - 2..geometry.pages(),
    ];
    for seed in seeds(8) {
        let heap = SimHeap::with_layout(geometry, &gaps, Options::empty()).unwrap();
        let size = [256, 1040, 4096, 20_000][seed as usize % 4];
        for block in Shadow::of(&heap).fill(&heap, 256, seed, || size) {
            let page = |byte| {
                ((block as usize + byte - heap.addresses().start) as u64 / geometry.page_bytes())
                    as u32
            };
            assert!(
                gaps.iter()
                    .all(|gap| page(size - 1) < gap.start || gap.end <= page(0)),
                "seed {seed}"
            );
        }
        verified_stats(&heap);
    }
}

#[test]
fn the_benchmarks_two_vectors_do_the_same_work() {
    let [reallocating, copying] = [Kernel::Grow, Kernel::GrowByCopying].map(|kernel| {
        let (heap, mut counts) = (SimHeap::new(8 * MIB), vec![0; tally::WORDS]);
        let job = Job {
            tally: counts.as_mut_ptr() as u64,
            ..Job::new(500, Sizes::uniform(1, 512))
        };
        // SAFETY: the job has a tally.
        heap.launch(job.threads, 0, |thread| unsafe {
            run_body(kernel, SimThread::new(thread), &job)
        });
        assert_eq!(verified_stats(&heap).live_blocks, 0);
        Tally::sum(&counts)
    });
    assert_eq!(reallocating, copying);
    assert!(
        copying.allocations > 2000 && copying.corrupt == 0,
        "{copying:?}"
    );
}

/// A thread on which a read-modify-write that `tears` picks is a load and then a store.
#[derive(Clone, Copy)]
struct Torn<'a> {
    thread: Thread<'a>,
    tears: fn(Geometry, Word, Update) -> bool,
}

impl Platform for Torn<'_> {
    fn fetch(self, word: Word, update: Update, order: Ordering) -> u64 {
        if !(self.tears)(self.descriptor().geometry, word, update) {
            return self.thread.fetch(word, update, order);
        }
        let old = self.load(word, Ordering::Relaxed);
        let new = match update {
            Update::Add(value) => old.wrapping_add(value),
            Update::Or(value) => old | value,
            _ => unreachable!("claims add or set bits"),
        };
        self.store(word, new, Ordering::Relaxed);
        old
    }

    forward_the_rest!();
}

/// Whether the checks of `warpheap stress` fail on the churn kernel, under one of a few seeds.
fn churn_fails(sizes: Sizes, tears: fn(Geometry, Word, Update) -> bool) -> bool {
    (0..12).any(|seed| {
        let (heap, mut counts) = (SimHeap::new(64 * MIB), vec![0; tally::WORDS]);
        let job = Job {
            tally: counts.as_mut_ptr() as u64,
            rounds: 8,
            stamp_bytes: 64,
            ..Job::new(512, sizes)
        };
        let launch = heap.try_launch(
            job.threads,
            Schedule::seeded(seed).patience(1 << 20),
            |thread| {
                // SAFETY: the job has a tally, and blocks with two owners are still mapped memory.
                unsafe {
                    run_body(
                        Kernel::Churn,
                        SimThread {
                            thread,
                            platform: Torn { thread, tears },
                        },
                        &job,
                    )
                }
            },
        );
        launch.is_err()
            || Tally::sum(&counts).corrupt != 0
            || host::check(heap.geometry(), &heap.take_mailbox()).is_err()
            || host::verify(heap.geometry(), &heap.metadata()).is_err()
    })
}

#[test]
fn a_claim_that_is_not_atomic_is_caught() {
    use warpheap_device::internal::{Class, global};

    let tickets = |geometry: Geometry, word: Word, update| {
        let cursors = geometry.cursor(Class(0), 0).0..geometry.demand(Class(0)).0;
        matches!(update, Update::Add(_)) && cursors.contains(&word.0)
    };
    let page_bits = |geometry: Geometry, word: Word, update| {
        matches!(update, Update::Or(_))
            && (global::bitmap(0).0..=global::bitmap(geometry.pages() / 64).0).contains(&word.0)
    };
    let (slots, pages) = (Sizes::only(64), Sizes::only(16 << 10));
    assert!(churn_fails(slots, tickets));
    assert!(churn_fails(pages, page_bits));
    assert!(
        ![slots, pages]
            .into_iter()
            .any(|sizes| churn_fails(sizes, |_, _, _| false))
    );
}
