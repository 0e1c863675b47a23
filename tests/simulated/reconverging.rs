//! The feature `reconverge`, with which a call may keep the rest of its warp from running.

use std::cell::Cell;
use std::sync::atomic::Ordering;

use warpheap_device::Options;
use warpheap_device::internal::{Heap, LaneMask, Platform, Update, Word};
use warpheap_sim::{Schedule, SimHeap, Thread};

use crate::forward::forward_the_rest;
use crate::oracle::{Dice, MIB, Shadow, verified_stats};

/// A thread whose team stops any other of its warp in mid-call, until it pauses or returns.
#[derive(Clone, Copy)]
struct Unyielding<'a> {
    thread: Thread<'a>,
    team: &'a Cell<u32>,
    /// The team that has the warp, or zero.
    running: &'a Cell<u32>,
}

impl Unyielding<'_> {
    fn await_turn(self) {
        while ![0, self.team.get()].contains(&self.running.get()) {
            self.thread.pause();
        }
        self.running.set(self.team.get());
    }

    fn give_way(self) {
        if self.running.get() == self.team.get() {
            self.running.set(0);
        }
    }
}

impl Platform for Unyielding<'_> {
    const RECONVERGES: bool = true;

    #[track_caller]
    fn active_lanes(self) -> LaneMask {
        self.team.set(self.thread.active_lanes().0);
        self.running.set(self.team.get());
        LaneMask(self.team.get())
    }

    fn load(self, word: Word, order: Ordering) -> u64 {
        self.await_turn();
        self.thread.load(word, order)
    }

    fn fetch(self, word: Word, update: Update, order: Ordering) -> u64 {
        self.await_turn();
        self.thread.fetch(word, update, order)
    }

    fn pause(self) {
        self.give_way();
        self.thread.pause();
    }

    forward_the_rest!(but for scheduling);
}

#[test]
fn every_wait_lets_the_warps_other_lanes_run() {
    const WARPS: usize = 3;
    for seed in 0..12 {
        let (heap, dice) = (SimHeap::new(MIB / 4), Dice::new(seed));
        let (shadow, warps) = (Shadow::of(&heap), [0; WARPS].map(Cell::new));
        let refused = Cell::new(0);
        heap.launch(32 * WARPS as u32, Schedule::seeded(seed), |thread| {
            let platform = Unyielding {
                thread,
                team: &Cell::new(0),
                running: &warps[thread.index() / 32],
            };
            let mut blocks = [std::ptr::null_mut(); 6];
            for turn in 0..24 {
                let size = [48, 1000, dice.size(15)][turn / 8];
                let block = Heap::new(platform).allocate(size, 16);
                platform.give_way();
                match block.is_null() {
                    true => refused.update(|refused| refused + 1),
                    false => shadow.insert(block, size, 16),
                }
                let old = std::mem::replace(&mut blocks[dice.below(blocks.len())], block);
                if !old.is_null() {
                    shadow.remove(old);
                    // SAFETY: it is live, and this thread's.
                    unsafe { Heap::new(platform).free(old) };
                    platform.give_way();
                }
            }
        });
        assert_ne!(refused.get(), 0, "the heap never filled");
        let live = verified_stats(&heap).live_blocks;
        assert_eq!(live, shadow.blocks().len() as u64);
    }
}

/// How often a lone call pauses on its way to null.
fn pauses_of_a_refusal(heap: &SimHeap) -> u64 {
    let report = heap.launch(1, Schedule::calm(0), |thread| {
        let platform = Unyielding {
            thread,
            team: &Cell::new(0),
            running: &Cell::new(0),
        };
        assert!(Heap::new(platform).allocate(1 << 40, 16).is_null());
    });
    report.counts.pauses
}

#[test]
fn a_refusal_lets_the_warps_other_lanes_run() {
    assert_ne!(pauses_of_a_refusal(&SimHeap::new(MIB)), 0);
}

/// With one pause a lap, a neighbour that is evicting would hardly run.
#[test]
fn emptying_the_quarantine_pauses_after_every_eight_places() {
    const BLOCKS: u32 = 48;
    let heap = SimHeap::with_options(MIB, Options::CHECKED);
    heap.launch(BLOCKS, Schedule::calm(0), |thread| {
        let block = thread.heap().allocate(16, 16);
        // SAFETY: it is live, and this thread's.
        unsafe { thread.heap().free(block) };
    });
    assert!(pauses_of_a_refusal(&heap) > u64::from(BLOCKS / 8));
}
