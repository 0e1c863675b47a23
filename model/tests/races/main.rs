//! The races that matter, each from a heap set up so that it happens.
//!
//! A race also asserts that some outcome shows what it is about, so that a change of policy cannot
//! leave it checking nothing.

mod cursors;
mod dissolving;
mod growth;
mod hints;
mod holes;
mod lanes;
mod pages;
mod refusals;
mod reports;
mod resizing;

use warpheap_model::{Block, Bounds, Outcome};

// Each race has the widest of these that keeps it to a few seconds.
const DEEP: Bounds = Bounds {
    preemptions: 3,
    stale_reads: 2,
};
const WIDE: Bounds = Bounds {
    preemptions: 3,
    stale_reads: 1,
};
const MEDIUM: Bounds = Bounds {
    preemptions: 2,
    stale_reads: 1,
};
const NARROW: Bounds = Bounds {
    preemptions: 1,
    stale_reads: 1,
};
/// For a thread that runs long after the others, and has seen little of what they did.
const STALE: Bounds = Bounds {
    preemptions: 0,
    stale_reads: 4,
};

#[track_caller]
fn assert_sometimes_reused(outcomes: &[Outcome], old: Block) {
    let reused = outcomes.iter().any(|outcome| outcome.reused(old));
    assert!(reused, "no execution reused {old:?}");
}

#[track_caller]
fn assert_refusals(outcomes: &[Outcome], expected: &[usize]) {
    let mut seen: Vec<_> = outcomes.iter().map(Outcome::refusals).collect();
    seen.sort_unstable();
    seen.dedup();
    assert_eq!(seen, expected, "the numbers of refusals in an execution");
}
