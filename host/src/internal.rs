//! What warpheap's own crates share. It changes with any release.

use warpheap_device::internal::{Census, Geometry, Mailbox, Metadata};

pub use crate::cuda::RowTable;
pub use crate::cuda::Witness;
pub use crate::cuda::driver_api as driver;
pub use crate::growth::{Channel, Ledger, Mapper};
pub use crate::later::later_refusals;
use crate::report::{self, Extent};
use crate::snapshot::census_of;
pub use crate::snapshot::{
    Holdings, Origin, heap_size_for, new_epoch, parts_of, snapshot, snapshot_with,
};
pub use crate::typed::{parse_bytes, ungrouped};
use crate::{Error, MAX_HEAP_BYTES, MIN_HEAP_BYTES, Stats};

pub fn geometry(bytes: u64) -> Result<Geometry, Error> {
    Geometry::for_heap(bytes).ok_or(Error::SizeOutOfRange {
        requested: bytes,
        min: MIN_HEAP_BYTES,
        max: MAX_HEAP_BYTES,
    })
}

pub(crate) fn metadata(geometry: Geometry, words: &[u64]) -> Metadata<'_> {
    Metadata::new(geometry, words).expect("a copy of all the metadata")
}

pub fn stats(geometry: Geometry, words: &[u64]) -> Stats {
    stats_with(geometry, words, None)
}

/// `mapped_bytes` are those of a heap that grows.
pub fn stats_with(geometry: Geometry, words: &[u64], mapped_bytes: Option<u64>) -> Stats {
    Stats::of(
        Census(geometry),
        &census_of(metadata(geometry, words), mapped_bytes),
    )
}

pub fn verify(geometry: Geometry, words: &[u64]) -> Result<(), Error> {
    let verdict = metadata(geometry, words).verify();
    verdict.map_err(|violation| Error::Corrupt {
        detail: violation.to_string(),
    })
}

/// The mailbox's misuse, or else its refusal, for a heap with no gaps.
pub fn check(geometry: Geometry, mailbox: &Mailbox) -> Result<(), Error> {
    check_with(geometry, mailbox, false)
}

/// The same, for a heap that perhaps `grows` up to a ceiling.
pub fn check_with(geometry: Geometry, mailbox: &Mailbox, grows: bool) -> Result<(), Error> {
    let refusal = || {
        Extent::of(geometry, grows)
            .refusal(mailbox)
            .map(Error::from)
    };
    report::misuse(mailbox).or_else(refusal).map_or(Ok(()), Err)
}
