//! Blocks in mixed pages: in their holes, or in new ones.

use super::Allocator;
use crate::layout::{GRAIN, Page};
use crate::mixed::{Extent, Mixed};
use crate::pages::{PageRequest, PageStats, Pages, Placement, Run};
use crate::platform::Platform;
use crate::platform::deal::{Deal, Want};
use crate::platform::team::{Team, Warp};
use crate::policy;
use crate::summary::{Fit, Sweep};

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
        may_lead: bool,
        (free_pages, pages): (u32, u32),
        sweep: &mut Sweep,
    ) -> u64 {
        let fit = match policy::must_fit_holes_well(free_pages, pages) {
            true => Fit::Snug,
            false => Fit::Roomy,
        };
        self.address_of(Mixed(self.0).search(team, sweep, want, may_lead, fit))
    }

    /// Whether a team should pass over the holes that there are. New pages are quicker to fill, and
    /// there is no queue for them.
    #[inline(always)]
    pub(super) fn prefers_new_pages(
        self,
        team: Warp<P>,
        want: Want,
        has_idle_holes: bool,
        collisions: u32,
    ) -> bool {
        if has_idle_holes {
            return collisions >= policy::HOPELESS_COLLISIONS;
        }
        collisions >= policy::CROWDED_COLLISIONS || self.is_worth_a_page(team.sum(want.length))
    }

    #[inline(always)]
    fn is_worth_a_page(self, grains: u32) -> bool {
        grains >= self.geometry().page_grains() >> policy::PAGE_WORTHY_SHIFT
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
        let total = team.sum(want.length + want.slack);
        let least = pages_for(team.max(want.length));
        let request = PageRequest {
            least,
            step: 1,
            most: pages_for(total),
        };
        let leads = team.lane() == team.leader();

        // The rest of a page will serve the teams that wait.
        let most_claims = match self.is_worth_a_page(total) {
            true => u32::MAX,
            false => policy::most_small_claims(stats.pages()),
        };
        let own = if leads {
            request
        } else {
            PageRequest::exactly(0)
        };
        let Some(mut run) = pages.claim(team, placement, stats, own, 0, most_claims) else {
            return 0;
        };
        run = Run {
            first: Page(team.shuffle(run.first.0, team.leader())),
            pages: team.shuffle(run.pages, team.leader()),
        };
        // Passes the leader's acquire on.
        team.sync();

        let (mixed, mut block) = (Mixed(self.0), Extent::NONE);
        let mut deal = Deal::new(want, mixed.origin_of(run.first), u32::MAX);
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
            pages: pages_for(deal.end(team)),
        };
        mixed.occupy(team, block, true, used);
        if leads {
            pages.undo_claim(used.end()..run.end(), run.end());
            pages.end_claim(used.pages);
        }
        self.address_of(block)
    }
}
