//! The page layer: a bit a page. Setting bits claims a run, and clearing them frees it, so buddies
//! merge with no list and no lock.

mod ageing;
mod best_fit;
mod launch;
mod placement;
mod rover;
mod runs;
mod search;
mod stats;

use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

pub use ageing::Patience;
pub use launch::Refused;
pub use placement::Placement;
pub use rover::Rover;
pub use runs::FreeRuns;
pub use stats::{Idle, PageStats};

use crate::layout::{BITMAP_PADDING, Geometry, Page, Tree, Word, bits, global};
use crate::platform::team::Team;
use crate::platform::{Platform, Update};
use crate::summary::{self, Summary};

/// Pages next to each other. Empty if none could be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub first: Page,
    pub pages: u32,
}

impl Run {
    pub const NONE: Self = Self::of(0..0);

    #[inline(always)]
    pub const fn of(pages: Range<u32>) -> Self {
        Self {
            first: Page(pages.start),
            pages: pages.end - pages.start,
        }
    }

    #[inline(always)]
    pub fn end(self) -> u32 {
        self.first.0 + self.pages
    }

    /// Gives one lane the runs of the next lanes that `may_join`, where they follow on from its own
    /// and start in the same word of the bitmap. Updates of one word run one after another.
    #[inline(always)]
    pub fn joined(self, team: impl Team, may_join: bool) -> Self {
        let (lane, joiners) = (team.lane(), team.ballot(may_join));
        let previous = joiners.below(lane).highest_or(lane);
        let start = team.shuffle(self.first.0, previous);
        let is_next = (team.shuffle(self.end(), previous) == self.first.0)
            & (start / 64 == self.first.0 / 64);
        let follows = may_join & is_next;
        let last = team.followers(joiners, !follows).highest_or(lane);
        let end = team.shuffle(self.end(), last);
        // Puts the followers' writes before their leader's release.
        team.sync();
        match () {
            () if follows => Self::NONE,
            () if may_join => Self::of(self.first.0..end),
            () => self,
        }
    }
}

/// A request for `least` pages in a row, and for more in steps of `step` up to `most`.
#[derive(Clone, Copy)]
pub struct PageRequest {
    pub least: u32,
    pub step: u32,
    pub most: u32,
}

impl PageRequest {
    #[inline(always)]
    pub fn exactly(pages: u32) -> Self {
        Self {
            least: pages,
            step: pages,
            most: pages,
        }
    }

    /// How many to keep of so many pages.
    #[inline(always)]
    fn trim(self, pages: u32) -> u32 {
        match () {
            () if pages >= self.most => self.most,
            () if pages < self.least => 0,
            () => pages - pages % self.step.max(1),
        }
    }
}

/// The bits of `pages` that lie in the word of its first page, and how many they are.
#[inline(always)]
fn first_word(pages: &Range<u32>) -> (u64, u32) {
    let count = (pages.end - pages.start).min(64 - pages.start % 64);
    (bits::ones(count) << (pages.start % 64), count)
}

/// Writes the leading words of an empty heap. `gaps` are pages that are not its own.
pub fn format(geometry: Geometry, gaps: &[Range<u32>], prefix: &mut [u64]) {
    prefix.fill(0);
    let mut set = |word: &dyn Fn(u32) -> Word, mut pages: Range<u32>| {
        while !pages.is_empty() {
            let (bits, count) = first_word(&pages);
            prefix[word(pages.start / 64).0 as usize] |= bits;
            pages.start += count;
        }
    };
    let padding = geometry.pages..(geometry.bitmap_words() + BITMAP_PADDING) * 64;
    set(&global::bitmap, padding);
    for gap in gaps {
        let gap = gap.start..gap.end.min(geometry.pages);
        set(&global::bitmap, gap.clone());
        set(&|index| geometry.gap_bits(index), gap);
    }
    for index in 0..geometry.bitmap_words() {
        let gaps = bits::count(prefix[geometry.gap_bits(index).0 as usize]);
        prefix[global::GAPS.0 as usize] += u64::from(gaps);
        if prefix[global::bitmap(index).0 as usize] != u64::MAX {
            summary::format_leaf(geometry, Tree::Runs, index, prefix);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Pages<P>(pub P);

impl<P: Platform> Pages<P> {
    #[inline(always)]
    fn geometry(self) -> Geometry {
        self.0.descriptor().geometry
    }

    #[inline(always)]
    pub fn taken_bits(self, index: u32) -> u64 {
        self.0.load(global::bitmap(index), Relaxed)
    }

    #[inline(always)]
    pub fn is_taken(self, page: Page) -> bool {
        self.taken_bits(page.0 / 64) & bits::bit(page.0) != 0
    }

    /// The free pages from `first` on, counted up to about `enough`.
    #[inline(always)]
    pub fn free_from(self, first: u32, enough: u32) -> u32 {
        let mut runs = FreeRuns::new(|index| self.taken_bits(index), first..first + 1, enough);
        runs.next().map_or(0, |run| run.end - run.start)
    }

    /// Takes as much of the request as is free from `first` on, with an update for each 64 pages.
    /// Only between [`Pages::begin_claim`] and [`Pages::end_claim`].
    ///
    /// Words are taken in rising order, so of two claims that overlap, one gets past the other.
    #[inline(always)]
    pub fn claim_at(self, first: u32, request: PageRequest) -> Run {
        let mut rest = first..(first + request.most).min(self.geometry().pages);
        if request.least == 0 || rest.end < first + request.least {
            return Run::NONE;
        }
        let mut touched = first;
        while !rest.is_empty() {
            let (wanted, count) = first_word(&rest);
            let word = global::bitmap(rest.start / 64);
            // Acquire pairs with the fence in `release`: the last owner is done with the pages.
            let taken = self.0.fetch(word, Update::Or(wanted), Acquire) & wanted;
            if taken != 0 {
                let obstacle = bits::lowest(taken);
                let beyond = wanted & !taken & u64::MAX << obstacle;
                if beyond != 0 {
                    self.0.post(word, Update::And(!beyond));
                    touched = rest.start + count;
                }
                rest.start = rest.start / 64 * 64 + obstacle;
                break;
            }
            rest.start += count;
        }
        let run = Run::of(first..first + request.trim(rest.start - first));
        self.undo_claim(run.end()..rest.start, touched.max(rest.start));
        run
    }

    /// Gives back pages of the caller's claim that it has not used. A search may have seen them
    /// taken, as far as `touched`, and lowered their hints.
    #[inline(always)]
    pub fn undo_claim(self, pages: Range<u32>, touched: u32) {
        if pages.start < touched {
            self.undo_claim_outlined(pages, touched);
        }
    }

    #[inline(never)]
    fn undo_claim_outlined(self, pages: Range<u32>, touched: u32) {
        self.clear(pages.clone());
        Summary::of(self.0, Tree::Runs).raise(pages.start / 64, (touched - 1) / 64);
    }

    #[inline(always)]
    fn clear(self, mut pages: Range<u32>) {
        while !pages.is_empty() {
            let (owned, count) = first_word(&pages);
            self.0
                .post(global::bitmap(pages.start / 64), Update::And(!owned));
            pages.start += count;
        }
    }

    /// Frees a run. Whatever the caller has acquired or written comes before the next claim of it.
    #[inline(never)]
    pub fn release(self, run: Run) {
        self.release_inlined(run);
    }

    /// The same, for `Slabs::settle`, which must call nothing.
    #[inline(always)]
    pub fn release_inlined(self, run: Run) {
        debug_assert!(run.pages != 0 && run.end() <= self.geometry().pages);
        // Acquires the other frees to these pages, through their count, and releases to `claim_at`.
        self.0.fence(AcqRel);
        self.clear(run.first.0..run.end());
        Summary::of(self.0, Tree::Runs).raise_inlined(run.first.0 / 64, (run.end() - 1) / 64);
        // A thread that counts these pages as free must find them.
        self.0.fence(Release);
        let stripe = bits::scatter(run.first.0) >> 8;
        self.0
            .post(global::released(stripe), Update::Add(run.pages.into()));
    }
}
