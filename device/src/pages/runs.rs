//! Reading the page bitmap as runs of free pages.

use core::ops::Range;

use crate::layout::bits;

/// The free runs that start in a range of pages, in order.
pub struct FreeRuns<Load> {
    load: Load,
    page: u32,
    /// The word that holds `page`, the next few, and how many those are.
    word: u64,
    ahead: [u64; 3],
    loaded: u32,
    end: u32,
    /// A run is not followed much beyond this length.
    enough: u32,
}

impl<Load: Fn(u32) -> u64> FreeRuns<Load> {
    /// `load` reads a word of the bitmap, whose padding ends every run.
    #[inline(always)]
    pub fn new(load: Load, pages: Range<u32>, enough: u32) -> Self {
        let mut runs = Self {
            load,
            page: pages.start,
            word: 0,
            ahead: [0; 3],
            loaded: 0,
            end: pages.end,
            enough,
        };
        runs.enter_word();
        runs
    }

    #[inline(always)]
    fn enter_word(&mut self) {
        let ([next, second, third], index) = (self.ahead, self.page / 64);
        if self.loaded != 0 {
            (self.word, self.ahead, self.loaded) = (next, [second, third, 0], self.loaded - 1);
        } else {
            // Four loads in flight cost one round trip.
            let [word, ahead @ ..] = [0, 1, 2, 3].map(|nth| (self.load)(index + nth));
            (self.word, self.ahead, self.loaded) = (word, ahead, 3);
        }
    }
}

impl<Load: Fn(u32) -> u64> Iterator for FreeRuns<Load> {
    type Item = Range<u32>;

    /// One loop finds both ends, so that lanes which read different pages stay in step.
    #[inline(always)]
    fn next(&mut self) -> Option<Range<u32>> {
        let (mut start, mut stop) = (None, self.end);
        while self.page < stop {
            let edges = (if start.is_none() {
                !self.word
            } else {
                self.word
            }) >> (self.page % 64);
            if edges == 0 {
                self.page = (self.page | 63) + 1;
                self.enter_word();
                continue;
            }
            self.page += bits::lowest(edges);
            if start.is_some() || self.page >= stop {
                break;
            }
            (start, stop) = (Some(self.page), self.page.saturating_add(self.enough));
        }
        start.map(|start| start..self.page)
    }
}

#[cfg(test)]
mod tests {
    use super::FreeRuns;
    use crate::layout::BITMAP_PADDING;
    use crate::layout::bits::{bit, scatter, within};

    const MOST_WORDS: u32 = 9;

    #[test]
    fn each_run_is_found_whole() {
        for seed in 0..5000 {
            let (pages, reach) = (64 * (1 + seed % MOST_WORDS), 2 << (seed / MOST_WORDS % 10));
            let mut bitmap = [u64::MAX; (MOST_WORDS + BITMAP_PADDING) as usize];
            let planted = || {
                let (mut random, mut page) = (seed, 0);
                core::iter::from_fn(move || {
                    random = scatter(random);
                    let run = page..(page + 1 + within(random, reach)).min(pages);
                    page = run.end + 1 + within(scatter(random), 1 << (seed % 8));
                    Some(run).filter(|run| !run.is_empty())
                })
            };
            planted()
                .flatten()
                .for_each(|page| bitmap[page as usize / 64] &= !bit(page));
            let found = FreeRuns::new(|index| bitmap[index as usize], 0..pages, u32::MAX);
            assert!(found.eq(planted()), "seed {seed}");
        }
    }
}
