//! Raising a hint against lowering it. The check after each race finds any room that was lost.

use warpheap_model::{PAGE, Stage};

use crate::dissolving::one_slab;
use crate::{DEEP, WIDE, assert_refusals};

/// The search is too long for any hole, so it measures the page and lowers its leaf.
#[test]
fn a_new_hole_against_lowering_its_leaf() {
    let mut stage = Stage::new(1);
    let [old, _] = stage.mixed(384);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.thread(|t| _ = t.allocate(768)).run(DEEP);
    assert_refusals(&outcomes, &[1]);
}

/// With 17 pages, the tree of holes has a level between its leaves and its root.
#[test]
fn a_new_hole_against_lowering_its_ancestors() {
    let mut stage = Stage::within(16..17, 1);
    let [old, _] = stage.mixed(384);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.thread(|t| _ = t.allocate(768)).run(DEEP);
    assert_refusals(&outcomes, &[1]);
}

/// The second free finds a node dirty, and must not count on the first to have reached the root.
#[test]
fn a_thread_finds_its_own_hole_while_another_raises_the_hint() {
    let mut stage = Stage::within(17..18, 1);
    let [other, _, own, _] = stage.mixed(256);
    stage.refuse(128);
    let race = stage.race().thread(move |t| t.free(other));
    let race = race.thread(move |t| {
        t.free(own);
        t.allocate(128);
    });
    assert_refusals(&race.run(WIDE), &[0]);
}

/// Two free pages are not side by side, so the search lowers the leaf to one.
#[test]
fn a_new_run_against_lowering_its_leaf() {
    let mut stage = Stage::new(4);
    let [first, old, _, last] = stage.allocate(PAGE);
    stage.free_all(&[first, last]);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.thread(|t| _ = t.allocate(2 * PAGE)).run(DEEP);
    assert_refusals(&outcomes, &[0, 1]);
}

/// The search comes for another slab under the same leaf.
#[test]
fn a_slab_s_first_free_against_lowering_its_leaf() {
    let (mut stage, [first, _]) = one_slab(2, 512);
    let [old, _, _, _] = stage.slab(256);
    stage.free(first);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.thread(|t| _ = t.allocate(PAGE)).run(DEEP);
    assert_refusals(&outcomes, &[1]);
}
