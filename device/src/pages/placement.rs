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
use crate::platform::deal::{LineUp, Want};
use crate::platform::team::{Team, Warp};
use crate::policy::{self, ROVER_TURNS};
use crate::summary::Sweep;

/// What a team remembers between its tries.
#[derive(Clone, Copy)]
pub struct Placement {
    pub sweep: Sweep,
    looks: u32,
    rover_turns: u32,
}

impl Placement {
    pub const NEW: Self = Self {
        sweep: Sweep::NEW,
        looks: 0,
        rover_turns: 0,
    };
}

impl<P: Platform> Pages<P> {
    /// Whether the rover, at `place`, has left many free pages behind.
    #[inline(always)]
    fn is_untidy(self, stats: PageStats, place: u32) -> bool {
        let pages = self.geometry().pages;
        place.min(pages).saturating_sub(stats.used) > policy::most_left_behind(pages)
    }

    /// Begins a claim, which the leader must end, and makes one try at a run for each lane. The
    /// lanes claim side by side, after one add to the rover. `stats` are the leader's.
    #[inline(always)]
    pub fn claim(
        self,
        team: Warp<P>,
        placement: &mut Placement,
        stats: PageStats,
        request: PageRequest,
        slack: u32,
    ) -> Run {
        let (pages, want) = (
            self.geometry().pages,
            Want {
                length: request.most,
                slack,
            },
        );
        let line_up = LineUp::of(team, want.aligned(want.length, 0));
        let may_look = placement.looks < policy::BEST_FIT_LOOKS;
        let mut is_roving = false;
        let place = team.by_leader(|| {
            let place = self.rewind(stats, stats.is_aged(pages)).place();
            let is_tidying = may_look && self.is_untidy(stats, place);
            is_roving = !is_tidying && placement.rover_turns < ROVER_TURNS && place < pages;
            self.begin_claim(if is_roving { line_up.total } else { 0 })
                .place()
        });
        // Puts the lanes' claims after the leader's beginning.
        team.sync();
        if team.any(is_roving) {
            placement.rover_turns += 1;
            return self.claim_at(want.aligned(place + line_up.offset, self.origin()), request);
        }
        if !may_look {
            return self.search(team, &mut placement.sweep, request, slack);
        }
        let look = Look {
            end: place.min(pages),
            misses: placement.looks,
            may_split: false,
        };
        let (run, has_choice) = self.claim_best_fit(team, look, request, slack);
        placement.looks = if team.any(has_choice) {
            placement.looks + 1
        } else {
            u32::MAX
        };
        run
    }

    /// Begins a claim, which the caller must end, and makes a few tries at a run for new slabs.
    #[inline(always)]
    pub fn claim_for_batch(self, stats: PageStats, request: PageRequest) -> Run {
        let pages = self.geometry().pages;
        let is_aged = stats.is_aged(pages);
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
        let (mut run, mut misses) = (Run::NONE, 0);
        while run.pages == 0 && misses < policy::BATCH_LOOKS {
            let look = Look {
                end,
                misses,
                may_split: true,
            };
            (run, misses) = (
                self.claim_best_fit(Warp::alone(self.0), look, request, 0).0,
                misses + 1,
            );
        }
        if run.pages == 0 {
            self.claim_at(self.rove(request.most).place(), request)
        } else {
            run
        }
    }
}
