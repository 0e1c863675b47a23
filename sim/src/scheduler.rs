//! Decides which lane runs next, which lanes are together, and when a launch is stuck.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fastrand::Rng;

use crate::failure::Cause;
use crate::launch::Report;
use crate::schedule::{Hints, Schedule};
use crate::warp::{Arrival, LANES, Site, Warp, lanes_of};

/// A stall lasts up to this power of two of steps: long enough for a slab to be retired and reused.
const LONGEST_STALL_LOG2: u32 = 18;
const LONGEST_PAUSE_STEPS: u64 = 1024;
/// Lanes in `active_lanes` give up on a busy neighbour one step in this many.
const IMPATIENCE_ODDS: u32 = 4096;
const WARPS_DESCRIBED: usize = 8;

/// A resident lane: its warp's index times 32, plus its lane.
pub(crate) type Seat = usize;

/// A method that takes a seat is called by the lane in it, which then gives way.
pub(crate) struct Scheduler {
    schedule: Schedule,
    rng: Rng,
    pub warps: Vec<Warp>,
    ready: Vec<Seat>,
    sleepers: BinaryHeap<Reverse<(u64, Seat)>>,
    /// Counts steps, and jumps ahead when all lanes sleep.
    clock: u64,
    last_progress: u64,
    deadlocked: Option<usize>,
    pub report: Report,
}

impl Scheduler {
    pub fn new(schedule: Schedule, warps: usize) -> Self {
        Self {
            schedule,
            rng: Rng::with_seed(schedule.seed),
            warps: (0..warps).map(|_| Warp::new(0, 0)).collect(),
            // Neither may grow on a lane's stack, where memory comes from the simulated heap.
            ready: Vec::with_capacity(warps * LANES),
            sleepers: BinaryHeap::with_capacity(warps * LANES),
            clock: 0,
            last_progress: 0,
            deadlocked: None,
            report: Report::default(),
        }
    }

    pub fn start_warp(&mut self, warp: usize, first_thread: u64, lanes: u32) {
        self.warps[warp] = Warp::new(first_thread, lanes);
        self.make_ready(warp, lanes);
    }

    /// The lane to resume, or none if all have ended.
    pub fn pick(&mut self) -> Result<Option<Seat>, Cause> {
        if let Some(warp) = self.deadlocked {
            return Err(Cause::Deadlock(self.warps[warp].describe()));
        }
        if self.report.steps - self.last_progress > self.schedule.patience {
            let live = self.warps.iter().filter(|warp| warp.live() != 0);
            return Err(Cause::NoProgress(
                live.take(WARPS_DESCRIBED).map(Warp::describe).collect(),
            ));
        }
        while let Some(&Reverse((time, seat))) = self.sleepers.peek()
            && (time <= self.clock || self.ready.is_empty())
        {
            self.sleepers.pop();
            self.clock = self.clock.max(time);
            let warp = &mut self.warps[seat / LANES];
            warp.asleep &= !bit(seat);
            warp.running |= bit(seat);
            self.ready.push(seat);
        }
        if self.ready.is_empty() {
            return Ok(None);
        }
        let chosen = self.rng.u32(..self.ready.len() as u32);
        let seat = self.ready.swap_remove(chosen as usize);
        self.record(seat as u64);
        Ok(Some(seat))
    }

    /// Folds a choice or an observed value into the digest.
    pub fn record(&mut self, value: u64) {
        let digest = &mut self.report.digest;
        *digest = (digest.rotate_left(5) ^ value)
            .wrapping_add(1)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    /// Comes before each access to shared memory. Returns whether the lane must give way.
    pub fn access(&mut self, seat: Seat, site: Site) -> bool {
        self.step(seat, site);
        if self.one_in(self.schedule.stall_odds) {
            self.report.counts.stalls += 1;
            let scale = self.rng.u32(4..LONGEST_STALL_LOG2);
            let steps = self.rng.u64(1 << scale..2 << scale);
            self.sleep(seat, steps);
            return true;
        }
        if !self.one_in(self.schedule.switch_odds) {
            return false;
        }
        self.ready.push(seat);
        if self.warps[seat / LANES].gathering != 0 && self.one_in(IMPATIENCE_ODDS) {
            self.form_groups(seat / LANES);
        }
        true
    }

    pub fn pause(&mut self, seat: Seat, site: Site) {
        self.step(seat, site);
        self.report.counts.pauses += 1;
        let steps = self.rng.u64(1..LONGEST_PAUSE_STEPS);
        self.sleep(seat, steps);
    }

    pub fn gather(&mut self, seat: Seat, site: Site) {
        self.step(seat, site);
        self.last_progress = self.report.steps;
        let warp = &mut self.warps[seat / LANES];
        warp.running &= !bit(seat);
        warp.gathering |= bit(seat);
        self.settle(seat / LANES);
    }

    pub fn arrive(&mut self, seat: Seat, site: Site, arrival: Arrival) {
        self.step(seat, site);
        let complete = self.warps[seat / LANES].arrive(seat % LANES, arrival);
        if complete {
            self.report.counts.warp_operations += 1;
            self.make_ready(seat / LANES, arrival.mask);
        } else {
            self.settle(seat / LANES);
        }
    }

    pub fn note_progress(&mut self) {
        self.last_progress = self.report.steps;
    }

    pub fn end(&mut self, seat: Seat) {
        self.last_progress = self.report.steps;
        self.warps[seat / LANES].running &= !bit(seat);
        self.settle(seat / LANES);
    }

    pub fn warp_hint(&mut self, seat: Seat) -> u32 {
        match self.schedule.hints {
            Hints::ByWarp => (seat / LANES) as u32,
            Hints::AllAlike => self.schedule.seed as u32,
            Hints::Random => self.rng.u32(..),
        }
    }

    fn step(&mut self, seat: Seat, site: Site) {
        self.warps[seat / LANES].sites[seat % LANES] = site;
        self.report.steps += 1;
        self.clock += 1;
    }

    fn one_in(&mut self, odds: u32) -> bool {
        odds == 1 || (odds != 0 && self.rng.u32(..odds) == 0)
    }

    fn make_ready(&mut self, warp: usize, lanes: u32) {
        self.ready
            .extend(lanes_of(lanes).map(|lane| warp * LANES + lane));
    }

    fn sleep(&mut self, seat: Seat, steps: u64) {
        let warp = &mut self.warps[seat / LANES];
        warp.running &= !bit(seat);
        warp.asleep |= bit(seat);
        self.sleepers.push(Reverse((self.clock + steps, seat)));
        self.settle(seat / LANES);
    }

    /// Once no lane of a warp runs, no more can join a group, and a wait may be hopeless.
    fn settle(&mut self, warp: usize) {
        if self.warps[warp].running == 0 {
            self.form_groups(warp);
            if self.warps[warp].is_deadlocked() {
                self.deadlocked = Some(warp);
            }
        }
    }

    fn form_groups(&mut self, index: usize) {
        while self.warps[index].gathering != 0 {
            let together = self.warps[index].together(self.warps[index].gathering);
            let group = self.split(together);
            let warp = &mut self.warps[index];
            warp.gathering &= !group;
            warp.running |= group;
            lanes_of(group).for_each(|lane| warp.results[lane] = group);
            self.report.counts.groups += 1;
            self.make_ready(index, group);
        }
    }

    /// All of `lanes`, or now and then a part that is not empty.
    fn split(&mut self, lanes: u32) -> u32 {
        if !self.one_in(self.schedule.split_odds) {
            return lanes;
        }
        let part = lanes
            & match self.rng.u32(..3) {
                0 => 1 << self.rng.u32(..32),
                1 => u32::MAX << self.rng.u32(..32),
                _ => self.rng.u32(..),
            };
        if part == 0 { lanes } else { part }
    }
}

fn bit(seat: Seat) -> u32 {
    1 << (seat % LANES)
}
