//! Summary trees, which lead a search to the parts of the heap that may have room.
//!
//! Each node has a *hint*: an upper bound on the room below it. Taking room leaves the hint too
//! high, which is safe. Making room marks a leaf and its ancestors *dirty*, which stands for any
//! size. Only a thread that holds a node's lock, and has looked at all below it, lowers its hint.

mod hint;
mod probe;
mod sweep;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub use hint::{Hint, Key, Roots};
pub use probe::Fit;
pub use sweep::{Sweep, Visit};

use crate::layout::{FAN_OUT, Geometry, HINTS_A_WORD, Tree, TreeShape, Word, global};
use crate::platform::{Platform, Update};

const LEVEL_BITS: u32 = FAN_OUT.ilog2();
/// Of a tree with a leaf for each of 2^22 pages.
const MOST_DEPTH: usize = 6;

/// Marks a leaf of a tree that is being written as one that may have any room.
pub fn format_leaf(geometry: Geometry, tree: Tree, leaf: u32, words: &mut [u64]) {
    let shape = geometry.tree(tree);
    for level in 0..=shape.depth() {
        let (word, shift) = shape.hint(level, leaf >> (LEVEL_BITS * level));
        words[word.0 as usize] |= Hint::DIRTY << shift;
    }
}

#[derive(Clone, Copy)]
pub struct Summary<P>(P, TreeShape);

impl<P: Platform> Summary<P> {
    #[inline(always)]
    pub fn of(platform: P, tree: Tree) -> Self {
        Self(platform, platform.descriptor().geometry.tree(tree))
    }

    #[inline(always)]
    fn place(self, level: u32, node: u32) -> (Word, u32) {
        self.1.hint(level, node)
    }

    #[inline(always)]
    fn load(self, level: u32, node: u32) -> Hint {
        let (word, shift) = self.place(level, node);
        Hint::within(self.0.load(word, Relaxed), shift)
    }

    /// Tells searches of room that the caller has made under the leaves `first..=last`. For one
    /// leaf it makes at most a load and an update at each level.
    #[inline(never)]
    pub fn raise(self, first: u32, last: u32) {
        self.raise_inlined(first, last);
    }

    /// The same, for `Slabs::settle`, which must call nothing.
    #[inline(always)]
    pub fn raise_inlined(self, first: u32, last: u32) {
        debug_assert!(first <= last && last < self.1.leaves());
        let path = self.read_path(last);
        // Pairs with the acquires in `lock_node`: a holder sees the room, or finds the node dirty
        // again. So does the fence before each higher level.
        self.0.fence(Release);
        let closed = self.closed_levels(path, last);
        let (mut level, mut first, mut last) = (0, first, last);
        loop {
            // Whoever made a node dirty does the same above it, but may be slow about it.
            let is_open_above = closed >> level <= 1;
            let (mut node, mut is_known) =
                (first, is_open_above & (first / FAN_OUT == last / FAN_OUT));
            while node <= last {
                let (word, shift) = self.place(level, node);
                let count = (last - node).min(!node % HINTS_A_WORD) + 1;
                let dirty = Hint::all_dirty(count) << shift;
                is_known &= self.0.fetch(word, Update::Or(dirty), Relaxed) & dirty == dirty;
                node += count;
            }
            if is_known || level == self.1.depth() {
                return;
            }
            (level, first, last) = (level + 1, first / FAN_OUT, last / FAN_OUT);
            self.0.fence(Release);
        }
    }

    /// The words that hold the root and the other ancestors of `leaf`, in flight together.
    #[inline(always)]
    fn read_path(self, leaf: u32) -> [u64; MOST_DEPTH] {
        core::array::from_fn(|level| match level as u32 {
            0 => self.0.load(global::ROOTS, Relaxed),
            level => {
                let word = self.1.word_below_root(level, leaf >> (LEVEL_BITS * level));
                self.0.load_if(level < self.1.depth(), word)
            }
        })
    }

    /// A bit for each level at which the hint on that `path` does not admit every search.
    #[inline(always)]
    fn closed_levels(self, path: [u64; MOST_DEPTH], leaf: u32) -> u32 {
        let is_closed = |word, shift| u32::from(!Hint::within(word, shift).admits(Key::UNKNOWN));
        let depth = self.1.depth();
        let below_root = (1..MOST_DEPTH as u32).fold(0, |all, level| {
            let shift = 64 / HINTS_A_WORD * ((leaf >> (LEVEL_BITS * level)) % HINTS_A_WORD);
            all | is_closed(path[level as usize], shift) << level
        });
        below_root & !(u32::MAX << depth) | is_closed(path[0], self.place(depth, 0).1) << depth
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
    pub fn admits(self, leaf: u32, key: Key) -> bool {
        self.load(0, leaf).admits(key)
    }

    /// Locks a leaf until [`Summary::lower`], and returns the bound that it has meanwhile.
    #[inline(always)]
    pub fn lock_to_lower(self, leaf: u32) -> Option<Key> {
        self.lock_node(0, leaf)
    }

    #[inline(always)]
    pub fn lower(self, leaf: u32, held: Key, found: Key) {
        self.lower_node(0, leaf, held, found);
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
                .fetch(word, Update::Xor(hint.cleaning() << shift), Acquire);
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

    /// The hints of the group that `node` is in.
    #[inline(always)]
    fn read_group(self, level: u32, node: u32) -> [u64; 4] {
        let first = self.1.word_below_root(level, node & !(FAN_OUT - 1));
        let load = |index| {
            self.0.load_if(
                index * HINTS_A_WORD < self.1.leaves(),
                Word(first.0 + index),
            )
        };
        [load(0), load(1), load(2), load(3)]
    }

    /// Lowers a node that admits `key` to the greatest of its children, unless another thread is
    /// doing that.
    #[inline(always)]
    fn refresh(self, level: u32, node: u32, key: Key) {
        // A crowd finds the same node too high, and loads do not queue as updates do.
        let hint = self.load(level, node);
        if hint.is_locked() || !hint.admits(key) {
            return;
        }
        if let Some(held) = self.lock_node(level, node) {
            let (words, mut most) = (self.read_group(level - 1, node * FAN_OUT), Key::NONE);
            for shift in [0, 16, 32, 48] {
                let [a, b, c, d] = words.map(|word| Hint::within(word, shift).bound());
                most = most.max(a.max(b)).max(c.max(d));
            }
            self.lower_node(level, node, held, most);
        }
    }

    /// The first leaf from `from` on whose hint admits `key`. It reads a group of nodes at each
    /// level, and two more for each node whose hint it finds too high and lowers.
    #[inline(never)]
    pub fn find(self, mut from: u32, key: Key) -> Option<u32> {
        let (leaves, depth) = (self.1.leaves(), self.1.depth());
        if depth == 0 {
            return (from == 0 && self.load(0, 0).admits(key)).then_some(0);
        }
        let mut level = depth - 1;
        while from < leaves {
            let node = from >> (LEVEL_BITS * level);
            let (admitting, _) = Hint::compare_group(self.read_group(level, node), key);
            let ahead = admitting >> (node % FAN_OUT);
            if ahead != 0 {
                from = from.max((node + ahead.trailing_zeros()) << (LEVEL_BITS * level));
                if level == 0 {
                    return Some(from);
                }
                level -= 1;
            } else {
                if admitting == 0 {
                    self.refresh(level + 1, node / FAN_OUT, key);
                }
                from = (node / FAN_OUT + 1) << (LEVEL_BITS * (level + 1));
                level = (from.trailing_zeros() / LEVEL_BITS).min(depth - 1);
            }
        }
        None
    }
}
