//! Planted faults, and the report's first sentence.

use crate::program::{KIB, MIB, Program, allocate, free, free_again, free_all_but_every, misalign};

#[track_caller]
fn assert_verdict(program: &mut Program, kind: &str, parts: &[&str]) {
    let (found, sentence) = program.verdict();
    assert_eq!(found, kind, "{sentence}");
    assert!(
        parts.iter().all(|part| sentence.contains(part)),
        "{sentence}"
    );
}

/// Each step allocates and frees, and leaves what `leak` says.
fn steps(program: &mut Program, leak: impl Fn(u32) -> usize) {
    for step in 1..=9 {
        let (scratch, nodes) = (
            allocate(&program.heap, 300, 1000),
            allocate(&program.heap, 200, 48),
        );
        program.record(&format!("step {step} at work"));
        free(&program.heap, &[&scratch, &nodes[leak(step)..]].concat());
        program.record(&format!("step {step}"));
    }
}

#[test]
fn a_tidy_program_has_nothing_wrong() {
    let mut program = Program::new(16 * MIB);
    steps(&mut program, |_| 0);
    assert_verdict(&mut program, "none", &["Nothing is wrong"]);
}

#[test]
fn a_leak_in_every_step_leads() {
    let mut program = Program::new(16 * MIB);
    steps(&mut program, |_| 3);
    let whole = r#"Leak: 27 blocks of 48 B (1.3 KiB) piled up in 9 steps from "start" to "step 9""#;
    assert_verdict(&mut program, "leak", &[whole]);
}

#[test]
fn a_single_block_or_a_warm_up_is_only_a_possible_leak() {
    let mut program = Program::new(16 * MIB);
    steps(&mut program, |step| usize::from(step == 5));
    assert_verdict(
        &mut program,
        "possible_leak",
        &["Possible leak", "1 block of 48 B"],
    );
    let mut program = Program::new(16 * MIB);
    steps(&mut program, |step| usize::from(step <= 3));
    assert_verdict(&mut program, "possible_leak", &["3 blocks of 48 B"]);
}

#[test]
fn a_leak_comes_before_the_refusals_that_it_causes() {
    let mut program = Program::new(MIB);
    for step in 0..12 {
        allocate(&program.heap, 100, KIB);
        program.record(&format!("step {step}"));
    }
    assert_verdict(&mut program, "leak", &["Leak", "of 1 KiB"]);
    assert_eq!(program.report()["findings"][1]["kind"], "too_small");
}

#[test]
fn thinly_spread_blocks_are_named_with_or_without_a_refusal() {
    for is_refused in [false, true] {
        let mut program = Program::new(2 * MIB);
        let blocks = allocate(&program.heap, 7000, 256);
        program.record("built");
        let survivors = free_all_but_every(&program.heap, &blocks, 16);
        if is_refused {
            assert!(allocate(&program.heap, 4, 512 * KIB).is_empty());
        }
        program.record("pruned");
        let mut parts = vec![
            "Fragmentation",
            "blocks of 256 B leave 1.6 MiB idle",
            "\"pruned\"",
        ];
        parts.extend(is_refused.then_some("4 requests of up to 512 KiB were refused"));
        assert_verdict(&mut program, "fragmentation", &parts);
        free(&program.heap, &survivors);
        program.record("end");
        assert_verdict(&mut program, "fragmentation", &parts);
    }
}

#[test]
fn scattered_free_pages_are_told_from_idle_room() {
    let mut program = Program::new(8 * MIB);
    let blocks = allocate(&program.heap, 490, 16 * KIB);
    free_all_but_every(&program.heap, &blocks, 2);
    assert!(allocate(&program.heap, 1, 1024 * KIB).is_empty());
    program.record("sieved");
    let parts = [
        "1 request of 1 MiB was refused",
        "blocks of 16 KiB cut",
        "runs of at most",
    ];
    assert_verdict(&mut program, "fragmentation", &parts);
}

#[test]
fn idle_room_that_any_size_uses_again_is_no_fragmentation() {
    for (count, size) in [(6300, 256), (2400, 640), (16_800, 96)] {
        let mut program = Program::new(2 * MIB);
        let blocks = allocate(&program.heap, 7000, 256);
        let mut live = free_all_but_every(&program.heap, &blocks, 16);
        program.record("thin");
        live.extend(allocate(&program.heap, count, size));
        program.record("whole");
        free(&program.heap, &live);
        program.record("end");
        assert_verdict(&mut program, "none", &[]);
    }
}

#[test]
fn a_larger_heap_is_advised_only_if_one_is_recommended() {
    for is_refused in [false, true] {
        let mut program = Program::new(4 * MIB);
        free_all_but_every(&program.heap, &allocate(&program.heap, 7000, 256), 16);
        allocate(&program.heap, 1, if is_refused { 3072 * KIB } else { 256 });
        program.record("pruned");
        assert_verdict(&mut program, "fragmentation", &[]);
        let report = program.report();
        let text = report["findings"][0]["text"].as_str().unwrap();
        let is_larger = report["recommended_heap_bytes"].as_u64() > Some(4 * MIB);
        assert_eq!([text.contains("larger heap"), is_larger], [is_refused; 2]);
    }
}

#[test]
fn a_bad_alignment_is_not_blamed_on_the_heaps_size() {
    let mut program = Program::new(MIB);
    misalign(&program.heap);
    program.record("asked");
    program.record("end");
    assert_verdict(
        &mut program,
        "bad_alignment",
        &["before \"asked\"", "(1 refusal in all)"],
    );
    assert_eq!(program.report()["findings"].as_array().unwrap().len(), 1);

    allocate(&program.heap, 1, 3 << 20);
    program.record("too much");
    assert_eq!(program.report()["findings"][1]["kind"], "too_small");
}

#[test]
fn a_heap_that_ran_out_between_snapshots_is_too_small() {
    let mut program = Program::new(MIB);
    free(&program.heap, &allocate(&program.heap, 400, 4 * KIB));
    program.record("after");
    assert_verdict(
        &mut program,
        "too_small",
        &["1 MiB is too small", "of 4 KiB", "100% of its pages"],
    );

    let mut program = Program::new(MIB);
    allocate(&program.heap, 1, 3 << 20);
    program.record("after");
    assert_verdict(
        &mut program,
        "too_small",
        &["even when empty it has no room for 3 MiB"],
    );
    assert!(program.report()["recommended_heap_bytes"].as_u64() > Some(3 * MIB));
}

#[test]
fn a_double_free_is_not_passed_over() {
    let mut program = Program::new(MIB);
    let blocks = allocate(&program.heap, 2, 64);
    free(&program.heap, &blocks);
    free_again(&program.heap, &blocks[..1]);
    program.record("end");
    assert_verdict(&mut program, "misuse", &["1 bad call"]);
}

#[test]
fn large_refusals_are_described_by_their_own_snapshots_sizes() {
    let mut program = Program::new(16 * MIB);
    for size in [7_538_358, 7_538_358, 3 << 20, 2 << 20] {
        allocate(&program.heap, 2, size);
    }
    program.record("large");
    assert_verdict(&mut program, "too_small", &["6 requests of up to 7.2 MiB"]);

    let mut program = Program::new(8 * MIB);
    allocate(&program.heap, 1, 3 << 30);
    program.record("step");
    free_all_but_every(&program.heap, &allocate(&program.heap, 490, 16 * KIB), 2);
    allocate(&program.heap, 2, 1024 * KIB);
    program.record("step");
    let parts = [r#"before snapshot 2 ("step")"#, "(the latest of 1 MiB)"];
    assert_verdict(&mut program, "fragmentation", &parts);
    let other = program.report()["findings"][1]["text"].to_string();
    assert!(
        other.contains("1 request of 3 GiB was refused before snapshot 1"),
        "{other}"
    );
}
