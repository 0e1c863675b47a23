//! Filling the holes of a mixed page.

use core::ops::Range;
use core::sync::atomic::Ordering::AcqRel;

use super::{Cells, Extent, Mixed};
use crate::layout::{CELLS_A_WORD, Page, bits};
use crate::pages::{PageRequest, Pages, Run};
use crate::platform::deal::{Deal, LineUp, Want};
use crate::platform::team::{Team, Warp};
use crate::platform::{LaneMask, Platform};
use crate::policy::CLASS_PAGES;
use crate::slabs::Slabs;
use crate::summary::{Key, Sweep, Visit};

/// What one lane loads at a time.
const GRAINS_A_LANE: u32 = 4 * CELLS_A_WORD;

/// The holes of one page, in order. The lanes load its cells side by side, and all get each hole.
struct Holes<P> {
    team: Warp<P>,
    page: Page,
    /// The next grain to look at, and the first that is not loaded.
    grain: u32,
    loaded: u32,
    /// The lane's own unavailable grains, and the lanes whose turn is yet to come.
    own: [u64; 2],
    waiting: LaneMask,
    /// Those of the lane whose turn it is, which end at `turn_end`.
    current: [u64; 2],
    turn_end: u32,
}

impl<P: Platform> Holes<P> {
    #[inline(always)]
    fn new(team: Warp<P>, page: Page, from: u32) -> Self {
        let loaded = from - from % GRAINS_A_LANE;
        Self {
            team,
            page,
            grain: from,
            loaded,
            own: [0; 2],
            waiting: LaneMask(0),
            current: [0; 2],
            turn_end: loaded,
        }
    }

    #[inline(always)]
    fn page_grains(&self) -> u32 {
        self.team.0.descriptor().geometry.page_grains()
    }

    #[inline(always)]
    fn next_turn(&mut self) {
        let team = self.team;
        if self.waiting.is_empty() {
            let first = self.loaded + team.rank(team.lanes()) * GRAINS_A_LANE;
            let mut words = [Cells(0); 5];
            if first < self.page_grains() {
                words = [0, 1, 2, 3, 4]
                    .map(|at| Mixed(team.0).cells(self.page, first + at * CELLS_A_WORD));
            }
            let half = |at: usize| u64::from(words[at].unavailable(words[at + 1]));
            self.own = [half(1) << 32 | half(0), half(3) << 32 | half(2)];
            self.loaded += team.lanes().count() * GRAINS_A_LANE;
            self.waiting = team.lanes();
        }
        let lane = self.waiting.lowest();
        self.current = self.own.map(|bits| team.shuffle_wide(bits, lane));
        self.waiting = self.waiting.above(lane);
        self.turn_end += GRAINS_A_LANE;
    }

    /// Moves past the grains whose bits are like `pattern`'s, until about `stop`.
    #[inline(always)]
    fn skip(&mut self, pattern: u64, stop: u32) {
        while self.grain < stop.min(self.page_grains()) {
            if self.grain >= self.turn_end {
                self.next_turn();
            }
            let word = if self.grain & 64 == 0 {
                self.current[0]
            } else {
                self.current[1]
            };
            let different = (word ^ pattern) >> (self.grain % 64);
            if different != 0 {
                self.grain += bits::lowest(different);
                break;
            }
            self.grain = (self.grain | 63) + 1;
        }
        self.grain = self.grain.min(self.page_grains());
    }

    /// The next hole, followed for about `enough` grains. It is empty at the page's end.
    #[inline(always)]
    fn next(&mut self, enough: u32) -> Range<u32> {
        let mut start = 0;
        // One copy of `skip` serves both ends.
        for is_start in [true, false] {
            start = self.grain;
            let (pattern, stop) = if is_start {
                (u64::MAX, u32::MAX)
            } else {
                (0, start + enough)
            };
            self.skip(pattern, stop);
        }
        start..self.grain
    }
}

/// The room that follows a page: free pages, and then the first hole of a mixed one.
struct Beyond {
    free_pages: u32,
    grains: u32,
    /// That mixed page, which the team has locked.
    locked: Option<Page>,
}

impl<P: Platform> Mixed<P> {
    /// Visits the sweep's next page, and gives each lane that it can a block in a hole there.
    ///
    /// It loads the page's cells once, and for a hole at its end those of one more page.
    #[inline(never)]
    pub fn search(self, team: Warp<P>, sweep: &mut Sweep, key: Key, want: Want) -> Extent {
        let mut block = Extent::NONE;
        sweep.step(team, self.holes(), key, |leaf| {
            let visit;
            (visit, block) = self.fill(team, Page(leaf), want, None);
            visit
        });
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
        .split(geometry)
        .0;
        if !self.holes().try_lock(last.page.0) {
            return false;
        }
        let want = Want {
            length: grains - block.grains,
            slack: 0,
        };
        let (_, more) = self.fill(Warp::alone(self.0), last.page, want, Some(last.start + 1));
        self.holes().unlock(last.page.0);
        more.grains != 0
    }

    /// Deals out the holes of a locked page, or only the one just `after` a block that grows.
    #[inline(never)]
    fn fill(self, team: Warp<P>, page: Page, want: Want, after: Option<u32>) -> (Visit, Extent) {
        let page_grains = self.geometry().page_grains();
        if after.is_none() && !self.is_mixed(team, page) {
            return (
                Visit {
                    left: Key::NONE,
                    next: Some(page.0 + 1),
                },
                Extent::NONE,
            );
        }
        let line_up = LineUp::of(
            team,
            if want.length == 0 {
                0
            } else {
                want.length + want.slack
            },
        );
        let mut deal = Deal::new(want, line_up, self.origin_of(page));
        let mut holes = Holes::new(team, page, after.unwrap_or(0));
        let mut beyond = Beyond {
            free_pages: 0,
            grains: 0,
            locked: None,
        };
        let mut visit = Visit {
            left: Key::UNKNOWN,
            next: Some(page.0 + 1),
        };
        loop {
            let mut hole = holes.next(line_up.total);
            if after.map_or(hole.is_empty(), |end| hole.start != end) {
                visit.left = Key::of(deal.longest_left);
                break;
            }
            if hole.end == page_grains && hole.end - hole.start < line_up.total {
                match self.look_beyond(team, page) {
                    Some(room) => beyond = room,
                    None => visit = Visit::BLOCKED,
                }
                hole.end += beyond.grains;
            }
            let is_last = hole.end >= page_grains;
            deal.offer(team, hole);
            if after.is_some() || visit.next.is_none() || !team.any(deal.is_waiting()) {
                break;
            }
            if is_last {
                visit.left = Key::of(deal.longest_left);
                break;
            }
        }

        let reached = self.geometry().pages_in(deal.end.saturating_sub(1));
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
        if deal.end != 0 {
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

    #[inline(always)]
    fn is_mixed(self, team: Warp<P>, page: Page) -> bool {
        let is_mixed = team.by_leader(|| Slabs(self.0).acquire_entry(page).is_mixed().into());
        team.sync();
        is_mixed != 0
    }

    /// `None` if another team has the page in which the room ends.
    #[inline(always)]
    fn look_beyond(self, team: Warp<P>, page: Page) -> Option<Beyond> {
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
            locked: None,
        };
        let starts_free =
            || Slabs(self.0).entry(last).is_mixed() & (self.cells(last, 0).used() & 1 == 0);
        if last.0 < geometry.pages && team.by_leader(|| starts_free().into()) != 0 {
            if team.by_leader(|| self.holes().try_lock(last.0).into()) == 0 {
                return None;
            }
            beyond.locked = Some(last);
            if self.is_mixed(team, last) {
                // Short of the whole page, which a block would have to take out of the mixed ones.
                let hole = Holes::new(team, last, 0).next(geometry.page_grains());
                beyond.grains += if hole.start == 0 {
                    hole.end.min(geometry.page_grains() - 1)
                } else {
                    0
                };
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
