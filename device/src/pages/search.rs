//! Looking for free pages where the rover found none.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use super::runs::longest_free_run;
use super::{Grid, Pages, Run, Wish};
use crate::bits::{self, Field};
use crate::geometry::global;
use crate::platform::Platform;

/// Looks at random places before a search sweeps the bitmap.
const PROBES: u32 = 6;
const PROBE_PAGES: u32 = 256;
/// What a sweep reads before it asks whether to go on.
const STRETCH_PAGES: u32 = 4096;

/// The longest free run, as the last survey found it.
const LONGEST_FIRST: Field = Field::first(32);
const LONGEST_PAGES: Field = LONGEST_FIRST.then(32);

impl<P: Platform> Pages<P> {
    /// Claims any run that suits. Only inside the gate. It can miss one, so only a survey can say
    /// that there is none.
    ///
    /// Random places in the low part of the heap come first, so that searches seldom meet.
    #[inline(never)]
    pub fn search(self, wish: Wish, grid: Grid, free: u32, seed: u32) -> Run {
        let pages = self.geometry().pages;
        if free < wish.unit {
            return Run::NONE;
        }
        let window = (2 * (pages - free) + PROBE_PAGES).min(pages);
        let (mut random, mut from, mut swept) = (seed, 0, 0);
        let mut look = if pages <= PROBE_PAGES { PROBES } else { 0 };
        while swept < pages {
            if look <= PROBES {
                random = bits::scatter(random);
                from = bits::within(random, window) / 64 * 64;
            }
            let starts = if look < PROBES {
                from..(from + PROBE_PAGES).min(pages)
            } else if let Some(last_look) = self.short_cut(wish) {
                swept = pages;
                last_look
            } else {
                let stretch = from..(from + STRETCH_PAGES.min(pages - swept)).min(pages);
                swept += stretch.end - from;
                from = if stretch.end == pages { 0 } else { stretch.end };
                stretch
            };
            for free_run in self.free_runs(starts, 2 * wish.most) {
                if free_run.end - free_run.start >= wish.unit
                    && let Some(first) = grid.place(free_run, wish)
                {
                    let run = self.claim_at(first, wish);
                    if run.pages != 0 {
                        return run;
                    }
                }
            }
            look += 1;
        }
        Run::NONE
    }

    /// Ends a long sweep that a survey waits for, or that the last survey makes unlikely to pay: the
    /// next reads the bitmap once for everybody. Returns where the last one found its longest run,
    /// so that no search misses a run that keeps it from being refused.
    #[inline(always)]
    fn short_cut(self, wish: Wish) -> Option<Range<u32>> {
        if self.geometry().pages <= STRETCH_PAGES {
            return None;
        }
        let (gate, longest) = (self.gate(), self.0.load(global::LONGEST_RUN, Relaxed));
        let was_too_short = gate.is_tight() && LONGEST_PAGES.get(longest) < wish.unit;
        let first = LONGEST_FIRST.get(longest);
        (gate.is_closed() || was_too_short).then_some(first..first + 1)
    }

    /// Finds the longest free run, keeps its place for searches, and returns its length.
    #[inline(always)]
    pub fn measure_longest_run(self) -> u32 {
        let longest = longest_free_run(|index| self.taken_bits(index), self.geometry().leaves);
        let pages = longest.end - longest.start;
        let word = LONGEST_FIRST.of(longest.start) | LONGEST_PAGES.of(pages);
        self.0.store(global::LONGEST_RUN, word, Relaxed);
        pages
    }
}
