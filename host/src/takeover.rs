//! Taking memory from CUDA's own heap, which gives no single block as large as itself.

use std::ops::Range;

use crate::Error;
use crate::placement::whole_pages;

/// Sizes are tried in steps of this many bytes.
const STEP: u64 = 512;
/// Bounds the work on a heap that other users have left in splinters.
const MAX_PIECES: usize = 64;

/// CUDA's in-kernel `malloc` and `free`.
pub(crate) trait Source {
    fn malloc(&self, bytes: u64) -> Result<Option<u64>, Error>;
    fn free(&self, address: u64) -> Result<(), Error>;
}

/// Blocks taken from a [`Source`], which go back to it when this is dropped.
pub(crate) struct Pieces<S: Source> {
    source: S,
    taken: Vec<Range<u64>>,
}

impl<S: Source> Pieces<S> {
    /// Takes up to `pages` whole pages, without touching the first `spared_bytes` that are free.
    pub fn take(source: S, pages: u64, page_bytes: u64, spared_bytes: u64) -> Result<Self, Error> {
        let mut pieces = Self {
            source,
            taken: Vec::new(),
        };
        // The source's own overhead is unknown, so only holding the spared part keeps it whole.
        pieces.gather(spared_bytes.div_ceil(STEP), STEP, 0, |piece| {
            (piece.end - piece.start) / STEP
        })?;
        let spared = pieces.taken.len();
        pieces.gather(pages, page_bytes, page_bytes, |piece| {
            let run = whole_pages(piece, page_bytes);
            run.end - run.start
        })?;
        for piece in pieces.taken.drain(..spared) {
            pieces.source.free(piece.start)?;
        }
        Ok(pieces)
    }

    /// Takes the largest block there is, again and again, until their `worth` adds up to `units`.
    fn gather(
        &mut self,
        mut units: u64,
        unit_bytes: u64,
        alignment_slack: u64,
        worth: impl Fn(&Range<u64>) -> u64,
    ) -> Result<(), Error> {
        let mut ceiling = u64::MAX;
        for _ in 0..MAX_PIECES {
            if units == 0 {
                break;
            }
            let most = (units * unit_bytes + alignment_slack).min(ceiling);
            let Some(piece) = self.take_largest(unit_bytes, most)? else {
                break;
            };
            units = units.saturating_sub(worth(&piece));
            ceiling = piece.end - piece.start;
            self.taken.push(piece);
        }
        Ok(())
    }

    fn take_largest(&self, least: u64, most: u64) -> Result<Option<Range<u64>>, Error> {
        let block = |bytes| Ok(self.source.malloc(bytes)?.map(|start| start..start + bytes));
        if let Some(piece) = block(most)? {
            return Ok(Some(piece));
        }
        let (mut served, mut refused) = (least / STEP - 1, most / STEP);
        while refused - served > 1 {
            let middle = served.midpoint(refused);
            match block(middle * STEP)? {
                Some(piece) => {
                    self.source.free(piece.start)?;
                    served = middle;
                }
                None => refused = middle,
            }
        }
        if served * STEP < least {
            return Ok(None);
        }
        block(served * STEP)
    }

    pub fn source(&self) -> &S {
        &self.source
    }

    pub fn taken(&self) -> &[Range<u64>] {
        &self.taken
    }

    pub fn give_back(&mut self) -> Result<(), Error> {
        self.taken
            .drain(..)
            .try_for_each(|piece| self.source.free(piece.start))
    }
}

impl<S: Source> Drop for Pieces<S> {
    fn drop(&mut self) {
        // Only a dead context fails here, and its heap has gone with it.
        let _ = self.give_back();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    const MIB: u64 = 1 << 20;
    const PAGE: u64 = 64 << 10;
    const HEADER: u64 = 32;

    /// First fit over regions that no block may straddle.
    struct Regions {
        regions: Vec<Range<u64>>,
        live: RefCell<Vec<Range<u64>>>,
    }

    impl Regions {
        fn new() -> Self {
            Self {
                regions: vec![
                    MIB..65 * MIB,
                    65 * MIB..97 * MIB,
                    97 * MIB..97 * MIB + 3 * PAGE,
                ],
                live: RefCell::default(),
            }
        }
    }

    impl Source for &Regions {
        fn malloc(&self, bytes: u64) -> Result<Option<u64>, Error> {
            let mut live = self.live.borrow_mut();
            let starts = self.regions.iter().map(|region| region.start);
            let found = starts
                .chain(live.iter().map(|block| block.end))
                .map(|start| start..start + HEADER + bytes)
                .find(|new| {
                    let holds = |r: &Range<u64>| r.start <= new.start && new.end <= r.end;
                    let overlaps = |b: &Range<u64>| b.start < new.end && new.start < b.end;
                    self.regions.iter().any(holds) && !live.iter().any(overlaps)
                });
            live.extend(found.clone());
            Ok(found.map(|block| block.start + HEADER))
        }

        fn free(&self, address: u64) -> Result<(), Error> {
            let mut live = self.live.borrow_mut();
            let index = live
                .iter()
                .position(|block| block.start + HEADER == address);
            live.remove(index.expect("a live block"));
            Ok(())
        }
    }

    fn pages_in(pieces: &Pieces<&Regions>) -> usize {
        let runs = pieces.taken().iter().map(|piece| whole_pages(piece, PAGE));
        runs.map(Iterator::count).sum()
    }

    #[test]
    fn remainders_are_taken_and_all_goes_back() {
        let source = Regions::new();
        let pieces = Pieces::take(&source, 2000, PAGE, 0).unwrap();
        // Each region loses a page at either end.
        assert_eq!(pages_in(&pieces), 96 * 16 + 3 - 6);
        drop(pieces);
        assert!(source.live.borrow().is_empty());
    }

    #[test]
    fn a_larger_source_keeps_the_rest() {
        let source = Regions::new();
        let pieces = Pieces::take(&source, 100, PAGE, 0).unwrap();
        assert_eq!((pieces.taken().len(), pages_in(&pieces)), (1, 100));
    }

    #[test]
    fn the_spared_part_stays_free() {
        let source = Regions::new();
        let _pieces = Pieces::take(&source, 2000, PAGE, 8 * MIB).unwrap();
        assert!((&source).malloc(8 * MIB).unwrap().is_some());
        assert!((&source).malloc(PAGE).unwrap().is_none());
    }
}
