//! Bit arithmetic. Counts go by 32-bit halves, because rust-cuda miscompiles the 64-bit ones.

/// A run of bits in a metadata word.
#[derive(Clone, Copy)]
pub struct Field {
    shift: u32,
    width: u32,
}

impl Field {
    pub const fn first(width: u32) -> Self {
        Self { shift: 0, width }
    }

    /// The field above this one.
    pub const fn then(self, width: u32) -> Self {
        assert!(self.shift + self.width + width <= 64);
        Self {
            shift: self.shift + self.width,
            width,
        }
    }

    #[inline(always)]
    pub const fn mask(self) -> u64 {
        ones(self.width) << self.shift
    }

    #[inline(always)]
    pub const fn get(self, word: u64) -> u32 {
        (word >> self.shift) as u32 & ones(self.width) as u32
    }

    #[inline(always)]
    pub const fn is_set(self, word: u64) -> bool {
        word & self.mask() != 0
    }

    /// The greatest value that fits.
    pub const fn most(self) -> u32 {
        self.get(u64::MAX)
    }

    /// A word that holds `value` and nothing else.
    #[inline(always)]
    pub const fn of(self, value: u32) -> u64 {
        debug_assert!(value <= self.most());
        (value as u64) << self.shift
    }

    /// The same `word`, with `value` in this field.
    #[inline(always)]
    pub const fn replace(self, word: u64, value: u32) -> u64 {
        word & !self.mask() | self.of(value)
    }

    /// The same `word`, with one more in this field unless it is full.
    #[inline(always)]
    pub const fn counted(self, word: u64) -> u64 {
        word + self.of((self.get(word) < self.most()) as u32)
    }
}

/// The low `count` bits, for a count of 1 to 64.
#[inline(always)]
pub const fn ones(count: u32) -> u64 {
    u64::MAX >> (64 - count)
}

/// The same for a count of 1 to 32, in fewer instructions.
#[inline(always)]
pub const fn few_ones(count: u32) -> u32 {
    u32::MAX >> (32 - count)
}

/// The bit that stands for `index` in its word of a bitmap.
#[inline(always)]
pub const fn bit(index: u32) -> u64 {
    1 << (index % 64)
}

/// The position of the lowest set bit, or 64.
#[inline(always)]
pub fn lowest(word: u64) -> u32 {
    let (skipped, half) = match word as u32 {
        0 => (32, (word >> 32) as u32),
        low => (0, low),
    };
    // A count that may be of zero compiles to a branch.
    skipped + (half | 1 << 31).trailing_zeros() + u32::from(half == 0)
}

#[inline(always)]
pub fn count(word: u64) -> u32 {
    (word as u32).count_ones() + ((word >> 32) as u32).count_ones()
}

/// Spreads neighbouring numbers far apart, so that threads look in different places.
#[inline(always)]
pub fn scatter(seed: u32) -> u32 {
    let product = seed.wrapping_add(1).wrapping_mul(0x9e37_79b1);
    product ^ product >> 15
}

/// Maps a scattered number evenly onto `0..range`.
#[inline(always)]
pub fn within(random: u32, range: u32) -> u32 {
    ((u64::from(random) * u64::from(range)) >> 32) as u32
}

/// What to add to a word to subtract `amount`.
#[inline(always)]
pub const fn minus(amount: u64) -> u64 {
    amount.wrapping_neg()
}

/// The position of the highest set bit, in a word that has one.
#[inline(always)]
pub fn highest(word: u64) -> u32 {
    match (word >> 32) as u32 {
        0 => 31u32.wrapping_sub((word as u32).leading_zeros()),
        high => 63 - high.leading_zeros(),
    }
}
