//! A heap's pages and metadata, on any backing.

use std::ops::Range;

use warpheap_device::internal::{
    Class, LatestRefusal, Page, Refusal, Slot, Supply, Word, format, format_growing, global,
};

use super::backing::{Memory, Request};
use super::driver::{self, wait_for_device};
use crate::Error;
use crate::placement::Placement;

const WORD_BYTES: u64 = 8;

/// It must be used and dropped with its context current.
pub(super) struct Store {
    pub placement: Placement,
    pub metadata: u64,
    pub memory: Box<dyn Memory>,
}

impl Store {
    /// Lays a heap out in `memory`, which holds the request's bytes from `start` on.
    pub fn contiguous(request: &Request, start: u64, memory: impl Memory + 'static) -> Self {
        let (metadata, placement) =
            Placement::inside(request.geometry, start..start + request.bytes)
                .expect("alignment costs less than the smallest heap");
        Self {
            placement,
            metadata,
            memory: Box::new(memory),
        }
    }

    /// Makes the heap empty. No kernel may be using it.
    pub fn format(&self) -> Result<(), Error> {
        let geometry = self.placement.geometry;
        let mut prefix = vec![0; geometry.prefix_words()];
        let grower = self.memory.grower();
        let ledger = grower.map(|grower| grower.restart());
        let parts = if let (Some(grower), Some(ledger)) = (grower, &ledger) {
            format_growing(
                geometry,
                &ledger.gaps(),
                grower.channel_address(),
                &mut prefix,
            );
            ledger.mapped_metadata()
        } else {
            format(geometry, &self.placement.gaps, &mut prefix);
            let busy = self.address_of(geometry.live_bits(Page(geometry.pages() / 32), Slot(0)));
            vec![
                self.metadata..busy,
                busy..self.metadata + geometry.metadata_bytes(),
            ]
        };
        // What the first calls use is written last, so that it is still in the cache.
        // SAFETY: the metadata is this store's. Writing all of it also maps it for the first kernel.
        unsafe {
            for part in parts.into_iter().rev() {
                driver::zero(part.start, (part.end - part.start) as usize)?;
            }
            driver::upload(self.metadata, prefix.as_slice())?;
        }
        // Either call may return early, and a non-blocking stream would not wait for them.
        wait_for_device()
    }

    fn address_of(&self, word: Word) -> u64 {
        self.metadata + WORD_BYTES * u64::from(word.0)
    }

    /// Lets kernels send the next report of one kind.
    pub fn open_latch(&self, latch: Word) -> Result<(), Error> {
        // SAFETY: the word is this store's, and is there for the host to clear.
        unsafe { driver::zero(self.address_of(latch), WORD_BYTES as usize) }
    }

    /// The requests refused since the heap was made or reset, the latest of them, and how far the
    /// heap has grown.
    pub fn refusals(&self) -> Result<(u64, Option<Refusal>, Supply), Error> {
        let geometry = self.placement.geometry;
        let [first, end] =
            [0, geometry.failure_stripes()].map(|stripe| geometry.failures(Class(0), stripe));
        let mut counts = vec![0; (end.0 - first.0) as usize];
        let mut globals = vec![0_u64; global::bitmap(0).0 as usize];
        driver::download(self.address_of(first), &mut counts)?;
        driver::download(self.metadata, &mut globals)?;
        let count = counts.into_iter().fold(0, u64::wrapping_add);
        let [latest, gaps, denial] = [global::LATEST_REFUSAL, global::GAPS, global::LAST_DENIAL]
            .map(|word| globals[word.0 as usize]);
        let supply = Supply {
            gaps: gaps as u32,
            denial: denial as u32,
        };
        Ok((count, LatestRefusal(latest).refusal(geometry), supply))
    }

    /// The indices of the metadata's words that have memory.
    fn mapped_words(&self) -> Vec<Range<usize>> {
        let all = self.metadata..self.metadata + self.placement.geometry.metadata_bytes();
        let grower = self.memory.grower();
        let parts = grower.map_or(vec![all], |grower| grower.ledger().mapped_metadata());
        let index = |address: u64| ((address - self.metadata) / WORD_BYTES) as usize;
        (parts
            .into_iter()
            .map(|part| index(part.start)..index(part.end)))
        .collect()
    }

    /// Words that have no memory are zero, and take none in the copy either.
    pub fn copy_of_metadata(&self) -> Result<Vec<u64>, Error> {
        let mut words = vec![0; (self.placement.geometry.metadata_bytes() / WORD_BYTES) as usize];
        for part in self.mapped_words() {
            driver::download(self.address_of(Word(part.start as u32)), &mut words[part])?;
        }
        Ok(words)
    }

    /// Whether the metadata differs from an earlier copy, in more than a report of misuse writes.
    pub fn has_changed_from(&self, earlier: &[u64]) -> Result<bool, Error> {
        let mut now = self.copy_of_metadata()?;
        for Word(index) in [global::MISUSES, global::MISUSE_LATCH] {
            now[index as usize] = earlier[index as usize];
        }
        let mut parts = self.mapped_words().into_iter();
        Ok(parts.any(|part| now[part.clone()] != earlier[part]))
    }
}
