//! A recorder's bounds.

use warpheap_report::{Error, Recorder};
use warpheap_sim::SimHeap;

use crate::program::{KIB, MIB, Program, allocate, allocate_mixed, free};

#[test]
fn a_long_series_is_thinned_evenly_and_keeps_what_matters() {
    let mut program = Program::new(MIB);
    program.recorder = Recorder::with_capacity(16).unwrap();
    for step in 0..1000 {
        let blocks = allocate(&program.heap, if step == 333 { 90 } else { 1 }, 8 * KIB);
        if step >= 701 {
            allocate(&program.heap, 2, 2048 * KIB);
        }
        program.record(&step.to_string());
        free(&program.heap, &blocks);
    }
    let report = program.report();
    let snapshots = report["snapshots"].as_array().unwrap();
    let steps: Vec<u32> = snapshots
        .iter()
        .map(|one| one["label"].as_str().unwrap().parse().unwrap())
        .collect();
    assert_eq!(steps.len(), 16);
    assert!(
        [0, 333, 701, 999].iter().all(|step| steps.contains(step)),
        "{steps:?}"
    );
    assert!(
        steps.windows(2).all(|pair| pair[1] - pair[0] < 160),
        "{steps:?}"
    );
    assert_eq!(report["snapshots_taken"], 1000);
    assert_eq!(report["failed_requests"], 2 * 299);
}

#[test]
fn refusals_add_up_across_resets() {
    let mut program = Program::new(MIB);
    for count in [3, 3, 5] {
        allocate(&program.heap, count, 2048 * KIB);
        program.record("refused");
        program.record("the same");
        program.heap.reset();
    }
    assert_eq!(program.report()["failed_requests"], 11);
}

#[test]
fn bad_input_is_refused_and_loses_nothing() {
    assert!(matches!(Recorder::new().recording(), Err(Error::Empty)));
    for capacity in [0, 7, 1025] {
        assert!(matches!(
            Recorder::with_capacity(capacity),
            Err(Error::Capacity { .. })
        ));
    }
    let mut program = Program::new(MIB);
    let other = program
        .recorder
        .push("other", &SimHeap::new(2 * MIB).snapshot());
    assert!(matches!(other, Err(Error::OtherHeap)));
    let long = program
        .recorder
        .push("x".repeat(1025), &program.heap.snapshot());
    assert!(matches!(long, Err(Error::LabelTooLong { .. })));
    program.record(&"x".repeat(1024));
    assert_eq!(program.report()["snapshots_taken"], 2);
}

#[test]
fn a_snapshot_of_the_largest_heap_is_small() {
    let mut program = Program::new(warpheap_host::MAX_HEAP_BYTES);
    (4..29).for_each(|shift| drop(allocate(&program.heap, 64, 1 << shift)));
    program.record("full of sizes");
    let file = tempfile::NamedTempFile::new().unwrap();
    program.recorder.save(&file).unwrap();
    assert!(std::fs::metadata(&file).unwrap().len() < 100_000);
}

#[test]
fn every_size_in_a_mixed_page_is_recorded() {
    let mut program = Program::checked(MIB);
    allocate_mixed(&program.heap, &[16, 80, 208]);
    program.record("mixed");
    let stats = program.heap.snapshot().stats().clone();
    assert!(stats.classes.iter().any(|class| class.slabs == 0));
    let moment = &program.report()["snapshots"][1];
    assert_eq!(
        [
            &moment["live_blocks"],
            &moment["live_bytes"],
            &moment["idle_bytes"]
        ],
        [3, stats.live_bytes, stats.idle_bytes]
    );
}
