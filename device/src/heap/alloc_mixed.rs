//! Blocks in mixed pages: in their holes, or in new ones.

use super::Allocator;
use crate::layout::{GRAIN, Page};
use crate::mixed::{Extent, Mixed};
use crate::pages::{PageRequest, PageStats, Pages, Placement, Run};
use crate::platform::Platform;
use crate::platform::deal::{Deal, LineUp, Want};
use crate::platform::team::{Team, Warp};
use crate::policy;
use crate::summary::{Key, Sweep};

impl<P: Platform> Allocator<P> {
    #[inline(always)]
    fn address_of(self, block: Extent) -> u64 {
        if block.grains != 0 {
            self.address(block.page, block.start * GRAIN)
        } else {
            0
        }
    }

    #[inline(always)]
    pub(super) fn alloc_in_hole(
        self,
        team: Warp<P>,
        want: Want,
        key: Key,
        sweep: &mut Sweep,
    ) -> u64 {
        self.address_of(Mixed(self.0).search(team, sweep, key, want))
    }

    /// Whether a team should pass over the holes that there are. New pages are quicker to fill, and
    /// there is no queue for them.
    #[inline(always)]
    pub(super) fn prefers_new_pages(
        self,
        team: Warp<P>,
        want: Want,
        has_idle_holes: bool,
        holes: Sweep,
    ) -> bool {
        if has_idle_holes {
            return holes.collisions > policy::MOST_JUMPS;
        }
        holes.collisions >= policy::CROWDED_COLLISIONS
            || self.is_worth_a_page(LineUp::of(team, want.length))
    }

    #[inline(always)]
    fn is_worth_a_page(self, line_up: LineUp) -> bool {
        line_up.total >= self.geometry().page_grains() >> policy::PAGE_WORTHY_SHIFT
    }

    /// Whether a team that wants little may open a page, and if so begins a claim. Only so many
    /// may at once, since the rest of their pages will serve the teams that wait.
    #[inline(always)]
    fn may_open_for_few(self, team: Warp<P>, stats: PageStats) -> bool {
        let (pages, most) = (
            Pages(self.0),
            policy::most_small_claims(self.geometry().pages),
        );
        let may = team.by_leader(|| {
            if stats.rover.claims() > most {
                return 0;
            }
            let may = pages.begin_claim(0).claims() <= most;
            if !may {
                pages.end_claim(0);
            }
            may.into()
        });
        may != 0
    }

    /// One try at a run of pages for all the team's blocks, or for as many as it can. `stats` are
    /// the leader's.
    #[inline(never)]
    pub(super) fn alloc_in_new_pages(
        self,
        team: Warp<P>,
        want: Want,
        stats: PageStats,
        placement: &mut Placement,
    ) -> u64 {
        let (geometry, pages) = (self.geometry(), Pages(self.0));
        let pages_for = |grains: u32| geometry.pages_in(grains + geometry.page_grains() - 1);
        let line_up = LineUp::of(team, want.length + want.slack);
        let least = pages_for(team.max(want.length));
        let request = PageRequest {
            least,
            step: 1,
            most: pages_for(line_up.total),
        };
        let leads = team.lane() == team.leader();

        let is_small = !self.is_worth_a_page(line_up);
        if is_small && !self.may_open_for_few(team, stats) {
            self.0.pause();
            return 0;
        }
        let own = if leads {
            request
        } else {
            PageRequest::exactly(0)
        };
        let mut run = pages.claim(team, placement, stats, own, 0);
        run = Run {
            first: Page(team.shuffle(run.first.0, team.leader())),
            pages: team.shuffle(run.pages, team.leader()),
        };
        // Passes the leader's acquire on.
        team.sync();

        let (mixed, mut block) = (Mixed(self.0), Extent::NONE);
        let mut deal = Deal::new(want, line_up, mixed.origin_of(run.first));
        deal.offer(team, 0..run.pages * geometry.page_grains());
        if let Some(start) = deal.place {
            block = Extent {
                page: run.first,
                start,
                grains: want.length,
            };
        }
        let used = Run {
            first: run.first,
            pages: pages_for(deal.end),
        };
        mixed.occupy(team, block, true, used);
        if leads {
            pages.undo_claim(used.end()..run.end(), run.end());
            pages.end_claim(used.pages);
            if is_small {
                pages.end_claim(0);
            }
        }
        self.address_of(block)
    }
}
