//! Reading a mixed page's holes, with the lanes side by side.

use core::ops::Range;

use super::{Cells, Mixed};
use crate::layout::{CELLS_A_WORD, Page, bits};
use crate::platform::Platform;
use crate::platform::deal::Deal;
use crate::platform::team::{Team, Warp};

/// The most that one lane loads at a time.
const SHARE_GRAINS: u32 = 4 * CELLS_A_WORD;

/// The holes that end in one lane's share of a page.
struct Share {
    first: u32,
    grains: u32,
    /// A bit for each grain that no new block may have.
    unavailable: [u64; 2],
    /// Where the next hole starts, which for the first may be in an earlier share.
    start: u32,
    /// Whether the lane also has the hole that reaches the share's end.
    is_last: bool,
}

impl Share {
    /// The first grain from `grain` on whose bit is unlike `pattern`'s, or the share's end.
    #[inline(always)]
    fn edge(&self, grain: u32, pattern: u64) -> u32 {
        let [low, high] = self.unavailable.map(|word| word ^ pattern);
        let ahead = u64::MAX << (grain % 64);
        let (skipped, word) = match (grain < 64, low & ahead) {
            (true, 0) => (64, high),
            (true, low) => (0, low),
            (false, _) => (64, high & ahead),
        };
        (skipped + bits::lowest(word)).max(grain).min(self.grains)
    }
}

impl Iterator for Share {
    type Item = Range<u32>;

    /// The first may be empty.
    #[inline(always)]
    fn next(&mut self) -> Option<Range<u32>> {
        let from = self.start.saturating_sub(self.first);
        let end = self.edge(from, 0);
        if from >= self.grains || end == self.grains && !self.is_last {
            return None;
        }
        let hole = self.start..self.first + end;
        self.start = self.first + self.edge(end, u64::MAX);
        Some(hole)
    }
}

impl<P: Platform> Mixed<P> {
    /// Deals out the holes of a locked page. Returns where the one that reaches the page's end
    /// starts, or `None` if every lane was served before the whole page was read.
    #[inline(always)]
    pub(super) fn deal_holes(self, team: Warp<P>, page: Page, deal: &mut Deal) -> Option<u32> {
        let (page_grains, lanes) = (self.geometry().page_grains(), team.lanes());
        let share_grains = match lanes.count() * CELLS_A_WORD {
            all if all >= page_grains => CELLS_A_WORD,
            all if 2 * all >= page_grains => 2 * CELLS_A_WORD,
            _ => SHARE_GRAINS,
        };
        let (mut loaded, mut open) = (0, 0);
        while loaded < page_grains {
            if !team.any(deal.wanted().length != 0) {
                return None;
            }
            let first = loaded + team.rank(lanes) * share_grains;
            loaded = (loaded + lanes.count() * share_grains).min(page_grains);
            let grains = loaded.saturating_sub(first).min(share_grains);
            let [low, high] = self.unavailable(page, first, grains);

            let used_end = match high {
                0 => bits::highest(low).wrapping_add(1),
                _ => 65 + bits::highest(high),
            };
            let earlier = team.ballot(used_end != 0).below(team.lane());
            let from = if earlier.is_empty() {
                team.lane()
            } else {
                earlier.highest()
            };
            let after_earlier = team.shuffle(first + used_end, from);
            let share = Share {
                first,
                grains,
                unavailable: [low, high],
                start: if earlier.is_empty() {
                    open
                } else {
                    after_earlier
                },
                is_last: first + grains == loaded,
            };
            let last = deal.offer_all(team, share, true);
            open = loaded
                - team.max(if last.end == loaded {
                    last.end - last.start
                } else {
                    0
                });
        }
        Some(open)
    }

    /// A bit for each of up to [`SHARE_GRAINS`] grains that no new block may have. The loads are
    /// in flight together.
    #[inline(always)]
    fn unavailable(self, page: Page, first: u32, grains: u32) -> [u64; 2] {
        let words = [0, 1, 2, 3, 4].map(|at| match grains != 0 && at * CELLS_A_WORD <= grains {
            true => self.cells(page, first + at * CELLS_A_WORD),
            false => Cells(0),
        });
        let half = |at: usize| match (at as u32) * CELLS_A_WORD < grains {
            true => u64::from(words[at].unavailable(words[at + 1])),
            false => 0,
        };
        [half(1) << 32 | half(0), half(3) << 32 | half(2)]
    }

    /// The free grains from `start` to at most the end of a locked page, counted up to about
    /// `enough`.
    #[inline(never)]
    pub(super) fn free_grains(self, page: Page, start: u32, enough: u32) -> u32 {
        let (page_grains, mut end) = (self.geometry().page_grains(), start);
        while end < page_grains && end - start < enough {
            let first = end - end % CELLS_A_WORD;
            let grains = (page_grains - first).min(SHARE_GRAINS);
            let share = Share {
                first,
                grains,
                unavailable: self.unavailable(page, first, grains),
                start: end,
                is_last: true,
            };
            end = first + share.edge(end - first, 0);
            if end < first + grains {
                break;
            }
        }
        end - start
    }
}
