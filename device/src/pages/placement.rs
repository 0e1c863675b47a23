//! Where a claim looks for its pages, and in what order.
//!
//! 1. Among the free runs that the rover has left behind, if they are many and the pages may be
//!    held for long. That keeps the top of the heap in one piece.
//! 2. At the rover, which is quickest.
//! 3. Among the runs behind it, if that was not tried.
//! 4. In a lap of the whole heap, which misses nothing.

use super::best_fit::Look;
use super::{PageRequest, PageStats, Pages, Run};
use crate::platform::Platform;
use crate::platform::deal::{NO_FIT, Want, offset_in_line};
use crate::platform::team::{Team, Warp};
use crate::policy::{self, ROVER_TURNS};
use crate::summary::Sweep;

/// What a team remembers between its tries.
#[derive(Clone, Copy)]
pub struct Placement {
    pub sweep: Sweep,
    looks: u32,
    /// What the lane has learnt that it must accept, at least.
    tolerance: u32,
    rover_turns: u32,
    /// Times that it had to wait, or another thread took the run that it chose.
    setbacks: u32,
}

impl Placement {
    pub const NEW: Self = Self {
        sweep: Sweep::NEW,
        looks: 0,
        tolerance: 0,
        rover_turns: 0,
        setbacks: 0,
    };

    /// How often another thread was in the way.
    #[inline(always)]
    pub fn collisions(&self) -> u32 {
        self.setbacks + self.sweep.collisions()
    }
}

/// In place of the rover's place, for a team that must wait.
const CROWDED: u32 = u32::MAX;

impl<P: Platform> Pages<P> {
    /// Whether the rover, at `place`, has left many free pages behind.
    #[inline(always)]
    fn is_untidy(self, stats: PageStats, place: u32) -> bool {
        let taken = stats.end.saturating_sub(stats.free);
        place.min(stats.end).saturating_sub(taken) > policy::most_left_behind(stats.pages())
    }

    /// Makes one try at a run for each lane, in a claim that the leader must end. The lanes claim
    /// side by side, after one add to the rover. `stats` are the leader's.
    ///
    /// `None`, with no claim begun, if more than `most_claims` are under way, or enough to take
    /// every free page. A crowd would only get in its own way.
    #[inline(always)]
    pub fn claim(
        self,
        team: Warp<P>,
        placement: &mut Placement,
        stats: PageStats,
        request: PageRequest,
        slack: u32,
        mut most_claims: u32,
    ) -> Option<Run> {
        let mut want = Want {
            length: request.most,
            slack,
        };
        let padded = want.aligned(want.length, 0);
        let total = team.sum(padded);
        let may_look = placement.looks < policy::LOOKS;
        let mut is_roving = false;
        let place = team.by_leader(|| {
            let place = self.rewind(stats, stats.is_aged(stats.pages())).place();
            let is_tidying = may_look && self.is_untidy(stats, place);
            is_roving = !is_tidying && placement.rover_turns < ROVER_TURNS && place < stats.end;
            let is_sure = is_roving && most_claims == u32::MAX;
            most_claims = most_claims.min(stats.free * 16 / 4 / total.max(1));
            if stats.rover.claims() > most_claims {
                return CROWDED;
            }
            let rover = self.begin_claim(if is_sure { total } else { 0 });
            if rover.claims() > most_claims && !is_sure {
                self.end_claim(0);
                return CROWDED;
            }
            if is_roving && !is_sure {
                self.rove(total)
            } else {
                rover
            }
            .place()
        });
        if place == CROWDED {
            placement.setbacks += 1;
            self.0.back_off(placement.setbacks);
            return None;
        }
        // Puts the lanes' claims after the leader's beginning.
        team.sync();
        if team.any(is_roving) {
            placement.rover_turns += 1;
            let first = want.aligned(place + offset_in_line(team, padded), self.origin());
            return Some(self.claim_at(first, request));
        }
        if !may_look {
            return Some(self.search(team, &mut placement.sweep, request, slack));
        }
        let [free, pages, end] =
            [stats.free, stats.pages(), stats.end].map(|it| team.shuffle(it, team.leader()));
        if placement.looks >= policy::GREEDY_LOOKS {
            want.length = request.least;
        }
        let look = Look {
            end: place.min(end),
            nth: placement.looks,
            may_split: placement.looks >= policy::WHOLE_RUN_LOOKS || free > pages / 16 * 16,
            want,
            tolerance: policy::run_tolerance(
                want.length,
                free,
                pages,
                placement.looks,
                placement.tolerance,
            ),
        };
        let (run, needed) = self.claim_good_fit(team, look, request);
        placement.looks += 1;
        placement.setbacks += u32::from(team.any((needed == 0) & (run.pages == 0)));
        placement.tolerance = placement.tolerance.max(needed);
        if !team.any((needed != NO_FIT) | (want.length > request.least)) {
            placement.looks = u32::MAX;
        }
        Some(run)
    }

    /// Begins a claim, which the caller must end, and makes a few tries at a run for new slabs.
    #[inline(always)]
    pub fn claim_for_batch(self, stats: PageStats, request: PageRequest) -> Run {
        let (pages, is_aged) = (stats.end, stats.is_aged(stats.pages()));
        let place = self.rewind(stats, is_aged).place();
        let mut turns = if place < pages && !(is_aged && self.is_untidy(stats, place)) {
            ROVER_TURNS
        } else {
            0
        };
        let mut place = self
            .begin_claim(if turns != 0 { request.most } else { 0 })
            .place();
        // One that meets a taken page takes a new turn, since a search could land ahead of the rover.
        while turns != 0 && place < pages {
            let run = self.claim_at(place, request);
            if run.pages != 0 {
                return run;
            }
            turns -= 1;
            if turns != 0 {
                place = self.rove(request.most).place();
            }
        }
        self.search_for_batch(request, place.max(2 * stats.used).min(pages))
    }

    /// It may miss a run, since other threads wait for it.
    #[inline(never)]
    fn search_for_batch(self, request: PageRequest, end: u32) -> Run {
        let (mut run, mut nth) = (Run::NONE, 0);
        while run.pages == 0 && nth < policy::BATCH_LOOKS {
            let is_greedy = nth < policy::GREEDY_LOOKS;
            let look = Look {
                end,
                nth,
                may_split: true,
                want: Want {
                    length: if is_greedy {
                        request.most
                    } else {
                        request.least
                    },
                    slack: 0,
                },
                tolerance: u32::MAX,
            };
            run = self.claim_good_fit(Warp::alone(self.0), look, request).0;
            nth += 1;
        }
        if run.pages == 0 {
            self.claim_at(self.rove(request.most).place(), request)
        } else {
            run
        }
    }
}
