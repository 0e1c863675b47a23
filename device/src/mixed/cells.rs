//! A word of cells: two bits for each of 32 grains.
//!
//! ```text
//! grain     0 1 2 3 4 5 6 7 8
//! starts    1 0 0 0 0 1 1 0 1
//! goes on   0 1 1 0 0 0 0 1 1
//!           └─3─┘ free  1 └2┘ └ in a checked heap's quarantine
//! ```

use crate::layout::CELLS_A_WORD;
use crate::layout::bits::few_ones;

/// Blocks in quarantine are longer than a grain, so none start at both of these cells.
const IMPOSSIBLE: u32 = 0b0110;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cells(pub u64);

impl Cells {
    /// The first word of a page that lies wholly inside a block. Its other words are zero.
    ///
    /// It reads as a block that goes on, and then 31 of one grain in quarantine, which cannot be.
    pub const WHOLE_PAGE: Self = Self::new(!1, u32::MAX);

    /// A word that lies wholly inside a block, which goes on for at least `grains` from the word's
    /// start, so that a free need not read them. No real blocks have these cells.
    #[inline(always)]
    pub fn going_on_for(grains: u32) -> Self {
        Self::new((grains / CELLS_A_WORD) << 4 | IMPOSSIBLE, u32::MAX)
    }

    /// The whole words' grains in such a word, or zero.
    #[inline(always)]
    pub fn goes_on_for(self) -> u32 {
        match self.0 as u32 % 16 == IMPOSSIBLE && self.is_special() {
            true => (self.0 as u32 >> 4) * CELLS_A_WORD,
            false => 0,
        }
    }

    #[inline(always)]
    fn is_special(self) -> bool {
        (self.0 >> 32) as u32 & self.0 as u32 & IMPOSSIBLE == IMPOSSIBLE
    }

    #[inline(always)]
    const fn new(starts: u32, goes_on: u32) -> Self {
        Self((goes_on as u64) << 32 | starts as u64)
    }

    /// The cells from that of `grain` on, `count` of them, of a block that may start there.
    #[inline(always)]
    pub fn of_block(grain: u32, count: u32, is_start: bool) -> Self {
        debug_assert!(count != 0 && grain % CELLS_A_WORD + count <= CELLS_A_WORD);
        let (all, start) = (few_ones(count), u32::from(is_start));
        Self(Self::new(start, all ^ start).0 << (grain % CELLS_A_WORD))
    }

    /// The cells of blocks that have these `starts`, and together cover those that are `used`.
    #[inline(always)]
    pub fn of_blocks(starts: u32, used: u32) -> Self {
        Self::new(starts, used ^ starts)
    }

    /// What to OR into a block's first cell when it goes into quarantine.
    #[inline(always)]
    pub fn quarantine(grain: u32) -> Self {
        Self::of_block(grain, 1, false)
    }

    /// Both bits of each cell that has either.
    #[inline(always)]
    pub fn mask(self) -> u64 {
        Self::new(self.used(), self.used()).0
    }

    #[inline(always)]
    pub fn starts(self) -> u32 {
        if self.is_special() { 0 } else { self.0 as u32 }
    }

    /// The cells that belong to the same block as the one before. Of a word that stands for more,
    /// only the first.
    #[inline(always)]
    pub fn continuations(self) -> u32 {
        (self.0 >> 32) as u32 & !(self.0 as u32)
    }

    #[inline(always)]
    pub fn used(self) -> u32 {
        (self.0 >> 32) as u32 | self.0 as u32
    }

    #[inline(always)]
    pub fn starts_at(self, grain: u32) -> bool {
        self.starts() >> (grain % CELLS_A_WORD) & 1 != 0
    }

    #[inline(always)]
    pub fn covers(self, grain: u32) -> bool {
        self.used() >> (grain % CELLS_A_WORD) & 1 != 0
    }

    /// For a grain at which a block starts.
    #[inline(always)]
    pub fn is_quarantined(self, grain: u32) -> bool {
        self.0 & Self::quarantine(grain).0 != 0
    }

    /// The cells that no new block may have, given the `next` word.
    ///
    /// A free clears a block's words in any order. A new block that ended just before one that is
    /// yet to be cleared would seem to go on into it.
    #[inline(always)]
    pub fn unavailable(self, next: Self) -> u32 {
        self.used() | self.continuations() >> 1 | next.continuations() << 31
    }
}

/// The end of the block that covers `grain`, whose word is `first`. `load` reads the word of a
/// grain, and may be asked for three past the end.
#[inline(always)]
pub fn end_of_block(
    load: impl Fn(u32) -> Cells,
    first: Cells,
    grain: u32,
    page_grains: u32,
) -> u32 {
    let within = (first.continuations() >> (grain % CELLS_A_WORD) >> 1).trailing_ones();
    let mut end = grain + 1 + within;
    while end.is_multiple_of(CELLS_A_WORD) {
        // Four loads in flight cost one round trip.
        let [a, b, c, d] = [0, 1, 2, 3].map(|ahead| load(end + ahead * CELLS_A_WORD));
        let is_full = |cells: Cells| cells.continuations() == u32::MAX;
        let (full, last) = match () {
            () if !is_full(a) => (0, a),
            () if !is_full(b) => (1, b),
            () if !is_full(c) => (2, c),
            () => (3, d),
        };
        end += full * CELLS_A_WORD;
        match last.continuations().trailing_ones() {
            0 => break,
            _ if last == Cells::WHOLE_PAGE => end += page_grains,
            _ if last.goes_on_for() != 0 => end += last.goes_on_for(),
            more => end += more,
        }
    }
    end
}
