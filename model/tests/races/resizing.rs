//! `realloc` in place. In each race the block has nowhere to move.

use warpheap_model::{PAGE, Stage};

use crate::{DEEP, WIDE, assert_refusals, assert_sometimes_reused};

#[test]
fn against_filling_the_same_hole() {
    let mut stage = Stage::new(1);
    let [block] = stage.mixed(512);
    let race = stage
        .race()
        .thread(move |t| _ = t.reallocate(block, PAGE - 128));
    let outcomes = race.thread(|t| _ = t.allocate(256)).run(DEEP);
    assert_refusals(&outcomes, &[1]);
}

#[test]
fn against_the_neighbour_s_free() {
    let mut stage = Stage::new(1);
    let [block, neighbour] = stage.mixed(384);
    let race = stage.race().thread(move |t| t.free(neighbour));
    let outcomes = race.thread(move |t| _ = t.reallocate(block, 768));
    assert_sometimes_reused(&outcomes.run(DEEP), neighbour);
}

#[test]
fn into_a_free_page_against_a_claim() {
    let mut stage = Stage::new(2);
    let [block] = stage.mixed(768);
    let race = stage.race().thread(move |t| _ = t.reallocate(block, 1536));
    let outcomes = race.thread(|t| _ = t.allocate(PAGE)).run(WIDE);
    assert_refusals(&outcomes, &[1]);
}

#[test]
fn a_large_block_against_a_claim() {
    let mut stage = Stage::new(2);
    let [block] = stage.allocate(PAGE);
    let race = stage
        .race()
        .thread(move |t| _ = t.reallocate(block, 2 * PAGE));
    let outcomes = race.thread(|t| _ = t.allocate(PAGE)).run(DEEP);
    assert_refusals(&outcomes, &[1]);
}
