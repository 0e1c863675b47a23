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

use crate::layout::{FAN_OUT, Geometry, HINTS_A_WORD, Tree, Word, bits};
use crate::platform::{Platform, Update};
use crate::policy;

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

enum Probe {
    Leaf(u32),
    /// It came to leaves that other teams have.
    Crowded,
    /// It followed a hint that was too high.
    Stale,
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
            // Whoever made a node dirty does the same above it, but may be slow about it.
            let mut is_known = node / FAN_OUT == end / FAN_OUT;
            while node <= end {
                let (word, shift) = self.place(level, node);
                let count = (end - node).min(!node % HINTS_A_WORD) + 1;
                let dirty = Hint::all_dirty(count) << shift;
                is_known &= self.0.fetch(word, Update::Or(dirty), Relaxed) & dirty == dirty;
                node += count;
            }
            if level == depth || is_known && self.is_path_open(last, depth) {
                return;
            }
            level += 1;
        }
    }

    /// Whether every ancestor of `leaf` admits every search, or does after a short wait. The loads
    /// are in flight together.
    #[inline(always)]
    fn is_path_open(self, leaf: u32, depth: u32) -> bool {
        let is_open = |level: u32| {
            level > depth || (self.load(level, leaf >> (LEVEL_BITS * level))).admits(Key::UNKNOWN)
        };
        let mut looks = 0;
        while !(1..=MOST_DEPTH).fold(true, |all, level| all & is_open(level)) {
            looks += 1;
            if looks >= policy::PATH_LOOKS {
                return false;
            }
            self.0.back_off(looks);
        }
        true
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

    /// The hints of the group that `node` is in.
    #[inline(always)]
    fn read_group(self, level: u32, node: u32) -> [u64; 4] {
        let first = self.place(level, node & !(FAN_OUT - 1)).0;
        let nodes = ((self.geometry().leaves(self.1) - 1) >> (LEVEL_BITS * level)) + 1;
        [0, 1, 2, 3].map(|index| match index * HINTS_A_WORD < nodes {
            true => self.0.load(Word(first.0 + index), Relaxed),
            false => 0,
        })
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

    /// A leaf that admits `key` and is not locked, at random among about the lowest 2^`spread`. It
    /// reads a group of nodes at each level, and may miss.
    #[inline(never)]
    fn probe(self, key: Key, spread: u32, mut random: u32) -> Probe {
        let (mut level, mut node) = (self.geometry().depth(self.1), 0);
        while level != 0 {
            level -= 1;
            let (admitting, locked) =
                Hint::compare_group(self.read_group(level, node * FAN_OUT), key);
            if admitting == 0 {
                self.refresh(level + 1, node, key);
                return Probe::Stale;
            }
            let mut choices = admitting & !(if level == 0 { locked } else { 0 });
            if choices == 0 {
                return Probe::Crowded;
            }
            let span = 1 << spread.saturating_sub(LEVEL_BITS * level).min(LEVEL_BITS);
            random = bits::scatter(random);
            for _ in 0..bits::within(random, choices.count_ones().min(span)) {
                choices &= choices - 1;
            }
            node = node * FAN_OUT + choices.trailing_zeros();
        }
        Probe::Leaf(node)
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
            let node = from >> (LEVEL_BITS * level);
            let (admitting, _) = Hint::compare_group(self.read_group(level, node), key);
            let ahead = admitting >> (node % FAN_OUT);
            if ahead != 0 {
                from = from.max(node + ahead.trailing_zeros() << (LEVEL_BITS * level));
                if level == 0 {
                    return Some(from);
                }
                level -= 1;
            } else {
                if admitting == 0 {
                    self.refresh(level + 1, node / FAN_OUT, key);
                }
                from = node / FAN_OUT + 1 << (LEVEL_BITS * (level + 1));
                level = (from.trailing_zeros() / LEVEL_BITS).min(depth - 1);
            }
        }
        None
    }
}
