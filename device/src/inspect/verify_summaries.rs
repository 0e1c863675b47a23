//! That the summary trees of a quiet heap hide no room.

use super::verify::ensure;
use super::{Metadata, Violation};
use crate::layout::{CELLS_A_WORD, FAN_OUT, PAGES_A_SLAB_LEAF, Page, Tree};
use crate::summary::{Hint, Key};

impl Metadata<'_> {
    fn hint(self, tree: Tree, level: u32, node: u32) -> Hint {
        let (word, shift) = self.geometry.tree(tree).hint(level, node);
        Hint::within(self.word(word), shift)
    }

    pub(super) fn verify_summaries(self) -> Result<(), Violation> {
        for tree in [Tree::Runs, Tree::Holes, Tree::Slabs, Tree::Cursors] {
            self.verify_tree(tree)?;
        }
        let admits = |tree, leaf, key| self.hint(tree, 0, leaf).admits(key);
        for run in self.free_runs() {
            let key = Key::of(run.end - run.start);
            let is_known =
                (run.start / 64..run.end.div_ceil(64)).any(|leaf| admits(Tree::Runs, leaf, key));
            ensure(is_known, "a search can find each free run", run.start)?;
        }
        for page in (0..self.geometry.pages).map(Page) {
            let is_known = if self.entry(page).is_mixed() {
                admits(Tree::Holes, page.0, Key::of(self.longest_hole(page)))
            } else {
                self.state(page).freed() == 0
                    || admits(Tree::Slabs, page.0 / PAGES_A_SLAB_LEAF, Key::ANY)
            };
            ensure(
                is_known,
                "a search can find each hole and freed slot",
                page.0,
            )?;
        }
        self.cursors().try_for_each(|(class, _, cursor)| {
            let is_known = cursor.unclaimed() == 0 || admits(Tree::Cursors, class.0, Key::ANY);
            ensure(is_known, "a search can find each cursor's tickets", class.0)
        })
    }

    fn verify_tree(self, tree: Tree) -> Result<(), Violation> {
        let shape = self.geometry.tree(tree);
        let (depth, mut nodes) = (shape.depth(), shape.leaves());
        for level in 0..=depth {
            for node in 0..nodes {
                let (hint, parent) = (
                    self.hint(tree, level, node),
                    self.hint(tree, level + 1, node / FAN_OUT),
                );
                ensure(!hint.is_locked(), "no node of a summary is locked", node)?;
                ensure(
                    parent.admits(hint.bound()),
                    "a hint is no less than those below it",
                    node,
                )?;
            }
            nodes = nodes.div_ceil(FAN_OUT);
        }
        Ok(())
    }

    /// Of the holes that start in a mixed page, with their parts in the next if that is mixed too.
    fn longest_hole(self, page: Page) -> u32 {
        let page_grains = self.geometry.page_grains();
        let goes_on = page.0 + 1 < self.geometry.pages && self.entry(Page(page.0 + 1)).is_mixed();
        let (mut longest, mut start, mut grain) = (0, 0, 0);
        while start < page_grains && grain < page_grains << u32::from(goes_on) {
            let (used, rest) = (
                self.cells(page, grain).used() >> (grain % CELLS_A_WORD),
                CELLS_A_WORD - grain % CELLS_A_WORD,
            );
            grain += if used & 1 == 0 {
                used.trailing_zeros().min(rest)
            } else {
                used.trailing_ones()
            };
            if used & 1 != 0 {
                start = grain;
            }
            longest = longest.max(grain - start);
        }
        longest
    }
}
