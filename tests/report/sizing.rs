//! Recommended and estimated sizes, against heaps of those sizes.

use warpheap::internal::{Plan, Runner, Simulator, Workload};
use warpheap_device::internal::Census;
use warpheap_host::{Error, Options, estimate_heap_size};
use warpheap_kernels::Sizes;
use warpheap_sim::SimHeap;

use crate::program::{KIB, MIB, Program, allocate, free, free_all_but_every};

const THREADS: u32 = 4096;

fn runner(bytes: u64, options: Options) -> Runner {
    Runner::new(Simulator::new(bytes, options, 0).unwrap(), 0).unwrap()
}

fn recommended(plan: Plan, bytes: u64, options: Options) -> u64 {
    let mut runner = runner(bytes, options);
    runner.recorder = Some(Default::default());
    plan.run(&runner, || ()).unwrap();
    let mut recorder = runner.recorder.unwrap().into_inner();
    recorder
        .recording()
        .unwrap()
        .report()
        .recommended_heap_size()
        .unwrap()
}

fn refusals(plan: Plan, bytes: u64) -> u64 {
    plan.run(&runner(bytes, Options::empty()), || ())
        .unwrap()
        .tally
        .failed
}

fn assert_tight(plan: Plan, recorded_in: u64) {
    let size = recommended(plan, recorded_in, Options::COUNTED);
    assert_eq!(refusals(plan, size), 0, "{plan:?} in {size} bytes");
    assert_ne!(
        refusals(plan, size * 4 / 5),
        0,
        "{plan:?} in 4/5 of {size} bytes"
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

#[test]
fn churn_is_sized_to_within_a_quarter() {
    assert_tight(Plan::new(Workload::Churn, THREADS), 16 * MIB);
}

/// Its peak is not fixed: it depends on how many threads' vectors happen to be long at once.
#[test]
fn grow_gets_a_size_that_works() {
    let plan = Plan::new(Workload::Grow, THREADS);
    let size = recommended(plan, 16 * MIB, Options::COUNTED);
    assert_eq!(refusals(plan, size), 0);
    assert!(size < MIB / 2, "{size}");
}

#[test]
fn a_small_need_is_seen_in_a_large_heap() {
    assert_tight(Plan::new(Workload::Churn, THREADS), 2048 * MIB);
}

/// The size recommended once 8 MiB of one class have been freed but for every `period`th block,
/// and 8 MiB of another have come and gone.
fn after_two_phases(period: usize) -> u64 {
    let Program { heap, .. } = Program::new(256 * MIB);
    free_all_but_every(&heap, &allocate(&heap, 8192, KIB), period);
    free(&heap, &allocate(&heap, 4096, 2 * KIB));
    heap.snapshot().recommended_heap_size().unwrap()
}

#[test]
fn phases_share_their_memory_unless_survivors_pin_it() {
    assert!((8 * MIB..10 * MIB).contains(&after_two_phases(8192)));
    assert!((16 * MIB..20 * MIB).contains(&after_two_phases(2)));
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
    free(&program.heap, &blocks[1..]);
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
