//! Two lanes of a warp, of which one acquires and releases for both.

use warpheap_model::{PAGE, Stage};

use crate::cursors::at_an_early_refill;
use crate::dissolving::one_slab;
use crate::{DEEP, MEDIUM, NARROW, assert_refusals, assert_sometimes_reused};

#[test]
fn a_leader_releases_for_its_follower() {
    let (mut stage, old) = one_slab::<2>(1, 512);
    let race = stage.race().thread(|t| _ = t.allocate(PAGE));
    let outcomes = race.pair(move |t| t.free(old[t.index()])).run(MEDIUM);
    assert_sometimes_reused(&outcomes, old[1]);
}

/// The blocks are neighbours, so one lane gives back the pages of both.
#[test]
fn a_leader_releases_its_follower_s_pages() {
    let mut stage = Stage::new(2);
    let old = stage.allocate::<2>(PAGE);
    let race = stage
        .race()
        .thread(|t| _ = [t.allocate(PAGE), t.allocate(PAGE)]);
    let outcomes = race.pair(move |t| t.free(old[t.index()])).run(NARROW);
    assert_sometimes_reused(&outcomes, old[1]);
}

/// The lone thread makes the slab whose slots the lanes draw, and whose entry each then reads.
#[test]
fn a_leader_acquires_a_batch_for_its_follower() {
    let mut stage = at_an_early_refill();
    let race = stage.race().thread(|t| _ = t.allocate(256));
    assert_refusals(&race.pair(|t| t.borrow(256)).run(NARROW), &[0]);
}

#[test]
fn a_leader_makes_a_mixed_page_of_a_freed_one_for_both() {
    let mut stage = Stage::new(1);
    let [old] = stage.allocate(PAGE);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.pair(|t| _ = t.allocate(512)).run(DEEP);
    assert_sometimes_reused(&outcomes, old);
}

/// One lane loads the cells that the free clears, and the other may get those grains.
#[test]
fn lanes_share_a_hole_against_a_free() {
    let mut stage = Stage::new(1);
    let [old, _, _] = stage.mixed(256);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.pair(|t| _ = t.allocate(128)).run(MEDIUM);
    assert_sometimes_reused(&outcomes, old);
    assert_refusals(&outcomes, &[0]);
}

/// The second lane is the one to dissolve the slab in the second page.
#[test]
fn lanes_dissolve_against_a_free() {
    let mut stage = Stage::new(2);
    stage.allocate::<1>(PAGE);
    let [first, second, _, _] = stage.slab(256);
    stage.free(first);
    let race = stage.race().thread(move |t| t.free(second));
    let outcomes = race.pair(|t| _ = t.allocate(128)).run(NARROW);
    assert_refusals(&outcomes, &[0]);
}

/// The heap is empty once the block is freed, so the rover goes back to its first page.
#[test]
fn a_leader_claims_its_follower_s_pages() {
    let mut stage = Stage::new(2);
    let [first, old] = stage.allocate(PAGE);
    stage.free(first);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.pair(|t| _ = t.allocate(PAGE)).run(MEDIUM);
    assert_sometimes_reused(&outcomes, old);
}

#[test]
fn lanes_claim_pages_side_by_side_against_a_free() {
    let mut stage = Stage::new(3);
    let [_, old] = stage.allocate(PAGE);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.pair(|t| _ = t.allocate(PAGE)).run(MEDIUM);
    assert_sometimes_reused(&outcomes, old);
}
