//! What is particular to a heap that grows.

use crate::frame::Denial;
use crate::recording::Series;
use crate::words::bytes;

/// Less free memory than this is not worth a call to give it back.
const WORTH_TRIMMING_BYTES: u64 = 32 << 20;
/// Memory goes back in pieces of up to 128 MiB, and a live block may pin one at each end of a stretch.
const MOST_PINNED_BYTES: u64 = 256 << 20;

/// Why the heap could not grow and what to do, unless its ceiling was the reason.
pub fn obstacle(denial: Denial) -> Option<(&'static str, &'static str)> {
    match denial {
        Denial::Ceiling => None,
        Denial::DeviceFull => Some((
            "the device had too little free memory",
            "Free other memory on the device, or allocate less at a time.",
        )),
        Denial::Unanswered => Some((
            "the host did not answer in time",
            "If a debugger or a profiler stops the program's threads, give the heap a fixed size.",
        )),
    }
}

/// What there is to say of its size when nothing is wrong.
pub fn size(series: &Series, most_mapped: u64) -> String {
    let last = series.last();
    let mut text = format!(
        "The heap grew to {} by itself, and needs no size.",
        bytes(most_mapped)
    );
    let (stretch, mapped) = (last.longest_free_run_bytes, last.mapped_bytes.unwrap_or(0));
    let is_unpinned = last.live_bytes() == 0 || stretch > MOST_PINNED_BYTES;
    if is_unpinned && stretch >= WORTH_TRIMMING_BYTES.max(mapped / 2) {
        text += &format!(
            " It ends with {} free in one stretch: trim() gives unused memory back to the device.",
            bytes(stretch)
        );
    }
    text
}
