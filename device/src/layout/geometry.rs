//! The page size, and the place of each word of metadata.
//!
//! ```text
//! | globals | page bitmap | gap bitmap | summaries | cursors | counts | entries | states | live bits | cells | quarantine |
//!                                                   by shard  by class  by page   by page   by page   by page
//! ```

use core::ops::Range;

use super::class::{Class, GRAIN};
use super::global::{self, STRIPES};
use super::tree::{PAGES_A_SLAB_LEAF, Tree, TreeShape};
use crate::policy;

/// The smallest heap, metadata included.
pub const MIN_HEAP_BYTES: u64 = 64 << 10;
/// The largest heap: page numbers have 22 bits.
pub const MAX_HEAP_BYTES: u64 = 256 << 30;

/// Words in a cache line.
const LINE: u32 = 16;
/// Atomics on one pair of lines queue, so busy words lie this far apart.
pub const ROW: u32 = 2 * LINE;

/// The entries of 8 GiB lie together, so a heap that uses little of its range touches little of them.
const MOST_ROWS: u32 = 4096;

/// Taken words after the page bitmap, so that a scan may read ahead.
pub const BITMAP_PADDING: u32 = 5;
/// The same after the cells, where they are zero.
const CELL_PADDING: u32 = 5;
/// A cell is the two bits that describe a grain of a mixed page.
pub const CELLS_A_WORD: u32 = 32;

/// The index of a 64-bit word of metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Word(pub u32);

/// A page's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Page(pub u32);

/// A block's number in its slab.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(pub u32);

/// The dimensions of one heap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Geometry {
    pub(crate) page_shift: u32,
    pub(crate) pages: u32,
    pub(crate) class_bits: u32,
    pub(crate) classes: u32,
    pub(crate) shards: u32,
    pub(crate) runs_at: u32,
    pub(crate) holes_at: u32,
    pub(crate) slabs_at: u32,
    pub(crate) classes_at: u32,
    pub(crate) cursors_at: u32,
    pub(crate) cursor_row: u32,
    pub(crate) counts_at: u32,
    pub(crate) entries_at: u32,
    pub(crate) states_at: u32,
    pub(crate) rows_shift: u32,
    pub(crate) live_at: u32,
    pub(crate) live_words: u32,
    pub(crate) cells_at: u32,
}

impl Geometry {
    /// The most pages that fit `total_bytes` beside their metadata.
    pub fn for_heap(total_bytes: u64) -> Option<Self> {
        if !(MIN_HEAP_BYTES..=MAX_HEAP_BYTES).contains(&total_bytes) {
            return None;
        }
        let page_shift = policy::page_shift((total_bytes >> 20) as u32);
        let most = (total_bytes >> page_shift) as u32;
        let (class_bits, shards) = (policy::class_bits(page_shift), policy::shards(most));
        let (mut fits, mut too_many) = (0, most + 1);
        while fits + 1 < too_many {
            let middle = fits.midpoint(too_many);
            let trial = Self::custom(page_shift, middle, class_bits, shards);
            if trial.metadata_bytes() + trial.span() <= total_bytes {
                fits = middle;
            } else {
                too_many = middle;
            }
        }
        Some(Self::custom(page_shift, fits, class_bits, shards))
    }

    /// Any dimensions: pages of 2^9 to 2^16 bytes, up to 2^5 classes a doubling, and a power of
    /// two of shards.
    pub fn custom(page_shift: u32, pages: u32, class_bits: u32, shards: u32) -> Self {
        debug_assert!((9..=16).contains(&page_shift) && pages <= 1 << 22 && class_bits <= 5);
        debug_assert!(shards.is_power_of_two() && shards <= 256);
        let mut it = Self {
            page_shift,
            pages,
            class_bits,
            shards,
            ..Self::default()
        };
        it.classes = it.classify(it.class_limit()).0.0 + 1;
        let after = |tree: TreeShape| tree.level_start(tree.depth()).next_multiple_of(LINE);
        it.runs_at = (it.gap_bits(it.bitmap_words()).0).next_multiple_of(LINE);
        it.holes_at = after(it.tree(Tree::Runs));
        it.slabs_at = after(it.tree(Tree::Holes));
        it.classes_at = after(it.tree(Tree::Slabs));
        it.cursors_at = after(it.tree(Tree::Cursors));
        it.cursor_row = (it.classes + 1).next_multiple_of(LINE);
        it.counts_at = it.cursors_at + (shards + 1) * it.cursor_row;
        it.entries_at = (it.failures(Class(0), it.failure_stripes()).0).next_multiple_of(ROW);
        let rows = pages.div_ceil(ROW).next_power_of_two().min(MOST_ROWS);
        let places = pages.next_multiple_of(rows * ROW);
        it.rows_shift = rows.ilog2();
        it.states_at = it.entries_at + places;
        it.live_at = it.states_at + places;
        it.live_words = it.page_grains().div_ceil(64);
        it.cells_at = (it.live_at + pages * it.live_words).next_multiple_of(LINE);
        it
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

    #[inline(always)]
    pub fn page_grains(self) -> u32 {
        (1 << self.page_shift) / GRAIN
    }

    /// The whole pages in so many grains.
    #[inline(always)]
    pub fn pages_in(self, grains: u32) -> u32 {
        grains >> (self.page_shift - GRAIN.ilog2())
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

    /// The leading words, which are all that is not zero in an empty heap.
    pub fn prefix_words(self) -> usize {
        self.holes_at as usize
    }

    #[inline(always)]
    pub fn bitmap_words(self) -> u32 {
        self.pages.div_ceil(64)
    }

    #[inline(always)]
    pub fn tree(self, tree: Tree) -> TreeShape {
        let (start, leaves) = match tree {
            Tree::Runs => (self.runs_at, self.bitmap_words()),
            Tree::Holes => (self.holes_at, self.pages),
            Tree::Slabs => (self.slabs_at, self.pages.div_ceil(PAGES_A_SLAB_LEAF)),
            Tree::Cursors => (self.classes_at, self.classes),
        };
        TreeShape::new(tree, start, leaves)
    }

    /// The shard after the last has the cursor that cold ones share.
    #[inline(always)]
    pub fn cursor(self, class: Class, shard: u32) -> Word {
        Word(self.cursors_at + shard * self.cursor_row + class.0)
    }

    /// In a counted heap, the bytes of a class's blocks that are held.
    #[inline(always)]
    pub fn demand(self, class: Class) -> Word {
        Word(self.counts_at + class.0)
    }

    /// The most that [`Geometry::demand`] ever was.
    #[inline(always)]
    pub fn peak_demand(self, class: Class) -> Word {
        Word(self.counts_at + self.cursor_row + class.0)
    }

    /// The number of counters of refused requests that each class has.
    #[inline(always)]
    pub fn failure_stripes(self) -> u32 {
        self.shards.min(STRIPES)
    }

    #[inline(always)]
    pub fn failures(self, class: Class, stripe: u32) -> Word {
        Word(self.counts_at + (2 + stripe) * self.cursor_row + class.0)
    }

    /// A page's place among the entries, or the states. Neighbouring pages are busy together, so
    /// their places are a row apart until the rows run out. Once the columns do too, a new table starts.
    #[inline(always)]
    fn place(self, page: Page) -> u32 {
        debug_assert!(page.0 < self.pages);
        let rows = !(u32::MAX << self.rows_shift);
        let table = page.0 & !(MOST_ROWS * ROW - 1);
        table + (page.0 & rows) * ROW + (page.0 >> self.rows_shift) % ROW
    }

    /// How many pages, from this one on, have places that are each a row after the last.
    #[inline(always)]
    pub fn pages_in_column(self, page: Page) -> u32 {
        (page.0 | u32::MAX << self.rows_shift).wrapping_neg()
    }

    /// The word that says what a page is used for.
    #[inline(always)]
    pub fn entry(self, page: Page) -> Word {
        Word(self.entries_at + self.place(page))
    }

    /// The state of the slab that starts at `head`.
    #[inline(always)]
    pub fn state(self, head: Page) -> Word {
        Word(self.states_at + self.place(head))
    }

    /// The word that holds the live bit of a slot that starts in `page`.
    ///
    /// A free may touch it long after the slab was dissolved. The block then still keeps its own
    /// page from becoming another slab's, which is not so of the slab's first page.
    #[inline(always)]
    pub fn live_bits(self, page: Page, slot: Slot) -> Word {
        Word(self.live_at + page.0 * self.live_words + slot.0 / 64)
    }

    /// The word that holds the cell of a grain, counted from the start of `page`.
    #[inline(always)]
    pub fn cells(self, page: Page, grain: u32) -> Word {
        Word(self.cells_at + page.0 * (self.page_grains() / CELLS_A_WORD) + grain / CELLS_A_WORD)
    }

    /// The live bits and the cells that calls may touch on account of `pages`. Those of a gap need
    /// no memory.
    pub fn words_of(self, pages: Range<u32>) -> [Range<u32>; 2] {
        let [first, end] = [Page(pages.start), Page(pages.end)];
        [
            self.live_bits(first, Slot(0)).0..self.live_bits(end, Slot(0)).0,
            self.cells(first, 0).0..self.cells(end, 0).0 + CELL_PADDING,
        ]
    }

    /// A word of the gap bitmap, in which 1 means that a page is not the heap's.
    #[inline(always)]
    pub fn gap_bits(self, index: u32) -> Word {
        global::bitmap(self.bitmap_words() + BITMAP_PADDING + index)
    }

    /// A power of two, with about one for each 64 KiB.
    #[inline(always)]
    pub fn quarantine_places(self) -> u32 {
        1 << (self.pages >> (16 - self.page_shift) | 64).ilog2().min(14)
    }

    /// A place in the ring that only a checked heap uses.
    #[inline(always)]
    pub fn quarantine(self, place: u32) -> Word {
        let start = self.cells(Page(self.pages), 0).0 + CELL_PADDING;
        Word(start + (place & (self.quarantine_places() - 1)))
    }
}
