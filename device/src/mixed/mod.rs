//! Mixed pages: blocks of any size side by side, with a cell for each grain.
//!
//! A *hole* is a stretch of free grains. Only the holder of a page's lock in the tree of holes
//! marks cells there, and any thread may clear those of its own block. A block may go on into the
//! pages that follow. The last free in a page gives the page back.

mod cells;
mod free;
mod holes;
mod scan;

use core::sync::atomic::Ordering::{Relaxed, Release};

pub use cells::{Cells, end_of_block};

use crate::layout::bits::minus;
use crate::layout::{CELLS_A_WORD, Geometry, Page, Tree, Word};
use crate::pages::{Pages, Run};
use crate::platform::team::{Team, Warp};
use crate::platform::{Platform, Update};
use crate::slabs::Entry;
use crate::summary::Summary;

/// Grains in a row, counted from the start of `page`. They may start and end in later pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub page: Page,
    pub start: u32,
    pub grains: u32,
}

impl Extent {
    pub const NONE: Self = Self {
        page: Page(0),
        start: 0,
        grains: 0,
    };

    /// The part that lies in one page, counted from that page, and the rest.
    #[inline(always)]
    fn split(self, geometry: Geometry) -> (Self, Self) {
        let page = Page(self.page.0 + geometry.pages_in(self.start));
        let start = self.start & (geometry.page_grains() - 1);
        let grains = self.grains.min(geometry.page_grains() - start);
        let rest = Self {
            page: Page(page.0 + 1),
            start: 0,
            grains: self.grains - grains,
        };
        (
            Self {
                page,
                start,
                grains,
            },
            rest,
        )
    }

    /// Calls `each` with the part in each page, and whether that is the first.
    #[inline(always)]
    fn each_part(mut self, geometry: Geometry, mut each: impl FnMut(Self, bool)) {
        let mut is_first = true;
        while self.grains != 0 {
            let part;
            (part, self) = self.split(geometry);
            each(part, is_first);
            is_first = false;
        }
    }

    /// The cells that a part of a block has in its first word.
    #[inline(always)]
    fn first_word(self, is_start: bool) -> Cells {
        Cells::of_block(
            self.start,
            self.grains.min(CELLS_A_WORD - self.start % CELLS_A_WORD),
            is_start,
        )
    }

    /// Calls `each` with every later word of a part of a block, and the part's cells in it.
    #[inline(always)]
    fn each_later_word(self, geometry: Geometry, each: impl Fn(Word, Cells)) {
        let end = self.start + self.grains;
        let (mut word, last) = (
            geometry.cells(self.page, self.start).0 + 1,
            geometry.cells(self.page, end),
        );
        while word < last.0 {
            each(Word(word), Cells::of_block(0, CELLS_A_WORD, false));
            word += 1;
        }
        if word == last.0 && !end.is_multiple_of(CELLS_A_WORD) {
            each(last, Cells::of_block(0, end % CELLS_A_WORD, false));
        }
    }
}

#[derive(Clone, Copy)]
pub struct Mixed<P>(pub P);

impl<P: Platform> Mixed<P> {
    #[inline(always)]
    fn geometry(self) -> Geometry {
        self.0.descriptor().geometry
    }

    #[inline(always)]
    fn holes(self) -> Summary<P> {
        Summary::of(self.0, Tree::Holes)
    }

    #[inline(always)]
    pub fn cells(self, page: Page, grain: u32) -> Cells {
        Cells(self.0.load(self.geometry().cells(page, grain), Relaxed))
    }

    /// Updates an entry, and the count of idle room with it. Returns the new entry.
    #[inline(always)]
    fn update_entry(self, page: Page, update: Update) -> Entry {
        let geometry = self.geometry();
        let old = self.0.fetch(geometry.entry(page), update, Relaxed);
        let new = Entry(update.apply(old));
        debug_assert!(new.used() < 1 << 31, "more grains were freed than used");
        Pages(self.0).count_idle(page, Entry(old).idle(geometry), new.idle(geometry));
        new
    }

    /// Marks free grains as a block, or if not `is_start` as more of the block before them. The
    /// caller holds the lock of each page, or has yet to publish it.
    ///
    /// It posts an update for each 32 grains, and only one for a page that the block covers.
    #[inline(always)]
    fn mark(self, extent: Extent, is_start: bool, count: impl Fn(Page, u64)) {
        let geometry = self.geometry();
        extent.each_part(geometry, |part, is_first| {
            let post = |word, cells: Cells| self.0.post(word, Update::Xor(cells.0));
            let first = geometry.cells(part.page, part.start);
            if part.grains == geometry.page_grains() && !(is_first & is_start) {
                return post(first, Cells::WHOLE_PAGE);
            }
            post(first, part.first_word(is_first & is_start));
            part.each_later_word(geometry, post);
            count(part.page, Entry::using(part.grains));
        });
    }

    /// Marks a block in pages that are not yet mixed, or undoes that. It waits for no answer.
    #[inline(always)]
    pub fn toggle_unpublished(self, block: Extent, is_marking: bool) {
        self.mark(block, true, |page, used| {
            let change = if is_marking { used } else { minus(used) };
            self.0
                .post(self.geometry().entry(page), Update::Add(change));
        });
    }

    /// Marks each lane's extent, and makes mixed pages of the `new` ones that they start or end
    /// in. The team has claimed those, and its extents reach into every one.
    #[inline(always)]
    pub fn occupy(self, team: Warp<P>, extent: Extent, is_start: bool, new: Run) {
        self.mark(extent, is_start, |page, used| {
            _ = self.update_entry(page, Update::Add(used))
        });
        if new.pages != 0 {
            self.publish(
                team,
                extent.page,
                extent.start,
                extent.grains,
                is_start,
                new,
            );
        }
    }

    /// The extent comes in parts, since a call passes three words through memory.
    #[inline(never)]
    fn publish(self, team: Warp<P>, page: Page, start: u32, grains: u32, is_start: bool, new: Run) {
        let extent = Extent {
            page,
            start,
            grains,
        };
        team.sync();
        // A search that finds a page mixed must find every mark in it.
        self.0.fence(Release);
        let geometry = self.geometry();
        extent.each_part(geometry, |part, is_first| {
            let is_covered = part.grains == geometry.page_grains() && !(is_first & is_start);
            if (new.first.0..new.end()).contains(&part.page.0) && !is_covered {
                let entry = self.update_entry(part.page, Update::Or(Entry::mixed(0).0));
                if entry.used() < geometry.page_grains() {
                    self.holes().raise(part.page.0, part.page.0);
                }
            }
        });
        team.sync();
    }

    /// Makes a mixed page of one whose entry is `of_slab`, once its blocks are marked and a release
    /// fence has followed.
    #[inline(always)]
    pub fn adopt(self, page: Page, of_slab: Entry) {
        let entry = self.update_entry(page, Update::Xor(of_slab.0 ^ Entry::mixed(0).0));
        self.announce(page, entry);
    }
}
