//! Filling the holes of mixed pages, and freeing blocks there.

use warpheap_model::{Block, PAGE, Stage};

use crate::{DEEP, MEDIUM, WIDE, assert_refusals, assert_sometimes_reused};

/// Two mixed pages: a block that goes on for half of the second, and one that fills that.
fn spanning() -> (Stage, Block) {
    let mut stage = Stage::new(2);
    let [block] = stage.mixed(PAGE + 512);
    stage.mixed::<1>(512);
    (stage, block)
}

#[test]
fn filling_against_filling() {
    let mut stage = Stage::new(1);
    stage.mixed::<1>(512);
    let race = stage.race().thread(|t| _ = t.allocate(256));
    let outcomes = race.thread(|t| _ = t.allocate(128)).run(DEEP);
    assert_refusals(&outcomes, &[0]);
}

/// The search may see the cells cleared and nothing else of the free.
#[test]
fn filling_against_a_free_in_the_page() {
    let mut stage = Stage::new(1);
    let [old, _, _] = stage.mixed(256);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.thread(|t| _ = t.allocate(128)).run(DEEP);
    assert_sometimes_reused(&outcomes, old);
    assert_refusals(&outcomes, &[0]);
}

/// The freed block's cells lie in two words. A new block that ended where the second starts would
/// seem to go on, and its free would take too much.
#[test]
fn filling_against_a_free_that_has_cleared_one_word() {
    let mut stage = Stage::new(1);
    let [_, old] = stage.mixed(384);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.thread(|t| t.borrow(128)).run(DEEP);
    assert_sometimes_reused(&outcomes, old);
}

#[test]
fn filling_against_the_release_of_the_emptied_page() {
    let mut stage = Stage::new(1);
    let [last] = stage.mixed(512);
    let race = stage.race().thread(move |t| t.free(last));
    let outcomes = race.thread(|t| _ = t.allocate(256)).run(DEEP);
    assert_sometimes_reused(&outcomes, last);
    assert_refusals(&outcomes, &[0]);
}

/// The thread that empties the page must see the other's cells cleared. Else the new block seems to
/// go on into the second word.
#[test]
fn two_last_frees_against_reuse_of_the_page() {
    let mut stage = Stage::new(1);
    let ([short], [long]) = (stage.mixed(256), stage.mixed(768));
    let race = stage.race().thread(move |t| t.free(long));
    let race = race.thread(move |t| {
        t.free(short);
        t.allocate(512).into_iter().for_each(|block| t.free(block));
    });
    assert_sometimes_reused(&race.run(WIDE), long);
}

/// A hint that is left from a free in the next page leads the search there at any moment.
#[test]
fn a_new_mixed_page_against_a_search() {
    let mut stage = Stage::new(2);
    let [first_page] = stage.allocate(PAGE);
    let [first, second] = stage.mixed(512);
    stage.free_all(&[first, second]);
    stage.allocate::<1>(PAGE);
    stage.free(first_page);
    let race = stage.race().thread(|t| _ = t.allocate(256));
    let outcomes = race.thread(|t| _ = t.allocate(128)).run(MEDIUM);
    assert_refusals(&outcomes, &[0]);
}

#[test]
fn freeing_a_block_that_spans_pages_against_filling() {
    let (mut stage, old) = spanning();
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race
        .thread(|t| t.allocate(256).into_iter().for_each(|it| t.free(it)))
        .run(WIDE);
    assert_sometimes_reused(&outcomes, old);
}

#[test]
fn freeing_a_block_that_covers_a_page_against_a_claim() {
    let mut stage = Stage::new(3);
    let [old] = stage.mixed(2560);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.thread(|t| _ = t.allocate(PAGE)).run(MEDIUM);
    assert_sometimes_reused(&outcomes, old);
}

#[test]
fn a_block_that_goes_on_into_a_free_page_against_a_claim() {
    let mut stage = Stage::new(2);
    stage.mixed::<1>(768);
    let race = stage.race().thread(|t| _ = t.allocate(1280));
    let outcomes = race.thread(|t| _ = t.allocate(PAGE)).run(WIDE);
    assert_refusals(&outcomes, &[1]);
}

/// Both requests need the hole at the start of the second page.
#[test]
fn a_block_that_goes_on_into_a_mixed_page_against_filling_that() {
    let (mut stage, old) = spanning();
    stage.free(old);
    stage.mixed::<1>(768);
    let race = stage.race().thread(|t| _ = t.allocate(768));
    let outcomes = race.thread(|t| _ = t.allocate(512)).run(MEDIUM);
    assert_refusals(&outcomes, &[1]);
}
