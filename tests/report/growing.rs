//! Recordings of a heap that grows.

use warpheap_host::Options;
use warpheap_sim::{Cause, SimHeap};

use crate::files::{load, saved};
use crate::program::{KIB, MIB, Program, allocate, free, free_all_but_every};

pub fn growing(ceiling: u64) -> Program {
    Program::on(SimHeap::growing(ceiling, Options::COUNTED))
}

fn text(program: &mut Program) -> String {
    let recording = program.recorder.recording().unwrap();
    assert_eq!(load(saved(recording).to_string()).unwrap(), *recording);
    recording.report().to_string()
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn it_needs_no_size_and_trimming_is_advised_while_it_would_help() {
    let mut program = growing(8 << 30);
    let blocks = allocate(&program.heap, 200, 1000 * KIB);
    program.record("full");
    free(&program.heap, &blocks);
    program.record("freed");
    let parts = [
        "Nothing is wrong",
        "needs no size",
        "trim()",
        "grows, up to 8 GiB",
    ];
    assert_says(&text(&mut program), &parts);

    let given_back = program.heap.trim().unwrap();
    program.record("trimmed");
    let text = text(&mut program);
    assert!(
        given_back > 190 * MIB && !text.contains("trim()"),
        "{given_back}: {text}"
    );
    let report = program.report();
    let mapped = [0, 1, 3].map(|at| report["snapshots"][at]["mapped_bytes"].as_u64().unwrap());
    assert!(mapped[0] < 64 * MIB && mapped[1] > 200 * MIB, "{mapped:?}");
    assert_eq!(
        Some(mapped[2]),
        program.heap.snapshot().stats().mapped_bytes
    );

    let fixed = report["recommended_heap_bytes"].as_u64().unwrap();
    assert!(fixed < 256 * MIB);
    assert_eq!(allocate(&SimHeap::new(fixed), 200, 1000 * KIB).len(), 200);
}

#[test]
fn a_young_heaps_idle_pages_are_no_fragmentation_but_a_sieves_are() {
    let mut program = growing(8 << 30);
    let blocks = (1..100).flat_map(|grains| allocate(&program.heap, 40, 48 * grains));
    let blocks: Vec<_> = blocks.collect();
    let survivors = free_all_but_every(&program.heap, &blocks, 20);
    program.record("many sizes");
    free(&program.heap, &survivors);
    program.record("freed");
    assert_eq!(program.verdict().0, "none");

    free_all_but_every(&program.heap, &allocate(&program.heap, 8192, 8 * KIB), 8);
    program.record("sieved");
    assert_eq!(program.verdict().0, "fragmentation");
    assert!(!text(&mut program).contains("larger heap"));
}

#[test]
fn at_the_ceiling_a_higher_one_is_advised_and_works() {
    let mut program = growing(16 * MIB);
    free(&program.heap, &allocate(&program.heap, 300, 100 * KIB));
    program.record("end");
    let parts = [
        "The heap's ceiling of 16 MiB is too low",
        "Try a ceiling of",
    ];
    assert_says(&text(&mut program), &parts);
    let higher = growing(program.report()["recommended_heap_bytes"].as_u64().unwrap());
    assert_eq!(allocate(&higher.heap, 300, 100 * KIB).len(), 300);
}

#[test]
fn a_full_device_or_a_silent_host_is_not_blamed_on_a_size() {
    for (is_silent, reason) in [(false, "too little free memory"), (true, "did not answer")] {
        for stops in [false, true] {
            let mut program = growing(8 << 30);
            let host = program.heap.host().unwrap();
            match is_silent {
                true => host.delay.set(None),
                false => host.ledger().mapper.free_bytes = 16 * MIB,
            }
            free(&program.heap, &allocate(&program.heap, 64, 1024 * KIB));
            match program.heap.check().unwrap_err().cause {
                Cause::Heap(error) if stops => program.recorder.push_stop(&error),
                _ => program.record("end"),
            }
            let (text, report) = (text(&mut program), program.report());
            assert_says(&text, &["could not grow", reason]);
            assert!(
                !text.contains("Try a") && !text.contains("too small"),
                "{text}"
            );
            assert!(report["recommended_heap_bytes"].as_u64() < Some(128 * MIB));
            let kind = if stops { "stopped" } else { "could_not_grow" };
            assert_eq!(report["findings"][0]["kind"], kind);
        }
    }
}
