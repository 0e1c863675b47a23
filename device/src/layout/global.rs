//! The words of metadata that the whole heap shares. Each busy one has two cache lines to itself.

use super::geometry::{ROW, Word};

/// Counters that every warp may advance at once are split this many ways.
pub const STRIPES: u32 = 8;

/// The rover, and the claims of pages under way.
pub const ROVER: Word = Word(0);
/// Pages ever claimed.
pub const CLAIMED: Word = Word(ROW);
/// Pages that lie in the heap's range but are not the heap's.
pub const GAPS: Word = Word(ROW + 1);
/// Those of a growing heap that come after its last page.
pub const TAIL: Word = Word(ROW + 2);
/// How many of its gaps a growing heap counts on getting.
pub const CREDIT: Word = Word(ROW + 3);
/// The root of each summary tree.
pub const ROOTS: Word = Word(2 * ROW);

/// Zero until the first refusal is reported. The host clears it to hear of the next.
pub const REFUSAL_LATCH: Word = Word(3 * ROW);
/// The same, for misuse.
pub const MISUSE_LATCH: Word = Word(3 * ROW + 1);
pub const MISUSES: Word = Word(3 * ROW + 2);
/// The size of the largest refused request that was above every class.
pub const LARGEST_REFUSAL: Word = Word(3 * ROW + 3);
pub const LATEST_REFUSAL: Word = Word(3 * ROW + 4);

/// The latest launch that saw few slabs idle, was refused a request, and freed a block.
pub const LAST_TIDY: Word = Word(3 * ROW + 6);
pub const LAST_EXHAUSTED: Word = Word(3 * ROW + 7);
pub const LAST_FREEING: Word = Word(3 * ROW + 14);

/// The most pages that were ever taken at once.
pub const PEAK: Word = Word(4 * ROW);
/// In a counted heap, the bytes of the blocks that are held, and the most that they ever were.
pub const DEMAND: Word = Word(4 * ROW + 1);
pub const PEAK_DEMAND: Word = Word(3 * ROW + 5);
/// In a counted heap, the largest block that was ever asked for.
pub const LARGEST_BLOCK: Word = Word(3 * ROW + 15);
/// Places of the quarantine ever taken, and blocks that have entered and left it.
pub const QUARANTINE_TICKET: Word = Word(4 * ROW + 2);
pub const ADMITTED: Word = Word(4 * ROW + 3);
pub const EVICTED: Word = Word(4 * ROW + 4);

/// In a growing heap: the lock on the channel to the host, and that channel's address.
pub const GROWTH: Word = Word((5 + STRIPES) * ROW);
pub const CHANNEL: Word = Word(3 * ROW + 16);
/// The bytes that threads wait for.
pub const WANTED: Word = Word(GROWTH.0 + 1);
/// Why the heap last failed to grow.
pub const LAST_DENIAL: Word = Word(GROWTH.0 + 2);
/// The next ticket to clear new metadata and their number, and the tickets that are done.
pub const CLEARING: Word = Word(GROWTH.0 + 3);
pub const CLEARED: Word = Word(GROWTH.0 + 4);

/// One of the two ranges of words to clear.
#[inline(always)]
pub const fn dirty(nth: u32) -> Word {
    Word(GROWTH.0 + 5 + nth)
}

/// The teams that search for room, or wait to.
pub const QUEUE: Word = Word(4 * ROW + 16);

/// Pages ever released.
#[inline(always)]
pub const fn released(stripe: u32) -> Word {
    Word((5 + stripe % STRIPES) * ROW)
}

/// Unused room in pages that are taken.
#[inline(always)]
pub const fn idle(stripe: u32) -> Word {
    Word(released(stripe).0 + 1)
}

/// A word of the page bitmap, in which 1 means taken.
#[inline(always)]
pub const fn bitmap(index: u32) -> Word {
    Word(GROWTH.0 + ROW + index)
}
