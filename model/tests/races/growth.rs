//! A heap that grows. No block may lie in the piece while the host has it unmapped.

use warpheap_model::{Manner, PAGE, Stage};

use crate::{MEDIUM, NARROW, assert_refusals};

/// A full heap of one page, with a gap of two more.
fn full(manner: Manner) -> Stage {
    let mut stage = Stage::growing(1..3, manner);
    stage.allocate::<1>(PAGE);
    stage
}

fn two_requests(mut stage: Stage, expected_refusals: &[usize]) {
    let race = stage.race().thread(|t| _ = t.allocate(PAGE));
    let outcomes = race.thread(|t| _ = t.allocate(PAGE)).run(MEDIUM);
    assert_refusals(&outcomes, expected_refusals);
}

#[test]
fn two_threads_wait_for_one_answer() {
    two_requests(full(Manner::Quick), &[0]);
}

#[test]
fn a_slow_host_costs_nobody_a_block() {
    two_requests(full(Manner::Slow), &[0]);
}

#[test]
fn a_silent_host_hangs_nobody() {
    two_requests(full(Manner::Silent), &[2]);
}

#[test]
fn a_denial_reaches_each_waiter() {
    two_requests(full(Manner::Failing), &[2]);
}

#[test]
fn a_request_that_cannot_fit_does_not_refuse_one_that_can() {
    let mut stage = full(Manner::Quick);
    let race = stage.race().thread(|t| _ = t.allocate(3 * PAGE));
    let outcomes = race.thread(|t| _ = t.allocate(PAGE)).run(NARROW);
    assert!(outcomes.iter().all(|it| it.results[1].is_some()));
    assert_refusals(&outcomes, &[1]);
}

/// The request gets the piece first, or has it mapped again.
#[test]
fn a_trim_against_a_request_for_the_same_piece() {
    let mut stage = Stage::grown(1..3, Manner::Quick);
    stage.allocate::<1>(PAGE);
    let race = stage.race().thread(|t| t.give_back(1..3));
    let outcomes = race.thread(|t| _ = t.allocate(PAGE)).run(MEDIUM);
    assert_refusals(&outcomes, &[0]);
}
