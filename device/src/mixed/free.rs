//! Freeing a block of mixed pages.

use core::sync::atomic::Ordering::{Relaxed, Release};

use super::{Cells, Extent, Mixed, end_of_block};
use crate::layout::Page;
use crate::layout::bits::minus;
use crate::pages::{Pages, Run};
use crate::platform::team::{Team, Warp};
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

    /// Frees each lane's block, if it has one, after a release fence. Of any number of calls for a
    /// block, one returns true.
    #[inline(always)]
    pub fn free(self, team: Warp<P>, block: Extent) -> bool {
        let geometry = self.geometry();
        let (mut is_owner, mut whole_pages) = (true, 0_u32);
        block.each_part(geometry, |part, is_first| {
            let first = geometry.cells(part.page, part.start);
            // A block that grew may cover a page that is still mixed.
            if is_owner
                && part.grains == geometry.page_grains()
                && self.cells(part.page, 0) == Cells::WHOLE_PAGE
            {
                whole_pages |= 1 << (part.page.0 - block.page.0);
                return self.0.post(first, Update::And(0));
            }
            let clear = |cells: Cells| Update::And(!cells.mask());
            if is_first {
                let old = self.0.fetch(first, clear(part.first_word(true)), Relaxed);
                is_owner = Cells(old).starts_at(part.start);
            } else if is_owner {
                self.0.post(first, clear(part.first_word(false)));
            }
            if is_owner {
                part.each_later_word(geometry, |word, cells| self.0.post(word, clear(cells)));
            }
        });
        // Every cell is clear before any of the pages can be released and used again.
        self.0.fence(Release);
        let mut rest = if is_owner { block } else { Extent::NONE };
        while team.any(rest.grains != 0) {
            let mut part;
            (part, rest) = rest.split(geometry);
            let whole =
                (whole_pages >> (part.page.0.wrapping_sub(block.page.0) % 32)).trailing_ones();
            if part.grains != 0 && whole != 0 {
                Pages(self.0).release(Run {
                    first: part.page,
                    pages: whole,
                });
                rest.page.0 += whole - 1;
                rest.grains -= (whole - 1) * geometry.page_grains();
                part.grains = 0;
            }
            self.vacate(team, part);
        }
        is_owner
    }

    /// Counts the lanes' cleared parts out of their pages. One lane announces each page.
    #[inline(always)]
    fn vacate(self, team: Warp<P>, part: Extent) {
        let (mut page, mut entry) = (u32::MAX, Entry(0));
        if part.grains != 0 {
            let less = Update::Add(minus(Entry::using(part.grains)));
            (page, entry) = (part.page.0, self.update_entry(part.page, less));
        }
        let group = team.matching(page);
        let emptiers = team.ballot(entry == Entry::mixed(0)) & group;
        let announcers = if emptiers.is_empty() { group } else { emptiers };
        // Puts the other lanes' clearing before the announcer's release.
        team.sync();
        if part.grains != 0 && team.lane() == announcers.highest() {
            self.announce(part.page, entry);
        }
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
        let mut tries = 0;
        while !self.holes().try_lock(page.0) {
            if !is_empty() {
                return false;
            }
            self.0.back_off(tries);
            tries += 1;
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
