//! When a heap grows, and by how much. Lengths are in pages.

use crate::layout::Geometry;

#[inline(always)]
fn mebibytes(count: u32, geometry: Geometry) -> u32 {
    count << (20 - geometry.page_shift)
}

/// The free pages below which the host is asked for more, though nobody waits yet.
#[inline(always)]
pub fn low_water(used: u32, geometry: Geometry) -> u32 {
    used.min(mebibytes(48, geometry)) + used / 32
}

/// The pages to map beyond those that threads wait for. With their metadata, the free pages then
/// come to about a tenth of what is used, and 80 MiB.
#[inline(always)]
pub fn spare(free: u32, used: u32, geometry: Geometry) -> u32 {
    let high_water = (4 * used).min(mebibytes(80, geometry)) + used / 12;
    high_water.saturating_sub(free).max(high_water / 4)
}

/// A request up to this long fits in any gap that the host leaves, so no place is sought for it.
pub const SHORT_RUN_PAGES: u32 = 32;

/// Waiting requests up to this long are mapped for all at once. A longer one may be hopeless, and
/// must not make the heap take the rest of the device.
pub const SUMMED_RUN_PAGES: u32 = 2048;

/// The words of new metadata that a team clears at a time: about 10 µs for a lone lane.
pub const CLEARED_WORDS: u32 = 4096;

/// Pauses between a waiter's looks, so that a full GPU of them does not hold up the lock's holder.
pub const WAITER_PAUSES: u32 = 3;
