//! The refusals after the first, for a heap that is not on a device.

use warpheap_device::internal::{Geometry, LatestRefusal};

use crate::LaterRefusals;
use crate::report::Extent;

/// `latest` is the metadata's word for the last of `count` refusals.
pub fn later_refusals(geometry: Geometry, count: u64, latest: u64) -> Option<LaterRefusals> {
    let latest = LatestRefusal(latest).refusal(geometry)?;
    (count != 0).then(|| Extent::of(geometry).later(count, latest))
}
