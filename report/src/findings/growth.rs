//! What is particular to a heap that grows.

use crate::frame::Denial;
use crate::recording::Series;
use crate::words::bytes;

/// Less free memory than this is not worth a call to give it back.
const WORTH_TRIMMING_BYTES: u64 = 32 << 20;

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
    if last.free_bytes >= WORTH_TRIMMING_BYTES.max(last.mapped_bytes.unwrap_or(0) / 2) {
        text += &format!(
            " It ends with {} free: trim() gives unused memory back to the device.",
            bytes(last.free_bytes)
        );
    }
    text
}
