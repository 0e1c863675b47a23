//! The one argument of every kernel.

/// A [`Job::share`] that takes in every slot.
pub const ALL: u32 = 256;

/// A hash that maps no two numbers to one.
#[inline]
pub fn mix(number: u32) -> u32 {
    let number = (number ^ number >> 16).wrapping_mul(0x85eb_ca6b);
    let number = (number ^ number >> 13).wrapping_mul(0xc2b2_ae35);
    number ^ number >> 16
}

/// A range of request sizes. Each doubling is equally likely, as is each size inside one.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    least: u32,
    most: u32,
    doublings: u32,
}

impl Sizes {
    pub const MAX: u32 = 1 << 30;

    /// # Panics
    /// Unless `1 <= least <= most <= MAX`.
    pub const fn new(least: u32, most: u32) -> Self {
        assert!(1 <= least && least <= most && most <= Self::MAX);
        let mut doublings = 0;
        while least << doublings < most {
            doublings += 1;
        }
        Self {
            least,
            most,
            doublings,
        }
    }

    pub const fn only(size: u32) -> Self {
        Self::new(size, size)
    }

    /// Each size is equally likely.
    pub const fn uniform(least: u32, most: u32) -> Self {
        Self {
            doublings: 1,
            ..Self::new(least, most)
        }
    }

    pub fn least(self) -> u32 {
        self.least
    }

    pub fn most(self) -> u32 {
        self.most
    }

    #[inline]
    pub fn pick(self, key: u32) -> u32 {
        if self.doublings == 0 {
            return self.least;
        }
        let random = mix(key);
        let (low, high) = self.doubling(((random & 0xffff) * self.doublings) >> 16);
        low + below(high - low + 1, random)
    }

    /// The doubling that `random` picks, as a range of its own.
    pub fn one_doubling(self, random: u32) -> Self {
        if self.doublings == 0 {
            return self;
        }
        let (low, high) = self.doubling(below(self.doublings, random));
        Self::uniform(low, high)
    }

    /// The mean of [`Sizes::pick`], rounded down.
    pub fn mean(self) -> u32 {
        let middles = (0..self.doublings).map(|nth| self.doubling(nth));
        let sum: u64 = middles.map(|(low, high)| u64::from(low + high)).sum();
        sum.checked_div(2 * u64::from(self.doublings))
            .map_or(self.least, |mean| mean as u32)
    }

    #[inline]
    fn doubling(self, nth: u32) -> (u32, u32) {
        let low = self.least << nth;
        (
            low,
            if nth + 1 == self.doublings {
                self.most
            } else {
                2 * low
            },
        )
    }
}

/// Scales `random` to `0..limit` without a division.
#[inline]
pub(crate) fn below(limit: u32, random: u32) -> u32 {
    ((u64::from(limit) * u64::from(random)) >> 32) as u32
}

/// What a launch is to do. A slot's size and stamp follow from its number, so a table of slots
/// holds only addresses, and any thread can check any block.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Job {
    /// The address of `slots` words, each a block's address or zero.
    pub table: u64,
    /// The address of a [`tally`](crate::tally).
    pub tally: u64,
    pub slots: u32,
    pub threads: u32,
    pub sizes: Sizes,
    /// Fixes each slot's size and stamp. It stays the same while the table holds blocks.
    pub seed: u32,
    /// Only one thread in two to this power takes part.
    pub spacing_log2: u32,
    /// Thread `i` takes slot `i * scatter`, modulo `slots`. If it is not 1, it is odd and `slots`
    /// is a power of two.
    pub scatter: u32,
    /// Fixes this launch's random choices.
    pub dice: u32,
    /// How much of each block's start is stamped without gaps. A multiple of 8.
    pub stamp_bytes: u32,
    /// The part of the slots or rounds to act in, out of [`ALL`].
    pub share: u32,
    pub rounds: u32,
    /// The blocks in a thousand that [`keep_some`](crate::bodies::keep_some) leaves.
    pub kept_per_mille: u32,
}

impl Job {
    /// A job with no table and no tally, whose other settings are the plainest.
    pub const fn new(threads: u32, sizes: Sizes) -> Self {
        Self {
            table: 0,
            tally: 0,
            slots: 0,
            threads,
            sizes,
            seed: 0,
            dice: 0,
            stamp_bytes: 16 << 10,
            share: ALL,
            rounds: 1,
            kept_per_mille: 0,
            spacing_log2: 0,
            scatter: 1,
        }
    }

    #[inline]
    pub(crate) fn tag(&self, key: u32) -> u32 {
        key.wrapping_add(self.seed)
    }

    /// The size of the block for a slot or a round.
    #[inline]
    pub fn size(&self, key: u32) -> u32 {
        self.sizes.pick(self.tag(key))
    }

    #[inline]
    pub(crate) fn slot(&self, slot: u32) -> *mut u64 {
        (self.table as *mut u64).wrapping_add(slot as usize)
    }

    #[inline]
    pub(crate) fn in_share(&self, key: u32) -> bool {
        mix(!key ^ self.dice) % ALL < self.share
    }
}
