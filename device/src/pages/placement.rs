//! Where a claim looks for its pages, and in what order.
//!
//! 1. Among the free runs that the rover has left behind, if they are many and the pages may be
//!    held for long. That keeps the top of the heap in one piece.
//! 2. At the rover, which is quickest.
//! 3. Among the runs behind it, if that was not tried.
//! 4. In a lap of the whole heap, which misses nothing.

use super::best_fit::Look;
use super::{PageRequest, PageStats, Pages, Rover, Run};
use crate::platform::Platform;
use crate::platform::deal::{NO_FIT, Want, offset_in_line};
use crate::platform::team::{Team, Warp};
use crate::policy;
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
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            sweep: Sweep::new(),
            looks: 0,
            tolerance: 0,
            rover_turns: 0,
            setbacks: 0,
        }
    }

    /// How often another thread was in the way.
    #[inline(always)]
    pub fn collisions(&self) -> u32 {
        self.setbacks + self.sweep.collisions()
    }
}

/// The leader's choice for one try. For the first five it has begun a claim.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Rove,
    /// The same, and each lane that meets a taken page takes more turns by itself.
    Roam,
    Look,
    SnugLook,
    /// A look at a small part, since teams that saw the same runs would choose the same.
    Glance,
    Lap,
    /// Too many claims are under way. A crowd would only get in its own way.
    Wait,
}

const ROUTE_BITS: u32 = 3;

impl<P: Platform> Pages<P> {
    /// Whether the `rover` has left many free pages behind. Claims under way look like such pages,
    /// so some must also have been released.
    #[inline(always)]
    fn is_untidy(self, stats: PageStats, rover: Rover) -> bool {
        let taken = stats.end.saturating_sub(stats.free);
        let behind = rover.place().min(stats.end).saturating_sub(taken);
        behind > stats.pages() / policy::LEFT_BEHIND_PART
            && self.released_since_rewind(stats, rover) != 0
    }

    /// Makes one try at a run for each lane, in a claim that the leader must end. `None` if it began
    /// no claim. A claim `is_small` if the team will leave most of its page to others.
    #[inline(always)]
    pub fn claim(
        self,
        team: Warp<P>,
        placement: &mut Placement,
        request: PageRequest,
        slack: u32,
        is_small: bool,
    ) -> Option<Run> {
        let mut want = Want {
            length: request.most,
            slack,
        };
        let padded = want.aligned(want.length, 0);
        let total = team.sum(padded);
        let choice = team.by_leader(|| {
            let (route, place) = self.choose_route(placement, total, is_small);
            place << ROUTE_BITS | route as u32
        });
        let (place, is) = (choice >> ROUTE_BITS, |route: Route| {
            choice % (1 << ROUTE_BITS) == route as u32
        });
        if is(Route::Wait) {
            placement.setbacks += 1;
            self.0.back_off(placement.setbacks);
            return None;
        }
        if is(Route::Lap) {
            return self.search(team, &mut placement.sweep, request, slack);
        }
        // Puts the lanes' claims after the leader's beginning.
        team.sync();
        if is(Route::Rove) || is(Route::Roam) {
            placement.rover_turns += 1;
            let turns = if is(Route::Roam) {
                policy::LAVISH_TURNS
            } else {
                1
            };
            let offset = offset_in_line(team, padded);
            if is(Route::Rove)
                && !team.any(slack != 0)
                && self.claim_jointly(team, place, padded, total)
            {
                return Some(Run::of(place + offset..place + offset + padded));
            }
            return Some(self.claim_at_rover(place + offset, request, slack, turns).0);
        }

        want.length = request.least;
        let look = Look {
            end: place,
            words: if is(Route::Glance) {
                policy::CROWDED_LOOK_WORDS
            } else {
                policy::LOOK_WORDS
            },
            nth: placement.looks,
            may_split: placement.looks >= policy::WHOLE_RUN_LOOKS || is(Route::Glance),
            want,
            tolerance: match is(Route::SnugLook) {
                true => policy::run_tolerance(want.length, placement.looks, placement.tolerance),
                false => u32::MAX,
            },
        };
        let (run, needed) = self.claim_good_fit(team, look, request);
        placement.looks += 1;
        placement.setbacks += u32::from(team.any((needed == 0) & (run.pages == 0)));
        placement.tolerance = placement.tolerance.max(needed);
        if !team.any(needed != NO_FIT) && !is(Route::Glance) {
            placement.looks = policy::LOOKS;
        }
        Some(run)
    }

    /// Has the leader claim the team's `total` pages, or none, where several lanes would update the
    /// same word of the bitmap [16,384 × 64 KiB: 15% slower].
    #[inline(always)]
    fn claim_jointly(self, team: Warp<P>, first: u32, own: u32, total: u32) -> bool {
        if total > 64 || team.any(own == total) {
            return false;
        }
        let claimed = team.by_leader(|| self.claim_at(first, PageRequest::exactly(total)).pages);
        // Passes the leader's acquire on.
        team.sync();
        claimed != 0
    }

    /// For a team that wants `total` pages. Also returns its place at the rover, or the page below
    /// which it should look.
    #[inline(always)]
    fn choose_route(self, placement: &Placement, total: u32, is_small: bool) -> (Route, u32) {
        let (may_look, may_rove) = (
            placement.looks < policy::LOOKS,
            placement.rover_turns < policy::ROVER_TURNS,
        );
        if !may_look && !may_rove {
            return (Route::Lap, 0);
        }
        let stats = self.stats();
        let rover = self.rewind(stats);
        let place = rover.place();
        let tidies = may_look && !stats.is_lavish() && self.is_untidy(stats, rover);
        let roves = may_rove && place < stats.end && !tidies;
        if !roves && !may_look {
            return (Route::Lap, 0);
        }

        let mut most_claims = stats.free / total.max(1);
        if is_small {
            most_claims = most_claims.min(stats.pages() / policy::SMALL_CLAIMS_PART);
        }
        let crowded = if placement.setbacks < policy::CLAIM_WAITS {
            Route::Wait
        } else {
            Route::Lap
        };
        if stats.rover.claims() > most_claims {
            return (crowded, 0);
        }
        if roves && !is_small {
            let route = if stats.is_lavish() {
                Route::Roam
            } else {
                Route::Rove
            };
            return (route, self.begin_claim(total).place());
        }
        let rover = self.begin_claim(0);
        match () {
            () if rover.claims() > most_claims => {
                self.end_claim(0);
                (crowded, 0)
            }
            () if roves => (Route::Rove, self.rove(total).place()),
            () if rover.claims() >= policy::CROWDED_CLAIMS => {
                (Route::Glance, rover.place().min(stats.end))
            }
            () if policy::must_fit_snugly(stats.room(), stats.pages()) => {
                (Route::SnugLook, rover.place().min(stats.end))
            }
            () => (Route::Look, rover.place().min(stats.end)),
        }
    }

    /// Begins a claim, which the caller must end, and makes a few tries at a run for new slabs.
    #[inline(always)]
    pub fn claim_for_batch(self, stats: PageStats, request: PageRequest) -> Run {
        let rover = self.rewind(stats);
        let place = rover.place();
        let tidies = stats.is_aged() && !stats.is_lavish() && self.is_untidy(stats, rover);
        let roves = place < stats.end && !tidies;
        let rover = self.begin_claim(if roves { request.most } else { 0 });
        let turns = if roves { policy::ROVER_TURNS } else { 0 };
        match self.claim_at_rover(rover.place(), request, 0, turns) {
            (run, _) if run.pages != 0 => run,
            (_, place) => self.search_for_batch(request, place.max(2 * stats.used).min(stats.end)),
        }
    }

    /// Tries the caller's `place`, and then new ones from the rover, since a search could land
    /// ahead of that. Also returns the last place.
    #[inline(always)]
    fn claim_at_rover(
        self,
        mut place: u32,
        request: PageRequest,
        slack: u32,
        mut turns: u32,
    ) -> (Run, u32) {
        let want = Want {
            length: request.most,
            slack,
        };
        let mut run = Run::NONE;
        while turns != 0 && request.least != 0 && place < self.geometry().pages {
            run = self.claim_at(want.aligned(place, self.origin()), request);
            turns = if run.pages != 0 { 0 } else { turns - 1 };
            if turns != 0 {
                place = self.rove(want.aligned(want.length, 0)).place();
            }
        }
        (run, place)
    }

    /// It may miss a run, since other threads wait for it.
    #[inline(never)]
    fn search_for_batch(self, request: PageRequest, end: u32) -> Run {
        let (mut run, mut nth) = (Run::NONE, 0);
        while run.pages == 0 && nth < policy::BATCH_LOOKS {
            let look = Look {
                end,
                words: policy::LOOK_WORDS,
                nth,
                may_split: true,
                want: Want {
                    length: request.least,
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
