//! The search for a free run that misses none.

use core::ops::Range;

use super::{FreeRuns, PageRequest, Pages, Run};
use crate::layout::{Tree, bits};
use crate::platform::Platform;
use crate::platform::deal::{Deal, Want};
use crate::platform::team::{Team, Warp};
use crate::policy::{FORGOTTEN_WORDS, LONG_RUN_PAGES};
use crate::summary::{Fit, Key, Summary, Sweep, Visit};

impl<P: Platform> Pages<P> {
    /// The number of the heap's first page in the address space, which alignments count from.
    #[inline(always)]
    pub fn origin(self) -> u32 {
        let descriptor = self.0.descriptor();
        (descriptor.first_page >> descriptor.geometry.page_shift) as u32
    }

    /// Visits the sweep's next leaf, and claims a run there for each lane that it can. `None` if it
    /// began no claim.
    ///
    /// `slack` is one less than the lane's alignment. A lane may ask for more than the least only
    /// if no other asks for any.
    #[inline(never)]
    pub(super) fn search(
        self,
        team: Warp<P>,
        sweep: &mut Sweep,
        request: PageRequest,
        slack: u32,
    ) -> Option<Run> {
        let (want, mut run) = (
            Want {
                length: request.least,
                slack,
            },
            None,
        );
        let key = Key(team.max(sweep.key_for(want).0));
        sweep.step(
            team,
            Summary::of(self.0, Tree::Runs),
            key,
            Fit::Any,
            |leaf| {
                let (visit, place) = self.deal_runs(team, leaf, want);
                if !team.any(place.is_some()) {
                    if visit.left == Key::NONE {
                        self.forget_full_words(team, leaf + 1);
                    }
                    return visit;
                }
                if team.lane() == team.leader() {
                    self.begin_claim(0);
                }
                // Puts the lanes' claims after the leader's beginning.
                team.sync();
                let own = place.map_or(Run::NONE, |first| self.claim_at(first, request));
                run = Some(own);
                // Other claims take no lock.
                let has_lost = place.is_some() & (own.pages == 0);
                if team.any(has_lost) {
                    Visit::BLOCKED
                } else {
                    visit
                }
            },
        );
        run
    }

    /// Lowers the hints of the words from `first` on, as far as each lane finds its own to be full.
    /// Claims leave hints as they are, so a lap would otherwise take a turn for each word of a heap
    /// that has just been filled.
    #[inline(never)]
    fn forget_full_words(self, team: Warp<P>, first: u32) {
        let (summary, lanes) = (Summary::of(self.0, Tree::Runs), team.lanes());
        let end = (first + FORGOTTEN_WORDS * lanes.count()).min(self.geometry().bitmap_words());
        let is_full = |leaf| self.taken_bits(leaf) == u64::MAX;
        let mut leaf = first + team.rank(lanes);
        while leaf < end && is_full(leaf) && summary.admits(leaf, Key::ANY) {
            if let Some(held) = summary.lock_to_lower(leaf) {
                let left = if is_full(leaf) {
                    Key::NONE
                } else {
                    Key::UNKNOWN
                };
                summary.lower(leaf, held, left);
            }
            leaf += lanes.count();
        }
    }

    /// The first free run from `page` on that touches a word of the bitmap, followed for about
    /// `enough` pages each way. It is empty and past the word if there is none.
    #[inline(always)]
    fn next_run(self, leaf: u32, page: u32, enough: u32) -> Range<u32> {
        let end = 64 * (leaf + 1);
        match FreeRuns::new(|index| self.taken_bits(index), page..end, enough).next() {
            Some(run) if run.start == 64 * leaf => {
                run.start - self.free_before(leaf, enough)..run.end
            }
            run => run.unwrap_or(end..end),
        }
    }

    /// Deals out the free runs that touch a word of the bitmap. It follows none much further than
    /// the team can use, so its loads grow with the requests and not with the heap.
    #[inline(always)]
    fn deal_runs(self, team: Warp<P>, leaf: u32, want: Want) -> (Visit, Option<u32>) {
        let enough = team.max(want.length + want.slack).max(LONG_RUN_PAGES);
        let mut deal = Deal::new(want, self.origin(), u32::MAX);
        let (mut page, mut is_cut) = (64 * leaf, false);
        while page < 64 * (leaf + 1) {
            let mut run = 0..0;
            if team.lane() == team.leader() {
                run = self.next_run(leaf, page, enough);
            }
            let start = team.shuffle(run.start, team.leader());
            page = team.shuffle(run.end, team.leader());
            is_cut |= page - start >= enough;
            deal.offer(team, start..page);
        }
        let left = if is_cut {
            Key::UNKNOWN
        } else {
            Key::of(team.max(deal.longest_left))
        };
        let next = if team.any(deal.place.is_some()) {
            leaf
        } else {
            page / 64
        };
        (
            Visit {
                left,
                next: Some(next),
            },
            deal.place,
        )
    }

    /// The free pages just before a word of the bitmap, counted up to about `enough`.
    #[inline(always)]
    fn free_before(self, index: u32, enough: u32) -> u32 {
        let mut pages = 0;
        while pages < enough {
            // Four loads in flight cost one round trip.
            let load = |back: u32| {
                index
                    .checked_sub(back + pages / 64)
                    .map_or(u64::MAX, |it| self.taken_bits(it))
            };
            for taken in [1, 2, 3, 4].map(load) {
                if taken != 0 {
                    return pages + 63 - bits::highest(taken);
                }
                pages += 64;
            }
        }
        pages
    }
}
