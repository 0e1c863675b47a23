//! A request in a heap that is nearly full, against the calls that change that.

use warpheap_model::Stage;

use crate::{DEEP, MEDIUM, NARROW, WIDE, assert_refusals};

#[test]
fn against_a_free_in_a_full_heap() {
    let mut stage = Stage::new(1);
    let [old, _] = stage.mixed(512);
    stage.refuse(256);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.thread(|t| _ = t.allocate(256)).run(DEEP);
    assert_refusals(&outcomes, &[0, 1]);
}

/// The rest of the page is room for the other request, from before the claim until after it.
#[test]
fn against_a_claim_of_the_last_page() {
    let mut stage = Stage::new(1);
    let race = stage.race().thread(|t| _ = t.allocate(512));
    let outcomes = race.thread(|t| _ = t.allocate(256)).run(WIDE);
    assert_refusals(&outcomes, &[0]);
}

/// The hole turns into a free page. The cursor is closed, so the request takes the quick look first.
#[test]
fn the_quick_look_against_the_release_of_a_page() {
    let mut stage = Stage::new(1);
    let [first, last] = stage.mixed(512);
    stage.close_the_cursor(256);
    stage.free(first);
    let race = stage.race().thread(move |t| t.free(last));
    let outcomes = race.thread(|t| _ = t.allocate(256)).run(DEEP);
    assert_refusals(&outcomes, &[0]);
}

/// The thread that evicts a block must pass on the writes of the one that freed it.
#[test]
fn emptying_the_quarantine_against_a_free() {
    let mut stage = Stage::checked(1);
    let [old] = stage.allocate(Stage::CHECKED_PAGE);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.thread(|t| _ = t.allocate(Stage::CHECKED_PAGE));
    assert_refusals(&outcomes.run(NARROW), &[0, 1]);
}

#[test]
fn two_threads_empty_the_quarantine() {
    let mut stage = Stage::checked(1);
    let [old] = stage.allocate(Stage::CHECKED_PAGE);
    stage.free(old);
    let race = stage.race().thread(|t| _ = t.allocate(Stage::CHECKED_PAGE));
    let outcomes = race.thread(|t| _ = t.allocate(Stage::CHECKED_PAGE));
    assert_refusals(&outcomes.run(MEDIUM), &[1]);
}
