//! A heap's pages and metadata, on any backing.

use warpheap_device::internal::{Class, LatestRefusal, Page, Refusal, Slot, Word, format, global};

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
        format(geometry, &self.placement.gaps, &mut prefix);
        // What the first calls use is written last, so that it is still in the cache.
        let bytes = geometry.metadata_bytes();
        let busy =
            WORD_BYTES * u64::from(geometry.live_bits(Page(geometry.pages() / 32), Slot(0)).0);
        // SAFETY: the metadata is this store's. Writing all of it also maps it for the first kernel.
        unsafe {
            driver::zero(self.metadata + busy, (bytes - busy) as usize)?;
            driver::zero(self.metadata, busy as usize)?;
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

    /// The requests refused since the heap was made or reset, and the latest of them.
    pub fn refusals(&self) -> Result<(u64, Option<Refusal>), Error> {
        let geometry = self.placement.geometry;
        let [first, end] =
            [0, geometry.failure_stripes()].map(|stripe| geometry.failures(Class(0), stripe));
        let (mut counts, mut latest) = (vec![0; (end.0 - first.0) as usize], [0]);
        driver::download(self.address_of(first), &mut counts)?;
        driver::download(self.address_of(global::LATEST_REFUSAL), &mut latest)?;
        let count = counts.into_iter().fold(0, u64::wrapping_add);
        Ok((count, LatestRefusal(latest[0]).refusal(geometry)))
    }

    pub fn copy_of_metadata(&self) -> Result<Vec<u64>, Error> {
        let mut words = vec![0; (self.placement.geometry.metadata_bytes() / WORD_BYTES) as usize];
        driver::download(self.metadata, &mut words)?;
        Ok(words)
    }

    /// Whether the metadata differs from an earlier copy, in more than a report of misuse writes.
    pub fn has_changed_from(&self, earlier: &[u64]) -> Result<bool, Error> {
        let mut now = self.copy_of_metadata()?;
        for Word(index) in [global::MISUSES, global::MISUSE_LATCH] {
            now[index as usize] = earlier[index as usize];
        }
        Ok(now != earlier)
    }
}
