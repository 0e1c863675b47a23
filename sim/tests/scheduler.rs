//! The simulator itself, on kernels that use no heap.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use warpheap_device::internal::{LaneMask, Platform, Update, Word};
use warpheap_sim::{Cause, Failure, Report, Schedule, Shape, Thread};

const COUNTER: Word = Word(0);

/// Returns the report and the counter's last value.
fn run(
    shape: impl Into<Shape>,
    schedule: impl Into<Schedule>,
    kernel: impl Fn(Thread),
) -> Result<(Report, u64), Failure> {
    let words = [Cell::new(0)];
    let report = warpheap_sim::run(
        &words,
        warpheap_sim::SimHeap::new(1 << 20).descriptor(),
        shape.into(),
        schedule.into(),
        &kernel,
    )?;
    Ok((report, words[0].get()))
}

fn count_by_group(thread: Thread) {
    let lanes = thread.active_lanes();
    if thread.lane() == lanes.0.trailing_zeros() {
        thread.fetch(COUNTER, Update::Add(lanes.0.count_ones().into()), Relaxed);
    }
    thread.sync(lanes);
}

#[test]
fn a_seed_replays_and_seeds_differ() {
    let mut digests = BTreeSet::new();
    for seed in 0..20 {
        let first = run(3000, seed, count_by_group).unwrap();
        assert_eq!(first, run(3000, seed, count_by_group).unwrap());
        assert_eq!(first.1, 3000);
        digests.insert(first.0.digest);
    }
    assert_eq!(digests.len(), 20);
}

#[test]
fn warp_operations_give_what_ptx_gives() {
    for seed in 0..20 {
        run(100, seed, |thread| {
            let (lanes, lane) = (thread.active_lanes(), thread.lane());
            assert_eq!(thread.ballot(lanes, lane % 2 == 0).0, lanes.0 & 0x5555_5555);
            let quad = thread.matching(lanes, lane / 4);
            assert_eq!(quad.0, lanes.0 & 0xf << (lane & !3));
            let leader = quad.0.trailing_zeros();
            assert_eq!(thread.shuffle(quad, lane * 7, leader), leader * 7);
            thread.sync(lanes);
        })
        .unwrap();
    }
}

#[test]
fn warps_are_often_whole_and_sometimes_split() {
    let (whole, split) = (Cell::new(0), Cell::new(0));
    for seed in 0..20 {
        run(512, seed, |thread| {
            let tally = if thread.active_lanes().0 == u32::MAX {
                &whole
            } else {
                &split
            };
            tally.set(tally.get() + 1);
        })
        .unwrap();
    }
    assert!(
        whole.get() > split.get() && split.get() > 0,
        "{whole:?} {split:?}"
    );
}

#[test]
fn lanes_at_different_calls_are_never_together() {
    run(64, Schedule::calm(0), |thread| {
        if thread.lane() < 16 {
            assert_eq!(thread.active_lanes().0, 0xffff);
        } else {
            assert_eq!(thread.active_lanes().0, 0xffff_0000);
        }
    })
    .unwrap();
}

#[test]
fn blocks_have_three_dimensions_and_part_warps() {
    let seen = RefCell::new(BTreeSet::new());
    run(
        Shape::new([2, 1, 3], [5, 4, 2]),
        Schedule::calm(0),
        |thread| {
            let id = thread.thread_id();
            let in_block = id.thread[0] + 5 * id.thread[1] + 20 * id.thread[2];
            assert_eq!(
                thread.index() as u32,
                in_block + 40 * (id.block[0] + 2 * id.block[2])
            );
            assert_eq!(thread.lane(), in_block % 32);
            assert_eq!(
                thread.active_lanes().0,
                if in_block < 32 { u32::MAX } else { 0xff }
            );
            seen.borrow_mut().insert((id.block, id.thread));
        },
    )
    .unwrap();
    assert_eq!(seen.borrow().len(), 240);
}

#[test]
fn a_lost_update_shows() {
    let racy = |thread: Thread| thread.store(COUNTER, thread.load(COUNTER, Relaxed) + 1, Relaxed);
    assert!(run(256, 1, racy).unwrap().1 < 256);
}

#[test]
fn a_mask_that_names_an_absent_lane_fails() {
    let failure = run(31, 5, |thread| thread.sync(LaneMask(u32::MAX))).unwrap_err();
    assert!(matches!(failure.cause, Cause::Deadlock(_)));
    assert!(
        failure.to_string().contains("lanes 0x80000000 have ended"),
        "{failure}"
    );
}

#[test]
fn lanes_that_disagree_on_mask_or_operation_fail() {
    let masks =
        |thread: Thread| thread.sync(LaneMask(if thread.lane() == 0 { 0b11 } else { 0b111 }));
    let operations = |thread: Thread| match thread.lane() {
        0 => thread.sync(LaneMask(0b111)),
        _ => drop(thread.ballot(LaneMask(0b111), true)),
    };
    assert!(matches!(
        run(3, 0, masks).unwrap_err().cause,
        Cause::Deadlock(_)
    ));
    assert!(matches!(
        run(3, 0, operations).unwrap_err().cause,
        Cause::Deadlock(_)
    ));
}

#[test]
fn waiting_for_a_block_that_is_not_resident_fails() {
    let kernel = |thread: Thread| {
        if thread.index() == 511 {
            thread.store(COUNTER, 1, Relaxed);
        }
        while thread.load(COUNTER, Relaxed) == 0 {
            thread.pause();
        }
    };
    let schedule = Schedule::calm(0).patience(100_000);
    run(512, schedule.resident_threads(512), kernel).unwrap();
    let failure = run(512, schedule.resident_threads(256), kernel).unwrap_err();
    assert!(matches!(failure.cause, Cause::NoProgress(_)));
}

#[test]
fn a_panic_names_its_thread_and_seed() {
    let failure = run(600, 42, |thread| {
        count_by_group(thread);
        assert!(thread.index() != 555, "unlucky");
    })
    .unwrap_err();
    assert_eq!(failure.seed, 42);
    assert!(
        matches!(&failure.cause, Cause::Panic { thread: 555, message, .. } if message == "unlucky"),
        "{failure}"
    );
}
