//! The survey and refusal, against everything that changes what they count.

use warpheap_model::{PAGE, Stage};

use crate::slabs::{at_an_early_refill, dry_cursor};
use crate::{MEDIUM, NARROW, STALE, WIDE, assert_refusals};

#[test]
fn survey_against_a_free() {
    let mut stage = Stage::new(1);
    let [first, _, _, _] = stage.allocate(16);
    let race = stage.race().thread(move |t| t.free(first));
    let outcomes = race.thread(|t| _ = t.allocate(16)).run(WIDE);
    assert_refusals(&outcomes, &[0, 1]);
}

#[test]
fn a_free_to_a_watched_slab_against_a_take() {
    let mut stage = Stage::new(1);
    let [first, _] = stage.allocate(16);
    stage.survey();
    let race = stage.race().thread(move |t| t.free(first));
    assert_refusals(&race.thread(|t| _ = t.allocate(16)).run(WIDE), &[0]);
}

#[test]
fn survey_against_survey() {
    let mut stage = Stage::new(1);
    stage.allocate::<1>(16);
    let race = stage.race().thread(|t| _ = t.allocate(32));
    let outcomes = race.thread(|t| _ = t.allocate(PAGE)).run(MEDIUM);
    assert_refusals(&outcomes, &[2]);
}

/// The slab's spare slots turn into a free page, and must be seen as one or the other.
#[test]
fn refusal_against_retiring_a_watched_slab() {
    let mut stage = Stage::new(1);
    let [last] = stage.allocate(16);
    stage.survey();
    let race = stage.race().thread(move |t| t.free(last));
    let outcomes = race.thread(|t| _ = t.allocate(16)).run(WIDE);
    assert_refusals(&outcomes, &[0]);
}

/// The same for a slab that retires during the survey that another class began.
#[test]
fn survey_against_retiring() {
    let mut stage = Stage::new(1);
    let [last] = stage.allocate(16);
    let race = stage.race().thread(move |t| t.free(last));
    let outcomes = race
        .thread(|t| _ = t.allocate(32).or_else(|| t.allocate(16)))
        .run(WIDE);
    assert_refusals(&outcomes, &[0, 1]);
}

/// One thread may see the slab retire, and another measure the runs.
#[test]
fn shared_survey_against_retiring() {
    let mut stage = Stage::new(1);
    let [last] = stage.allocate(16);
    let race = stage.race().thread(move |t| t.free(last));
    let race = race.thread(|t| _ = t.allocate(16));
    let outcomes = race.thread(|t| _ = t.allocate(16)).run(NARROW);
    assert_refusals(&outcomes, &[0]);
}

/// The helper may see nothing of the retirement but its end, which takes many stale reads.
#[test]
fn a_helper_passes_a_retirement_on_to_the_survey_s_end() {
    let mut stage = Stage::new(4);
    stage.allocate::<1>(3 * PAGE);
    let [last] = stage.allocate(16);
    let race = stage.race().thread(move |t| t.free(last));
    let race = race.thread(|t| _ = [t.allocate(2 * PAGE), t.allocate(16)]);
    assert_refusals(&race.thread(|t| t.help()).run(STALE), &[1]);
}

#[test]
fn survey_against_a_refill() {
    let mut stage = dry_cursor(4);
    let race = stage.race().thread(|t| t.borrow(32));
    let outcomes = race.thread(|t| _ = t.allocate(4 * PAGE)).run(MEDIUM);
    assert_refusals(&outcomes, &[1]);
}

#[test]
fn draining_a_cursor_against_a_draw() {
    let mut stage = Stage::new(4);
    stage.draw_down(32, 1);
    let race = stage.race().thread(|t| t.borrow(32));
    let outcomes = race.thread(|t| _ = t.allocate(4 * PAGE)).run(WIDE);
    assert_refusals(&outcomes, &[1]);
}

/// All free slots lie in the first thread's cursor, or are about to.
#[test]
fn the_last_page_serves_both_shards() {
    let mut stage = Stage::within(0..2, 2);
    stage.allocate::<1>(PAGE);
    let twice = |t: &warpheap_model::Lane<'_>| _ = [t.allocate(16), t.allocate(16)];
    let outcomes = stage.race().thread(twice).thread(twice).run(MEDIUM);
    assert_refusals(&outcomes, &[0]);
}

#[test]
fn survey_against_an_early_refill() {
    let mut stage = at_an_early_refill();
    let race = stage.race().thread(|t| t.borrow(16));
    let outcomes = race.thread(|t| _ = t.allocate(72 * PAGE)).run(MEDIUM);
    assert_refusals(&outcomes, &[1]);
}

/// The thread that evicts a block must pass on the writes of the one that freed it.
#[test]
fn emptying_the_quarantine_against_a_free() {
    let mut stage = Stage::checked(1);
    let [old] = stage.allocate(16);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.thread(|t| _ = t.allocate(16)).run(NARROW);
    assert_refusals(&outcomes, &[0, 1]);
}

#[test]
fn two_threads_empty_the_quarantine() {
    let mut stage = Stage::checked(1);
    let [old] = stage.allocate(16);
    stage.free(old);
    let race = stage.race().thread(|t| _ = t.allocate(16));
    let outcomes = race.thread(|t| _ = t.allocate(16)).run(NARROW);
    assert_refusals(&outcomes, &[1]);
}
