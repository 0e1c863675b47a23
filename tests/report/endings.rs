//! Runs that stop, and recordings that cannot tell how a run ended.

use serde_json::Value;
use warpheap_host::{Options, internal};
use warpheap_sim::SimHeap;

use crate::files::{VERSION_1, load, saved};
use crate::program::{KIB, MIB, Program, allocate, free};

/// Allocates until a request is refused, as a kernel does that then traps.
fn run_out(program: &mut Program, size: usize) {
    while !allocate(&program.heap, 1, size).is_empty() {}
    let error = internal::check(program.heap.geometry(), &program.heap.take_mailbox());
    let error = anyhow::Error::from(error.unwrap_err()).context("launching");
    program.recorder.push_stop(error.as_ref());
}

#[test]
fn running_out_leads_and_the_size_given_gets_further() {
    for (size, state) in [
        (64 * KIB, "refused 64 KiB, with the heap of 1 MiB 9"),
        (9000 * KIB, "1 MiB has no room even when empty"),
    ] {
        let mut program = Program::new(MIB);
        allocate(&program.heap, 5, 100);
        program.record("set up");
        run_out(&mut program, size);
        let recording = program.recorder.recording().unwrap().clone();
        assert_eq!(load(saved(&recording).to_string()).unwrap(), recording);

        let (report, headline) = (program.report(), recording.report().headline().to_owned());
        let parts = ["Out of memory", state, "stopped after \"set up\". Try"];
        assert!(parts.iter().all(|it| headline.contains(it)), "{headline}");
        assert_eq!(report["findings"].as_array().unwrap().len(), 1);
        assert_eq!(report["findings"][0]["kind"], "stopped");
        assert_eq!(report["recommended_heap_basis"], "guess");
        assert_eq!(report["failed_requests"], 1);
        let larger = SimHeap::new(report["recommended_heap_bytes"].as_u64().unwrap());
        let count = 1536 * KIB / size + 1;
        assert_eq!(allocate(&larger, count as u32, size).len(), count);
    }
}

#[test]
fn a_leak_that_led_to_the_stop_follows_it() {
    let mut program = Program::new(MIB);
    for step in 0..6 {
        allocate(&program.heap, 100, KIB);
        program.record(&format!("step {step}"));
    }
    run_out(&mut program, 64 * KIB);
    let findings = &program.report()["findings"];
    assert_eq!(
        [&findings[0]["kind"], &findings[1]["kind"]],
        ["stopped", "leak"]
    );
}

#[test]
fn any_reason_is_kept_as_one_harmless_line_of_bounded_length() {
    let mut program = Program::new(MIB);
    let reason = format!("a \"panic\"\n\x1b[2J{}", "é".repeat(100_000));
    program.recorder.push_stop(&std::io::Error::other(reason));
    program.recorder.push_stop(&std::io::Error::other("later"));
    let recording = load(saved(program.recorder.recording().unwrap()).to_string()).unwrap();
    let text = recording.report().to_string();
    let start = r#"The run stopped after "start": a "panic"\n\u{1b}[2Jé"#;
    assert!(text.starts_with(start) && text.len() < 5000, "{text}");
    assert!(text.contains("Recommended size  unknown"), "{text}");
}

/// Version 1 kept no stop, so this is all that a run left which died in its first kernel.
#[test]
fn a_recording_that_saw_no_request_gives_no_comfort_and_no_size() {
    let mut file: Value = serde_json::from_str(VERSION_1).unwrap();
    file["snapshots"].as_array_mut().unwrap().truncate(1);
    let text = load(file.to_string()).unwrap().report().to_string();
    assert!(text.starts_with("Nothing was recorded"), "{text}");
    assert!(!text.contains("64 KiB"), "{text}");
}

#[test]
fn an_uncounted_heaps_headline_calls_its_size_an_upper_bound() {
    for (count, bound) in [(1000, ""), (15_000, "16 MiB")] {
        let mut program = Program::with_options(16 * MIB, Options::empty());
        free(&program.heap, &allocate(&program.heap, count, KIB));
        program.record("end");
        let report = program.recorder.recording().unwrap().report();
        let (headline, claim) = (report.headline(), format!("{bound} is an upper bound"));
        assert!(
            headline.contains(&claim) && headline.contains("Options::COUNTED"),
            "{headline}"
        );
    }
}
