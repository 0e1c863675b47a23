//! A quick look for the free run that fits best, in a part of the bitmap and with no lock.

use super::{FreeRuns, PageRequest, Pages, Run};
use crate::layout::{Page, bits};
use crate::platform::Platform;
use crate::platform::deal::Want;
use crate::platform::team::{Team, Warp};
use crate::policy;

/// What a look covers, and how exact it is.
#[derive(Clone, Copy)]
pub struct Look {
    /// It is at a random place below this page.
    pub end: u32,
    /// The looks that have come to nothing. Each blurs the ratings, so that rivals part.
    pub misses: u32,
    /// Whether a claim may lie in the middle of a long run.
    pub may_split: bool,
}

impl<P: Platform> Pages<P> {
    /// Claims for each lane the run that suits it best, if nobody else does first. The lanes read
    /// a share of the bitmap each, and show each other the runs that they find. Also tells
    /// whether any run suited the lane.
    #[inline(never)]
    pub(super) fn claim_best_fit(
        self,
        team: Warp<P>,
        look: Look,
        request: PageRequest,
        slack: u32,
    ) -> (Run, bool) {
        let want = Want {
            length: request.least,
            slack,
        };
        let lanes = team.lanes().count();
        let share = self
            .0
            .small_quotient(look.end.min(1 << 19) / 64 + lanes, lanes)
            .min(policy::BEST_FIT_WORDS)
            * 64;
        let mut random = bits::scatter(bits::scatter(self.0.seed()) ^ look.misses << 20 ^ look.end);
        let window = bits::within(
            team.shuffle(random, team.leader()),
            (look.end + 64).saturating_sub(share * lanes),
        );
        let first = (window / 64 * 64 + share * team.rank(team.lanes())).min(look.end);
        let enough = 2 * team.max(request.most + slack) + 64;
        let splits = first != 0 && !look.may_split && !self.is_taken(Page(first - 1));
        let mut runs = FreeRuns::new(
            |index| self.taken_bits(index),
            first..(first + share).min(look.end),
            enough,
        );
        let (mut best, mut best_rating, mut last_end) =
            (0, u32::MAX, if splits { first } else { u32::MAX });
        loop {
            let run = runs.next().unwrap_or(0..0);
            if !team.any(run.end != 0) {
                break;
            }
            // A run that was cut short comes again as one that starts at its end.
            let mut finders =
                team.ballot((run.end != 0) & ((run.start != last_end) | look.may_split));
            last_end = run.end;
            while !finders.is_empty() {
                let [start, end] =
                    [run.start, run.end].map(|page| team.shuffle(page, finders.highest()));
                let start = want.aligned(start, self.origin());
                random = random.wrapping_mul(0x9e37_79b1).wrapping_add(1);
                let rating = rate(
                    request,
                    end.saturating_sub(start).min(enough),
                    look.misses,
                    random,
                );
                if rating < best_rating {
                    (best, best_rating) = (start, rating);
                }
                finders = finders.below(finders.highest());
            }
        }
        let has_choice = (best_rating != u32::MAX) & (request.least != 0);
        (
            if has_choice {
                self.claim_at(best, request)
            } else {
                Run::NONE
            },
            has_choice,
        )
    }
}

/// Lower is better: the least left over, or else the least lacking. `u32::MAX` if it is too short.
#[inline(always)]
fn rate(request: PageRequest, pages: u32, misses: u32, random: u32) -> u32 {
    let misfit = pages.abs_diff(request.most) * if pages < request.most { 8 } else { 1 };
    let blur = bits::within(random, policy::best_fit_blur(request.most, misses));
    if pages < request.least {
        u32::MAX
    } else {
        16 * misfit.min(1 << 24) + blur
    }
}
