//! The page layer: a bit a page. Setting bits claims a run, and clearing them frees it, so buddies
//! merge with no list and no lock.

mod gate;
mod grid;
mod runs;
mod search;

use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

pub use gate::{Gate, Outlook};
pub use grid::Grid;
pub use runs::FreeRuns;

use crate::bits;
use crate::geometry::{BITMAP_PADDING, Geometry, Page, global};
use crate::platform::{Platform, Update};

/// Tries at the rover before a search. One that meets a taken page takes a new turn, since a
/// search could land ahead of the rover and spoil further turns.
pub const ROVER_TURNS: u32 = 3;

/// Pages next to each other. Empty if none could be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub first: Page,
    pub pages: u32,
}

impl Run {
    pub const NONE: Self = Self {
        first: Page(0),
        pages: 0,
    };
}

/// A wish for up to `most` pages, in multiples of `unit`.
#[derive(Clone, Copy)]
pub struct Wish {
    pub unit: u32,
    pub most: u32,
}

impl Wish {
    #[inline(always)]
    fn trim(self, pages: u32) -> u32 {
        if pages >= self.most {
            self.most
        } else {
            pages - pages % self.unit.max(1)
        }
    }
}

/// The bits of `pages` that lie in the word of its first page, and how many they are.
#[inline(always)]
fn first_word(pages: &Range<u32>) -> (u64, u32) {
    let count = (pages.end - pages.start).min(64 - pages.start % 64);
    (bits::ones(count) << (pages.start % 64), count)
}

/// Writes the leading words of an empty heap. `holes` are pages that it must never use.
pub fn format(geometry: Geometry, holes: &[Range<u32>], prefix: &mut [u64]) {
    prefix.fill(0);
    let padding = geometry.pages..(geometry.leaves + BITMAP_PADDING) * 64;
    for page in holes.iter().cloned().chain([padding]).flatten() {
        let word = &mut prefix[global::bitmap(page / 64).0 as usize];
        let is_new_hole = page < geometry.pages && *word & bits::bit(page) == 0;
        *word |= bits::bit(page);
        prefix[global::HOLES.0 as usize] += u64::from(is_new_hole);
    }
    prefix[global::CLAIMED.0 as usize] = prefix[global::HOLES.0 as usize];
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
    pub fn free_runs(self, pages: Range<u32>, enough: u32) -> FreeRuns<impl Fn(u32) -> u64> {
        FreeRuns::new(move |index| self.taken_bits(index), pages, enough)
    }

    /// Takes as much of the wish as is free from `first` on. Only inside the gate.
    ///
    /// Words are taken in rising order, so of two claims that overlap, one gets past the other.
    #[inline(always)]
    pub fn claim_at(self, first: u32, wish: Wish) -> Run {
        let mut rest = first..(first + wish.most).min(self.geometry().pages);
        if rest.end < first + wish.unit {
            return Run::NONE;
        }
        while !rest.is_empty() {
            let (wanted, count) = first_word(&rest);
            let word = global::bitmap(rest.start / 64);
            // Acquire pairs with the fence in `release`: the last owner is done with the pages.
            let taken = self.0.fetch(word, Update::Or(wanted), Acquire) & wanted;
            if taken != 0 {
                let obstacle = bits::lowest(taken);
                self.0
                    .post(word, Update::And(!(wanted & !taken & u64::MAX << obstacle)));
                rest.start = rest.start / 64 * 64 + obstacle;
                break;
            }
            rest.start += count;
        }
        let pages = wish.trim(rest.start - first);
        self.unclaim(first + pages..rest.start);
        Run {
            first: Page(first),
            pages,
        }
    }

    /// Gives back pages that the caller claimed and never used. Only inside the gate.
    #[inline(always)]
    pub fn unclaim(self, mut pages: Range<u32>) {
        while !pages.is_empty() {
            let (owned, count) = first_word(&pages);
            self.0
                .post(global::bitmap(pages.start / 64), Update::And(!owned));
            pages.start += count;
        }
    }

    /// Claims multiples of `cell` pages where the rover stood at the `gate`, or at its next places,
    /// or by a search.
    #[inline(always)]
    pub fn claim(self, gate: Gate, wish: Wish, cell: u32, free: u32) -> Run {
        let (mut rover, mut turn) = (gate.rover(), 1);
        loop {
            let run = self.claim_at(rover, wish);
            if run.pages != 0 {
                return run;
            }
            if turn == ROVER_TURNS || rover >= self.geometry().pages {
                return self.search(wish, Grid::of(gate, cell), free, rover);
            }
            (rover, turn) = (self.rove(wish.most), turn + 1);
        }
    }

    /// Frees a run. Whatever the caller has acquired or written comes before the next claim of it.
    #[inline(always)]
    pub fn release(self, run: Run) {
        // Acquires the counts of the slab's other frees, and releases to `claim_at`.
        self.0.fence(AcqRel);
        self.unclaim(run.first.0..run.first.0 + run.pages);
        // A survey that counts these pages as released must find them free.
        self.0.fence(Release);
        self.0.post(
            global::released(bits::scatter(run.first.0) >> 8),
            Update::Add(run.pages.into()),
        );
    }
}
