//! A heap that grows: its unmapped pages are gaps, which the host fills while kernels run.
//!
//! The team that holds the lock takes a *turn*: it asks the host, reads the answer, and adopts the
//! new pages. A team that is merely low on pages never waits for the answer, which a later turn
//! finds. A team that has none waits, for a bounded time, and so do the teams behind it.

mod adopt;
pub mod channel;
mod state;
mod turn;

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

pub use state::State;

use crate::layout::bits::minus;
use crate::layout::{GRAIN, Geometry, global};
use crate::pages::{self, PageRequest, PageStats, Pages, Run};
use crate::platform::deal::Want;
use crate::platform::team::{Team, Warp};
use crate::platform::{Platform, Update};
use crate::policy;

/// Writes the leading words of an empty growing heap, whose `gaps` are in address order.
pub fn format(geometry: Geometry, gaps: &[Range<u32>], channel: u64, prefix: &mut [u64]) {
    pages::format(geometry, gaps, prefix);
    let tail = gaps.last().filter(|gap| gap.end == geometry.pages);
    prefix[global::TAIL.0 as usize] = tail.map_or(0, |gap| gap.len() as u64);
    prefix[global::CHANNEL.0 as usize] = channel;
    prefix[global::CREDIT.0 as usize] = policy::credit_pages(geometry.page_shift).into();
}

/// How badly a team needs pages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// It has other room to try.
    Ahead,
    /// It has none, unless it takes back what other classes hold.
    Stuck,
    /// It has none at all.
    LastResort,
}

impl Urgency {
    #[inline(always)]
    pub fn of(has_room: bool, can_reclaim: bool) -> Self {
        match (has_room, can_reclaim) {
            (true, _) => Self::Ahead,
            (false, true) => Self::Stuck,
            (false, false) => Self::LastResort,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// The team should go on as it would in a fixed heap.
    Unchanged,
    /// The heap's pages have changed, so the team should look again.
    Changed,
    /// The heap could not grow for the last resort.
    Denied,
}

/// A waiter's next step.
const CHANGED: u32 = 0;
const DENIED: u32 = 1;
const TAKE_TURN: u32 = 2;
const WAIT: u32 = 3;

#[derive(Clone, Copy)]
pub struct Growth<P>(pub P);

impl<P: Platform> Growth<P> {
    #[inline(always)]
    fn geometry(self) -> Geometry {
        self.0.descriptor().geometry
    }

    /// Whether a heap that has so many `pages` has gaps that the host may fill.
    #[inline(always)]
    pub fn is_possible(self, pages: u32) -> bool {
        self.0.descriptor().grows() && pages < self.geometry().pages
    }

    #[inline(always)]
    fn is_short(self, stats: PageStats) -> bool {
        stats.free < policy::low_water(stats.used, self.geometry().page_shift)
    }

    /// Whether pages will soon run out, and there is little idle room to use in their place.
    #[inline(always)]
    pub fn is_low(self, stats: PageStats) -> bool {
        self.is_short(stats) && !stats.has_idle_room()
    }

    /// For a team in search of room in a heap that may grow, whose lanes want so many `pages`, or
    /// `grains` if those are not zero. It has `seen` the heap have so many pages.
    #[inline(always)]
    pub fn for_team(
        self,
        team: Warp<P>,
        seen: u32,
        pages: Want,
        grains: Want,
        urgency: Urgency,
    ) -> Outcome {
        let grains = match grains.length {
            0 if pages.length > policy::SUMMED_RUN_PAGES => 0,
            0 => pages.length * self.geometry().page_grains(),
            grains => grains,
        };
        let run = pages.length + pages.slack;
        self.grow(team, seen, run, grains, urgency)
    }

    /// As [`Pages::claim_for_batch`], in any heap. One that may grow waits for pages, since a
    /// cursor that closed would send its crowd down the slow path. Each try after the first
    /// follows a change in the heap's pages.
    #[inline(always)]
    pub fn claim_for_batch(self, mut stats: PageStats, request: PageRequest) -> Run {
        let (pages, alone) = (Pages(self.0), Warp::alone(self.0));
        let grains = request.most * self.geometry().page_grains();
        let mut asks = self.is_possible(stats.owned()) && self.is_low(stats);
        let mut urgency = Urgency::of(stats.free >= request.most, true);
        loop {
            if asks {
                self.grow(alone, stats.owned(), request.least, grains, urgency);
                stats = pages.stats();
            }
            let (run, seen) = (pages.claim_for_batch(stats, request), stats.owned());
            if run.pages != 0 || !self.is_possible(seen) {
                return run;
            }
            stats = pages.stats();
            (asks, urgency) = (stats.owned() == seen, Urgency::Stuck);
            if asks && !self.is_short(stats) || self.state().denial().is_some() {
                return run;
            }
            pages.end_claim(0);
        }
    }

    /// `seen` is the number of pages that the leader saw the heap have. Each lane wants a `run` of
    /// pages, or zero, and the team grows the heap for the shortest.
    #[inline(never)]
    fn grow(self, team: Warp<P>, seen: u32, run: u32, grains: u32, urgency: Urgency) -> Outcome {
        let leads = team.lane() == team.leader();
        let arrival =
            State(team.shuffle_wide(self.0.load_if(leads, global::GROWTH), team.leader()));
        // The host would most likely say the same again.
        if arrival.denial().is_some() && urgency != Urgency::LastResort {
            return Outcome::Unchanged;
        }
        let is_waiting = urgency != Urgency::Ahead;
        let run = team.min(run.wrapping_sub(1)) + 1;
        let wanted = u64::from(team.sum(grains)) * u64::from(GRAIN);
        let count_as_waiting = |bytes: u64| {
            if is_waiting & leads {
                self.0.post(global::WANTED, Update::Add(bytes));
            }
        };
        count_as_waiting(wanted);
        let (mut step, mut looks) = (WAIT, 0);
        while step >= TAKE_TURN && (is_waiting || looks == 0) {
            step = team.by_leader(|| self.next_step(seen, run, arrival));
            looks += 1;
            if step == TAKE_TURN {
                self.take_turn(team, seen, if is_waiting { run } else { 0 });
            } else if step == WAIT && !self.help_to_clear(team) && is_waiting {
                (0..policy::WAITER_PAUSES).for_each(|_| self.0.back_off(looks));
            }
        }
        count_as_waiting(minus(wanted));
        match step {
            DENIED if urgency == Urgency::LastResort => Outcome::Denied,
            CHANGED => Outcome::Changed,
            _ => Outcome::Unchanged,
        }
    }

    /// A failed try at the lock means that another team is taking its turn.
    #[inline(always)]
    fn next_step(self, seen: u32, run: u32, arrival: State) -> u32 {
        let state = self.state();
        match () {
            () if Pages(self.0).owned() != seen => CHANGED,
            () if state.denies(run, arrival) => DENIED,
            () if !state.is_locked() && self.try_lock() => TAKE_TURN,
            () => WAIT,
        }
    }

    #[inline(always)]
    fn state(self) -> State {
        State(self.0.load(global::GROWTH, Relaxed))
    }

    #[inline(always)]
    fn try_lock(self) -> bool {
        // Acquire pairs with the release in `unlock`.
        let old = self
            .0
            .fetch(global::GROWTH, Update::Or(State::LOCKED), Acquire);
        !State(old).is_locked()
    }
}
