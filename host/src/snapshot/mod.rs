//! A heap at one moment, and what follows from one or two such moments.

mod difference;
mod leaks;
mod sizing;

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use difference::{ClassChange, Difference};
pub use leaks::{Holdings, LeakedBlock, Leaks};
pub use sizing::{estimate_heap_size, heap_size_for};
use warpheap_device::Options;
use warpheap_device::internal::{Census, Geometry, Merge, Metadata, Readable};

use crate::Stats;

/// The heap that a snapshot is of.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Origin {
    pub geometry: Geometry,
    pub heap_bytes: u64,
    pub options: Options,
    /// From [`new_epoch`], when the heap was made or last reset.
    pub epoch: u64,
}

/// A number for a heap whose failures and high-water mark start afresh.
pub fn new_epoch() -> u64 {
    static EPOCHS: AtomicU64 = AtomicU64::new(0);
    EPOCHS.fetch_add(1, Relaxed)
}

/// What was in a heap at one point of a stream.
///
/// It is exact if no kernel used the heap meanwhile. Otherwise each page is seen at a moment of its
/// own: every block that was live throughout is counted, and others may or may not be.
#[derive(Clone)]
pub struct Snapshot {
    origin: Origin,
    words: Vec<u64>,
    stats: Stats,
}

impl Snapshot {
    /// `words` is a census of the heap.
    pub(crate) fn new(origin: Origin, words: Vec<u64>) -> Self {
        Self {
            stats: Stats::of(Census(origin.geometry), &words),
            origin,
            words,
        }
    }

    fn census(&self) -> Census {
        Census(self.origin.geometry)
    }

    /// The totals, and the figures for each size class.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// The high-water mark: the most bytes of pages that were ever taken at once since the heap was
    /// made or reset, inside kernels too. It includes pages that were taken only because there
    /// were plenty.
    pub fn peak_bytes(&self) -> u64 {
        let marked = self.census().peak_pages(&self.words);
        let used = self.stats.live_bytes + self.stats.idle_bytes;
        // A claim that is under way has not yet raised the mark.
        (u64::from(marked) * self.origin.geometry.page_bytes())
            .max(used.min(self.stats.capacity_bytes))
    }

    /// A size for [`Heap::builder`](crate::Heap::builder) that should serve all the work since the
    /// heap was made or reset, with some to spare. `None` if no heap is that large.
    ///
    /// It is tight only with [`Options::COUNTED`]. If requests were refused it is a guess, which
    /// counts each of them as a block that would have stayed.
    pub fn recommended_heap_size(&self) -> Option<u64> {
        sizing::recommend(self)
    }

    /// How the live blocks changed since an earlier snapshot of the same heap.
    pub fn since(&self, earlier: &Self) -> Difference {
        Difference::between(&earlier.stats, &self.stats)
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot")
            .field("stats", &self.stats)
            .field("peak_bytes", &self.peak_bytes())
            .finish_non_exhaustive()
    }
}

/// What the census kernel makes, made on the host.
pub(crate) fn census_of<W: Readable>(metadata: Metadata<W>, mapped_bytes: Option<u64>) -> Vec<u64> {
    let census = Census(metadata.geometry());
    let mut words = vec![0_u64; census.words()];
    let mut post = |at: u32, merge| {
        let word = &mut words[at as usize];
        *word = match merge {
            Merge::Add(value) => word.wrapping_add(value),
            Merge::Or(value) => *word | value,
            Merge::Max(value) => value.max(*word),
        };
    };
    (0..census.items()).for_each(|item| Census::count(metadata, item, &mut post));
    Census::count_mapped(mapped_bytes.unwrap_or(0), &mut post);
    words
}

/// A snapshot of metadata that is in the host's memory.
pub fn snapshot<W: Readable>(origin: Origin, metadata: &[W]) -> Snapshot {
    snapshot_with(origin, metadata, None)
}

/// `mapped_bytes` are those of a heap that grows.
pub fn snapshot_with<W: Readable>(
    origin: Origin,
    metadata: &[W],
    mapped_bytes: Option<u64>,
) -> Snapshot {
    let metadata = Metadata::new(origin.geometry, metadata).expect("all the metadata");
    Snapshot::new(origin, census_of(metadata, mapped_bytes))
}

/// A snapshot's heap, and the words of its census.
pub fn parts_of(snapshot: &Snapshot) -> (Origin, &[u64]) {
    (snapshot.origin, &snapshot.words)
}
