//! Page size, size classes and the place of each metadata word, as pure functions.
//!
//! ```text
//! | globals | page bitmap | cursors | tallies | failures | recent | lists  | entries | states | live bits | quarantine |
//!                          by shard  by class   by class  by warp  by class   by page  by page    by page
//! ```

mod class;

pub use class::{Class, GRAIN, Shape};

use crate::platform::Word;

/// The smallest heap, metadata included.
pub const MIN_HEAP_BYTES: u64 = 64 << 10;
/// The largest heap: page numbers have 22 bits.
pub const MAX_HEAP_BYTES: u64 = 256 << 30;

/// Words in a cache line. Atomics on one pair of lines queue, so busy words lie apart.
const LINE: u32 = 16;
/// Entries and states are tables whose rows are such pairs, and which pages fill by columns.
pub const ROW: u32 = 2 * LINE;

/// Counters that every warp may advance at once are split this many ways.
pub const STRIPES: u32 = 8;

/// About as many warps as a shard of a large heap serves at once.
const WARPS_A_SHARD: u32 = 32;

/// Taken words after the page bitmap, so that a scan may read ahead.
pub const BITMAP_PADDING: u32 = 5;

/// The words that the whole heap shares.
pub mod global {
    use super::{LINE, STRIPES, Word};

    pub const GATE: Word = Word(0);
    pub const CLAIMED: Word = Word(LINE);
    /// Pages that lie in the heap's range but are not the heap's.
    pub const HOLES: Word = Word(LINE + 1);
    /// The count of released pages when slabs last started a grid, and the newest large block.
    pub const RELEASED_AT_GRID: Word = Word(5 * LINE);
    pub const LAST_LARGE: Word = Word(5 * LINE + 1);
    pub const JOBS_LEFT: Word = Word(2 * LINE);
    pub const JOBS_UNDONE: Word = Word(2 * LINE + 1);
    pub const VERDICT: Word = Word(3 * LINE);
    pub const TURNOVER_AT_SURVEY: Word = Word(3 * LINE + 1);
    /// Where the last survey found the longest free run.
    pub const LONGEST_RUN: Word = Word(3 * LINE + 2);
    /// Zero until the first refusal is reported. The host clears it to hear of the next.
    pub const REFUSAL_LATCH: Word = Word(4 * LINE);
    /// The same, for misuse.
    pub const MISUSE_LATCH: Word = Word(4 * LINE + 1);
    pub const MISUSES: Word = Word(4 * LINE + 2);
    /// Places of the quarantine ever taken, and blocks that have entered and left it.
    pub const QUARANTINE_TICKET: Word = Word(4 * LINE + 3);
    pub const ADMITTED: Word = Word(4 * LINE + 4);
    pub const EVICTED: Word = Word(4 * LINE + 5);
    /// The most pages that were ever taken at once, holes included.
    pub const PEAK: Word = Word(4 * LINE + 8);
    /// In a counted heap, the bytes of the slots that are held, and the most that they ever were.
    pub const DEMAND: Word = Word(5 * LINE + 8);
    pub const PEAK_DEMAND: Word = Word(4 * LINE + 10);
    /// The size of the largest refused request that was above every class.
    pub const LARGEST_REFUSAL: Word = Word(4 * LINE + 9);

    #[inline(always)]
    pub const fn released(stripe: u32) -> Word {
        Word((6 + 2 * (stripe % STRIPES)) * LINE)
    }

    /// A word of the page bitmap, in which 1 means taken.
    #[inline(always)]
    pub const fn bitmap(index: u32) -> Word {
        Word((6 + 2 * STRIPES) * LINE + index)
    }
}

/// A page's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Page(pub u32);

/// A block's number in its slab.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(pub u32);

/// The words that each class has.
#[derive(Clone, Copy)]
pub enum Tally {
    /// In a counted heap, the bytes of its slots that are held.
    Demand,
    /// The free slots of its watched slabs.
    Spare,
    /// The pages of its slabs that are at least half free, from a sample.
    HalfFree,
    /// Locks on making a shared slab, and whether a cursor ever held a batch.
    Makers,
    /// The top of its list.
    ListTop,
    /// The most that `Demand` ever was.
    PeakDemand,
}

/// The dimensions of one heap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Geometry {
    pub(crate) page_shift: u32,
    pub(crate) pages: u32,
    pub(crate) class_bits: u32,
    pub(crate) classes: u32,
    pub(crate) shards: u32,
    pub(crate) cursors_at: u32,
    pub(crate) cursor_row: u32,
    pub(crate) tallies_at: u32,
    pub(crate) tally_words: u32,
    pub(crate) failures_at: u32,
    pub(crate) lists_at: u32,
    pub(crate) leaves: u32,
    pub(crate) list_words: u32,
    pub(crate) entries_at: u32,
    pub(crate) states_at: u32,
    pub(crate) rows_shift: u32,
    pub(crate) live_at: u32,
    pub(crate) live_words: u32,
}

impl Geometry {
    /// The most pages that fit `total_bytes` beside their metadata.
    ///
    /// A small heap gets small pages and coarse classes, because every class in use holds a slab.
    pub fn for_heap(total_bytes: u64) -> Option<Self> {
        if !(MIN_HEAP_BYTES..=MAX_HEAP_BYTES).contains(&total_bytes) {
            return None;
        }
        let mebibytes = ((total_bytes >> 20) as u32).max(1);
        let page_shift = (mebibytes.ilog2() + 7).clamp(12, 16);
        let class_bits = (page_shift - 9).min(4) + u32::from(page_shift >= 15);
        let most = (total_bytes >> page_shift) as u32;
        let shards = most.div_ceil(256).next_power_of_two().min(256);
        let (mut fits, mut too_many) = (0, most + 1);
        while fits + 1 < too_many {
            let middle = fits.midpoint(too_many);
            let trial = Self::custom(page_shift, middle, class_bits, shards);
            if trial.metadata_bytes() + (u64::from(middle) << page_shift) <= total_bytes {
                fits = middle;
            } else {
                too_many = middle;
            }
        }
        Some(Self::custom(page_shift, fits, class_bits, shards))
    }

    /// Any dimensions: pages of 2^5 to 2^16 bytes, up to 2^5 classes a doubling, and a power of
    /// two of shards.
    pub fn custom(page_shift: u32, pages: u32, class_bits: u32, shards: u32) -> Self {
        let sizes = Self {
            page_shift,
            class_bits,
            ..Self::default()
        };
        let classes = sizes.classify(sizes.slab_limit()).0.0 + 1;
        let cursor_row = (classes + 1).next_multiple_of(LINE);
        let leaves = pages.div_ceil(64);
        let list_words = leaves + leaves.div_ceil(64);
        let cursors_at = global::bitmap(leaves + BITMAP_PADDING)
            .0
            .next_multiple_of(LINE);
        // Two more rows hold the tallies that are read far more than they are written.
        let tallies_at = cursors_at + (shards + 2) * cursor_row;
        let tally_words = if shards < 16 { 4 } else { 2 * LINE };
        let failures_at = tallies_at + tally_words * cursor_row;
        let lists_at = failures_at + shards.min(STRIPES) * cursor_row + shards * WARPS_A_SHARD;
        let entries_at = (lists_at + classes * list_words).next_multiple_of(ROW);
        let rows = pages.div_ceil(ROW).next_power_of_two();
        let states_at = entries_at + rows * ROW;
        Self {
            pages,
            classes,
            shards,
            cursors_at,
            cursor_row,
            tallies_at,
            tally_words,
            failures_at,
            lists_at,
            leaves,
            list_words,
            entries_at,
            states_at,
            rows_shift: rows.ilog2(),
            live_at: states_at + rows * ROW,
            live_words: ((1 << page_shift) / GRAIN).div_ceil(64),
            ..sizes
        }
    }

    /// The same heap over another number of pages.
    pub fn with_pages(self, pages: u32) -> Self {
        Self::custom(self.page_shift, pages, self.class_bits, self.shards)
    }

    pub fn pages(self) -> u32 {
        self.pages
    }

    pub fn page_bytes(self) -> u64 {
        1 << self.page_shift
    }

    pub fn shards(self) -> u32 {
        self.shards
    }

    pub fn metadata_bytes(self) -> u64 {
        8 * u64::from(self.quarantine(0).0 + self.quarantine_places())
    }

    /// The bytes from the first page to the end of the last.
    #[inline(always)]
    pub fn span(self) -> u64 {
        u64::from(self.pages) << self.page_shift
    }

    /// A power of two, with about one for each 64 KiB.
    #[inline(always)]
    pub fn quarantine_places(self) -> u32 {
        1 << (self.pages >> (16 - self.page_shift) | 64).ilog2().min(14)
    }

    /// A place in the ring that follows the pages' records. Only a checked heap uses it.
    #[inline(always)]
    pub fn quarantine(self, place: u32) -> Word {
        Word(self.live_at + self.pages * self.live_words + (place & (self.quarantine_places() - 1)))
    }

    /// The leading words, which are all that is not zero in an empty heap.
    pub fn prefix_words(self) -> usize {
        self.cursors_at as usize
    }

    #[inline(always)]
    pub fn cursor(self, class: Class, shard: u32) -> Word {
        Word(self.cursors_at + shard * self.cursor_row + class.0)
    }

    #[inline(always)]
    pub fn tally(self, class: Class, tally: Tally) -> Word {
        match tally {
            Tally::ListTop => Word(self.tallies_at - self.cursor_row + class.0),
            Tally::PeakDemand => Word(self.tallies_at - 2 * self.cursor_row + class.0),
            _ => Word(self.tallies_at + self.tally_words * class.0 + tally as u32),
        }
    }

    /// One slab in this many is counted in [`Tally::HalfFree`], or in a large heap frees would
    /// queue on that word.
    #[inline(always)]
    pub fn sampling(self) -> u32 {
        1 << (self.pages / 2048).clamp(1, 16).ilog2()
    }

    /// The number of counters of refused requests that each class has.
    #[inline(always)]
    pub fn failure_stripes(self) -> u32 {
        self.shards.min(STRIPES)
    }

    #[inline(always)]
    pub fn failures(self, class: Class, stripe: u32) -> Word {
        Word(self.failures_at + stripe * self.cursor_row + class.0)
    }

    /// The hint at the slab that a warp last freed to.
    #[inline(always)]
    pub fn recent_slab(self, warp: u32) -> Word {
        Word(self.lists_at - 1 - (warp & (self.shards * WARPS_A_SHARD - 1)))
    }

    /// A word of a class's list, with a bit for each page.
    #[inline(always)]
    pub fn list_leaf(self, class: Class, index: u32) -> Word {
        Word(self.lists_at + class.0 * self.list_words + index)
    }

    /// A word of a class's list, with a bit for each leaf.
    #[inline(always)]
    pub fn list_branch(self, class: Class, index: u32) -> Word {
        self.list_leaf(class, self.leaves + index)
    }

    /// A page's place among the entries, or the states. Neighbouring pages are busy together, so
    /// their places are a row apart until the rows run out.
    #[inline(always)]
    fn place(self, page: Page) -> u32 {
        (page.0 & !(u32::MAX << self.rows_shift)) * ROW + (page.0 >> self.rows_shift)
    }

    /// How many pages, from this one on, have places that are each a row after the last.
    #[inline(always)]
    pub fn pages_in_column(self, page: Page) -> u32 {
        (page.0 | u32::MAX << self.rows_shift).wrapping_neg()
    }

    /// The word that leads from a page to its slab.
    #[inline(always)]
    pub fn entry(self, page: Page) -> Word {
        Word(self.entries_at + self.place(page))
    }

    /// The state of the slab that starts at `head`.
    #[inline(always)]
    pub fn state(self, head: Page) -> Word {
        Word(self.states_at + self.place(head))
    }

    /// The word that holds a slot's live bit.
    #[inline(always)]
    pub fn live_bits(self, head: Page, slot: Slot) -> Word {
        Word(self.live_at + head.0 * self.live_words + slot.0 / 64)
    }
}
