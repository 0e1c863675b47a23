//! One warp: which lanes wait for which, and the results of warp operations.

use std::fmt::Write;
use std::panic::Location;

pub(crate) const LANES: usize = 32;

pub(crate) type Site = &'static Location<'static>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Ballot,
    Match,
    Shuffle,
    Max,
    Sum,
    Sync,
}

/// A lane's part in a warp operation.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub operation: Operation,
    pub mask: u32,
    pub value: u32,
    pub from: u32,
}

/// A live lane is in exactly one of the four masks.
pub(crate) struct Warp {
    pub first_thread: u64,
    pub running: u32,
    /// Paused or stalled.
    pub asleep: u32,
    /// In `active_lanes`, until its group is chosen.
    pub gathering: u32,
    /// In a warp operation.
    waiting: u32,
    arrivals: [Arrival; LANES],
    /// Where each lane last gave way.
    pub sites: [Site; LANES],
    pub results: [u32; LANES],
}

pub(crate) fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = mask.trailing_zeros() as usize;
        mask &= mask.checked_sub(1)?;
        Some(lane)
    })
}

fn select(mask: u32, keep: impl Fn(usize) -> bool) -> u32 {
    lanes_of(mask).fold(0, |kept, lane| kept | u32::from(keep(lane)) << lane)
}

impl Warp {
    pub fn new(first_thread: u64, running: u32) -> Self {
        let idle = Arrival {
            operation: Operation::Sync,
            mask: 0,
            value: 0,
            from: 0,
        };
        Self {
            first_thread,
            running,
            asleep: 0,
            gathering: 0,
            waiting: 0,
            arrivals: [idle; LANES],
            sites: [Location::caller(); LANES],
            results: [0; LANES],
        }
    }

    pub fn live(&self) -> u32 {
        self.running | self.asleep | self.gathering | self.waiting
    }

    pub fn is_deadlocked(&self) -> bool {
        self.waiting != 0 && self.waiting == self.live()
    }

    /// Returns whether this lane completed the operation; if so its whole mask runs again.
    ///
    /// As in PTX, lanes meet by operation and mask, wherever in the code they are.
    pub fn arrive(&mut self, lane: usize, arrival: Arrival) -> bool {
        let Arrival {
            operation, mask, ..
        } = arrival;
        self.arrivals[lane] = arrival;
        self.running &= !(1 << lane);
        self.waiting |= 1 << lane;
        let arrivals = &self.arrivals;
        let agrees =
            |other: usize| (arrivals[other].operation, arrivals[other].mask) == (operation, mask);
        if mask & !self.waiting != 0 || !lanes_of(mask).all(agrees) {
            return false;
        }
        let values = lanes_of(mask).map(|other| arrivals[other].value);
        let common = match operation {
            Operation::Max => values.max().unwrap_or(0),
            Operation::Sum => values.sum(),
            _ => select(mask, |other| arrivals[other].value != 0),
        };
        for member in lanes_of(mask) {
            let own = arrivals[member];
            self.results[member] = match operation {
                Operation::Ballot | Operation::Max | Operation::Sum => common,
                Operation::Match => select(mask, |other| arrivals[other].value == own.value),
                Operation::Shuffle => arrivals[own.from as usize].value,
                Operation::Sync => 0,
            };
        }
        self.waiting &= !mask;
        self.running |= mask;
        true
    }

    /// The lanes of `mask` that are at the same call as its first.
    pub fn together(&self, mask: u32) -> u32 {
        let first = self.sites[mask.trailing_zeros() as usize];
        select(mask, |lane| {
            std::ptr::eq(self.sites[lane], first) || self.sites[lane] == first
        })
    }

    /// One line for each set of lanes that is doing the same thing.
    pub fn describe(&self) -> String {
        let mut text = format!("the warp of thread {}:\n", self.first_thread);
        let states: Vec<String> = (0..LANES).map(|lane| self.state_of(lane)).collect();
        for (lane, state) in states.iter().enumerate() {
            let alike = select(u32::MAX, |other| states[other] == *state);
            if alike.trailing_zeros() as usize == lane {
                let _ = writeln!(text, "  lanes {alike:#010x} {state}");
            }
        }
        text
    }

    fn state_of(&self, lane: usize) -> String {
        let (
            Arrival {
                operation, mask, ..
            },
            site,
        ) = (self.arrivals[lane], self.sites[lane]);
        if self.waiting >> lane & 1 == 1 {
            format!("wait in {operation:?} for {mask:#010x} at {site}")
        } else if self.live() >> lane & 1 == 1 {
            format!("are at {site}")
        } else {
            "have ended or never ran".into()
        }
    }
}
