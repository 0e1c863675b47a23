//! Grains in a row, and how they fall into pages and words of cells.

use super::Cells;
use crate::layout::bits::few_ones;
use crate::layout::{CELLS_A_WORD, Geometry, Page, Word};

/// Grains in a row, counted from the start of `page`. They may start and end in later pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub page: Page,
    pub start: u32,
    pub grains: u32,
}

/// Some of the pages that an extent reaches, counted from its first.
///
/// Lanes go through their part-covered pages together, and then their covered ones. In the pages'
/// own order, each lane's long step would fall on another turn of the loop.
#[derive(Clone, Copy)]
pub(super) struct PageSet(pub u32);

impl Iterator for PageSet {
    type Item = u32;

    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        let lowest = (self.0 != 0).then(|| self.0.trailing_zeros());
        self.0 &= self.0.wrapping_sub(1);
        lowest
    }
}

impl Extent {
    pub const NONE: Self = Self {
        page: Page(0),
        start: 0,
        grains: 0,
    };

    /// The same grains, counted from the page in which they start.
    #[inline(always)]
    pub(super) fn rebased(self, geometry: Geometry) -> Self {
        Self {
            page: Page(self.page.0 + geometry.pages_in(self.start)),
            start: self.start & (geometry.page_grains() - 1),
            ..self
        }
    }

    /// The later pages of a rebased extent that it covers, and its first if that is covered and
    /// not where a block `is_start`.
    #[inline(always)]
    pub(super) fn covered(self, geometry: Geometry, is_start: bool) -> PageSet {
        let ended = (1 << geometry.pages_in(self.start + self.grains)) - 1;
        PageSet(ended & !u32::from(is_start | (self.start != 0)))
    }

    /// The pages that a rebased extent reaches, but for `these`.
    #[inline(always)]
    pub(super) fn pages_but(self, geometry: Geometry, these: PageSet) -> PageSet {
        PageSet(match self.grains {
            0 => 0,
            _ => few_ones(1 + geometry.pages_in(self.start + self.grains - 1)) & !these.0,
        })
    }

    /// What is left of a rebased extent from its `nth` page on, counted from that page.
    #[inline(always)]
    pub(super) fn rest_from(self, geometry: Geometry, nth: u32) -> Self {
        let skipped = (nth * geometry.page_grains()).saturating_sub(self.start);
        Self {
            page: Page(self.page.0 + nth),
            start: if nth == 0 { self.start } else { 0 },
            grains: self.grains - skipped,
        }
    }

    /// Those of a rebased extent's grains that lie in its first page.
    #[inline(always)]
    pub(super) fn grains_in_page(self, geometry: Geometry) -> u32 {
        self.grains.min(geometry.page_grains() - self.start)
    }

    /// The cells that a rebased extent has in its first word.
    #[inline(always)]
    pub(super) fn first_word(self, is_start: bool) -> Cells {
        let count = self.grains.min(CELLS_A_WORD - self.start % CELLS_A_WORD);
        Cells::of_block(self.start, count, is_start)
    }

    /// Calls `each` with every later word that a rebased extent has in its first page, and its
    /// cells there.
    #[inline(always)]
    pub(super) fn each_later_word(self, geometry: Geometry, each: impl Fn(Word, Cells)) {
        let end = self.start + self.grains_in_page(geometry);
        let mut word = geometry.cells(self.page, self.start).0 + 1;
        let last = geometry.cells(self.page, end);
        if word < last.0 {
            let after_first_word = self.grains - (CELLS_A_WORD - self.start % CELLS_A_WORD);
            each(Word(word), Cells::going_on_for(after_first_word));
            word += 1;
        }
        while word < last.0 {
            each(Word(word), Cells::of_block(0, CELLS_A_WORD, false));
            word += 1;
        }
        if word == last.0 && !end.is_multiple_of(CELLS_A_WORD) {
            each(last, Cells::of_block(0, end % CELLS_A_WORD, false));
        }
    }
}
