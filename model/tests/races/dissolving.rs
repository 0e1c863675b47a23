//! The end of a slab: it retires, or a request of another size dissolves it.

use warpheap_model::{Block, PAGE, Stage};

use crate::{DEEP, MEDIUM, NARROW, STALE, WIDE, assert_refusals, assert_sometimes_reused};

/// A heap that is one slab, and the slots that have been drawn.
pub fn one_slab<const N: usize>(pages: u32, size: usize) -> (Stage, [Block; N]) {
    let mut stage = Stage::new(pages);
    let blocks = stage.slab(size);
    (stage, blocks)
}

#[test]
fn against_a_free() {
    let (mut stage, [first, second, _, _]) = one_slab(1, 256);
    stage.free(first);
    let race = stage.race().thread(move |t| t.free(second));
    let outcomes = race.thread(|t| _ = t.allocate(512)).run(DEEP);
    assert_sometimes_reused(&outcomes, second);
    assert_refusals(&outcomes, &[0, 1]);
}

#[test]
fn against_the_first_free() {
    let (mut stage, [first, _]) = one_slab(1, 512);
    let race = stage.race().thread(move |t| t.free(first));
    let outcomes = race.thread(|t| _ = t.allocate(256)).run(DEEP);
    assert_refusals(&outcomes, &[0, 1]);
}

/// The slot may be reserved, live or freed when the dissolver looks.
#[test]
fn against_a_ticket_holder() {
    let (mut stage, [first, _, _]) = one_slab(1, 256);
    stage.free(first);
    let race = stage.race().thread(|t| t.borrow(256));
    let outcomes = race.thread(|t| _ = t.allocate(128)).run(WIDE);
    assert_refusals(&outcomes, &[0]);
}

/// The freed slot turns into a hole or into a free page, and must be found as one or the other.
#[test]
fn against_retirement() {
    let (mut stage, [first, last]) = one_slab(1, 512);
    stage.free(first);
    let race = stage.race().thread(move |t| t.free(last));
    let outcomes = race.thread(|t| _ = t.allocate(256)).run(WIDE);
    assert_refusals(&outcomes, &[0]);
}

/// A hint that is left from a retired slab leads the search to the new one, and to its cursor.
#[test]
fn against_the_maker_of_the_slab() {
    let (mut stage, retired) = one_slab::<2>(2, 512);
    stage.allocate::<1>(PAGE);
    stage.free_all(&retired);
    stage.draw_to_the_opening(256);
    let race = stage.race().thread(|t| _ = t.allocate(2 * PAGE));
    assert_refusals(&race.thread(|t| t.borrow(256)).run(MEDIUM), &[1]);
}

/// The dissolver, whose own request fits no hole, passes the freed slot on to a third thread.
/// With 18 pages, the locks that the two take lie in different words.
#[test]
fn against_a_free_and_a_search() {
    let mut stage = Stage::new(18);
    stage.allocate::<1>(17 * PAGE);
    let [first, second, _, _] = stage.slab(256);
    stage.free(first);
    let race = stage.race().thread(|t| _ = t.allocate(17 * PAGE));
    let race = race.thread(move |t| t.free(second));
    let outcomes = race.thread(|t| _ = t.allocate(512)).run(NARROW);
    assert_sometimes_reused(&outcomes, second);
}

/// The search sees that the slab is gone, and must then count its page as free.
#[test]
fn against_a_retirement_that_has_just_ended() {
    let (mut stage, [first, last]) = one_slab(1, 512);
    stage.free(first);
    let race = stage.race().thread(move |t| t.free(last));
    let outcomes = race.thread(|t| _ = t.allocate(256)).run(STALE);
    assert_refusals(&outcomes, &[0]);
}

#[test]
fn against_another_dissolver() {
    let (mut stage, [first, _]) = one_slab(1, 512);
    stage.free(first);
    let race = stage.race().thread(|t| _ = t.allocate(256));
    let outcomes = race.thread(|t| _ = t.allocate(128)).run(MEDIUM);
    assert_refusals(&outcomes, &[0]);
}

#[test]
fn against_a_free_of_a_slot_that_spans_pages() {
    let (mut stage, [first, spanning, _, _]) = one_slab(3, 768);
    stage.free(first);
    let race = stage.race().thread(move |t| t.free(spanning));
    let outcomes = race.thread(|t| _ = t.allocate(PAGE)).run(MEDIUM);
    assert_sometimes_reused(&outcomes, spanning);
}

/// The free waits for its page to be mixed, while the slab's first page gets a new owner.
#[test]
fn against_a_free_that_outlasts_the_slab_s_first_page() {
    let (mut stage, [first, second, third, last]) = one_slab(3, 768);
    stage.free_all(&[first, second]);
    let race = stage.race().thread(|t| _ = t.allocate(3 * PAGE));
    let race = race.thread(|t| _ = t.allocate(PAGE));
    let outcomes = race.thread(move |t| t.free(last)).run(STALE);
    assert_sometimes_reused(&outcomes, first);
    assert!(!outcomes.iter().any(|it| it.reused(third)));
}

/// The thread that retires the slab must acquire the other's writes.
#[test]
fn two_last_frees_against_reuse() {
    let (mut stage, [first, second]) = one_slab(1, 512);
    let race = stage.race().thread(move |t| t.free(first));
    let race = race.thread(move |t| {
        t.free(second);
        t.allocate(PAGE);
    });
    assert_sometimes_reused(&race.run(WIDE), first);
}
