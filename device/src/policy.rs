//! Every threshold. None of them is needed for correctness: each trades time against space.

// ---- A heap's dimensions ----

/// Pages of 4 to 64 KiB. A small heap gets small ones, because each open cursor holds a slab.
pub fn page_shift(heap_mebibytes: u32) -> u32 {
    (heap_mebibytes.max(1).ilog2() + 7).clamp(12, 16)
}

/// 8 to 32 classes for each doubling of size. With 32, rounding wastes at most 3% of a block.
pub fn class_bits(page_shift: u32) -> u32 {
    (page_shift - 9).min(4) + u32::from(page_shift >= 15)
}

/// Cursors for each class: enough that a million threads do not queue on one word.
pub fn shards(pages: u32) -> u32 {
    pages.div_ceil(256).next_power_of_two().min(256)
}

/// Classes reach this many pages. Rounding a larger block up to whole pages wastes under 6%.
pub const CLASS_PAGES: u32 = 16;

/// A slab's tail is at most 1/16 of it with the coarsest classes, and 1/128 with the finest.
#[inline(always)]
pub fn tail_shift(class_bits: u32, is_bulky: bool) -> u32 {
    class_bits + 1 + class_bits / 5 * if is_bulky { 2 } else { 1 }
}

// ---- Cursors ----

/// A cold cursor opens at this ticket, so that a rare size pins no slab.
#[inline(always)]
pub fn opening_ticket(page_grains: u32) -> u32 {
    (page_grains / 8).min(31)
}

/// How often a closed cursor asks whether it should open again.
pub const CLOSED_TICKETS: u32 = 1024;

/// A team that wants more classes than this is *varied*.
pub const FEW_CLASSES: u32 = 4;

/// How often the shards are halved for varied teams. They put little load on each cursor, and
/// every cursor in use holds a slab.
pub const VARIED_NARROWING: u32 = 3;

/// A batch's entries are written by one lane.
pub const BATCH_PAGES: u32 = 160;

/// A batch serves this many times the requests that wait for it.
pub const FORESIGHT: u32 = 8;

/// How far a big batch's slabs are lengthened, since each slab costs a retirement.
pub const LONG_SLAB_SLOTS: u32 = 1024;
pub const LONG_SLAB_PAGES: u32 = 16;

/// Groups smaller than this, unless their team is varied, come from warps whose lanes diverged.
pub const NARROW_GROUP: u32 = 8;

/// The pages that all of a class's cursors may hold, so that batches shrink as the heap fills.
#[inline(always)]
pub fn batch_room(free: u32, pages: u32, lanes: u32, is_varied: bool) -> u32 {
    match () {
        () if is_varied => free >> (5 + u32::from(free < pages / 2)),
        () if lanes < NARROW_GROUP => free >> 6,
        () => free >> 1,
    }
}

/// No cursor gets a batch from the last of the free pages.
#[inline(always)]
pub fn is_too_full_for_batches(free: u32, pages: u32, lanes: u32) -> bool {
    free < pages >> 6 && (lanes < 16 || free == 0)
}

/// Whether a class's shared cursor opens at its first request: if every class could hold such a slab
/// in an eighth of the heap.
#[inline(always)]
pub fn is_slab_affordable(slab_pages: u32, classes: u32, pages: u32, launch_scale: u32) -> bool {
    slab_pages * classes <= pages >> if launch_scale >= 8 { 3 } else { 8 }
}

// ---- Reuse ----

/// The pages' worth of holes beyond which they are filled before any new page is taken.
#[inline(always)]
pub fn idle_holes(used: u32, pages: u32) -> u32 {
    (used >> 2).max(pages >> 8).min(pages >> 7)
}

/// The pages' worth of holes from which a heap counts as aged.
#[inline(always)]
pub fn aged_holes(used: u32, pages: u32) -> u32 {
    idle_holes(used, pages) >> 1
}

/// The pages of half-free slabs beyond which those are dissolved before any new page is taken.
#[inline(always)]
pub fn idle_slabs(pages: u32) -> u32 {
    pages >> 8
}

#[inline(always)]
pub fn may_be_passing(idle: u32, other: u32, pages: u32) -> bool {
    idle <= (pages >> 8).max(other * 2)
}

#[inline(always)]
pub fn grace_pages(used: u32, pages: u32) -> u32 {
    (pages / 32 * 2).max(used / 8 * 4)
}

#[inline(always)]
pub fn are_holes_few(holes: u32, free: u32) -> bool {
    holes < free >> 3
}

#[inline(always)]
pub fn is_scarce(room: u32, pages: u32) -> bool {
    room < pages >> 5
}

#[inline(always)]
pub fn is_scarce_for_many_sizes(room: u32, pages: u32) -> bool {
    room < pages >> 2
}

pub const PATIENCE: u32 = 4;
pub const VISITS: u32 = 6;

#[inline(always)]
pub fn must_fit_holes_well(free: u32, pages: u32) -> bool {
    free <= pages / 16 * 1
}

#[inline(always)]
pub fn hole_tolerance(grains: u32) -> u32 {
    grains * 1 + 8
}

/// One slab in this many is counted when it is half free, or a large heap's frees would queue.
#[inline(always)]
pub fn sampling(pages: u32) -> u32 {
    1 << ((pages / 2048).min(16) | 1).ilog2()
}

/// Holes are counted in these parts of a page, so that most calls leave the count alone.
pub const PARTS_OF_A_PAGE: u32 = 32;

/// A team that wants this part of a page may take new pages while there are holes.
pub const PAGE_WORTHY_SHIFT: u32 = 2;

/// After so many collisions a team that wants less may too.
pub const CROWDED_COLLISIONS: u32 = 4;

/// The claims that may be under way when such a team starts one, or a crowd would get a page each.
#[inline(always)]
pub fn most_small_claims(pages: u32) -> u32 {
    pages >> 6
}

// ---- Placing pages ----

/// Tries at the rover before a search.
pub const ROVER_TURNS: u32 = 3;

/// Free pages below the rover beyond which lasting blocks go to the lowest run that fits.
#[inline(always)]
pub fn most_left_behind(pages: u32) -> u32 {
    pages >> 5
}

/// Whether the rover should go back to page 0, having `passed` some pages. Any sooner, and it would
/// keep meeting slabs that are still in use.
#[inline(always)]
pub fn is_rewind_due(passed: u32, released_since: u32, used: u32, pages: u32) -> bool {
    if passed == pages {
        released_since >= pages / 4 && used <= pages / 2
    } else {
        passed > pages / 64 && released_since >= passed - passed / 8
    }
}

/// A free run is not measured beyond this, unless a request is longer.
pub const LONG_RUN_PAGES: u32 = 1024;

/// The words of the bitmap that each lane reads in one look for runs that fit well.
pub const LOOK_WORDS: u32 = 16;

/// Such looks by a team, and by a refill, before it tries elsewhere.
pub const LOOKS: u32 = 12;
pub const BATCH_LOOKS: u32 = 6;
pub const GREEDY_LOOKS: u32 = 2;
pub const WHOLE_RUN_LOOKS: u32 = 6;

#[inline(always)]
pub fn run_tolerance(length: u32, free: u32, pages: u32, looks: u32, needed: u32) -> u32 {
    if free > pages / 16 * 6 {
        return u32::MAX;
    }
    needed.saturating_add((length * 2 + 0 + needed.min(1 << 16) * 4) * (1 + looks * 1) / 16)
}

// ---- Searching ----

/// A search that has met so many locked leaves stops moving away from them, and waits.
pub const MOST_JUMPS: u32 = 200;
pub const HASTY_COLLISIONS: u32 = 6;
pub const HOPELESS_COLLISIONS: u32 = 16;

/// The leaves over which a search spreads after so many collisions, as a power of two.
#[inline(always)]
pub fn jump_spread(collisions: u32, launch_scale: u32, leaf_is_a_page: bool) -> u32 {
    match (launch_scale, leaf_is_a_page) {
        (0, true) => 4 * collisions,
        (_, true) => (launch_scale + 10).saturating_sub(8) + 4 * collisions,
        _ => launch_scale.saturating_sub(40) + 3 * collisions,
    }
}

/// Visits to room that is long enough but out of alignment, before a search looks only for room
/// that fits wherever it starts.
pub const MISALIGNED_VISITS: u32 = 8;

/// Laps of every tree after which a request is refused, though frees keep some hints dirty. On a
/// quiet heap the first lap reclaims all that can be, and the second sees the result.
pub const LAPS: u32 = 4;

/// Pauses for claims under way, which may give pages back, before a request is refused.
pub const MOST_WAITS: u32 = 256;

/// From 200 ns to 6 µs.
#[cfg(target_arch = "nvptx64")]
#[inline(always)]
pub fn back_off_nanoseconds(tries: u32) -> u32 {
    200 << (tries * 2 / 4).min(5)
}

// ---- Moving bytes ----

/// The largest block that `realloc` gives twice the size asked for, when it doubles.
pub const MOST_DOUBLED: usize = 128;

/// From this many grains on, the lanes that are there share a lane's copying or zeroing.
pub const SHARED_GRAINS: usize = 256;

// ---- Checked heaps ----

/// The quarantine's blocks fill at most 2^-5 of the heap, beside the oldest.
pub const QUARANTINE_SHIFT: u32 = 5;

/// A freed block is poisoned for so many bytes from each end, and in as many more spread between.
pub const POISON_BYTES: usize = 1024;
