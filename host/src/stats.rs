//! Figures derived from a census of the metadata, so that kernels pay nothing for them.

use std::ops::Range;

use warpheap_device::internal::{Census, Class};

/// What is in a heap. Live, idle and free bytes add up to the capacity.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Stats {
    /// The bytes of all the heap's pages. In a growing heap, of those that it has now.
    pub capacity_bytes: u64,
    /// The bytes that describe them.
    pub metadata_bytes: u64,
    /// The device memory that a growing heap has taken, metadata included. `None` for a heap of a
    /// fixed size.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
    pub mapped_bytes: Option<u64>,
    /// Blocks that are allocated and not yet freed.
    pub live_blocks: u64,
    /// Their usable sizes, which are the sizes asked for, rounded up.
    pub live_bytes: u64,
    /// The rest of the pages that hold a live block. It serves any size that fits between blocks.
    pub idle_bytes: u64,
    /// Pages that hold no live block.
    pub free_bytes: u64,
    /// A request of this size would be served now. It is the longest run of free pages, or the
    /// longest hole or free slot within one page. Where such room adjoins, a larger one may be too.
    pub largest_free_block: u64,
    /// External fragmentation, from 0 to 1: the share of the free bytes that lies outside the
    /// longest free run. In a heap of several pieces, each piece has a longest run.
    pub fragmentation: f64,
    /// Requests refused since the heap was made or reset.
    pub failed_requests: u64,
    /// The classes that have a live block or a failed request, smallest first.
    pub classes: Vec<ClassStats>,
}

/// One size class's part of [`Stats`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct ClassStats {
    /// The usable size of each block. `None` gathers the blocks that are above every class.
    pub block_bytes: Option<u64>,
    /// Slabs that hold a live block. A block of whole pages counts as one, and so does a page of
    /// mixed sizes whose first block is of this class.
    pub slabs: u64,
    /// See [`Stats::live_blocks`].
    pub live_blocks: u64,
    /// See [`Stats::live_bytes`].
    pub live_bytes: u64,
    /// The [`Stats::idle_bytes`] of the pages whose first live block is of this class.
    pub idle_bytes: u64,
    /// See [`Stats::failed_requests`].
    pub failed_requests: u64,
}

impl Stats {
    pub(crate) fn of(census: Census, words: &[u64]) -> Self {
        let geometry = census.0;
        let page_bytes = geometry.page_bytes();
        let mut classes = Vec::new();
        for class in (0..=geometry.classes()).map(Class) {
            let count = census.class(words, class);
            if count.live_blocks != 0 || count.idle_bytes != 0 || count.failures != 0 {
                classes.push(ClassStats {
                    block_bytes: (class.0 < geometry.classes())
                        .then(|| geometry.stride(class).into()),
                    slabs: count.slabs,
                    live_blocks: count.live_blocks,
                    live_bytes: count.live_bytes,
                    idle_bytes: count.idle_bytes,
                    failed_requests: count.failures,
                });
            }
        }

        let free = FreePages::among(census.free_runs(words), census.pieces(words));
        let total = |figure: fn(&ClassStats) -> u64| {
            classes.iter().map(figure).fold(0, u64::saturating_add)
        };
        let mapped_bytes = census.mapped_bytes(words);
        let unmapped_words = mapped_bytes.map_or(0, |_| {
            let of = |pages| {
                geometry
                    .words_of(0..pages)
                    .iter()
                    .map(Range::len)
                    .sum::<usize>()
            };
            of(census.gaps(words)) - of(0)
        });
        Self {
            mapped_bytes,
            capacity_bytes: u64::from(geometry.pages() - census.gaps(words)) * page_bytes,
            metadata_bytes: geometry.metadata_bytes() - 8 * unmapped_words as u64,
            live_blocks: total(|row| row.live_blocks),
            live_bytes: total(|row| row.live_bytes),
            idle_bytes: total(|row| row.idle_bytes),
            free_bytes: free.total * page_bytes,
            largest_free_block: census
                .largest_hole(words)
                .max(free.longest_run * page_bytes),
            fragmentation: (free.total - free.in_longest_runs) as f64 / free.total.max(1) as f64,
            failed_requests: total(|row| row.failed_requests),
            classes,
        }
    }
}

#[derive(Debug, Default, PartialEq)]
struct FreePages {
    total: u64,
    longest_run: u64,
    /// The sum of each piece's longest run.
    in_longest_runs: u64,
}

impl FreePages {
    /// Both are in address order, and each run lies in a piece.
    fn among(
        runs: impl Iterator<Item = Range<u32>>,
        pieces: impl Iterator<Item = Range<u32>>,
    ) -> Self {
        let (mut found, mut runs) = (Self::default(), runs.peekable());
        for piece in pieces {
            let mut longest = 0;
            while let Some(run) = runs.next_if(|run| run.start < piece.end) {
                found.total += run.len() as u64;
                longest = longest.max(run.len() as u64);
            }
            found.longest_run = found.longest_run.max(longest);
            found.in_longest_runs += longest;
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_not_fragmentation() {
        let (runs, pieces) = ([0..5, 6..10, 12..19], [0..10, 12..19]);
        let expected = FreePages {
            total: 16,
            longest_run: 7,
            in_longest_runs: 5 + 7,
        };
        assert_eq!(
            FreePages::among(runs.into_iter(), pieces.into_iter()),
            expected
        );
    }
}
