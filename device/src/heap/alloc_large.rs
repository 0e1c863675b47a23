//! Blocks that are runs of pages.

use super::Allocator;
use crate::pages::{PageRequest, Pages, Placement};
use crate::platform::Platform;
use crate::platform::deal::Want;
use crate::platform::team::{Team, Warp};
use crate::slabs::Slabs;

impl<P: Platform> Allocator<P> {
    /// One try at a run for each lane that wants one.
    #[inline(never)]
    pub(super) fn alloc_large(self, team: Warp<P>, want: Want, placement: &mut Placement) -> u64 {
        let (pages, request) = (Pages(self.0), PageRequest::exactly(want.length));
        let Some(run) = pages.claim(team, placement, request, want.slack, false) else {
            return 0;
        };
        if run.pages != 0 {
            Slabs(self.0).create_large(run);
        }
        let claimed = team.sum(run.pages);
        team.sync();
        if team.lane() == team.leader() {
            pages.end_claim(claimed);
        }
        if run.pages != 0 {
            self.address(run.first, 0)
        } else {
            0
        }
    }
}
