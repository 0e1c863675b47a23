//! Summary trees, which lead a search to the parts of the heap that may have room.
//!
//! Each node has a *hint*: an upper bound on the room below it. Taking room leaves the hint too
//! high, which is safe. Making room marks a leaf and its ancestors *dirty*, which stands for any
//! size. Only a thread that holds a node's lock, and has looked at all below it, lowers its hint.

mod hint;
mod sweep;

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

pub use hint::{Hint, Key, Roots};
pub use sweep::{Sweep, Visit};

use crate::layout::{FAN_OUT, Geometry, HINTS_A_WORD, Tree, Word};
use crate::platform::{Platform, Update};

const LEVEL_BITS: u32 = FAN_OUT.ilog2();
/// Of a tree with a leaf for each of 2^22 pages.
const MOST_DEPTH: u32 = 6;

/// Writes a tree in which every leaf may have any room.
pub fn format(geometry: Geometry, tree: Tree, words: &mut [u64]) {
    for level in 0..=geometry.depth(tree) {
        for node in 0..geometry.leaves(tree).div_ceil(1 << (LEVEL_BITS * level)) {
            let (word, shift) = geometry.hint(tree, level, node);
            words[word.0 as usize] |= Hint::DIRTY << shift;
        }
    }
}

#[derive(Clone, Copy)]
pub struct Summary<P>(pub P, pub Tree);

impl<P: Platform> Summary<P> {
    #[inline(always)]
    fn geometry(self) -> Geometry {
        self.0.descriptor().geometry
    }

    #[inline(always)]
    fn place(self, level: u32, node: u32) -> (Word, u32) {
        self.geometry().hint(self.1, level, node)
    }

    #[inline(always)]
    fn load(self, level: u32, node: u32) -> Hint {
        let (word, shift) = self.place(level, node);
        Hint::within(self.0.load(word, Relaxed), shift)
    }

    /// Tells searches of room that the caller has made under the leaves `first..=last`. For one
    /// leaf it makes an update at each level, and at most as many loads for each of those.
    #[inline(never)]
    pub fn raise(self, first: u32, last: u32) {
        self.raise_inlined(first, last);
    }

    /// The same, for `Slabs::settle`, which must call nothing.
    #[inline(always)]
    pub fn raise_inlined(self, first: u32, last: u32) {
        debug_assert!(first <= last && last < self.geometry().leaves(self.1));
        let (depth, mut level) = (self.geometry().depth(self.1), 0);
        loop {
            // Pairs with the acquires in `lock_node`: a holder sees the room, or finds the node
            // dirty again.
            self.0.fence(Release);
            let [mut node, end] = [first, last].map(|leaf| leaf >> (LEVEL_BITS * level));
            let is_single = node == end;
            while node != end {
                let (word, shift) = self.place(level, node);
                self.0.post(word, Update::Or(Hint::DIRTY << shift));
                node += 1;
            }
            let (word, shift) = self.place(level, node);
            let old = self
                .0
                .fetch(word, Update::Or(Hint::DIRTY << shift), Relaxed);
            // Whoever made a node dirty does the same above it, but may be slow about it.
            let is_known = is_single && Hint::within(old, shift).is_dirty();
            if level == depth || is_known && self.is_path_open(last, depth) {
                return;
            }
            level += 1;
        }
    }

    /// Whether every ancestor of `leaf` admits every search. The loads are in flight together.
    #[inline(always)]
    fn is_path_open(self, leaf: u32, depth: u32) -> bool {
        let is_open = |level: u32| {
            level > depth || (self.load(level, leaf >> (LEVEL_BITS * level))).admits(Key::UNKNOWN)
        };
        (1..=MOST_DEPTH).fold(true, |all, level| all & is_open(level))
    }

    /// Locks a leaf and leaves its hint as it is, until [`Summary::unlock`].
    #[inline(always)]
    pub fn try_lock(self, leaf: u32) -> bool {
        self.try_lock_node(0, leaf).is_some()
    }

    #[inline(always)]
    pub fn unlock(self, leaf: u32) {
        self.lower_node(0, leaf, Key::NONE, Key::NONE);
    }

    #[inline(always)]
    fn try_lock_node(self, level: u32, node: u32) -> Option<Hint> {
        let (word, shift) = self.place(level, node);
        // Acquire pairs with the release in `lower_node`.
        let old = self
            .0
            .fetch(word, Update::Or(Hint::LOCKED << shift), Acquire);
        Some(Hint::within(old, shift)).filter(|hint| !hint.is_locked())
    }

    /// Locks a node in order to lower it, and returns the bound that it has meanwhile.
    #[inline(always)]
    fn lock_node(self, level: u32, node: u32) -> Option<Key> {
        let hint = self.try_lock_node(level, node)?;
        if hint.is_dirty() {
            let (word, shift) = self.place(level, node);
            self.0
                .fetch(word, Update::Xor(hint.cleaning() << shift), AcqRel);
        }
        Some(hint.bound())
    }

    /// Unlocks a node whose bound was `held`, and lowers that to `found`.
    #[inline(always)]
    fn lower_node(self, level: u32, node: u32, held: Key, found: Key) {
        let (word, shift) = self.place(level, node);
        let change = Hint::unlocking(held, found.min(held)) << shift;
        let old = self.0.fetch(word, Update::Xor(change), Release);
        debug_assert!(Hint::within(old, shift).is_locked());
    }

    /// Calls `each` with the place and hint of every node in the group that `node` is in.
    #[inline(always)]
    fn read_group(self, level: u32, node: u32, mut each: impl FnMut(u32, Hint)) {
        let first = self.place(level, node & !(FAN_OUT - 1)).0;
        let nodes = (self.geometry().leaves(self.1) - 1 >> (LEVEL_BITS * level)) + 1;
        let words = [0, 1, 2, 3].map(|index| match index * HINTS_A_WORD < nodes {
            true => self.0.load(Word(first.0 + index), Relaxed),
            false => 0,
        });
        for place in 0..FAN_OUT {
            let word = words[(place / HINTS_A_WORD) as usize];
            each(place, Hint::within(word, 16 * (place % HINTS_A_WORD)));
        }
    }

    /// Lowers a node to the greatest of its children, unless another thread is doing that.
    #[inline(always)]
    fn refresh(self, level: u32, node: u32) {
        if let Some(held) = self.lock_node(level, node) {
            let mut most = Key::NONE;
            self.read_group(level - 1, node * FAN_OUT, |_, child| {
                most = most.max(child.bound());
            });
            self.lower_node(level, node, held, most);
        }
    }

    /// The first leaf from `from` on whose hint admits `key`. It reads a group of nodes at each
    /// level, and two more for each node whose hint it finds too high and lowers.
    #[inline(never)]
    pub fn find(self, mut from: u32, key: Key) -> Option<u32> {
        let (leaves, depth) = (
            self.geometry().leaves(self.1),
            self.geometry().depth(self.1),
        );
        if depth == 0 {
            return (from == 0 && self.load(0, 0).admits(key)).then_some(0);
        }
        let mut level = depth - 1;
        while from < leaves {
            let (node, mut admitting) = (from >> (LEVEL_BITS * level), 0_u32);
            self.read_group(level, node, |place, hint| {
                admitting |= u32::from(hint.admits(key)) << place;
            });
            let ahead = admitting >> (node % FAN_OUT);
            if ahead != 0 {
                from = from.max(node + ahead.trailing_zeros() << (LEVEL_BITS * level));
                if level == 0 {
                    return Some(from);
                }
                level -= 1;
            } else {
                if admitting == 0 {
                    self.refresh(level + 1, node / FAN_OUT);
                }
                from = node / FAN_OUT + 1 << (LEVEL_BITS * (level + 1));
                level = (from.trailing_zeros() / LEVEL_BITS).min(depth - 1);
            }
        }
        None
    }
}
