//! The metadata reduced to counts, by a kernel or by the host.
//!
//! ```text
//! | summary | refusals, peaks | class counts        | free pages | used pages | bins of pages |
//!             by class          by stripe and class   a bit each   a bit each
//! ```
//! The work is a list of items. Each one only adds, ORs or raises words that start as zero, so they
//! may run in any order and all at once.

use core::ops::Range;

use super::contents::{Blocks, Contents};
use super::{Metadata, Readable};
use crate::layout::bits::{self, Field};
use crate::layout::{Class, GRAIN, Geometry, Page, global};
use crate::mailbox::{Denial, LatestRefusal, Refusal, Supply};
use crate::mixed::Cells;
use crate::pages::FreeRuns;
use crate::slabs::Entry;

const PEAK: u32 = 0;
const GAPS: u32 = 1;
const LARGEST_REFUSAL: u32 = 2;
const MISUSES: u32 = 3;
const PEAK_DEMAND: u32 = 4;
const LATEST_REFUSAL: u32 = 5;
const LARGEST_HOLE: u32 = 6;
/// The pages of the blocks above every class.
const LARGE_PAGES: u32 = 7;
const LARGEST_BLOCK: u32 = 8;
const LAST_DENIAL: u32 = 9;
/// In a growing heap, the bytes that the host has mapped. Only the host knows them.
const MAPPED_BYTES: u32 = 10;
const SUMMARY_WORDS: u32 = 12;

/// Atomics on one word queue, and a heap may hold a single class.
const STRIPES: u32 = 8;
/// The pages below any bound can be read as at most this many equal groups, and over half as many.
const MOST_GROUPS: u32 = 512;

// The first of a class's three words in a stripe, and of a bin's three.
const SLABS: Field = Field::first(24);
const IDLE_SHIFT: u32 = 24;
const LIVE_BYTES: Field = Field::first(32);
const CLASS_PAGES: Field = LIVE_BYTES.then(32);

/// A change to a word of a census.
#[derive(Clone, Copy)]
pub enum Merge {
    /// Wraps.
    Add(u64),
    Or(u64),
    Max(u64),
}

/// The live blocks of one class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClassCount {
    /// Its slabs with a live block, its large blocks, and the mixed pages in which it comes first.
    pub slabs: u64,
    pub live_blocks: u64,
    pub live_bytes: u64,
    /// The rest of the pages in which it comes first.
    pub idle_bytes: u64,
    pub failures: u64,
    /// In a counted heap, the most bytes of its slots that were ever held at once.
    pub peak_demand: u64,
}

/// Pages next to each other. The classes mean nothing if none is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageGroup {
    pub free_pages: u32,
    pub used_pages: u32,
    pub live_bytes: u32,
    pub lowest_class: Class,
    /// The mean over the used pages.
    pub mean_class: Class,
    pub highest_class: Class,
}

/// The places of a census's words, and the reading of them.
#[derive(Clone, Copy)]
pub struct Census(pub Geometry);

impl Census {
    /// Each class, and one more for the blocks above them all.
    fn rows(self) -> u32 {
        self.0.classes + 1
    }

    fn leaves(self) -> u32 {
        self.0.pages.div_ceil(64)
    }

    /// The least length of the equal groups that the pages below `end` can be read in.
    pub fn pages_per_group(end: u32) -> u32 {
        1 << bin_shift(end.saturating_sub(1))
    }

    fn refusals_at(self, class: Class) -> u32 {
        SUMMARY_WORDS + 2 * class.0
    }

    fn counts_at(self, class: Class, stripe: u32) -> u32 {
        self.refusals_at(Class(self.rows())) + 3 * (stripe * self.rows() + class.0)
    }

    fn free_at(self) -> u32 {
        self.counts_at(Class(0), STRIPES)
    }

    fn used_at(self) -> u32 {
        self.free_at() + self.leaves()
    }

    /// The words of the bin that a page is in.
    fn bin_at(self, page: u32) -> u32 {
        let shift = bin_shift(page);
        self.used_at() + self.leaves() + 3 * (shift * (MOST_GROUPS / 2) + (page >> shift))
    }

    pub fn words(self) -> usize {
        self.bin_at(self.0.pages) as usize + 3
    }

    pub fn items(self) -> u32 {
        self.0.pages.max(self.rows())
    }

    /// Does one item. `post` updates a word of the census, by its index.
    pub fn count<W: Readable>(metadata: Metadata<W>, item: u32, post: &mut impl FnMut(u32, Merge)) {
        let census = Self(metadata.geometry);
        if item == 0 {
            post(PEAK, Merge::Add(metadata.word(global::PEAK)));
            post(PEAK_DEMAND, Merge::Add(metadata.word(global::PEAK_DEMAND)));
            post(
                LARGEST_BLOCK,
                Merge::Add(metadata.word(global::LARGEST_BLOCK)),
            );
            post(GAPS, Merge::Add(metadata.gaps().into()));
            post(LAST_DENIAL, Merge::Add(metadata.supply().denial.into()));
            post(MISUSES, Merge::Add(metadata.misuses()));
            let largest = metadata.word(global::LARGEST_REFUSAL);
            post(LARGEST_REFUSAL, Merge::Add(largest));
            post(
                LATEST_REFUSAL,
                Merge::Add(metadata.word(global::LATEST_REFUSAL)),
            );
        }
        if item < census.rows() {
            let (class, at) = (Class(item), census.refusals_at(Class(item)));
            post(at, Merge::Add(metadata.failures(class)));
            let peak = metadata.word(census.0.peak_demand(class));
            post(at + 1, Merge::Add(peak));
        }
        if item < census.leaves() {
            let free = !metadata.word(global::bitmap(item));
            post(census.free_at() + item, Merge::Or(free));
        }
        if item < census.0.pages && !metadata.is_gap(Page(item)) {
            census.count_page(metadata, Page(item), post);
        }
    }

    fn count_page<W: Readable>(
        self,
        metadata: Metadata<W>,
        page: Page,
        post: &mut impl FnMut(u32, Merge),
    ) {
        let (entry, stripe) = (
            metadata.entry(page),
            bits::within(bits::scatter(page.0), STRIPES),
        );
        let mut count = |Blocks {
                             class,
                             count,
                             short,
                         }| {
            if short != 0 {
                post(self.counts_at(class, stripe) + 2, Merge::Add(short.into()));
            }
            if count != 0 {
                post(self.counts_at(class, stripe) + 1, Merge::Add(count.into()));
            }
        };
        let (contents, pages, is_slab) = if entry == Entry::LARGE {
            let Some(block) = metadata.large_block(page) else {
                return;
            };
            let grains = block.grains.end - block.grains.start;
            let (class, live) = (metadata.class_of(grains), u32::from(!block.is_quarantined));
            count(Blocks::whole(class, live));
            let pages = (grains / u64::from(self.0.page_grains())) as u32;
            if class.0 == self.0.classes {
                post(LARGE_PAGES, Merge::Add((live * pages).into()));
            }
            let live_grains = live * self.0.page_grains();
            (
                Contents {
                    live_grains,
                    first: class,
                    lowest: class,
                    highest: class,
                    largest_hole: 0,
                },
                pages,
                live != 0,
            )
        } else if entry.grains() != 0 {
            let is_live =
                entry.distance() == 0 && metadata.slab(page).is_some_and(|it| it.live != 0);
            (metadata.slab_contents(page, entry, &mut count), 1, is_live)
        } else if entry.is_mixed()
            || metadata.is_taken(page) && metadata.cells(page, 0) == Cells::WHOLE_PAGE
        {
            let contents = metadata.mixed_contents(page, entry, &mut count);
            (contents, 1, entry.is_mixed() && contents.live_grains != 0)
        } else {
            return;
        };

        // A page with nothing live is taken back before any request is refused.
        let (pages, is_used) = (page.0..page.0 + pages, contents.live_grains != 0);
        let bitmap = if is_used {
            self.used_at()
        } else {
            self.free_at()
        };
        for (leaf, part) in split(pages.clone(), 6) {
            let bits = bits::ones(part.end - part.start) << (part.start % 64);
            post(bitmap + leaf, Merge::Or(bits));
        }
        let idle = if is_used {
            self.0.page_grains() - contents.live_grains
        } else {
            0
        };
        if is_slab || idle != 0 {
            let sums = SLABS.of(is_slab.into()) | u64::from(idle) << IDLE_SHIFT;
            post(self.counts_at(contents.first, stripe), Merge::Add(sums));
        }
        if is_used {
            self.count_use(pages, contents, post);
        }
    }

    fn count_use(
        self,
        mut rest: Range<u32>,
        contents: Contents,
        post: &mut impl FnMut(u32, Merge),
    ) {
        if contents.largest_hole != 0 {
            post(LARGEST_HOLE, Merge::Max(contents.largest_hole.into()));
        }
        while rest.start < rest.end {
            let shift = bin_shift(rest.start);
            let end = (((rest.start >> shift) + 1) << shift).min(rest.end);
            let (at, pages) = (self.bin_at(rest.start), end - rest.start);
            rest.start = end;
            let sums = LIVE_BYTES.of(contents.live_grains * GRAIN * pages)
                | CLASS_PAGES.of(contents.first.0 * pages);
            post(at, Merge::Add(sums));
            post(at + 1, Merge::Max(u64::from(!contents.lowest.0)));
            post(at + 2, Merge::Max(contents.highest.0.into()));
        }
    }

    /// Pages in the heap's range that are not the heap's.
    pub fn gaps(self, words: &[u64]) -> u32 {
        words[GAPS as usize].min(self.0.pages.saturating_sub(1).into()) as u32
    }

    /// The most of the heap's own pages that were ever taken at once.
    pub fn peak_pages(self, words: &[u64]) -> u32 {
        words[PEAK as usize].min(self.0.pages.into()) as u32
    }

    /// The item that only a growing heap has.
    pub fn count_mapped(bytes: u64, post: &mut impl FnMut(u32, Merge)) {
        post(MAPPED_BYTES, Merge::Add(bytes));
    }

    /// `None` if the heap does not grow.
    pub fn mapped_bytes(self, words: &[u64]) -> Option<u64> {
        Some(words[MAPPED_BYTES as usize]).filter(|&bytes| bytes != 0)
    }

    /// Why a growing heap last failed to grow, or cannot now.
    pub fn denial(self, words: &[u64]) -> Option<Denial> {
        let (gaps, denial) = (self.gaps(words), words[LAST_DENIAL as usize] as u32);
        self.mapped_bytes(words)
            .and(Supply { gaps, denial }.denial())
    }

    /// In a counted heap, the most bytes of slots that were ever held at once.
    pub fn peak_demand(self, words: &[u64]) -> u64 {
        words[PEAK_DEMAND as usize]
    }

    /// In a counted heap, the largest block that was ever asked for.
    pub fn largest_block(self, words: &[u64]) -> u64 {
        words[LARGEST_BLOCK as usize]
    }

    /// The size of the largest refused request that was above every class.
    pub fn largest_refusal(self, words: &[u64]) -> u64 {
        words[LARGEST_REFUSAL as usize]
    }

    pub fn latest_refusal(self, words: &[u64]) -> Option<Refusal> {
        LatestRefusal(words[LATEST_REFUSAL as usize]).refusal(self.0)
    }

    /// The largest request that a hole or a free slot within one page would serve.
    pub fn largest_hole(self, words: &[u64]) -> u64 {
        words[LARGEST_HOLE as usize].min(self.0.page_grains().into()) * u64::from(GRAIN)
    }

    pub fn misuses(self, words: &[u64]) -> u64 {
        words[MISUSES as usize]
    }

    /// `Class(geometry.classes())` stands for the blocks above every class.
    pub fn class(self, words: &[u64], class: Class) -> ClassCount {
        let at = self.refusals_at(class) as usize;
        let mut count = ClassCount {
            failures: words[at],
            peak_demand: words[at + 1],
            ..ClassCount::default()
        };
        let mut short = 0;
        for stripe in 0..STRIPES {
            let at = self.counts_at(class, stripe) as usize;
            count.slabs += u64::from(SLABS.get(words[at]));
            count.idle_bytes += (words[at] >> IDLE_SHIFT) * u64::from(GRAIN);
            count.live_blocks += words[at + 1];
            short += words[at + 2] * u64::from(GRAIN);
        }
        count.live_bytes = match class.0 < self.0.classes {
            true => (count.live_blocks * u64::from(self.0.stride(class))).saturating_sub(short),
            false => words[LARGE_PAGES as usize] << self.0.page_shift,
        };
        count
    }

    /// The used and the free pages of a leaf. One that was seen as both counts as used.
    fn leaf(self, words: &[u64], leaf: u32) -> (u64, u64) {
        if leaf >= self.leaves() {
            return (0, 0);
        }
        let existing = bits::ones((self.0.pages - 64 * leaf).min(64));
        let used = words[(self.used_at() + leaf) as usize] & existing;
        let free = words[(self.free_at() + leaf) as usize] & existing;
        (used, free & !used)
    }

    /// The runs of pages that any class can have, in address order.
    pub fn free_runs(self, words: &[u64]) -> impl Iterator<Item = Range<u32>> {
        let not_free = move |leaf| !self.leaf(words, leaf).1;
        FreeRuns::new(not_free, 0..self.0.pages, u32::MAX)
    }

    /// The runs of pages that are free or used, which is all but the gaps.
    pub fn pieces(self, words: &[u64]) -> impl Iterator<Item = Range<u32>> {
        let gaps = move |leaf| {
            let (used, free) = self.leaf(words, leaf);
            !(used | free)
        };
        FreeRuns::new(gaps, 0..self.0.pages, u32::MAX)
    }

    /// `pages` start in the heap, and are one of the groups of [`Census::pages_per_group`].
    pub fn group(self, words: &[u64], pages: Range<u32>) -> PageGroup {
        let (mut used_pages, mut free_pages) = (0, 0);
        for (leaf, part) in split(pages.clone(), 6) {
            let (used, free) = self.leaf(words, leaf);
            let bits = bits::ones(part.end - part.start) << (part.start % 64);
            used_pages += bits::count(used & bits);
            free_pages += bits::count(free & bits);
        }
        let (mut sums, mut lowest, mut highest) = (0_u64, u32::MAX, 0);
        let last = pages.end.min(self.0.pages) - 1;
        for at in (self.bin_at(pages.start) as usize..=self.bin_at(last) as usize).step_by(3) {
            sums = sums.wrapping_add(words[at]);
            lowest = lowest.min(!words[at + 1] as u32);
            highest = highest.max(words[at + 2] as u32);
        }
        let highest = highest.min(self.0.classes);
        let lowest = lowest.min(highest);
        let mean = CLASS_PAGES.get(sums) / used_pages.max(1);
        PageGroup {
            free_pages,
            used_pages,
            live_bytes: LIVE_BYTES.get(sums).min(used_pages << self.0.page_shift),
            lowest_class: Class(lowest),
            mean_class: Class(mean.clamp(lowest, highest)),
            highest_class: Class(highest),
        }
    }
}

/// Bins double in length as addresses do, so that a little use of a large heap is seen in detail.
fn bin_shift(page: u32) -> u32 {
    32 - (page / MOST_GROUPS).leading_zeros()
}

/// Cuts `pages` at each multiple of `1 << shift`, and numbers the parts by those multiples.
fn split(mut pages: Range<u32>, shift: u32) -> impl Iterator<Item = (u32, Range<u32>)> {
    core::iter::from_fn(move || {
        let (start, index) = (pages.start, pages.start >> shift);
        pages.start = ((index + 1) << shift).min(pages.end);
        (start < pages.end).then_some((index, start..pages.start))
    })
}
