//! Reading a mixed page's holes, with the lanes side by side.

use core::ops::Range;

use super::{Cells, Mixed};
use crate::layout::{CELLS_A_WORD, Page, Word, bits};
use crate::platform::Platform;
use crate::platform::deal::Deal;
use crate::platform::team::{Team, Warp};
use crate::policy;

/// The most that one lane loads at a time.
const SHARE_GRAINS: u32 = 4 * CELLS_A_WORD;

/// The position of the lowest of a share's bits, or [`SHARE_GRAINS`]. It clears that bit.
#[inline(always)]
fn take_lowest([low, high]: &mut [u64; 2]) -> u32 {
    let (skipped, word) = if *low == 0 { (64, *high) } else { (0, *low) };
    *high &= high.wrapping_sub((*low == 0).into());
    *low &= low.wrapping_sub(1);
    skipped + bits::lowest(word)
}

/// The position after the highest of a share's bits, or zero.
#[inline(always)]
fn end_of_highest([low, high]: [u64; 2]) -> u32 {
    match high {
        0 => bits::highest(low).wrapping_add(1),
        _ => 65 + bits::highest(high),
    }
}

/// The holes that end in one lane's share of a page.
struct Share {
    first: u32,
    /// Where the hole that reaches the share's end ends, if the lane has that too. Otherwise zero.
    last_end: u32,
    /// A bit for each grain at which a later hole ends or starts.
    edges: [u64; 2],
    /// Where the next hole starts, which for the first may be in an earlier share.
    start: u32,
}

impl Iterator for Share {
    type Item = Range<u32>;

    /// The first and the last may be empty.
    #[inline(always)]
    fn next(&mut self) -> Option<Range<u32>> {
        let end = match take_lowest(&mut self.edges) {
            SHARE_GRAINS => core::mem::take(&mut self.last_end).checked_sub(1)? + 1,
            edge => self.first + edge,
        };
        let hole = self.start..end;
        self.start = self.first + take_lowest(&mut self.edges);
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

            let used_end = end_of_highest([low, high]);
            let earlier = team.ballot(used_end != 0).below(team.lane());
            let after_earlier = team.shuffle(first + used_end, earlier.highest_or(team.lane()));
            let share = Share {
                first,
                last_end: if grains != 0 && first + grains == loaded {
                    loaded
                } else {
                    0
                },
                edges: [low ^ low << 1, high ^ (high << 1 | low >> 63)],
                start: if earlier.is_empty() {
                    open
                } else {
                    after_earlier
                },
            };
            let last = deal.offer_all(team, share, policy::MEASURED_HOLES)?;
            open = loaded
                - team.max(if last.end == loaded {
                    last.end - last.start
                } else {
                    0
                });
        }
        Some(open)
    }

    /// Where the hole that reaches the end of a locked page starts. It may be empty.
    #[inline(always)]
    pub(super) fn last_hole(self, page: Page) -> u32 {
        let (mut first, mut used_end) = (self.geometry().page_grains(), 0);
        while first != 0 && used_end == 0 {
            let grains = first.min(SHARE_GRAINS);
            first -= grains;
            used_end = end_of_highest(self.unavailable(page, first, grains));
        }
        first + used_end
    }

    /// A bit for each of up to [`SHARE_GRAINS`] grains that no new block may have. The loads are
    /// in flight together.
    #[inline(always)]
    fn unavailable(self, page: Page, first: u32, grains: u32) -> [u64; 2] {
        let word = self.geometry().cells(page, first).0;
        let load = |at: u32| {
            Cells(self.0.load_if(
                (grains != 0) & (at * CELLS_A_WORD <= grains),
                Word(word + at),
            ))
        };
        let words = [load(0), load(1), load(2), load(3), load(4)];
        let half = |at: usize| match (at as u32) * CELLS_A_WORD < grains {
            true => u64::from(words[at].unavailable(words[at + 1])),
            false => 0,
        };
        [half(1) << 32 | half(0), half(3) << 32 | half(2)]
    }

    /// The free grains from `start` to at most the end of a locked page, counted up to about
    /// `enough`.
    #[inline(always)]
    pub(super) fn free_grains(self, team: Warp<P>, page: Page, start: u32, enough: u32) -> u32 {
        let limit = self.geometry().page_grains().min(start + enough);
        let mut loaded = start - start % CELLS_A_WORD;
        while loaded < limit {
            let first = loaded + team.rank(team.lanes()) * SHARE_GRAINS;
            loaded =
                (loaded + team.lanes().count() * SHARE_GRAINS).min(self.geometry().page_grains());
            let grains = loaded.saturating_sub(first).min(SHARE_GRAINS);
            let mut unavailable = self.unavailable(page, first, grains);
            unavailable[0] &= u64::MAX << start.saturating_sub(first);
            let edge = take_lowest(&mut unavailable);
            let end = team.min(if edge < grains { first + edge } else { loaded });
            if end < loaded {
                return end - start;
            }
        }
        loaded - start
    }
}
