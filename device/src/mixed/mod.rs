//! Mixed pages: blocks of any size side by side, with a cell for each grain.
//!
//! A *hole* is a stretch of free grains. Only the holder of a page's lock in the tree of holes
//! marks cells there, and any thread may clear those of its own block. A block may go on into the
//! pages that follow. The last free in a page gives the page back.

mod cells;
mod extent;
mod free;
mod holes;
mod scan;

use core::sync::atomic::Ordering::{Relaxed, Release};

pub use cells::{Cells, end_of_block};
pub use extent::Extent;

use crate::layout::bits::minus;
use crate::layout::{Geometry, Page, Tree};
use crate::pages::{Pages, Run};
use crate::platform::team::{Team, Warp};
use crate::platform::{Platform, Update};
use crate::slabs::Entry;
use crate::summary::Summary;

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
        let extent = extent.rebased(geometry);
        let covered = extent.covered(geometry, is_start);
        let post = |word, cells: Cells| self.0.post(word, Update::Xor(cells.0));
        for nth in extent.pages_but(geometry, covered) {
            let rest = extent.rest_from(geometry, nth);
            let first = geometry.cells(rest.page, rest.start);
            post(first, rest.first_word(is_start & (nth == 0)));
            rest.each_later_word(geometry, post);
            count(rest.page, Entry::using(rest.grains_in_page(geometry)));
        }
        for nth in covered {
            post(
                geometry.cells(Page(extent.page.0 + nth), 0),
                Cells::WHOLE_PAGE,
            );
        }
    }

    /// Marks a block in pages that are not yet mixed, or undoes that. It waits for no answer.
    #[inline(always)]
    pub fn toggle_unpublished(self, block: Extent, is_marking: bool) {
        self.mark(block, true, |page, used| {
            self.count_unpublished(page, used, is_marking)
        });
    }

    /// The same for some `cells` of the word that has `grain`, counted from the start of `page`.
    #[inline(always)]
    pub fn toggle_unpublished_word(self, page: Page, grain: u32, cells: Cells, is_marking: bool) {
        let geometry = self.geometry();
        self.0
            .post(geometry.cells(page, grain), Update::Xor(cells.0));
        let used = Entry::using(cells.used().count_ones());
        self.count_unpublished(Page(page.0 + geometry.pages_in(grain)), used, is_marking);
    }

    #[inline(always)]
    fn count_unpublished(self, page: Page, used: u64, is_marking: bool) {
        let change = if is_marking { used } else { minus(used) };
        self.0
            .post(self.geometry().entry(page), Update::Add(change));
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
        let extent = extent.rebased(geometry);
        for nth in extent.pages_but(geometry, extent.covered(geometry, is_start)) {
            let page = Page(extent.page.0 + nth);
            if (new.first.0..new.end()).contains(&page.0) {
                let entry = self.update_entry(page, Update::Or(Entry::mixed(0).0));
                if entry.used() < geometry.page_grains() {
                    self.holes().raise(page.0, page.0);
                }
            }
        }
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
