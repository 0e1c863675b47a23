//! Runs of pages. Page 64 starts the second word of the bitmap.

use warpheap_model::{PAGE, Stage};

use crate::{DEEP, MEDIUM, assert_refusals, assert_sometimes_reused};

#[test]
fn two_claims_of_the_one_run_that_spans_words() {
    let mut stage = Stage::within(62..66, 1);
    let race = stage.race().thread(|t| _ = t.allocate(3 * PAGE));
    let outcomes = race.thread(|t| _ = t.allocate(3 * PAGE)).run(MEDIUM);
    assert_refusals(&outcomes, &[1]);
}

#[test]
fn a_claim_that_spans_words_against_a_short_one() {
    let mut stage = Stage::within(62..68, 1);
    let race = stage.race().thread(|t| _ = t.allocate(3 * PAGE));
    let outcomes = race.thread(|t| _ = t.allocate(PAGE)).run(MEDIUM);
    assert_refusals(&outcomes, &[0]);
}

#[test]
fn freeing_a_run_that_spans_words_against_claiming_it() {
    let mut stage = Stage::within(62..66, 1);
    let [old] = stage.allocate(4 * PAGE);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.thread(|t| _ = t.allocate(3 * PAGE)).run(DEEP);
    assert_sometimes_reused(&outcomes, old);
    assert_refusals(&outcomes, &[0, 1]);
}

/// The block that grows takes page 63 and may then lose page 64. Meanwhile the other thread's
/// second request finds no page, and lowers the hint.
#[test]
fn a_failed_claim_gives_back_its_first_word() {
    let mut stage = Stage::within(62..66, 1);
    let [block] = stage.allocate(4 * PAGE);
    let block = stage.shrink(block, PAGE);
    let race = stage
        .race()
        .thread(move |t| _ = t.reallocate(block, 4 * PAGE));
    let race = race.thread(|t| _ = [t.allocate(2 * PAGE), t.allocate(PAGE)]);
    assert_refusals(&race.run(MEDIUM), &[1, 2]);
}

/// The new block starts at another page, so its live bit carries nothing from the old.
#[test]
fn contents_pass_to_the_pages_next_owner() {
    let mut stage = Stage::new(2);
    let [first, old] = stage.allocate(PAGE);
    stage.free(first);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.thread(|t| _ = t.allocate(2 * PAGE)).run(DEEP);
    assert_sometimes_reused(&outcomes, old);
}
