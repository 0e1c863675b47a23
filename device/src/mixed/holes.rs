//! Filling the holes of a mixed page.

use core::sync::atomic::Ordering::AcqRel;

use super::{Extent, Mixed};
use crate::layout::Page;
use crate::pages::{PageRequest, Pages, Run};
use crate::platform::Platform;
use crate::platform::deal::{Deal, Want};
use crate::platform::team::{Team, Warp};
use crate::policy::{self, CLASS_PAGES};
use crate::slabs::Slabs;
use crate::summary::{Fit, Key, Sweep, Visit};

/// The room that follows a page: free pages, and then the first hole of a mixed one.
struct Beyond {
    free_pages: u32,
    grains: u32,
    /// That mixed page, which the team has locked.
    locked: Option<Page>,
    /// Whether there may be more than was counted.
    is_cut: bool,
}

impl Beyond {
    const NONE: Self = Self {
        free_pages: 0,
        grains: 0,
        locked: None,
        is_cut: false,
    };
}

impl<P: Platform> Mixed<P> {
    /// Makes some `visits` to the sweep's pages, and gives each lane that it can a block in a hole
    /// there. It looks for the longest want among the lanes that `may_lead` it.
    #[inline(always)]
    pub fn search(
        self,
        team: Warp<P>,
        sweep: &mut Sweep,
        mut want: Want,
        may_lead: bool,
        fit: Fit,
        visits: u32,
    ) -> Extent {
        let mut block = Extent::NONE;
        for _ in 0..visits {
            let key = Key(team.max(sweep.key_for(want.only_if(may_lead)).0));
            let is_crowded = sweep.collisions_in_a_row() >= policy::CROWDED_COLLISIONS;
            if key == Key::NONE || sweep.has_lapped(key) {
                break;
            }
            let is_choosy = fit == Fit::Snug && Key::of(want.length + want.slack + 1) < key;
            let tolerance = if is_choosy {
                policy::hole_tolerance(want.length)
            } else {
                u32::MAX
            };
            let has_leaf = sweep.step(team, self.holes(), key, fit, |leaf| {
                let (visit, found) = self.fill(team, Page(leaf), want, tolerance, None);
                if found.grains != 0 {
                    (block, want) = (found, Want::NOTHING);
                }
                visit
            });
            if !has_leaf || is_crowded {
                break;
            }
        }
        block
    }

    /// Lengthens the caller's block to `grains`, if the room after it is free and nobody is
    /// searching there.
    #[inline(never)]
    pub fn grow(self, block: Extent, grains: u32) -> bool {
        let geometry = self.geometry();
        let last = Extent {
            start: block.start + block.grains - 1,
            ..block
        }
        .rebased(geometry);
        if !self.holes().try_lock(last.page.0) {
            return false;
        }
        let want = Want {
            length: grains - block.grains,
            slack: 0,
        };
        let (_, more) = self.fill(
            Warp::alone(self.0),
            last.page,
            want,
            u32::MAX,
            Some(last.start + 1),
        );
        self.holes().unlock(last.page.0);
        more.grains != 0
    }

    /// Deals out the holes of a locked page, or only the one just `after` a block that grows.
    #[inline(always)]
    fn fill(
        self,
        team: Warp<P>,
        page: Page,
        want: Want,
        tolerance: u32,
        after: Option<u32>,
    ) -> (Visit, Extent) {
        let page_grains = self.geometry().page_grains();
        let free = if after.is_none() {
            self.free_in(team, page)
        } else {
            Some(page_grains)
        };
        let Some(free) = free else {
            return (
                Visit {
                    left: Key::NONE,
                    next: Some(page.0 + 1),
                },
                Extent::NONE,
            );
        };
        let mut deal = Deal::new(want, self.origin_of(page), tolerance);
        let mut last = match after {
            Some(end) => end..end + self.free_grains(team, page, end, want.length),
            // Only the hole that goes on past the page could be long enough.
            None if !team.any(want.length.wrapping_sub(1) < free) => {
                deal.longest_left = free;
                team.by_leader(|| self.last_hole(page))..page_grains
            }
            None => self
                .deal_holes(team, page, &mut deal)
                .map_or(0..0, |open| open..page_grains),
        };
        // Whether the lanes' `longest_left` will cover every hole.
        let mut is_measured = last.start == page_grains;
        let (mut beyond, mut is_blocked) = (Beyond::NONE, false);
        let longest = team.max(deal.wanted().length + deal.wanted().slack);
        if longest != 0 && (after.is_some() || !is_measured) {
            if last.end == page_grains {
                match self.look_beyond(team, page, longest) {
                    Some(room) => beyond = room,
                    None => is_blocked = true,
                }
                last.end += beyond.grains;
                is_measured = !is_blocked && !beyond.is_cut;
            }
            if beyond.grains != 0 || after.is_some() {
                deal.offer(team, last);
            }
        }

        let end = deal.end(team);
        let mut visit = Visit {
            left: Key::UNKNOWN,
            next: Some(page.0 + 1).filter(|_| !is_blocked),
        };
        if is_measured {
            visit.left = Key::of(team.max(deal.longest_left));
        }
        let reached = self.geometry().pages_in(end.saturating_sub(1));
        let new = self.claim_after(team, page, reached.min(beyond.free_pages));
        let mut block = Extent::NONE;
        if let Some(start) = deal.place {
            block = Extent {
                page,
                start,
                grains: want.length,
            };
        }
        if new.pages < reached.min(beyond.free_pages) {
            visit = Visit::BLOCKED;
            if block.start + block.grains > page_grains {
                block = Extent::NONE;
            }
        }
        if end != 0 {
            // Pairs with the fence before each free that cleared cells, whichever lane loaded them.
            self.0.fence(AcqRel);
            team.sync();
            self.occupy(team, block, after.is_none(), new);
            team.sync();
        }
        if team.lane() == team.leader() {
            if reached.min(beyond.free_pages) != 0 {
                Pages(self.0).end_claim(new.pages);
            }
            if let Some(last) = beyond.locked {
                self.holes().unlock(last.0);
            }
        }
        (visit, block)
    }

    /// The number of a page's first grain in the address space, which alignments count from.
    #[inline(always)]
    pub fn origin_of(self, page: Page) -> u32 {
        (Pages(self.0).origin().wrapping_add(page.0)).wrapping_mul(self.geometry().page_grains())
    }

    /// The free grains of a locked page, if it is mixed. A free that has yet to count its grains
    /// will also raise the page's hint.
    #[inline(always)]
    fn free_in(self, team: Warp<P>, page: Page) -> Option<u32> {
        let used = team.by_leader(|| match Slabs(self.0).acquire_entry(page) {
            entry if entry.is_mixed() => entry.used(),
            _ => u32::MAX,
        });
        team.sync();
        (used != u32::MAX).then(|| self.geometry().page_grains().saturating_sub(used))
    }

    /// `None` if another team has the page in which the room ends. That page's first hole is
    /// followed for about `enough` grains.
    #[inline(always)]
    fn look_beyond(self, team: Warp<P>, page: Page, enough: u32) -> Option<Beyond> {
        let geometry = self.geometry();
        let free_pages = team.by_leader(|| {
            Pages(self.0)
                .free_from(page.0 + 1, CLASS_PAGES)
                .min(CLASS_PAGES)
        });
        let last = Page(page.0 + 1 + free_pages);
        let mut beyond = Beyond {
            free_pages,
            grains: free_pages * geometry.page_grains(),
            ..Beyond::NONE
        };
        let starts_free =
            || Slabs(self.0).entry(last).is_mixed() & (self.cells(last, 0).used() & 1 == 0);
        if last.0 < geometry.pages && team.by_leader(|| starts_free().into()) != 0 {
            if team.by_leader(|| self.holes().try_lock(last.0).into()) == 0 {
                return None;
            }
            beyond.locked = Some(last);
            if self.free_in(team, last).is_some() {
                // Short of the whole page, which a block would have to take out of the mixed ones.
                let grains = self.free_grains(team, last, 0, enough);
                beyond.grains += grains.min(geometry.page_grains() - 1);
                beyond.is_cut = (enough..geometry.page_grains()).contains(&grains);
            }
        }
        Some(beyond)
    }

    /// Claims all of the `pages` after `page`, or none. Unless they are zero, the leader must end
    /// the claim.
    #[inline(always)]
    fn claim_after(self, team: Warp<P>, page: Page, pages: u32) -> Run {
        let first = Page(page.0 + 1);
        if pages == 0 {
            return Run::NONE;
        }
        let pages = team.by_leader(|| {
            Pages(self.0).begin_claim(0);
            Pages(self.0)
                .claim_at(first.0, PageRequest::exactly(pages))
                .pages
        });
        Run { first, pages }
    }
}
