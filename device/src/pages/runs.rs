//! Reading the page bitmap as runs of free pages.

use core::ops::Range;

use crate::bits;

/// The free runs that start in a range of pages, in order.
pub struct FreeRuns<Load> {
    load: Load,
    page: u32,
    /// The word that holds `page`.
    word: u64,
    end: u32,
    /// A run is not followed much beyond this length.
    enough: u32,
}

impl<Load: Fn(u32) -> u64> FreeRuns<Load> {
    /// `load` reads a word of the bitmap, whose padding ends every run.
    #[inline(always)]
    pub fn new(load: Load, pages: Range<u32>, enough: u32) -> Self {
        Self {
            word: load(pages.start / 64),
            load,
            page: pages.start,
            end: pages.end,
            enough,
        }
    }

    /// Moves past the pages whose bits are like `pattern`'s, until about `stop`.
    #[inline(always)]
    fn skip(&mut self, pattern: u64, stop: u32) {
        while self.page < stop {
            let different = (self.word ^ pattern) >> (self.page % 64);
            if different != 0 {
                self.page += bits::lowest(different);
                return;
            }
            // Four loads in flight cost one round trip.
            let next = self.page / 64 + 1;
            let load = &self.load;
            let (a, b, c, d) = (load(next), load(next + 1), load(next + 2), load(next + 3));
            let (ahead, word) = match () {
                () if a != pattern => (0, a),
                () if b != pattern => (1, b),
                () if c != pattern => (2, c),
                () => (3, d),
            };
            (self.page, self.word) = ((next + ahead) * 64, word);
        }
    }
}

impl<Load: Fn(u32) -> u64> Iterator for FreeRuns<Load> {
    type Item = Range<u32>;

    #[inline(always)]
    fn next(&mut self) -> Option<Range<u32>> {
        self.skip(u64::MAX, self.end);
        let start = self.page;
        if start >= self.end {
            return None;
        }
        self.skip(0, start.saturating_add(self.enough));
        Some(start..self.page)
    }
}

/// The longest free run in a bitmap of `words`, whose padding ends every run.
///
/// Unlike [`FreeRuns`], it uses every word that it loads, however broken up the pages are.
#[inline(always)]
pub fn longest_free_run(load: impl Fn(u32) -> u64, words: u32) -> Range<u32> {
    let (mut first, mut longest) = (0, 0);
    // The first page of the run that reaches the word at `page`.
    let (mut open, mut page) = (0, 0);
    while page / 64 <= words {
        let index = page / 64;
        for taken in [
            load(index),
            load(index + 1),
            load(index + 2),
            load(index + 3),
        ] {
            if taken != 0 {
                if page + bits::lowest(taken) - open > longest {
                    (first, longest) = (open, page + bits::lowest(taken) - open);
                }
                open = page + bits::highest(taken) + 1;
                if bits::count(!taken) > longest {
                    // Each step takes the last page off every run in the word.
                    let (mut starts, mut length) = (!taken, 1);
                    while starts & starts >> 1 != 0 {
                        (starts, length) = (starts & starts >> 1, length + 1);
                    }
                    if length > longest {
                        (first, longest) = (page + bits::lowest(starts), length);
                    }
                }
            }
            page += 64;
        }
    }
    first..first + longest
}

#[cfg(test)]
mod tests {
    use super::{FreeRuns, longest_free_run};
    use crate::bits::{bit, scatter, within};
    use crate::geometry::BITMAP_PADDING;

    const MOST_WORDS: u32 = 9;

    #[test]
    fn the_longest_run_is_the_first_that_no_other_exceeds() {
        for seed in 0..5000 {
            let (words, reach) = (1 + seed % MOST_WORDS, 2 << (seed / MOST_WORDS % 10));
            let mut bitmap = [u64::MAX; (MOST_WORDS + BITMAP_PADDING) as usize];
            let (mut random, mut page, mut expected) = (seed, 0, 0..0);
            while page < words * 64 {
                random = scatter(random);
                let run = page..(page + within(random, reach)).min(words * 64);
                run.clone()
                    .for_each(|page| bitmap[page as usize / 64] &= !bit(page));
                page = run.end + 1 + within(scatter(random), 1 << (seed % 8));
                if run.len() > expected.len() {
                    expected = run;
                }
            }
            let load = |index: u32| bitmap[index as usize];
            assert_eq!(longest_free_run(load, words), expected, "seed {seed}");
            assert!(
                expected.is_empty()
                    || FreeRuns::new(load, 0..words * 64, u32::MAX).any(|run| run == expected)
            );
        }
    }
}
