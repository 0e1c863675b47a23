//! Giving pieces back to the device.

use std::ops::Range;

use warpheap_device::internal::channel::Answer;

use super::{Ledger, Mapper, length};

impl<M: Mapper> Ledger<M> {
    /// Starts a trim. Returns the pages of each piece that kernels could give back, and unmaps those
    /// that they have yet to be told of.
    pub fn start_trim(&mut self) -> Vec<Range<u32>> {
        let untold = self.staged.as_ref().map_or(0..0, |it| it.bytes.clone());
        for piece in self.pieces_in(untold).collect::<Vec<_>>() {
            self.give_back(piece);
        }
        self.spare_pieces()
    }

    fn spare_pieces(&self) -> Vec<Range<u32>> {
        let pieces = self.pieces_in(self.other_pages());
        pieces.map(|piece| self.pages_in(&piece)).collect()
    }

    /// As [`Ledger::unmap`], and counted.
    fn give_back(&mut self, piece: Range<u64>) -> bool {
        let is_unmapped = self.unmap(piece.clone());
        self.unmapped_bytes += u64::from(is_unmapped) * length(&piece);
        is_unmapped
    }

    /// Kernels get the pages back if the piece stays mapped.
    pub(in crate::growth) fn unmap_piece(&mut self, pages: Range<u32>) -> Answer {
        let start = self.page_address(pages.start);
        let piece = self.pieces.get(&start).map(|&end| start..end);
        if piece.is_some_and(|piece| self.give_back(piece)) {
            return self.answer(Answer::default());
        }
        self.answer(Answer {
            pages,
            ..Answer::default()
        })
    }

    /// Unmaps the metadata that describes only gaps. No kernel may be running that began before
    /// they were gaps.
    pub fn unmap_spare_metadata(&mut self) {
        let in_use = self.spare_pieces().into_iter();
        let needed: Vec<_> = (in_use.flat_map(|pages| self.metadata_of(pages)))
            .chain(self.permanent())
            // Kernels may be clearing these.
            .chain(self.staged.iter().flat_map(|it| it.metadata.clone()))
            .collect();
        let all = self.metadata..self.metadata + self.geometry.metadata_bytes();
        for piece in self.pieces_in(all).collect::<Vec<_>>() {
            let overlaps = |part: &Range<u64>| part.start < piece.end && piece.start < part.end;
            if !needed.iter().any(overlaps) {
                self.give_back(piece);
            }
        }
    }
}
