//! Two lanes of a warp, of which one acquires and releases for both.

use warpheap_model::{PAGE, Stage};

use crate::{MEDIUM, NARROW, WIDE, assert_refusals, assert_sometimes_reused};

#[test]
fn a_leader_releases_for_its_follower() {
    let mut stage = Stage::new(1);
    let [_, _, old @ ..] = stage.allocate::<4>(16);
    stage.survey();
    let race = stage
        .race()
        .thread(|t| _ = [t.allocate(16), t.allocate(16)]);
    let outcomes = race.pair(move |t| t.free(old[t.index()])).run(WIDE);
    assert_sometimes_reused(&outcomes, old[1]);
}

/// Slots 0 and 1 are free already, so the count need not carry the others' contents.
#[test]
fn a_leader_acquires_for_its_follower() {
    let mut stage = Stage::new(1);
    let blocks: [_; 4] = stage.allocate(16);
    stage.free(blocks[0]);
    stage.free(blocks[2]);
    let race = stage.race().thread(move |t| t.free(blocks[3]));
    let outcomes = race.pair(|t| _ = t.allocate(16)).run(WIDE);
    assert_sometimes_reused(&outcomes, blocks[3]);
}

/// The lone thread, whose shard has no batch, uses the slot that the follower's ticket names.
#[test]
fn a_leader_acquires_for_its_follower_on_the_fast_path() {
    let mut stage = Stage::within(0..4, 2);
    stage.draw_down(16, 3);
    let [listed] = stage.allocate(16);
    stage.free(listed);
    let race = stage.race().thread(|t| t.borrow(16));
    let outcomes = race.pair(|t| _ = t.allocate(16)).run(WIDE);
    assert!(outcomes.iter().any(|it| it.results[0] == it.results[2]));
}

#[test]
fn a_leader_makes_a_slab_of_freed_pages_for_both() {
    let mut stage = Stage::new(2);
    let [old] = stage.allocate(PAGE);
    stage.allocate::<1>(PAGE);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.pair(|t| _ = t.allocate(32)).run(MEDIUM);
    assert_sometimes_reused(&outcomes, old);
}

#[test]
fn a_follower_inherits_the_duty_to_refill() {
    let mut stage = Stage::new(8);
    stage.draw_down(16, 2);
    let race = stage.race().thread(|t| _ = t.allocate(16));
    let outcomes = race.pair(|t| t.borrow(16)).run(MEDIUM);
    assert_refusals(&outcomes, &[0]);
}

/// The lone thread stores the cursor's first batch, whose last slot the leader draws, at once or
/// after a wait. Too few pages are left for a second, and the follower's store must come last.
#[test]
fn a_follower_shuts_the_cursor_that_its_leader_drew_from() {
    let mut stage = Stage::new(16);
    let [on_trial] = stage.allocate(32);
    stage.free(on_trial);
    let race = stage
        .race()
        .thread(|t| _ = [32; 3].map(|size| t.allocate(size)));
    let outcomes = race.pair(|t| _ = t.allocate(32)).run(NARROW);
    assert_refusals(&outcomes, &[0]);
}

#[test]
fn lanes_claim_pages_side_by_side_against_a_refusal() {
    let mut stage = Stage::new(3);
    stage.allocate::<1>(PAGE);
    // A whole survey beside two lanes' claims makes too many executions.
    stage.survey();
    let race = stage.race().thread(|t| _ = t.allocate(3 * PAGE));
    let outcomes = race.pair(|t| _ = t.allocate(PAGE)).run(NARROW);
    assert_refusals(&outcomes, &[1]);
}

#[test]
fn lanes_share_a_survey_against_retiring() {
    let mut stage = Stage::new(2);
    stage.allocate::<1>(PAGE);
    let [last] = stage.allocate(16);
    let race = stage.race().thread(move |t| t.free(last));
    let outcomes = race.pair(|t| _ = t.allocate(16)).run(WIDE);
    assert_refusals(&outcomes, &[0]);
}

#[test]
fn lanes_claim_pages_side_by_side_against_a_free() {
    let mut stage = Stage::new(3);
    let [_, old] = stage.allocate(PAGE);
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.pair(|t| _ = t.allocate(PAGE)).run(NARROW);
    assert_sometimes_reused(&outcomes, old);
}
