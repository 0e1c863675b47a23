//! A quick look for free runs that fit well, in a part of the bitmap and with no lock.

use super::{FreeRuns, PageRequest, Pages, Run};
use crate::layout::{Page, bits};
use crate::platform::Platform;
use crate::platform::deal::{Deal, Want};
use crate::platform::team::{Team, Warp};

/// What a look covers, and what the lane accepts.
#[derive(Clone, Copy)]
pub struct Look {
    /// It is at a random place below this page.
    pub end: u32,
    /// The most words of the bitmap that each lane reads.
    pub words: u32,
    /// The team's earlier looks.
    pub nth: u32,
    /// Whether a claim may lie in the middle of a long run.
    pub may_split: bool,
    pub want: Want,
    /// The most pages that may be left of the run.
    pub tolerance: u32,
}

impl<P: Platform> Pages<P> {
    /// Claims a run for each lane that is dealt one, if nobody else does first. Each lane offers
    /// the runs of a share of the bitmap.
    ///
    /// Also returns the tolerance that would have got the lane a run, or `NO_FIT`.
    #[inline(never)]
    pub(super) fn claim_good_fit(
        self,
        team: Warp<P>,
        look: Look,
        request: PageRequest,
    ) -> (Run, u32) {
        let (lanes, words) = (team.lanes().count(), look.end.div_ceil(64));
        let share = self.0.small_quotient(words + lanes - 1, lanes);
        let share = share.min(look.words);
        let random =
            bits::scatter(self.0.seed()) ^ look.nth << 20 ^ look.end ^ self.0.launch_id() << 8;
        let window = team.shuffle(bits::within(bits::scatter(random), words), team.leader());
        let first = window + share * team.rank(team.lanes());
        let first = 64 * if first < words { first } else { first - words };
        let mut pages = first.min(look.end)..(first + 64 * share).min(look.end);
        if share * team.rank(team.lanes()) >= words {
            pages = 0..0;
        }

        let enough = 2 * team.max(request.most + look.want.slack) + 64;
        let is_within_run = pages.start != 0 && !self.is_taken(Page(pages.start - 1));
        // A run that was cut short comes again as one that starts at its end.
        let mut last_end = if is_within_run { pages.start } else { u32::MAX };
        let runs = FreeRuns::new(|index| self.taken_bits(index), pages, enough).map(|run| {
            let is_rest = core::mem::replace(&mut last_end, run.end) == run.start;
            if is_rest && !look.may_split {
                0..0
            } else {
                run
            }
        });
        let mut deal = Deal::new(look.want, self.origin(), look.tolerance);
        deal.offer_all(team, runs, 0);
        match deal.place {
            Some(first) => (self.claim_at(first, request), 0),
            None => (Run::NONE, deal.least_declined),
        }
    }
}
