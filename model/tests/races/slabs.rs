//! Cursors, slots and the life of a slab.

use warpheap_model::{Block, PAGE, Stage};

use crate::{MEDIUM, WIDE, assert_refusals, assert_sometimes_reused};

/// A heap whose cursor of 32-byte slots has handed out all of a batch.
pub fn dry_cursor(pages: u32) -> Stage {
    let mut stage = Stage::new(pages);
    stage.draw_down(32, 0);
    stage
}

#[test]
fn refill_against_refill() {
    let mut stage = dry_cursor(8);
    let race = stage.race().thread(|t| t.borrow(32));
    assert_refusals(&race.thread(|t| t.borrow(32)).run(WIDE), &[0]);
}

/// The next request ends the cursor's trial. With fewer pages, it would go on sharing the first slab.
#[test]
fn first_batch_against_a_draw() {
    let mut stage = Stage::new(40);
    let [shared, _] = stage.allocate(16);
    let race = stage.race().thread(|t| t.borrow(16));
    let outcomes = race.thread(|t| t.borrow(16)).run(WIDE);
    let is_new =
        |block: &Option<Block>| block.is_some_and(|it| it.address >= shared.address + PAGE);
    assert!(outcomes.iter().any(|it| it.results.iter().all(is_new)));
}

#[test]
fn refill_against_another_class_s_refill() {
    let mut stage = dry_cursor(8);
    stage.draw_down(16, 0);
    let race = stage.race().thread(|t| t.borrow(32));
    assert_refusals(&race.thread(|t| t.borrow(16)).run(WIDE), &[0]);
}

#[test]
fn first_slab_against_first_slab() {
    let mut stage = Stage::new(2);
    let race = stage.race().thread(|t| t.borrow(16));
    assert_refusals(&race.thread(|t| t.borrow(16)).run(MEDIUM), &[0]);
}

#[test]
fn contents_pass_to_the_slot_s_next_owner() {
    let mut stage = Stage::new(1);
    let [_, old] = stage.allocate(32);
    stage.survey();
    let race = stage.race().thread(move |t| t.free(old));
    let outcomes = race.thread(|t| _ = t.allocate(32)).run(WIDE);
    assert_sometimes_reused(&outcomes, old);
}

/// The taker may be promised the slot that was free before, and still get the one being freed.
#[test]
fn contents_pass_to_a_taker_that_counted_on_another_slot() {
    for (freed_before, freed_now) in [(0, 1), (0, 3), (1, 0), (1, 2), (2, 1), (3, 2)] {
        let mut stage = Stage::new(1);
        let blocks: [_; 4] = stage.allocate(16);
        stage.free(blocks[freed_before]);
        let race = stage.race().thread(move |t| t.free(blocks[freed_now]));
        let outcomes = race.thread(|t| _ = t.allocate(16)).run(WIDE);
        assert_refusals(&outcomes, &[0]);
    }
}

/// The request that ends a cursor's trial guesses at its slot, here at the one being freed.
#[test]
fn contents_pass_to_a_taker_whose_guess_is_right() {
    let mut stage = Stage::new(1);
    let [first, guessed] = stage.allocate(16);
    stage.free(first);
    let race = stage.race().thread(move |t| t.free(guessed));
    let outcomes = race.thread(|t| _ = t.allocate(16)).run(MEDIUM);
    assert_sometimes_reused(&outcomes, guessed);
}

#[test]
fn take_against_take() {
    let mut stage = Stage::new(1);
    let [first, second, _, _] = stage.allocate(16);
    stage.free(first);
    stage.free(second);
    let race = stage.race().thread(|t| _ = t.allocate(16));
    assert_refusals(&race.thread(|t| _ = t.allocate(16)).run(WIDE), &[0]);
}

#[test]
fn last_free_against_an_allocation() {
    let mut stage = Stage::new(1);
    let [last] = stage.allocate(16);
    let race = stage.race().thread(move |t| t.free(last));
    let outcomes = race.thread(|t| t.borrow(16)).run(WIDE);
    assert_sometimes_reused(&outcomes, last);
}

#[test]
fn retiring_against_reuse_by_another_class() {
    let mut stage = Stage::new(1);
    let [last] = stage.allocate(16);
    let race = stage.race().thread(move |t| t.free(last));
    let reuse = race.thread(|t| t.allocate(32).into_iter().for_each(|block| t.free(block)));
    let outcomes = reuse.run(WIDE);
    assert_sometimes_reused(&outcomes, last);
    assert_refusals(&outcomes, &[0, 1]);
}

/// The thread that retires the slab must acquire the other's writes. The new block starts at
/// another page, so its live bit carries none of them.
#[test]
fn two_last_frees_against_reuse_in_a_run() {
    let mut stage = Stage::new(2);
    let [page] = stage.allocate(PAGE);
    let [first, second] = stage.allocate(32);
    stage.free(page);
    let race = stage.race().thread(move |t| t.free(first));
    let outcomes = race
        .thread(move |t| {
            t.free(second);
            t.allocate(2 * PAGE);
        })
        .run(WIDE);
    assert_sometimes_reused(&outcomes, first);
}

/// A taker that picked the slab may reach it only after it has become another class's.
#[test]
fn take_against_the_slab_s_change_of_class() {
    let mut stage = Stage::new(1);
    let [last] = stage.allocate(16);
    let race = stage.race().thread(|t| _ = t.allocate(16));
    let outcomes = race
        .thread(move |t| {
            t.free(last);
            t.allocate(32);
        })
        .run(WIDE);
    assert_refusals(&outcomes, &[1]);
}

/// Enough pages for a batch of two slabs, whose margin is then more than one ticket.
pub fn at_an_early_refill() -> Stage {
    let mut stage = Stage::new(72);
    stage.draw_to_an_early_refill(16);
    stage
}

#[test]
fn early_refill_against_draws_of_the_old_batch_and_the_new() {
    let mut stage = at_an_early_refill();
    let race = stage.race().thread(|t| t.borrow(16));
    let outcomes = race
        .thread(|t| _ = [t.allocate(16), t.allocate(16), t.allocate(16)])
        .run(WIDE);
    assert_refusals(&outcomes, &[0]);
}
