//! The 16 bits that a summary tree has for each node.

use crate::layout::bits::Field;
use crate::layout::{HINTS_A_WORD, Tree};

const BOUND: Field = Field::first(14);
const DIRTY: Field = BOUND.then(1);
const LOCKED: Field = DIRTY.then(1);

/// The lowest bit of each hint in a word.
const EACH: u64 = 0x0001_0001_0001_0001;

/// Lengths keep this many bits after their first, so every class has a key of its own.
const FRACTION_BITS: u32 = 9;

/// A length as a floating-point number, which orders as lengths do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub u32);

impl Key {
    pub const NONE: Self = Self(0);
    /// For trees that tell only whether there is something.
    pub const ANY: Self = Self(1);
    /// Above every length: the bound of a node that has yet to be measured.
    pub const UNKNOWN: Self = Self(BOUND.most());

    /// Rounds down, by under 0.2%.
    #[inline(always)]
    pub fn of(length: u32) -> Self {
        let exponent = 31 - (length >> FRACTION_BITS | 1).leading_zeros();
        Self((exponent << FRACTION_BITS) + (length >> exponent))
    }

    /// The least key that only `length` and longer ones have.
    #[inline(always)]
    pub fn above(length: u32) -> Self {
        Self(Self::of(length - 1).0 + 1)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Hint(u64);

impl Hint {
    pub const DIRTY: u64 = DIRTY.mask();
    pub const LOCKED: u64 = LOCKED.mask();

    #[inline(always)]
    pub fn within(word: u64, shift: u32) -> Self {
        Self(word >> shift)
    }

    /// The dirty bits of a word's first `count` hints.
    #[inline(always)]
    pub fn all_dirty(count: u32) -> u64 {
        (Self::DIRTY * EACH) >> (16 * (HINTS_A_WORD - count))
    }

    #[inline(always)]
    pub fn is_dirty(self) -> bool {
        DIRTY.is_set(self.0)
    }

    #[inline(always)]
    pub fn is_locked(self) -> bool {
        LOCKED.is_set(self.0)
    }

    #[inline(always)]
    pub fn bound(self) -> Key {
        Key(self.0 as u32 & (LOCKED.mask() as u32 - 1)).min(Key::UNKNOWN)
    }

    #[inline(always)]
    pub fn admits(self, key: Key) -> bool {
        self.0 as u32 & (LOCKED.mask() as u32 - 1) >= key.0
    }

    /// A bit for each hint of four `words` that admits `key`, and one for each that is locked.
    #[inline(always)]
    pub fn compare_group(words: [u64; 4], key: Key) -> (u32, u32) {
        let locks = Self::LOCKED * EACH;
        let gather = |words: [u64; 4]| {
            let [a, b, c, d] = words.map(|word| word & locks);
            let spread = a >> 15 | b >> 11 | c >> 7 | d >> 3;
            let folded = spread as u32 | (spread >> 30) as u32;
            (folded | folded >> 15) & 0xffff
        };
        // A hint below the key borrows from its top bit.
        let keys = u64::from(key.0) * EACH;
        (
            gather(words.map(|word| (word | locks) - keys)),
            gather(words),
        )
    }

    /// What to XOR into a dirty hint, so that it is clean and still admits every search.
    #[inline(always)]
    pub fn cleaning(self) -> u64 {
        DIRTY.mask() | !self.0 & BOUND.mask()
    }

    /// What to XOR into a locked hint whose bound is `held`.
    #[inline(always)]
    pub fn unlocking(held: Key, new: Key) -> u64 {
        LOCKED.mask() | BOUND.of(held.0 ^ new.0)
    }
}

/// The roots of all the trees, which one load reads at one moment.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Roots(pub u64);

impl Roots {
    #[inline(always)]
    pub fn has_any_to_reclaim(self) -> bool {
        self.admit(Tree::Slabs, Key::ANY) | self.admit(Tree::Cursors, Key::ANY)
    }

    #[inline(always)]
    pub fn admit(self, tree: Tree, key: Key) -> bool {
        Hint::within(self.0, 64 / HINTS_A_WORD * tree as u32).admits(key)
    }
}

#[cfg(test)]
mod tests {
    use super::{Hint, Key};
    use crate::layout::bits::scatter;

    #[test]
    fn a_group_compares_as_each_of_its_hints_does() {
        for seed in 0..1000 {
            let random = |nth: u32| u64::from(scatter(scatter(16 * seed + nth)));
            let words = [0, 2, 4, 6].map(|nth| random(nth) << 32 | random(nth + 1));
            let key = Key(random(8) as u32 & Key::UNKNOWN.0);
            let (admitting, locked) = Hint::compare_group(words, key);
            for place in 0..16 {
                let hint = Hint::within(words[place / 4], 16 * (place as u32 % 4));
                assert_eq!(admitting >> place & 1 != 0, hint.admits(key));
                assert_eq!(locked >> place & 1 != 0, hint.is_locked());
            }
        }
    }

    #[test]
    fn keys_order_as_lengths_do_and_stay_below_the_unknown() {
        for length in (1..5000).chain([1 << 17, (1 << 22) - 1, 1 << 22, 1 << 23]) {
            assert!(Key::of(length - 1) <= Key::of(length));
            assert!(Key::of(length) < Key::of(length + 1 + length / 512));
            assert!(Key::of(length - 1) < Key::above(length) && Key::above(length) < Key::UNKNOWN);
        }
    }
}
