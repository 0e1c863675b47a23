//! The latch that admits the first report. No call ends before the host can read one whole.

use warpheap_model::{PAGE, Stage};

use crate::{DEEP, assert_refusals};

#[test]
fn two_refusals() {
    let mut stage = Stage::new(1);
    let race = stage.race().with_mailbox();
    let race = race.thread(|t| _ = t.allocate(2 * PAGE));
    let outcomes = race.thread(|t| _ = t.allocate(3 * PAGE)).run(DEEP);
    assert_refusals(&outcomes, &[2]);
}

#[test]
fn two_bad_frees() {
    let mut stage = Stage::new(1);
    let [block] = stage.allocate(PAGE);
    let race = stage.race().with_mailbox();
    let race = race.thread(move |t| t.free_inside(block));
    let race = race.thread(move |t| t.free_inside(block));
    assert_eq!(
        race.run(DEEP).len(),
        1,
        "the order left a trace in the heap"
    );
}
