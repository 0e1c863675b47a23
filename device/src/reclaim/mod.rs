//! Taking back room that only one class can use: cursors' tickets, and slabs' freed slots.

mod dissolve;

use core::sync::atomic::Ordering::AcqRel;

use crate::cursors::Shard;
use crate::layout::{Class, PAGES_A_SLAB_LEAF, Page, Tree};
use crate::platform::Platform;
use crate::platform::team::{Team, Warp};
use crate::slabs::Slabs;
use crate::summary::{Fit, Key, Summary, Sweep, Visit};

#[derive(Clone, Copy)]
pub struct Reclaim<P>(pub P);

impl<P: Platform> Reclaim<P> {
    /// Drains the cursors of the sweep's next class. The lanes share them out.
    #[inline(never)]
    pub fn drain_cursors(self, team: Warp<P>, sweep: &mut Sweep) {
        sweep.step(
            team,
            Summary::of(self.0, Tree::Cursors),
            Key::ANY,
            Fit::Any,
            |leaf| {
                let (platform, class) = (self.0, Class(leaf));
                let (mut index, mut is_refilling) = (team.rank(team.lanes()), false);
                while index <= platform.descriptor().geometry.shards {
                    is_refilling |= Shard {
                        platform,
                        class,
                        index,
                    }
                    .drain(None);
                    index += team.lanes().count();
                }
                // A refiller may be giving the last batch back.
                let left = if team.any(is_refilling) {
                    Key::ANY
                } else {
                    Key::NONE
                };
                Visit {
                    left,
                    next: Some(leaf + 1),
                }
            },
        );
    }

    /// Dissolves slabs that have a freed slot, under the sweep's next leaf: at most one a lane.
    #[inline(never)]
    pub fn dissolve_slabs(self, team: Warp<P>, sweep: &mut Sweep) {
        sweep.step(
            team,
            Summary::of(self.0, Tree::Slabs),
            Key::ANY,
            Fit::Any,
            |leaf| {
                let end = ((leaf + 1) * PAGES_A_SLAB_LEAF).min(self.0.descriptor().geometry.pages);
                let mut page = leaf * PAGES_A_SLAB_LEAF + team.rank(team.lanes());
                let (mut found, mut has_more) = (None, false);
                while page < end && !has_more {
                    let state = Slabs(self.0).state(Page(page));
                    if state.freed() != 0 && !state.is_large() {
                        has_more |= found.is_some();
                        found = found.or(Some(Page(page)));
                    }
                    page += team.lanes().count();
                }
                team.sync();
                let is_retiring = self.dissolve(team, found);
                // Pairs with the release at the end of each retirement that was seen to be over.
                self.0.fence(AcqRel);
                match (team.any(is_retiring), team.any(has_more)) {
                    (true, _) => Visit::BLOCKED,
                    (_, true) => Visit {
                        left: Key::ANY,
                        next: Some(leaf),
                    },
                    _ => Visit {
                        left: Key::NONE,
                        next: Some(leaf + 1),
                    },
                }
            },
        );
    }
}
