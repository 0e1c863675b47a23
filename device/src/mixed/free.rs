//! Freeing a block of mixed pages.

use core::sync::atomic::Ordering::{Relaxed, Release};

use super::{Cells, Extent, Mixed, end_of_block};
use crate::layout::Page;
use crate::layout::bits::minus;
use crate::pages::{Pages, Run};
use crate::platform::{Platform, Update};
use crate::slabs::{Entry, Slabs};

impl<P: Platform> Mixed<P> {
    /// The block that starts at a grain of a mixed page, or [`Extent::NONE`]. It loads a word for
    /// each 32 grains, and only one for a page that the block covers.
    #[inline(always)]
    pub fn block_at(self, page: Page, start: u32) -> Extent {
        let first = self.cells(page, start);
        if !first.starts_at(start) {
            return Extent::NONE;
        }
        let load = |grain| self.cells(page, grain);
        let grains = end_of_block(load, first, start, self.geometry().page_grains()) - start;
        Extent {
            page,
            start,
            grains,
        }
    }

    /// Frees a block, after a release fence. Of any number of calls for it, one returns true.
    #[inline(always)]
    pub fn free(self, block: Extent) -> bool {
        let geometry = self.geometry();
        let (mut is_owner, mut whole_pages) = (true, 0_u32);
        block.each_part(geometry, |part, is_first| {
            let word = |grain| geometry.cells(part.page, grain);
            // A block that grew may cover a page that is still mixed.
            if is_owner
                && part.grains == geometry.page_grains()
                && self.cells(part.page, 0) == Cells::WHOLE_PAGE
            {
                whole_pages |= 1 << (part.page.0 - block.page.0);
                return self.0.post(word(0), Update::And(0));
            }
            part.each_word(is_first, |grain, cells| {
                let clear = Update::And(!cells.mask());
                if is_first & (grain == block.start) {
                    is_owner = Cells(self.0.fetch(word(grain), clear, Relaxed)).starts_at(grain);
                } else if is_owner {
                    self.0.post(word(grain), clear);
                }
            });
        });
        if is_owner {
            // Every cell is clear before any of the pages can be released and used again.
            self.0.fence(Release);
            block.each_part(geometry, |part, _| {
                if whole_pages >> (part.page.0 - block.page.0) & 1 != 0 {
                    return;
                }
                let less = Update::Add(minus(Entry::using(part.grains)));
                let entry = self.update_entry(part.page, less);
                self.announce(part.page, entry);
            });
            while whole_pages != 0 {
                let first = whole_pages.trailing_zeros();
                let pages = (whole_pages >> first).trailing_ones();
                Pages(self.0).release(Run {
                    first: Page(block.page.0 + first),
                    pages,
                });
                whole_pages &= u32::MAX << (first + pages);
            }
        }
        is_owner
    }

    /// Releases a mixed page that is empty, or tells searches that it has new room.
    #[inline(never)]
    pub(super) fn announce(self, page: Page, entry: Entry) {
        if entry == Entry::mixed(0) && self.release_if_empty(page) {
            return;
        }
        // The room may lengthen a hole that starts in the page before.
        self.holes().raise(page.0.saturating_sub(1), page.0);
    }

    /// It may wait for a search of the page, which waits for nobody.
    #[inline(always)]
    fn release_if_empty(self, page: Page) -> bool {
        let is_empty = || Slabs(self.0).entry(page) == Entry::mixed(0);
        while !self.holes().try_lock(page.0) {
            if !is_empty() {
                return false;
            }
            self.0.pause();
        }
        let is_released = is_empty();
        if is_released {
            self.update_entry(page, Update::And(0));
            Pages(self.0).release(Run {
                first: page,
                pages: 1,
            });
        }
        self.holes().unlock(page.0);
        is_released
    }
}
