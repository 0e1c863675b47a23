//! Recommended and estimated sizes, against heaps of those sizes.

use std::cell::Cell;
use std::ops::Range;
use std::ptr::null_mut;

use warpheap::internal::{Plan, Runner, Simulator, Workload};
use warpheap_device::internal::Census;
use warpheap_host::{Error, Options, estimate_heap_size};
use warpheap_kernels::Sizes;
use warpheap_report::Recorder;
use warpheap_sim::SimHeap;

use crate::program::{
    KIB, MIB, Program, allocate, free, free_again, free_all_but_every, recommended_size,
};

const THREADS: u32 = 4096;

fn seeded_runner(bytes: u64, options: Options, seed: u64) -> Runner {
    Runner::new(Simulator::new(bytes, options, seed).unwrap(), seed).unwrap()
}

fn runner(bytes: u64, options: Options) -> Runner {
    seeded_runner(bytes, options, 0)
}

fn recommended(plan: Plan, bytes: u64, options: Options) -> u64 {
    recommended_by(runner(bytes, options), plan)
}

fn recommended_by(mut runner: Runner, plan: Plan) -> u64 {
    runner.recorder = Some(Default::default());
    plan.run(&runner, || ()).unwrap();
    let mut recorder = runner.recorder.unwrap().into_inner();
    recommended_size(&mut recorder)
}

fn refusals(plan: Plan, bytes: u64) -> u64 {
    plan.run(&runner(bytes, Options::empty()), || ())
        .unwrap()
        .tally
        .failed
}

fn assert_tight(plan: Plan, recorded_in: u64) {
    assert_needs(80, plan, recorded_in);
}

/// The recommended size works, and `percent` of it does not.
fn assert_needs(percent: u64, plan: Plan, recorded_in: u64) {
    let size = recommended(plan, recorded_in, Options::COUNTED);
    assert_eq!(refusals(plan, size), 0, "{plan:?} in {size} bytes");
    assert_ne!(
        refusals(plan, size * percent / 100),
        0,
        "{plan:?} in {percent}% of {size} bytes"
    );
}

#[test]
fn burst_is_sized_to_within_a_quarter() {
    assert_tight(Plan::new(Workload::Burst, THREADS), 16 * MIB);
}

#[test]
fn mixed_is_sized_to_within_a_quarter() {
    assert_tight(Plan::new(Workload::Mixed, THREADS), 16 * MIB);
}

/// Their peaks are not fixed: they depend on how many threads happen to hold blocks at once.
#[test]
fn churn_and_grow_get_sizes_that_work() {
    for (workload, most) in [(Workload::Churn, 2 * MIB), (Workload::Grow, MIB / 2)] {
        let plan = Plan::new(workload, THREADS / 4);
        let size = recommended(plan, 16 * MIB, Options::COUNTED);
        assert_eq!(refusals(plan, size), 0, "{workload}");
        assert!(size < most, "{workload}: {size}");
    }
}

#[test]
fn few_blocks_of_many_sizes_need_no_slab_each() {
    let mixes = [
        (128, 1000, 8000),
        (512, 16, 256 << 10),
        (64, 64 << 10, 1 << 20),
    ];
    for (threads, least, most) in mixes {
        let sizes = Sizes::new(least, most);
        assert_needs(
            60,
            Plan {
                sizes,
                ..Plan::new(Workload::Mixed, threads)
            },
            512 * MIB,
        );
    }
}

#[test]
fn a_few_large_blocks_that_come_and_go_fit_on_every_seed() {
    let plan = Plan {
        sizes: Sizes::new(64 << 10, 1 << 20),
        ..Plan::new(Workload::Mixed, 64)
    };
    for seed in 0..7 {
        let size = recommended_by(seeded_runner(64 * MIB, Options::COUNTED, seed), plan);
        let outcome = plan.run(&seeded_runner(size, Options::empty(), seed), || ());
        assert_eq!(outcome.unwrap().tally.failed, 0, "seed {seed}: {size}");
    }
}

/// Steps that each make blocks of random sizes, and free a random share of all that are live.
struct Ageing {
    blocks: u32,
    /// The range of sizes of each step.
    steps: Vec<Range<usize>>,
    freed_percent: u32,
}

impl Ageing {
    /// Returns the refusals, and the recommended size.
    fn run(&self, bytes: u64, options: Options, seed: u64) -> (u64, u64) {
        let (heap, mut recorder) = (SimHeap::with_options(bytes, options), Recorder::new());
        let (mut dice, mut live) = (fastrand::Rng::with_seed(seed), Vec::new());
        for sizes in &self.steps {
            let count = self.blocks as usize * self.steps[0].end / sizes.end;
            let new: Vec<_> = (0..count)
                .map(|_| (dice.usize(sizes.clone()), Cell::new(null_mut())))
                .collect();
            heap.launch(count as u32, seed, |thread| {
                let (size, block) = &new[thread.index()];
                block.set(thread.heap().allocate(*size, 16));
            });
            recorder.push("made", &heap.snapshot()).unwrap();
            live.extend(new.iter().map(|(_, block)| block.get()));
            let freed = live.extract_if(.., |_| dice.u32(..100) < self.freed_percent);
            free(&heap, &freed.collect::<Vec<_>>());
            recorder.push("freed", &heap.snapshot()).unwrap();
        }
        let size = recommended_size(&mut recorder);
        (heap.snapshot().stats().failed_requests, size)
    }
}

#[test]
fn a_heap_that_ages_gets_a_size_that_works() {
    let doublings = |shifts: [u32; 5]| shifts.map(|shift| 1 << shift..2 << shift).to_vec();
    let programs = [
        (400, vec![16..4096; 10], 50),
        (100, vec![4096..256 * KIB; 10], 50),
        (40, vec![64 * KIB..4096 * KIB; 10], 30),
        (4000, doublings([7, 9, 11, 13, 15]), 90),
        (4000, doublings([8, 9, 10, 11, 12]), 50),
        (100, doublings([13, 9, 12, 8, 14]), 80),
    ];
    for (index, (blocks, steps, freed_percent)) in programs.into_iter().enumerate() {
        let program = Ageing {
            blocks,
            steps,
            freed_percent,
        };
        for seed in 0..2 {
            // Recorded in a roomy heap, and then again in a heap of the size that that gave.
            let (_, first) = program.run(1024 * MIB, Options::COUNTED, seed);
            let (_, second) = program.run(first, Options::COUNTED, seed);
            let is_refused = |bytes| program.run(bytes, Options::empty(), seed).0 != 0;
            assert_eq!(
                [first, second, first / 5, second / 3].map(is_refused),
                [false, false, true, true],
                "program {index}, seed {seed}: {first} and {second} bytes"
            );
        }
    }
}

#[test]
fn a_small_need_is_seen_in_a_large_heap() {
    assert_tight(Plan::new(Workload::Mixed, THREADS), 2048 * MIB);
}

/// Frees 8 MiB of 1 KiB blocks but for every `period`th, and then has 8 MiB of another size come
/// and go. Returns the size that is then recommended, which serves the same.
fn after_two_phases(period: usize, size: usize) -> u64 {
    let run = |heap: SimHeap| {
        free_all_but_every(&heap, &allocate(&heap, 8192, KIB), period);
        free(&heap, &allocate(&heap, (8192 * KIB / size) as u32, size));
        assert_eq!(heap.snapshot().stats().failed_requests, 0);
        heap.snapshot().recommended_heap_size().unwrap()
    };
    let bytes = run(Program::new(1024 * MIB).heap);
    run(SimHeap::new(bytes));
    bytes
}

#[test]
fn phases_share_their_memory_unless_the_holes_are_too_short() {
    for (period, size, mebibytes) in [
        (8192, 2, 8..10),
        (32, 2, 8..12),
        (2, 2, 16..20),
        (32, 64, 16..23),
    ] {
        let bytes = after_two_phases(period, size * KIB);
        assert!(
            mebibytes.contains(&(bytes / MIB)),
            "{period}, {size}: {bytes}"
        );
    }
}

#[test]
fn a_checked_heap_is_sized_with_its_marks() {
    let plan = Plan::new(Workload::Burst, THREADS);
    let size = recommended(plan, 16 * MIB, Options::COUNTED | Options::CHECKED);
    let outcome = plan.run(&runner(size, Options::CHECKED), || ()).unwrap();
    assert_eq!(outcome.tally.failed, 0);
    assert!(size < 2 * recommended(plan, 16 * MIB, Options::COUNTED));
}

#[test]
fn a_second_free_is_reported_once_and_not_counted() {
    let program = Program::new(16 * MIB);
    let blocks = allocate(&program.heap, 1024, 2 * KIB);
    free(&program.heap, &blocks[1..]);
    free_again(&program.heap, &blocks[1..]);
    allocate(&program.heap, 2047, 2 * KIB);
    let snapshot = program.heap.snapshot();
    let (origin, words) = warpheap_host::internal::parts_of(&snapshot);
    let census = Census(origin.geometry);
    assert_eq!(
        (census.misuses(words), census.peak_demand(words)),
        (1023, 4 * MIB)
    );
}

#[test]
fn a_small_heaps_coarser_classes_are_allowed_for() {
    for size in [1040, 2100, 33_000] {
        let sizes = Sizes::only(size);
        assert_tight(
            Plan {
                sizes,
                ..Plan::new(Workload::Burst, 1024)
            },
            2048 * MIB,
        );
    }
}

#[test]
fn a_heap_that_is_not_counted_or_too_small_still_gives_a_size_that_works() {
    let plan = Plan::new(Workload::Mixed, THREADS);
    for (bytes, options) in [(64 * MIB, Options::empty()), (MIB, Options::COUNTED)] {
        assert_eq!(refusals(plan, recommended(plan, bytes, options)), 0);
    }
    for size in [1040, 33_000] {
        let sizes = Sizes::only(size);
        let plan = Plan {
            sizes,
            ..Plan::new(Workload::Burst, 256)
        };
        let bytes = recommended(plan, 2048 * MIB, Options::empty());
        assert_eq!(refusals(plan, bytes), 0, "{size}");
    }
}

#[test]
fn an_estimate_holds_its_blocks_and_four_fifths_of_it_does_not() {
    let mixes: [&[(u64, u64)]; 4] = [
        &[(1, 20_000)],
        &[(1040, 3000), (48, 9000), (1030, 500)],
        &[(70_000, 900), (5000, 100)],
        &[(3 << 30, 3), (1 << 20, 1000)],
    ];
    for mix in mixes {
        let holds = |bytes| {
            let heap = SimHeap::new(bytes);
            let is_served =
                |&(size, count)| allocate(&heap, count as u32, size as usize).len() as u64 == count;
            mix.iter().all(is_served)
        };
        let bytes = estimate_heap_size(mix.iter().copied()).unwrap();
        assert!(
            holds(bytes) && !holds(bytes * 4 / 5),
            "{mix:?} in {bytes} bytes"
        );
    }
}

#[test]
fn estimates_keep_to_the_range_of_heaps() {
    assert_eq!(
        estimate_heap_size([(u64::MAX, 0)]),
        Ok(warpheap_host::MIN_HEAP_BYTES)
    );
    for blocks in [(u64::MAX, u64::MAX), (1 << 30, 250)] {
        assert!(matches!(
            estimate_heap_size([blocks]),
            Err(Error::SizeOutOfRange { .. })
        ));
    }
}
