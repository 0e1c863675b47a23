//! Where a heap's pages and metadata lie in the memory that was found for it.

use std::ops::Range;

use warpheap_device::internal::{Geometry, MAX_HEAP_BYTES};

/// A pair of cache lines, which the metadata's layout counts on.
const METADATA_ALIGN: u64 = 256;

/// A span of pages at an address.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    pub geometry: Geometry,
    pub first_page: u64,
    /// Pages of the span that belong to someone else.
    pub gaps: Vec<Range<u32>>,
}

impl Placement {
    /// Fits a whole heap into `memory`, and returns the metadata's address with it.
    ///
    /// The metadata comes first, out of reach of an overrun.
    pub fn inside(geometry: Geometry, memory: Range<u64>) -> Option<(u64, Self)> {
        let page_bytes = geometry.page_bytes();
        let metadata = memory.start.checked_next_multiple_of(METADATA_ALIGN)?;
        // Alignment costs two pages at most, so this ends within three steps.
        (1..=geometry.pages()).rev().find_map(|pages| {
            let geometry = geometry.with_pages(pages);
            let first_page = metadata
                .checked_add(geometry.metadata_bytes())?
                .checked_next_multiple_of(page_bytes)?;
            let end = first_page.checked_add(u64::from(pages) * page_bytes)?;
            let placement = Self {
                geometry,
                first_page,
                gaps: Vec::new(),
            };
            (end <= memory.end).then_some((metadata, placement))
        })
    }

    /// Spans as many whole pages of `pieces` as a heap of `total_bytes` may have.
    ///
    /// A gap costs metadata, so a piece that lies far from the rest is left out.
    pub fn across(geometry: Geometry, total_bytes: u64, pieces: &[Range<u64>]) -> Option<Self> {
        let page_bytes = geometry.page_bytes();
        let mut runs: Vec<_> = pieces
            .iter()
            .map(|piece| whole_pages(piece, page_bytes))
            .filter(|run| !run.is_empty())
            .collect();
        runs.sort_by_key(|run| run.start);
        (0..runs.len())
            .flat_map(|first| (first..runs.len()).map(move |last| first..=last))
            .filter_map(|window| Self::spanning(geometry, total_bytes, &runs[window]))
            .max_by_key(|found| (found.owned_pages(), std::cmp::Reverse(found.gaps.len())))
    }

    /// Spans sorted runs of page numbers, and cuts the end off at the heap's size.
    fn spanning(geometry: Geometry, total_bytes: u64, runs: &[Range<u64>]) -> Option<Self> {
        let page_bytes = geometry.page_bytes();
        let first = runs.first()?.start;
        let span = runs.last()?.end - first;
        if span > (2 * u64::from(geometry.pages())).min(MAX_HEAP_BYTES / page_bytes) {
            return None;
        }
        let metadata_bytes = geometry.with_pages(span as u32).metadata_bytes();
        let mut allowance = total_bytes.checked_sub(metadata_bytes)? / page_bytes;
        let mut gaps = Vec::new();
        let mut end = 0;
        for run in runs {
            let length = (run.end - run.start).min(allowance);
            if length == 0 {
                break;
            }
            let start = (run.start - first) as u32;
            if start > end {
                gaps.push(end..start);
            }
            end = start + length as u32;
            allowance -= length;
        }
        (end > 0).then(|| Self {
            geometry: geometry.with_pages(end),
            first_page: first * page_bytes,
            gaps,
        })
    }

    /// The longest run of pages with no gap in it.
    pub fn longest_piece(&self) -> u32 {
        let starts = [0].into_iter().chain(self.gaps.iter().map(|gap| gap.end));
        let ends = self
            .gaps
            .iter()
            .map(|gap| gap.start)
            .chain([self.geometry.pages()]);
        starts
            .zip(ends)
            .map(|(start, end)| end - start)
            .max()
            .unwrap_or(0)
    }

    pub fn owned_pages(&self) -> u32 {
        self.geometry.pages() - self.gaps.iter().map(|gap| gap.end - gap.start).sum::<u32>()
    }
}

/// The pages that lie wholly inside `bytes`, numbered from address 0.
pub(crate) fn whole_pages(bytes: &Range<u64>, page_bytes: u64) -> Range<u64> {
    let first = bytes.start.div_ceil(page_bytes);
    first..(bytes.end / page_bytes).max(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    fn page_addresses(placement: &Placement) -> impl Iterator<Item = Range<u64>> {
        let page_bytes = placement.geometry.page_bytes();
        (0..placement.geometry.pages())
            .filter(|page| !placement.gaps.iter().any(|gap| gap.contains(page)))
            .map(move |page| placement.first_page + u64::from(page) * page_bytes)
            .map(move |start| start..start + page_bytes)
    }

    #[test]
    fn a_heap_stays_inside_memory_at_any_address() {
        for bytes in [64 << 10, MIB, 10_000_019, 6 << 30] {
            let geometry = Geometry::for_heap(bytes).unwrap();
            for start in [1 << 32, (1 << 32) + 1, (1 << 32) + 4095, (1 << 32) + 65_409] {
                let (metadata, found) = Placement::inside(geometry, start..start + bytes).unwrap();
                assert!(metadata >= start && metadata.is_multiple_of(METADATA_ALIGN));
                assert!(metadata + found.geometry.metadata_bytes() <= found.first_page);
                assert_eq!(found.first_page % geometry.page_bytes(), 0);
                assert!(page_addresses(&found).last().unwrap().end <= start + bytes);
                assert!(found.owned_pages() + 2 >= geometry.pages());
            }
        }
    }

    #[test]
    fn the_pages_between_pieces_are_gaps() {
        let geometry = Geometry::for_heap(64 * MIB).unwrap();
        let base = 1 << 40;
        let pieces = [
            base + 41 * MIB + 16..base + 62 * MIB,
            base + 32..base + 40 * MIB + 32,
            base + 40 * MIB + 64..base + 40 * MIB + 900,
        ];
        let found = Placement::across(geometry, 64 * MIB, &pieces).unwrap();
        assert_eq!(found.gaps.len(), 1);
        let page_bytes = geometry.page_bytes();
        assert_eq!(u64::from(found.owned_pages()), 61 * MIB / page_bytes - 2);
        assert_eq!(u64::from(found.longest_piece()), 40 * MIB / page_bytes - 1);
        for page in page_addresses(&found) {
            assert!(
                pieces
                    .iter()
                    .any(|p| p.start <= page.start && page.end <= p.end)
            );
        }
    }

    #[test]
    fn a_distant_piece_is_left_out() {
        let geometry = Geometry::for_heap(64 * MIB).unwrap();
        let far = 1 << 40;
        let pieces = [MIB..2 * MIB, far..far + 60 * MIB];
        let found = Placement::across(geometry, 64 * MIB, &pieces).unwrap();
        assert_eq!(found.first_page, far);
        assert!(found.gaps.is_empty());
    }

    #[test]
    fn pages_and_metadata_never_exceed_the_size() {
        let geometry = Geometry::for_heap(64 * MIB).unwrap();
        let pieces = [MIB..33 * MIB, 60 * MIB..100 * MIB];
        let found = Placement::across(geometry, 64 * MIB, &pieces).unwrap();
        let pages = u64::from(found.owned_pages()) * geometry.page_bytes();
        assert!((63 * MIB..=64 * MIB).contains(&(pages + found.geometry.metadata_bytes())));
    }
}
