//! Blocks in mixed pages: in their holes, or in new ones.

use super::Allocator;
use crate::layout::{GRAIN, Page};
use crate::mixed::{Extent, Mixed};
use crate::pages::{PageRequest, Pages, Placement, Run};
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

    /// All that a visit needs is inlined, because each call moves some kilobytes of registers to
    /// the stack and back, and with a whole GPU's stacks that goes through the second-level cache.
    #[inline(never)]
    pub(super) fn alloc_in_hole(
        self,
        team: Warp<P>,
        want: Want,
        may_lead: bool,
        fit: Fit,
        visits: u32,
        sweep: &mut Sweep,
    ) -> u64 {
        self.address_of(Mixed(self.0).search(team, sweep, want, may_lead, fit, visits))
    }

    /// One try at a run of pages for all the team's blocks, or for as many as it can.
    #[inline(never)]
    pub(super) fn alloc_in_new_pages(
        self,
        team: Warp<P>,
        want: Want,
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

        let is_small = total < geometry.page_grains() / policy::WORTHY_PART_OF_A_PAGE;
        let own = if leads {
            request
        } else {
            PageRequest::exactly(0)
        };
        let Some(mut run) = pages.claim(team, placement, own, 0, is_small) else {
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
