//! The metadata reduced to counts, by a kernel or by the host.
//!
//! ```text
//! | summary | refusals, peaks | slab counts         | free pages | used pages | groups of pages |
//!             by class          by stripe and class   a bit each   a bit each
//! ```
//! The work is a list of items. Each one only adds, ORs or raises words that start as zero, so they
//! may run in any order and all at once.

use core::ops::Range;

use super::{Metadata, Readable, Slab};
use crate::bits::{self, Field};
use crate::geometry::{Class, Geometry, Page, Tally, global};
use crate::pages::FreeRuns;

const PEAK: u32 = 0;
const HOLES: u32 = 1;
const LARGEST_REFUSAL: u32 = 2;
const MISUSES: u32 = 3;
const PEAK_DEMAND: u32 = 4;
const SUMMARY_WORDS: u32 = 5;

/// Atomics on one word queue, and a heap may hold a single class.
const STRIPES: u32 = 8;
const MOST_GROUPS: u32 = 2048;

// The two words of a class in a stripe, and the first of a group's three.
const SLABS: Field = Field::first(32);
const PAGES: Field = SLABS.then(32);
const WITH_ROOM: Field = Field::first(24);
const LIVE_SHIFT: u32 = 24;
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

/// The slabs of one class that hold a live block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClassCount {
    pub slabs: u64,
    /// Those of them that could hold one more.
    pub slabs_with_room: u64,
    pub pages: u64,
    pub live_blocks: u64,
    pub failures: u64,
    /// In a counted heap, the most bytes of its slots that were ever held at once.
    pub peak_demand: u64,
}

/// Pages next to each other. The classes mean nothing if none is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageGroup {
    pub free_pages: u32,
    pub used_pages: u32,
    /// A slab's live bytes count as spread evenly over its pages.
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

    fn group_shift(self) -> u32 {
        32 - (self.0.pages.saturating_sub(1) / MOST_GROUPS).leading_zeros()
    }

    pub fn pages_per_group(self) -> u32 {
        1 << self.group_shift()
    }

    pub fn groups(self) -> u32 {
        (self.0.pages + self.pages_per_group() - 1) >> self.group_shift()
    }

    fn refusals_at(self, class: Class) -> u32 {
        SUMMARY_WORDS + 2 * class.0
    }

    fn counts_at(self, class: Class, stripe: u32) -> u32 {
        self.refusals_at(Class(self.rows())) + 2 * (stripe * self.rows() + class.0)
    }

    fn free_at(self) -> u32 {
        self.counts_at(Class(0), STRIPES)
    }

    fn used_at(self) -> u32 {
        self.free_at() + self.leaves()
    }

    fn group_at(self, group: u32) -> u32 {
        self.used_at() + self.leaves() + 3 * group
    }

    pub fn words(self) -> usize {
        self.group_at(self.groups()) as usize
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
            post(HOLES, Merge::Add(metadata.holes().into()));
            post(MISUSES, Merge::Add(metadata.misuses()));
            let largest = metadata.word(global::LARGEST_REFUSAL);
            post(LARGEST_REFUSAL, Merge::Add(largest));
        }
        if item < census.rows() {
            let (class, at) = (Class(item), census.refusals_at(Class(item)));
            post(at, Merge::Add(metadata.failures(class)));
            let peak = metadata.word(census.0.tally(class, Tally::PeakDemand));
            post(at + 1, Merge::Add(peak));
        }
        if item < census.leaves() {
            let free = !metadata.word(global::bitmap(item));
            post(census.free_at() + item, Merge::Or(free));
        }
        if item < census.0.pages
            && let Some(slab) = metadata.slab(Page(item))
        {
            census.count_slab(slab, post);
        }
    }

    fn count_slab(self, slab: Slab, post: &mut impl FnMut(u32, Merge)) {
        let pages = slab.head.0..slab.head.0 + slab.pages;
        // A slab with nothing live is taken back before any request is refused.
        let is_free = slab.live == 0 || slab.pages == 0;
        let bitmap = if is_free {
            self.free_at()
        } else {
            self.used_at()
        };
        for (leaf, part) in split(pages.clone(), 6) {
            let bits = bits::ones(part.end - part.start) << (part.start % 64);
            post(bitmap + leaf, Merge::Or(bits));
        }
        if is_free {
            return;
        }

        let class = if slab.stride <= self.0.slab_limit().into() {
            self.0.classify(slab.stride as u32).0
        } else {
            Class(self.0.classes)
        };
        let at = self.counts_at(class, bits::within(bits::scatter(slab.head.0), STRIPES));
        post(at, Merge::Add(SLABS.of(1) | PAGES.of(slab.pages)));
        let with_room = WITH_ROOM.of((slab.live < slab.slots).into());
        let live = u64::from(slab.live) << LIVE_SHIFT;
        post(at + 1, Merge::Add(with_room | live));

        let live_a_page = (u64::from(slab.live) * slab.stride).div_ceil(slab.pages.into()) as u32;
        for (group, part) in split(pages, self.group_shift()) {
            let (at, pages) = (self.group_at(group), part.end - part.start);
            let sums = LIVE_BYTES.of(live_a_page * pages) | CLASS_PAGES.of(class.0 * pages);
            post(at, Merge::Add(sums));
            post(at + 1, Merge::Max(u64::from(!class.0)));
            post(at + 2, Merge::Max(class.0.into()));
        }
    }

    /// Pages in the heap's range that are not the heap's.
    pub fn holes(self, words: &[u64]) -> u32 {
        words[HOLES as usize].min(self.0.pages.saturating_sub(1).into()) as u32
    }

    /// The most of the heap's own pages that were ever taken at once.
    pub fn peak_pages(self, words: &[u64]) -> u32 {
        (words[PEAK as usize].min(self.0.pages.into()) as u32).saturating_sub(self.holes(words))
    }

    /// In a counted heap, the most bytes of slots that were ever held at once.
    pub fn peak_demand(self, words: &[u64]) -> u64 {
        words[PEAK_DEMAND as usize]
    }

    /// The size of the largest refused request that was above every class.
    pub fn largest_refusal(self, words: &[u64]) -> u64 {
        words[LARGEST_REFUSAL as usize]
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
        for stripe in 0..STRIPES {
            let at = self.counts_at(class, stripe) as usize;
            count.slabs += u64::from(SLABS.get(words[at]));
            count.pages += u64::from(PAGES.get(words[at]));
            count.slabs_with_room += u64::from(WITH_ROOM.get(words[at + 1]));
            count.live_blocks += words[at + 1] >> LIVE_SHIFT;
        }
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

    /// The runs of pages that are free or used, which is all but the holes.
    pub fn pieces(self, words: &[u64]) -> impl Iterator<Item = Range<u32>> {
        let holes = move |leaf| {
            let (used, free) = self.leaf(words, leaf);
            !(used | free)
        };
        FreeRuns::new(holes, 0..self.0.pages, u32::MAX)
    }

    pub fn group(self, words: &[u64], group: u32) -> PageGroup {
        let shift = self.group_shift();
        let (mut used_pages, mut free_pages) = (0, 0);
        for (leaf, part) in split(group << shift..(group + 1) << shift, 6) {
            let (used, free) = self.leaf(words, leaf);
            let bits = bits::ones(part.end - part.start) << (part.start % 64);
            used_pages += bits::count(used & bits);
            free_pages += bits::count(free & bits);
        }
        let at = self.group_at(group) as usize;
        let highest = (words[at + 2] as u32).min(self.0.classes);
        let lowest = (!words[at + 1] as u32).min(highest);
        let mean = CLASS_PAGES.get(words[at]) / used_pages.max(1);
        PageGroup {
            free_pages,
            used_pages,
            live_bytes: LIVE_BYTES
                .get(words[at])
                .min(used_pages << self.0.page_shift),
            lowest_class: Class(lowest),
            mean_class: Class(mean.clamp(lowest, highest)),
            highest_class: Class(highest),
        }
    }
}

/// Cuts `pages` at each multiple of `1 << shift`, and numbers the parts by those multiples.
fn split(mut pages: Range<u32>, shift: u32) -> impl Iterator<Item = (u32, Range<u32>)> {
    core::iter::from_fn(move || {
        let (start, index) = (pages.start, pages.start >> shift);
        pages.start = ((index + 1) << shift).min(pages.end);
        (start < pages.end).then_some((index, start..pages.start))
    })
}
