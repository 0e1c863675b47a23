//! Freeing a block of mixed pages.

use core::sync::atomic::Ordering::{Relaxed, Release};

use super::extent::PageSet;
use super::{Cells, Extent, Mixed, end_of_block};
use crate::layout::Page;
use crate::layout::bits::minus;
use crate::pages::{Pages, Run};
use crate::platform::team::{Team, Warp};
use crate::platform::{Platform, Update};
use crate::slabs::{Entry, Slabs};
use crate::summary::Key;

impl<P: Platform> Mixed<P> {
    /// The block that starts at a grain of a mixed page, or [`Extent::NONE`]. It takes up to three
    /// round trips, and more for a block that has grown or that starts in its page's last words.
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
        let clear = |cells: Cells| Update::And(!cells.mask());
        let is_owner = block.grains != 0 && {
            let first = geometry.cells(block.page, block.start);
            Cells(self.0.fetch(first, clear(block.first_word(true)), Relaxed))
                .starts_at(block.start)
        };
        let owned = if is_owner { block } else { Extent::NONE };
        let whole = self.whole_pages(owned);
        let mut mixed = owned.pages_but(geometry, whole);
        for nth in mixed {
            let rest = owned.rest_from(geometry, nth);
            if nth != 0 {
                self.0
                    .post(geometry.cells(rest.page, 0), clear(rest.first_word(false)));
            }
            rest.each_later_word(geometry, |word, cells| self.0.post(word, clear(cells)));
        }
        for nth in whole {
            self.0
                .post(geometry.cells(Page(owned.page.0 + nth), 0), Update::And(0));
        }
        // Every cell is clear before any of the pages can be released and used again.
        self.0.fence(Release);
        self.release_whole_pages(owned.page, whole);
        while team.any(mixed.0 != 0) {
            let rest = mixed
                .next()
                .map_or(Extent::NONE, |nth| owned.rest_from(geometry, nth));
            self.vacate(team, rest.page, rest.grains_in_page(geometry));
        }
        is_owner || block.grains == 0
    }

    /// The pages that a block has to itself. One that grew may also cover a page that is mixed.
    #[inline(always)]
    fn whole_pages(self, block: Extent) -> PageSet {
        let (geometry, mut whole) = (self.geometry(), 0);
        let mut covered = block.covered(geometry, true).0;
        while covered != 0 {
            let nth = covered.trailing_zeros();
            // Four loads in flight cost one round trip.
            let [a, b, c, d] = [0, 1, 2, 3].map(|ahead| {
                let first = geometry.cells(Page(block.page.0 + nth + ahead), 0);
                self.0.load_if(covered >> nth >> ahead & 1 != 0, first)
            });
            let bit = |word| u32::from(Cells(word) == Cells::WHOLE_PAGE);
            whole |= (bit(a) | bit(b) << 1 | bit(c) << 2 | bit(d) << 3) << nth;
            covered &= !(0b1111 << nth);
        }
        PageSet(whole)
    }

    #[inline(always)]
    fn release_whole_pages(self, first: Page, PageSet(mut whole): PageSet) {
        while whole != 0 {
            let nth = whole.trailing_zeros();
            let pages = (whole >> nth).trailing_ones();
            Pages(self.0).release(Run {
                first: Page(first.0 + nth),
                pages,
            });
            whole &= u32::MAX << (nth + pages);
        }
    }

    /// Counts the lanes' cleared `grains` out of their pages. One lane announces each page.
    #[inline(always)]
    fn vacate(self, team: Warp<P>, page: Page, grains: u32) {
        let (mut key, mut entry) = (u32::MAX, Entry(0));
        if grains != 0 {
            let less = Update::Add(minus(Entry::using(grains)));
            (key, entry) = (page.0, self.update_entry(page, less));
        }
        let group = team.matching(key);
        let emptiers = team.ballot(entry == Entry::mixed(0)) & group;
        let announcers = if emptiers.is_empty() { group } else { emptiers };
        // Puts the other lanes' clearing before the announcer's release.
        team.sync();
        if grains != 0 && team.lane() == announcers.highest() {
            self.announce(page, entry);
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
        let held = loop {
            if let Some(held) = self.holes().lock_to_lower(page.0) {
                break held;
            }
            if !is_empty() {
                return false;
            }
            self.0.back_off(tries);
            tries += 1;
        };
        let is_released = is_empty();
        if is_released {
            self.update_entry(page, Update::And(0));
            Pages(self.0).release(Run {
                first: page,
                pages: 1,
            });
        }
        // Or some search would come here for nothing.
        let left = if is_released { Key::NONE } else { Key::UNKNOWN };
        self.holes().lower(page.0, held, left);
        is_released
    }
}
