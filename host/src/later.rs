//! The refusals after the first, for a heap that is not on a device.

use warpheap_device::internal::{Geometry, LatestRefusal, Supply};

use crate::LaterRefusals;
use crate::report::Extent;

/// `latest` is the metadata's word for the last of `count` refusals.
/// Only a heap that grows has a `supply`.
pub fn later_refusals(
    geometry: Geometry,
    count: u64,
    latest: u64,
    supply: Option<Supply>,
) -> Option<LaterRefusals> {
    let latest = LatestRefusal(latest).refusal(geometry)?;
    (count != 0).then(|| {
        Extent::of(geometry, supply.is_some()).later(count, latest, supply.unwrap_or_default())
    })
}
