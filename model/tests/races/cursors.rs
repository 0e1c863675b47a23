//! Drawing from a cursor, refilling it and draining it.

use warpheap_model::{PAGE, Stage};

use crate::{DEEP, MEDIUM, WIDE, assert_refusals};

/// A heap whose cursor of 256-byte slots has handed out all but some of a batch.
fn drawn_down(pages: u32, tickets: u32) -> Stage {
    let mut stage = Stage::new(pages);
    stage.draw_down(256, tickets);
    stage
}

/// Enough pages for a batch of several slabs, whose margin is then more than one ticket.
const ROOMY_PAGES: u32 = 140;

pub fn at_an_early_refill() -> Stage {
    let mut stage = Stage::new(ROOMY_PAGES);
    stage.draw_to_an_early_refill(256);
    stage
}

#[test]
fn a_refill_against_a_draw() {
    let mut stage = drawn_down(4, 0);
    let race = stage.race().thread(|t| t.borrow(256));
    assert_refusals(&race.thread(|t| t.borrow(256)).run(DEEP), &[0]);
}

#[test]
fn the_first_batch_against_a_draw() {
    let mut stage = Stage::new(4);
    stage.draw_to_the_opening(256);
    let race = stage.race().thread(|t| t.borrow(256));
    assert_refusals(&race.thread(|t| t.borrow(256)).run(DEEP), &[0]);
}

#[test]
fn an_early_refill_against_draws_of_the_old_batch_and_the_new() {
    let mut stage = at_an_early_refill();
    let race = stage.race().thread(|t| t.borrow(256));
    let outcomes = race.thread(|t| _ = [256; 3].map(|size| t.allocate(size)));
    assert_refusals(&outcomes.run(DEEP), &[0]);
}

/// Either the ticket is drawn, or its slot serves the other size.
#[test]
fn draining_against_a_draw() {
    let mut stage = drawn_down(1, 1);
    let race = stage.race().thread(|t| _ = t.allocate(256));
    let outcomes = race.thread(|t| _ = t.allocate(128)).run(WIDE);
    assert_refusals(&outcomes, &[1]);
}

/// The last page may go into a batch at any moment, and must come back out.
#[test]
fn draining_against_a_refill() {
    let mut stage = drawn_down(2, 0);
    let race = stage.race().thread(|t| _ = t.allocate(256));
    let outcomes = race.thread(|t| _ = t.allocate(128)).run(MEDIUM);
    assert_refusals(&outcomes, &[0]);
}

#[test]
fn draining_against_an_early_refill() {
    let mut stage = at_an_early_refill();
    let race = stage.race().thread(|t| _ = t.allocate(256));
    let outcomes = race
        .thread(|t| _ = t.allocate(ROOMY_PAGES as usize * PAGE))
        .run(MEDIUM);
    assert_refusals(&outcomes, &[1]);
}
