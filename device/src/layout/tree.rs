//! Where the nodes of a summary tree lie.

use super::{Word, global};

/// The children of a node, whose hints fill one 32-byte sector.
pub const FAN_OUT: u32 = 16;
pub const HINTS_A_WORD: u32 = 4;
/// A page for each lane of a warp.
pub const PAGES_A_SLAB_LEAF: u32 = 32;

/// A summary tree, by what it leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Tree {
    /// A leaf is a word of the page bitmap, and hints at the longest free run that touches it.
    Runs,
    /// A leaf is a page, and hints at the longest hole that starts in it.
    Holes,
    /// A leaf is [`PAGES_A_SLAB_LEAF`] pages, and tells if a slab there has a freed slot.
    Slabs,
    /// A leaf is a class, and tells if one of its cursors has tickets left.
    Cursors,
}

/// One heap's tree. It has two words, since a call passes a third through memory.
#[derive(Clone, Copy)]
pub struct TreeShape {
    start: u32,
    /// The leaves, and above them the tree.
    leaves_and_tree: u32,
}

const LEAF_BITS: u32 = 24;

impl TreeShape {
    #[inline(always)]
    pub(super) fn new(tree: Tree, start: u32, leaves: u32) -> Self {
        debug_assert!(leaves < 1 << LEAF_BITS);
        Self {
            start,
            leaves_and_tree: leaves | (tree as u32) << LEAF_BITS,
        }
    }

    #[inline(always)]
    pub fn is(self, tree: Tree) -> bool {
        self.leaves_and_tree >> LEAF_BITS == tree as u32
    }

    #[inline(always)]
    pub fn leaves(self) -> u32 {
        self.leaves_and_tree % (1 << LEAF_BITS)
    }

    /// The level of the root, where that of the leaves is 0.
    #[inline(always)]
    pub fn depth(self) -> u32 {
        (32 - self.leaves().saturating_sub(1).leading_zeros()).div_ceil(FAN_OUT.ilog2())
    }

    /// Each level has half the room of the one below, which is more than it needs and takes no loop.
    #[inline(always)]
    pub(super) fn level_start(self, level: u32) -> u32 {
        let room = 2 * self.leaves().div_ceil(HINTS_A_WORD);
        self.start + ((room - (room >> level) + 8 * level) & !3)
    }

    /// The word that holds a node's hint, and the hint's shift in it.
    #[inline(always)]
    pub fn hint(self, level: u32, node: u32) -> (Word, u32) {
        let (word, place) = match level < self.depth() {
            true => (self.word_below_root(level, node), node),
            false => (global::ROOTS, self.leaves_and_tree >> LEAF_BITS),
        };
        (word, 64 / HINTS_A_WORD * (place % HINTS_A_WORD))
    }

    #[inline(always)]
    pub fn word_below_root(self, level: u32, node: u32) -> Word {
        Word(self.level_start(level) + node / HINTS_A_WORD)
    }
}
