//! The choice of what to map next.

use std::ops::Range;

use warpheap_device::internal::Denial;
use warpheap_device::internal::channel::Answer;

use super::{Ledger, Mapper, length};

/// A piece is at most this share of the heap, so that a few survivors pin little of it. Smaller
/// pieces would make growth slower, since each takes two calls to the driver.
const PIECES_A_HEAP: u64 = 8;
const LARGEST_PIECE_GRANULES: u64 = 64;

/// A long run whose metadata kernels clear while its pages are being mapped. To them it is still a gap.
pub(super) struct Staged {
    pub bytes: Range<u64>,
    /// The pieces that were mapped for it.
    pub metadata: Vec<Range<u64>>,
}

impl<M: Mapper> Ledger<M> {
    /// Maps `bytes` more of a new heap's pages, up to its ceiling, or nothing. It must then be formatted.
    pub fn map_ahead(&mut self, bytes: u64) -> Result<(), Denial> {
        let all = self.other_pages();
        let ahead = all.start..all.start.saturating_add(bytes).min(all.end);
        if !ahead.is_empty() {
            self.map_pages(self.whole_granules(ahead))?;
        }
        Ok(())
    }

    /// Maps the start of one gap: all of it that is `needed`, and if there is room enough for the
    /// `wanted` bytes and for a `step` of pages. A long run takes two asks, and the first is answered
    /// with its metadata alone.
    pub(in crate::growth) fn grow(&mut self, needed: Range<u32>, wanted: u64, step: u32) -> Answer {
        let answer = self.try_to_grow(needed, wanted, step);
        self.answer(answer.unwrap_or_else(|denial| Answer {
            denial: Some(denial),
            ..Answer::default()
        }))
    }

    fn try_to_grow(
        &mut self,
        needed: Range<u32>,
        wanted: u64,
        step: u32,
    ) -> Result<Answer, Denial> {
        let is_second_ask = self.staged.is_some();
        if let Some(answer) = self.finish_staged() {
            return Ok(answer);
        }
        let (all, granule) = (self.other_pages(), self.mapper.granule());
        let needed =
            self.whole_granules(self.page_address(needed.start)..self.page_address(needed.end));
        let gap = (self.holes(needed.start.max(all.start)..all.end).next())
            .or_else(|| self.holes(all).next())
            .ok_or(Denial::Ceiling)?;
        // A hopeless request must not take the rest of the device, even for a moment.
        let missing: u64 = self.holes(needed.clone()).map(|hole| length(&hole)).sum();
        if missing > LARGEST_PIECE_GRANULES * granule && missing > self.mapper.available() {
            return Err(Denial::DeviceFull);
        }
        let least = length(&(gap.start.max(needed.start)..gap.end.min(needed.end))).max(granule);
        let step = u64::from(step) * self.geometry.page_bytes();
        let mut bytes = least.max(wanted).max(step).min(length(&gap));
        loop {
            let run = gap.start..gap.start + bytes.next_multiple_of(granule);
            let result = match least > LARGEST_PIECE_GRANULES * granule && !is_second_ask {
                true => self.stage(run),
                false => self.map_pages(run),
            };
            match result {
                Err(Denial::DeviceFull) if bytes > least => {
                    bytes = (bytes.min(self.mapper.available()) / 2).max(least);
                }
                result => return result,
            }
        }
    }

    /// Maps the metadata of pages that are gaps, or nothing. [`Ledger::map_staged`] must follow.
    fn stage(&mut self, bytes: Range<u64>) -> Result<Answer, Denial> {
        let mut metadata = Vec::new();
        let dirty = self.map_metadata(&bytes, &mut metadata);
        let dirty = dirty.inspect_err(|_| self.unmap_each(&metadata))?;
        self.staged = Some(Staged { bytes, metadata });
        Ok(Answer {
            dirty,
            ..Answer::default()
        })
    }

    /// Maps the pages of a staged run, if it can. The second ask deals with a failure.
    pub(in crate::growth) fn map_staged(&mut self) {
        if let Some(staged) = &self.staged {
            let _ = self.map_pages(staged.bytes.clone());
        }
    }

    /// The answer to a staged run's second ask, or else it unmaps what there is of that run.
    fn finish_staged(&mut self) -> Option<Answer> {
        let Staged { bytes, metadata } = self.staged.take()?;
        let answer = self.map_pages(bytes);
        answer.inspect_err(|_| self.unmap_each(&metadata)).ok()
    }

    /// For a heap that is being formatted, with all that is mapped.
    pub(in crate::growth) fn forget_staged(&mut self) {
        self.staged = None;
    }

    /// Maps what is missing of some pages and of their metadata, or nothing.
    fn map_pages(&mut self, bytes: Range<u64>) -> Result<Answer, Denial> {
        let (pages, piece_bytes) = (self.pages_in(&bytes), self.piece_bytes(&bytes));
        let mut new = Vec::new();
        let dirty = self.map_metadata(&bytes, &mut new);
        let dirty = dirty.and_then(|it| self.fill(bytes, piece_bytes, &mut new).map(|()| it));
        Ok(Answer {
            pages,
            dirty: dirty.inspect_err(|_| self.unmap_each(&new))?,
            ..Answer::default()
        })
    }

    /// As [`Ledger::fill`], for the metadata of the pages at `bytes`. Returns the words to clear.
    fn map_metadata(
        &mut self,
        bytes: &Range<u64>,
        new: &mut Vec<Range<u64>>,
    ) -> Result<[Range<u32>; 2], Denial> {
        let (piece_bytes, mut words) = (self.piece_bytes(bytes), [0..0, 0..0]);
        for (part, dirty) in (self.metadata_of(self.pages_in(bytes)).into_iter()).zip(&mut words) {
            let earlier = new.len();
            self.fill(part, piece_bytes, new)?;
            // An old piece between two new ones describes only these pages, so it may be cleared too.
            if let (Some(first), Some(last)) = (new.get(earlier), new.last()) {
                let word = |address: u64| ((address - self.metadata) / 8) as u32;
                *dirty = word(first.start)..word(last.end);
            }
        }
        Ok(words)
    }

    /// The size of the pieces in which the heap grows by `bytes`.
    fn piece_bytes(&self, bytes: &Range<u64>) -> u64 {
        let granule = self.mapper.granule();
        let granules = (self.mapped_bytes + length(bytes)) / granule / PIECES_A_HEAP;
        granule * granules.clamp(1, LARGEST_PIECE_GRANULES)
    }

    fn unmap_each(&mut self, pieces: &[Range<u64>]) {
        for piece in pieces {
            self.unmap(piece.clone());
        }
    }
}
