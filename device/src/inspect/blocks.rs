//! Finding single blocks.

use core::ops::Range;

use super::{Metadata, Readable};
use crate::layout::{CELLS_A_WORD, GRAIN, Page, Slot, bits};
use crate::mixed::{Cells, end_of_block};
use crate::policy::CLASS_PAGES;
use crate::slabs::Entry;

/// An allocated block, in grains from the heap's first page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub grains: Range<u64>,
    /// It is freed, and waits in a checked heap's quarantine.
    pub is_quarantined: bool,
}

impl Found {
    pub fn bytes(&self) -> Range<u64> {
        self.grains.start * u64::from(GRAIN)..self.grains.end * u64::from(GRAIN)
    }
}

impl<W: Readable> Metadata<'_, W> {
    pub(super) fn first_grain(self, page: Page) -> u64 {
        u64::from(page.0) * u64::from(self.geometry.page_grains())
    }

    /// The slots that start in a page of a slab, and perhaps one past the slab's last.
    pub(super) fn slots_in(self, entry: Entry) -> Range<u32> {
        let first = |distance: u32| {
            (distance * self.geometry.page_grains())
                .div_ceil(entry.grains().max(1))
                .min(self.geometry.page_grains())
        };
        first(entry.distance())..first(entry.distance() + 1)
    }

    /// The block in a slot of the slab that `page` is in, also while that is being dissolved.
    pub(super) fn block_in_slot(self, page: Page, entry: Entry, slot: u32) -> Option<Found> {
        let head = Page(page.0.checked_sub(entry.distance())?);
        let start = slot
            .checked_mul(entry.grains())
            .filter(|_| slot < self.geometry.page_grains())?;
        let own_page = Page(head.0 + self.geometry.pages_in(start));
        let is_live = self.word(self.geometry.live_bits(own_page, Slot(slot))) & bits::bit(slot)
            != 0
            || self.cells(head, start).starts_at(start);
        let start = self.first_grain(head) + u64::from(start);
        is_live.then(|| Found {
            grains: start..start + u64::from(entry.grains()),
            is_quarantined: false,
        })
    }

    pub(super) fn large_block(self, head: Page) -> Option<Found> {
        let state = self.state(head);
        let pages = state.is_large().then(|| state.pages(self.geometry))?;
        let is_live = self.word(self.geometry.live_bits(head, Slot(0))) & 1 != 0;
        (is_live && pages != 0 && pages <= self.geometry.pages - head.0).then(|| Found {
            grains: self.first_grain(head)..self.first_grain(Page(head.0 + pages)),
            is_quarantined: state.is_quarantined(),
        })
    }

    fn mixed_block(self, page: Page, start: u32, first: Cells) -> Found {
        let page_grains = self.geometry.page_grains();
        let most = (self.geometry.pages - page.0).min(CLASS_PAGES + 1) * page_grains;
        let load = |grain| {
            if grain < most {
                self.cells(page, grain)
            } else {
                Cells(0)
            }
        };
        let end = end_of_block(load, first, start, page_grains)
            .min(most)
            .min(start + CLASS_PAGES * page_grains);
        Found {
            grains: self.first_grain(page) + u64::from(start)
                ..self.first_grain(page) + u64::from(end),
            is_quarantined: first.is_quarantined(start),
        }
    }

    /// The blocks that start in a mixed page, in order.
    pub(super) fn mixed_blocks(self, page: Page) -> impl Iterator<Item = Found> {
        let (mut next_word, mut cells, mut starts) = (0, Cells(0), 0_u32);
        core::iter::from_fn(move || {
            while starts == 0 {
                if next_word == self.geometry.page_grains() {
                    return None;
                }
                cells = self.cells(page, next_word);
                (starts, next_word) = (cells.starts(), next_word + CELLS_A_WORD);
            }
            let start = next_word - CELLS_A_WORD + starts.trailing_zeros();
            starts &= starts - 1;
            Some(self.mixed_block(page, start, cells))
        })
    }

    /// The block that covers a grain of a mixed page, or of a page that such a block covers whole.
    pub(super) fn mixed_block_over(self, mut page: Page, mut grain: u32) -> Option<Found> {
        let last_grain = self.geometry.page_grains() - 1;
        for _ in 0..=CLASS_PAGES {
            while self.cells(page, 0) != Cells::WHOLE_PAGE {
                let cells = self.cells(page, grain);
                let others = !cells.continuations() << (31 - grain % CELLS_A_WORD);
                if others != 0 && cells.goes_on_for() == 0 {
                    let start = grain - others.leading_zeros();
                    return cells
                        .starts_at(start)
                        .then(|| self.mixed_block(page, start, cells));
                }
                match grain.checked_sub(grain % CELLS_A_WORD + 1) {
                    Some(earlier) => grain = earlier,
                    None => break,
                }
            }
            (page, grain) = (Page(page.0.checked_sub(1)?), last_grain);
        }
        None
    }

    /// Every block that is live or in quarantine, in address order.
    pub fn blocks(self) -> impl Iterator<Item = Found> {
        (0..self.geometry.pages).map(Page).flat_map(move |page| {
            let entry = self.entry(page);
            let large = (entry == Entry::LARGE)
                .then(|| self.large_block(page))
                .flatten();
            let is_slab = entry.grains() != 0 && entry != Entry::LARGE;
            let slots = if is_slab { self.slots_in(entry) } else { 0..0 };
            let mixed = entry.is_mixed().then(|| self.mixed_blocks(page));
            (large.into_iter())
                .chain(slots.filter_map(move |slot| self.block_in_slot(page, entry, slot)))
                .chain(mixed.into_iter().flatten())
        })
    }

    /// The block that covers a grain. It reads a word for each page of a large block before that.
    pub(super) fn block_over(self, page: Page, grain: u32) -> Option<Found> {
        if self.is_gap(page) {
            return None;
        }
        let entry = self.entry(page);
        let found = if entry.is_mixed() || self.cells(page, 0) == Cells::WHOLE_PAGE {
            self.mixed_block_over(page, grain)
        } else if entry.grains() != 0 && entry != Entry::LARGE {
            let offset = entry.distance() * self.geometry.page_grains() + grain;
            self.block_in_slot(page, entry, offset / entry.grains())
        } else {
            let mut earlier = (0..page.0 + 1)
                .rev()
                .map(Page)
                .take_while(|&it| self.is_taken(it) && !self.is_gap(it));
            self.large_block(earlier.find(|&it| self.entry(it).0 != 0)?)
        };
        found.filter(|it| {
            it.grains
                .contains(&(self.first_grain(page) + u64::from(grain)))
        })
    }

    /// The bytes from `offset`, counted from the first page, to the end of the live block that it
    /// lies in.
    pub fn rest_of_block(self, offset: u64) -> Option<u64> {
        if offset >= self.geometry.span() {
            return None;
        }
        let page = Page((offset >> self.geometry.page_shift) as u32);
        let block = self.block_over(page, offset as u32 / GRAIN % self.geometry.page_grains())?;
        (!block.is_quarantined).then(|| block.bytes().end - offset)
    }
}
