//! What is mapped of a growing heap's addresses.
//!
//! ```text
//! | globals ... states | live bits | cells | quarantine |  first pages  |      other pages      |
//!   always               with their pages    always       always          in pieces, as asked
//! ```
//! A *piece* is one allocation of the device's, which can be given back only whole.

mod grow;
mod trim;

use std::collections::BTreeMap;
use std::ops::Range;

use warpheap_device::internal::channel::Answer;
use warpheap_device::internal::{Denial, Geometry, Word};

use super::length;
use grow::Staged;

/// The pages that a heap starts with, and never gives back.
const FIRST_GRANULES: u64 = 2;

/// A source of memory for addresses that the heap has reserved.
pub trait Mapper {
    /// Every range is aligned to this power of two, which is at least a page.
    fn granule(&self) -> u64;
    /// Maps one piece, which may hold anything.
    fn map(&mut self, piece: Range<u64>) -> Result<(), Denial>;
    /// Lets kernels use pieces that have just been mapped side by side.
    fn open(&mut self, pieces: Range<u64>) -> Result<(), Denial>;
    /// Returns false if the piece stays mapped.
    fn unmap(&mut self, piece: Range<u64>) -> bool;
    /// About how many more bytes could be mapped.
    fn available(&mut self) -> u64;
}

pub struct Ledger<M> {
    pub mapper: M,
    geometry: Geometry,
    metadata: u64,
    first_page: u64,
    /// Each piece's start and end.
    pieces: BTreeMap<u64, u64>,
    staged: Option<Staged>,
    mapped_bytes: u64,
    unmapped_bytes: u64,
}

impl<M: Mapper> Ledger<M> {
    /// Nothing is mapped until [`Ledger::map_first_pages`].
    pub fn new(mapper: M, geometry: Geometry, metadata: u64, first_page: u64) -> Self {
        Self {
            mapper,
            geometry,
            metadata,
            first_page,
            pieces: BTreeMap::new(),
            staged: None,
            mapped_bytes: 0,
            unmapped_bytes: 0,
        }
    }

    pub fn mapped_bytes(&self) -> u64 {
        self.mapped_bytes
    }

    /// The bytes ever given back.
    pub fn unmapped_bytes(&self) -> u64 {
        self.unmapped_bytes
    }

    /// What a new heap takes.
    pub fn first_bytes(&self) -> u64 {
        let (mut bytes, mut end) = (0, 0);
        for part in self.permanent() {
            bytes += length(&(part.start.max(end)..part.end));
            end = end.max(part.end);
        }
        bytes
    }

    pub fn map_first_pages(&mut self) -> Result<(), Denial> {
        (self.permanent().into_iter())
            .try_for_each(|part| self.fill(part, u64::MAX, &mut Vec::new()))
    }

    /// In the order of the metadata, and then the first pages.
    fn permanent(&self) -> [Range<u64>; 4] {
        let [_, cells] = self.geometry.words_of(0..self.geometry.pages());
        let [first_live, first_cells] = self.metadata_of(self.pages_in(&self.first_pages()));
        let metadata_end = self.metadata + self.geometry.metadata_bytes();
        [
            self.metadata..first_live.end,
            first_cells,
            self.whole_granules(self.address_of(Word(cells.end))..metadata_end),
            self.first_pages(),
        ]
    }

    fn first_pages(&self) -> Range<u64> {
        let bytes = (FIRST_GRANULES * self.mapper.granule()).min(self.geometry.span());
        self.whole_granules(self.first_page..self.first_page + bytes)
    }

    /// The addresses of the pages that come and go.
    fn other_pages(&self) -> Range<u64> {
        let all = self.whole_granules(self.first_page..self.first_page + self.geometry.span());
        self.first_pages().end..all.end
    }

    fn whole_granules(&self, bytes: Range<u64>) -> Range<u64> {
        let granule = self.mapper.granule();
        bytes.start / granule * granule..bytes.end.next_multiple_of(granule)
    }

    fn address_of(&self, word: Word) -> u64 {
        self.metadata + 8 * u64::from(word.0)
    }

    fn page_address(&self, page: u32) -> u64 {
        self.first_page + u64::from(page) * self.geometry.page_bytes()
    }

    fn pages_in(&self, bytes: &Range<u64>) -> Range<u32> {
        let page = |address: u64| {
            let offset = address
                .saturating_sub(self.first_page)
                .min(self.geometry.span());
            (offset / self.geometry.page_bytes()) as u32
        };
        page(bytes.start)..page(bytes.end)
    }

    /// The granules with the live bits and with the cells of some pages.
    fn metadata_of(&self, pages: Range<u32>) -> [Range<u64>; 2] {
        self.geometry.words_of(pages).map(|words| {
            self.whole_granules(
                self.address_of(Word(words.start))..self.address_of(Word(words.end)),
            )
        })
    }

    fn pieces_in(&self, bytes: Range<u64>) -> impl DoubleEndedIterator<Item = Range<u64>> {
        let earlier = self.pieces.range(..bytes.start).next_back();
        let inside = self.pieces.range(bytes.start..bytes.end.max(bytes.start));
        (earlier.filter(|&(_, &end)| end > bytes.start).into_iter())
            .chain(inside)
            .map(|(&start, &end)| start..end)
    }

    /// The stretches of `bytes` that are not mapped.
    fn holes(&self, bytes: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let mut from = bytes.start;
        (self
            .pieces_in(bytes.clone())
            .chain(std::iter::once(bytes.end..bytes.end)))
        .map(move |piece| std::mem::replace(&mut from, piece.end)..piece.start)
        .filter(|hole| !hole.is_empty())
    }

    pub fn gaps(&self) -> Vec<Range<u32>> {
        let holes = self.holes(self.other_pages());
        holes.map(|hole| self.pages_in(&hole)).collect()
    }

    /// The addresses of the metadata that is mapped.
    pub fn mapped_metadata(&self) -> Vec<Range<u64>> {
        let end = self.metadata + self.geometry.metadata_bytes();
        let pieces = self.pieces_in(self.metadata..end);
        pieces
            .map(|piece| piece.start..piece.end.min(end))
            .collect()
    }

    /// Maps the holes of `bytes`, and adds each new piece to `new`, also if it then fails.
    fn fill(
        &mut self,
        bytes: Range<u64>,
        piece_bytes: u64,
        new: &mut Vec<Range<u64>>,
    ) -> Result<(), Denial> {
        for hole in self.holes(bytes).collect::<Vec<_>>() {
            for start in hole.clone().step_by(piece_bytes as usize) {
                let piece = start..start.saturating_add(piece_bytes).min(hole.end);
                self.mapper.map(piece.clone())?;
                self.pieces.insert(piece.start, piece.end);
                self.mapped_bytes += length(&piece);
                new.push(piece);
            }
            self.mapper.open(hole)?;
        }
        Ok(())
    }

    fn unmap(&mut self, piece: Range<u64>) -> bool {
        let is_unmapped = self.mapper.unmap(piece.clone());
        if is_unmapped {
            self.pieces.remove(&piece.start);
            self.mapped_bytes -= length(&piece);
        }
        is_unmapped
    }

    /// Returns false if some piece stays mapped.
    pub fn unmap_all(&mut self) -> bool {
        for piece in self.pieces_in(0..u64::MAX).collect::<Vec<_>>() {
            self.unmap(piece);
        }
        self.pieces.is_empty()
    }

    fn answer(&self, answer: Answer) -> Answer {
        let last = self.pieces_in(self.other_pages()).next_back();
        let end = self.pages_in(&last.unwrap_or(self.first_pages())).end;
        Answer { end, ..answer }
    }
}
