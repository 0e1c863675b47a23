//! Every threshold, with the work that it serves. None is needed for correctness.
//!
//! A name that ends in `_PART` is one part in so many of the heap's pages, unless it says of what.
//! A figure in brackets is what a workload, most often a row of the yardstick, loses without the
//! mechanism, on an H100 or an H200.

// ---- A heap's dimensions ----

/// Pages of 4 to 64 KiB. A small heap gets small ones, because each open cursor holds a slab.
pub fn page_shift(heap_mebibytes: u32) -> u32 {
    (heap_mebibytes.max(1).ilog2() + 7).clamp(12, 16)
}

/// 8 to 32 classes for each doubling of size. With 32, rounding wastes at most 3% of a slot.
pub fn class_bits(page_shift: u32) -> u32 {
    (page_shift - 9).min(4) + u32::from(page_shift >= 15)
}

/// Cursors for each class: enough that a million threads do not queue on one word.
pub fn shards(pages: u32) -> u32 {
    pages.div_ceil(256).next_power_of_two().min(256)
}

/// Classes reach this many pages. Rounding a larger block up to whole pages wastes under 6%.
pub const CLASS_PAGES: u32 = 16;

/// A slab's tail is at most 1/32 of it, or a heap of slabs would hold over 5% less than one of mixed
/// pages. With the finest classes it is at most 1/64, and 1/256 for slots of one to two pages. Longer
/// slots would need slabs too long to share [one lane a warp, 1 KiB to 1 MiB: 5 times as slow].
#[inline(always)]
pub fn tail_shift(class_bits: u32, is_of_one_page: bool) -> u32 {
    class_bits + 1 + u32::from(class_bits == 3) + 2 * u32::from(is_of_one_page & (class_bits == 5))
}

// ---- Opening cursors: slabs for sizes that are in demand ----

pub const OPENING_TICKET: u32 = 31;

/// A cold cursor opens at this ticket, so that a rare size pins no slab in each shard
/// [rise 2048: 51% for 94].
#[inline(always)]
pub fn opening_ticket(page_grains: u32) -> u32 {
    (page_grains / 8).min(OPENING_TICKET)
}

/// How often a closed cursor asks whether it should open again, within one launch: soon for a
/// launch that turns out to free as it goes, and seldom for one that keeps filling holes.
pub const FEWEST_CLOSED_TICKETS: u32 = 64;
pub const MOST_CLOSED_TICKETS: u32 = 1024;

/// The other shards that a closed cursor's callers look at for tickets, before they search for holes.
/// When pages run out, the cursors that are seldom used hold much of what is left
/// [ragged 64: 4 times as slow].
pub const SIBLINGS: u32 = 8;

/// A team that wants more classes than this is *varied*.
pub const FEW_CLASSES: u32 = 4;

/// How often the shards are halved for varied teams. They put little load on each cursor, and
/// every cursor in use holds a slab. Teams with two classes must keep their own shards, or diverged
/// warps wait for each other's refills [`hashbrown`: 2.5 times as slow].
pub const VARIED_NARROWING: u32 = 3;

const LARGE_LAUNCH_SCALE: u32 = 8;

#[inline(always)]
pub fn is_large_launch(launch_scale: u32) -> bool {
    launch_scale >= LARGE_LAUNCH_SCALE
}

const SHARED_SLABS_PART: u32 = 8;
const SMALL_LAUNCH_SLABS_PART: u32 = 256;

/// Whether a class's shared cursor opens at its first request: if every class could hold such a slab.
/// The rare sizes of a large burst then make no holes [1M × 16–4,096 B: 9 times as slow]. A launch
/// `is_busy` if it is large or lavish. Another would leave those slabs empty, so it may spend less
/// [rise 512: twice as slow].
#[inline(always)]
pub fn is_slab_affordable(slab_pages: u32, classes: u32, pages: u32, is_busy: bool) -> bool {
    let budget = match is_busy {
        true => pages / SHARED_SLABS_PART,
        false => pages / SMALL_LAUNCH_SLABS_PART,
    };
    slab_pages * classes <= budget
}

// ---- Batches: few refills for bursts, and little left in cursors when the heap fills ----

/// A batch's entries are written by one lane.
pub const BATCH_PAGES: u32 = 160;

/// A batch serves this many times the requests that wait for it [churn 160: 4% slower].
pub const FORESIGHT: u32 = 8;

/// How far a big batch's slabs are lengthened, since each slab costs a retirement
/// [1M × 4 KiB: 2.8 times as slow].
pub const LONG_SLAB_SLOTS: u32 = 2048;
pub const LONG_SLAB_PAGES: u32 = 16;

/// A batch is replaced before it is dry only if its cursor has room for this many slabs, or the
/// launch frees as it goes. What is left of its last slab is stranded until that retires
/// [growing to 6 GiB of 16 B to 4 KiB: 1.21 times the live bytes for 1.13].
pub const MARGIN_ROOM: u32 = 2;

/// A shared cursor has the room of 2 to this power shards, unless a varied team refills it
/// [one lane a warp, 1 KiB to 1 MiB: 3 times as slow]. Those would keep one open for every class
/// [fill of many sizes: 40% slower].
pub const SHARED_WIDENING: u32 = 5;

/// Between two looks at a dry cursor. From 100 to 2,000 made no difference.
pub const REFILL_NANOSECONDS: u32 = 500;

/// With the feature `reconverge`, the looks that a part of a warp takes before it first sleeps
/// [`hashbrown`: 65% slower]. With 16, most of that is lost; 2,048 gained nothing on a roomy heap.
pub const POLLS_AWAKE: u32 = 128;

/// Groups smaller than this, unless their team is varied, come from warps whose lanes diverged.
/// Each wait for a refill may split such a warp further, so its batches double
/// [ragged 64: 6 times as slow].
pub const NARROW_GROUP: u32 = 8;

/// Parts of the free pages.
const UNIFORM_BATCH_PART: u32 = 2;
const NARROW_BATCH_PART: u32 = 32;
const VARIED_BATCH_PART: u32 = 16;

/// A growing heap's batches count on this part of its credit, and varied teams' on none. With all of
/// it, a launch of 6 GiB took 1.20 times its blocks of 4 KiB, and 1.32 times those of mixed sizes.
const CREDITED_PART: u32 = 2;

/// The pages that all of a class's cursors may hold. Varied and diverged work uses many classes
/// [ragged 64: 6 times as slow].
#[inline(always)]
pub fn batch_room(free: u32, credit: u32, lanes: u32, is_varied: bool) -> u32 {
    let room = free + credit / CREDITED_PART;
    match () {
        () if is_varied => free / VARIED_BATCH_PART,
        () if lanes < NARROW_GROUP => room / NARROW_BATCH_PART,
        () => room / UNIFORM_BATCH_PART,
    }
}

const LAST_PAGES_PART: u32 = 16;
const LAST_PAGES_PART_WHEN_FREEING: u32 = 64;
const WIDE_GROUP: u32 = 16;

/// The last free pages go to mixed pages, which any size can use [fill of many sizes: 7% slower],
/// unless a wide group asks [fill of 48 B: 10% slower]. A launch that frees as it goes gets pages
/// back, so it keeps to slabs for longer.
#[inline(always)]
pub fn is_too_full_for_batches(free: u32, pages: u32, lanes: u32, is_freeing: bool) -> bool {
    let last = match is_freeing {
        true => pages / LAST_PAGES_PART_WHEN_FREEING,
        false => pages / LAST_PAGES_PART,
    };
    free < last && (lanes < WIDE_GROUP || free == 0)
}

// ---- Idle room: used before new pages, so that survivors do not spread over the heap ----

const IDLE_HOLES_PART: u32 = 256;
const IDLE_HOLES_PART_OF_USED: u32 = 64;

/// More holes than this are filled before any new page is taken [survive 256: 3% for 93].
#[inline(always)]
pub fn idle_holes(used: u32, pages: u32) -> u32 {
    (pages / IDLE_HOLES_PART).max(used / IDLE_HOLES_PART_OF_USED)
}

/// With more than this the heap is *aged*, and rare sizes get no slabs [rise 2048: 84% for 94].
pub const AGED_HOLES_PART: u32 = 512;
/// More half-free slabs than this are dissolved before any new page is taken
/// [survive 2048: 3% for 92].
pub const IDLE_SLABS_PART: u32 = 512;

/// A launch that frees as it goes keeps its slabs while the holes are under this part of the free
/// pages. Blocks that are soon freed keep making holes, so it would never run out of them
/// [ragged 64: 19% slower].
pub const FEW_HOLES_PART: u32 = 8;

/// A launch's own half-free slabs are expected to retire while they are at most this many times
/// its other pages [ragged 64: 14 times as slow].
pub const PASSING_SLABS: u32 = 2;

const GRACE_PART: u32 = 16;
const GRACE_PART_OF_USED: u32 = 2;

/// The pages that it may take after that, before they are dissolved. Most slabs are half free when a
/// launch's short threads have ended and its long ones have not [ragged 64: 9 times as slow].
#[inline(always)]
pub fn grace_pages(used: u32, pages: u32) -> u32 {
    (pages / GRACE_PART).max(used / GRACE_PART_OF_USED)
}

/// One slab in this many is counted when it is half free, or a large heap's frees would queue.
#[inline(always)]
pub fn sampling(pages: u32) -> u32 {
    1 << ((pages / 2048).min(16) | 1).ilog2()
}

/// Holes are counted in these parts of a page, so that most calls leave the count alone.
pub const PARTS_OF_A_PAGE: u32 = 32;

// ---- Lavish launches: they free as they go, on a heap with room to spare ----
//
// Their blocks of over a page get whole pages at the rover, and their smaller ones get slabs however
// rare the size is [churn of 16 B to 1 MiB: 19 times as slow; of 64 KiB to 4 MiB: 14 times].

/// The tail of such a slab may be 2^-3 of it, which keeps it within 8 pages.
pub const LAVISH_TAIL_SHIFT: u32 = 3;

/// The tries at the rover that each lane makes before its team looks at the heap again.
pub const LAVISH_TURNS: u32 = 4;

// ---- Choosing holes: tight packing under replacement ----

/// A team that wants this part of a page takes new pages while holes are few.
pub const WORTHY_PART_OF_A_PAGE: u32 = 4;

/// Pages that a team visits before it looks at the whole heap again [rise 64: 30% slower].
pub const VISITS: u32 = 24;

/// After so many rounds of such visits a team takes new pages if there are any. A lap of hints that
/// are too high is long [churn of 16 B to 1 MiB: 5 times as slow in one run of six]. With many holes, fewer
/// turns are quicker and pack worse [rise 256 with 4: 12% quicker, and 87.1% for 88.6].
pub const TURNS_IN_FEW_HOLES: u32 = 2;
pub const TURNS_IN_MANY_HOLES: u32 = 16;

/// The holes that each lane measures once its team is served. A page with more keeps its hint
/// [churn among survivors of 16 B: 19% slower].
pub const MEASURED_HOLES: u32 = 4;

const SNUG_SIXTEENTHS: u32 = 6;

/// Whether teams look for the hole that fits best, and not for any [rise 64: 87% for 93].
#[inline(always)]
pub fn must_fit_snugly(free: u32, pages: u32) -> bool {
    free <= pages / 16 * SNUG_SIXTEENTHS
}

/// Hints this many keys apart, about 4% in length, fit equally well.
pub const SNUG_KEYS: u32 = 32;
/// A page that has yet to be measured counts as so many such steps too long.
pub const UNMEASURED_MISFIT: u32 = 16;

const SPARE_GRAINS: u32 = 8;

/// The most that a block then leaves of a hole, unless it is its team's longest
/// [rise 64: 89% for 93].
#[inline(always)]
pub fn hole_tolerance(grains: u32) -> u32 {
    grains + SPARE_GRAINS
}

// ---- Placing pages: the rover for speed, best fit to keep long runs ----

/// Tries at the rover before a search.
pub const ROVER_TURNS: u32 = 3;

/// With more free pages than this below the rover, claims go there first
/// [survive: 1.5 points].
pub const LEFT_BEHIND_PART: u32 = 32;

/// Whether the rover should go back to page 0, having `passed` some pages. Any sooner, and it would
/// keep meeting slabs that are still in use.
#[inline(always)]
pub fn is_rewind_due(passed: u32, released_since: u32, used: u32, pages: u32) -> bool {
    if passed == pages {
        released_since >= pages / 4 && !must_fit_snugly(pages.saturating_sub(used), pages)
    } else {
        passed > pages / 64 && released_since >= passed - passed / 8
    }
}

/// A free run is not measured beyond this, unless a request is longer.
pub const LONG_RUN_PAGES: u32 = 1024;

/// The full words of the bitmap whose hints each lane lowers, when a lap has met one. It serves the
/// first search of a large heap that a few long runs have filled.
pub const FORGOTTEN_WORDS: u32 = 16;

/// The words of the bitmap that each lane reads in one look for runs that fit well.
pub const LOOK_WORDS: u32 = 16;

/// With so many claims under way a lane reads only this many, so that teams see different runs
/// [fill of many sizes: 20% slower]. Fewer claims must still fit well [rise 2048 with 8: 78% for 93].
pub const CROWDED_CLAIMS: u32 = 256;
pub const CROWDED_LOOK_WORDS: u32 = 1;

/// Looks at the bitmap by a team, and by a refill, before it tries elsewhere
/// [rise 2048: 75% for 94; ragged 64: 3 times as slow].
pub const LOOKS: u32 = 12;
pub const BATCH_LOOKS: u32 = 6;
/// The first of a team's take only the start of a run [rise 2048: 85% for 94].
pub const WHOLE_RUN_LOOKS: u32 = 6;

/// The most that a look leaves of a run, when it must fit snugly. It starts at an eighth of the
/// `length`, and grows with each look, from what earlier ones have shown to be `needed`.
#[inline(always)]
pub fn run_tolerance(length: u32, looks: u32, needed: u32) -> u32 {
    needed + (length + 2 * needed) * (1 + looks) / 8
}

// ---- Crowds: thousands of teams that search at once ----

const MOST_SEARCHERS: u32 = 2048;
const FEWEST_SEARCHERS: u32 = 512;

/// Teams that may search at once [fill of many sizes: 83% slower].
#[inline(always)]
pub fn most_searchers(pages: u32) -> u32 {
    pages.clamp(FEWEST_SEARCHERS, MOST_SEARCHERS)
}

/// Sleeps in the queue, during which nobody left it, after which a team searches anyway.
pub const QUEUE_WAITS: u32 = 64;

/// About a third of the time that the teams `ahead` in the queue will need.
#[inline(always)]
pub fn queue_nanoseconds(ahead: u32) -> u32 {
    200 + 8 * ahead
}

/// After so many locked leaves in a row a team stops fitting snugly [phases: 57% for 64].
pub const SNUG_COLLISIONS: u32 = 3;
/// Then it tries other room, though many holes are idle [fill of many sizes, and rise 64: 60% slower].
pub const CROWDED_COLLISIONS: u32 = 4;
/// Then it sleeps between its tries.
pub const HASTY_COLLISIONS: u32 = 6;

const SPREAD_FOR_PAGES: u32 = 1;
const SPREAD_FOR_OTHERS: u32 = 3;

/// The lowest leaves over which a search spreads, as a power of two. Holes start at two pages for
/// each warp of the launch. The narrower it is, the better the top of the heap drains.
#[inline(always)]
pub fn jump_spread(collisions: u32, launch_scale: u32, leaf_is_a_page: bool) -> u32 {
    match leaf_is_a_page {
        true => launch_scale + u32::from(launch_scale != 0) + SPREAD_FOR_PAGES * collisions,
        false => SPREAD_FOR_OTHERS * collisions,
    }
}

const FEWEST_JUMPS: u32 = 200;

/// After so many jumps a search goes through the leaves in order, which misses none.
#[inline(always)]
pub fn most_jumps(leaves: u32) -> u32 {
    (leaves / 32).clamp(FEWEST_JUMPS, 4096)
}

/// A jump that found only hints which were too high counts as so many, since a full heap has no others.
pub const STALE_JUMPS: u32 = 16;

/// A claim waits while those under way could take every free page [crowd of 4 KiB: 2.6 times as slow].
/// So does one for much less than a page while there are this many, or each lane would get a page.
pub const SMALL_CLAIMS_PART: u32 = 64;
/// After so many waits it joins the lap, whose locks share out the work.
pub const CLAIM_WAITS: u32 = 16;

/// Visits to room that is long enough but out of alignment, before a search looks only for room
/// that fits wherever it starts.
pub const MISALIGNED_VISITS: u32 = 8;

/// From 200 ns to 6 µs.
#[inline(always)]
pub fn back_off_nanoseconds(tries: u32) -> u32 {
    200 << (tries / 2).min(5)
}

// ---- Giving up: a busy heap that is nearly full ----

/// Laps of every tree after which a request is refused, though frees keep some hints dirty. On a
/// quiet heap the first lap reclaims all that can be, and the second sees the result.
pub const LAPS: u32 = 4;

/// After so many turns at dissolving, a team looks again for the room that its laps did not find. Or
/// it would dissolve every slab first [`chaos`: launches of 270 ms].
pub const DISSOLVINGS: u32 = 30;

/// Pauses for claims under way, which may give pages back, before a request is refused.
pub const MOST_WAITS: u32 = 128;

/// With less room than this the heap is as good as full. It must stay under the guaranteed 5%.
pub const SCARCE_PART: u32 = 32;
/// The same once a launch has been refused several sizes.
pub const SCARCE_FOR_MANY_SIZES_PART: u32 = 4;

const RESIDENT_WARPS: u64 = 8192;

/// The pages that a GPU full of teams would take, if each wanted `bytes`. More room than that is never
/// scarce [churn of 16 to 1,024 B in 8 GiB that is 95% full: 3 requests in 4 are refused].
#[inline(always)]
pub fn crowd_pages(bytes: u32, page_shift: u32) -> u32 {
    ((u64::from(bytes) * RESIDENT_WARPS) >> page_shift).min(u32::MAX.into()) as u32
}

/// The collisions that a team puts up with when room is scarce. Its lanes hold their blocks while it
/// waits [crowd of many sizes: 4 times as slow].
pub const EXHAUSTED_PATIENCE: u32 = 4;
/// Its [`VISITS`] meanwhile. A launch ends only when its last searches do [fill of many sizes: 6% slower].
pub const EXHAUSTED_VISITS: u32 = 2;

/// Such a launch's patience is longer, but not endless, with fewer free pages than this.
pub const FRAGMENTED_PART: u32 = 2;
pub const FRAGMENTED_PATIENCE: u32 = 24;
/// Any launch's then ends at this many for each block that a page holds, at its alignment. So many
/// callers are ahead that they want more than there is.
pub const UTMOST_PATIENCE: u32 = 128;

/// A turn that met nobody tries a team's patience this much less, and only if others have searched
/// meanwhile. Or the last of a crowd would dissolve every slab alone [`chaos`: launches of 120 ms].
pub const LONE_TURNS_A_SETBACK: u32 = 8;

/// A call that came to the queue this long ago is *overdue*. It gives up if another search has ended in
/// null since. That bounds a crowd's queue, and the laps of its last teams [`chaos`: launches of 100 ms].
pub const OVERDUE_MICROSECONDS: u32 = 5000;

/// The turns that an overdue call still gets after a lane was last served, so that it finds easy room.
/// With half of the pages free, only long or widely aligned blocks are hard, and they get more.
#[inline(always)]
pub fn overdue_turns(has_few_free_pages: bool) -> u32 {
    if has_few_free_pages { 4 } else { 24 }
}

/// After this many it gives up though nobody was refused, if more teams wait than may search
/// [`chaos`: launches of 80 ms for 35].
pub const STARVED_TURNS: u32 = 32;
/// That holds only with less room than this, and no slab with a freed slot.
pub const STARVED_PART: u32 = 8;

// ---- Moving bytes ----

/// The largest block that `realloc` gives twice the size asked for, when it doubles.
pub const MOST_DOUBLED: usize = 128;

/// From this many grains on, the lanes that are there share a lane's copying or zeroing.
pub const SHARED_GRAINS: usize = 256;

/// A lane that copies asks for its grains so many turns ahead, which takes no registers
/// [one lane's 16 MiB: 12% slower].
pub const TURNS_AHEAD: u32 = 4;

// ---- Checked heaps ----

/// The quarantine's blocks fill at most 2^-5 of the heap, beside the oldest.
pub const QUARANTINE_SHIFT: u32 = 5;

/// A call is in a crowd if so many teams have searched during its first try. A crowd empties the
/// quarantine many times over, and its last lane would do so once more, alone [launches of over 100 ms].
pub const EVICTING_CROWD: u32 = 256;
/// The most blocks that such a call takes out of the quarantine before its second try.
pub const CROWDED_EVICTIONS: u32 = 64;

/// A freed block is poisoned for so many bytes from each end, and in as many more spread between.
pub const POISON_BYTES: usize = 1024;

// ---- Growing ----

#[inline(always)]
fn pages_in_mebibytes(count: u32, page_shift: u32) -> u32 {
    count << (20 - page_shift)
}

/// The free pages that a growing heap counts on, beyond those that are mapped. With none it is
/// always tight, and a sparse burst took 45 times as long.
#[inline(always)]
pub fn credit_pages(page_shift: u32) -> u32 {
    pages_in_mebibytes(1024, page_shift)
}

/// The free pages below which the host is asked for more, though nobody waits yet.
#[inline(always)]
pub fn low_water(used: u32, page_shift: u32) -> u32 {
    used.min(pages_in_mebibytes(48, page_shift)) + used / 48
}

/// The pages to map, unless threads wait for more. The free ones then come to 80 MiB and 4% of
/// those in use, which with cursors' batches and metadata keeps a large heap within 15% of its blocks.
#[inline(always)]
pub fn growth_step(free: u32, used: u32, page_shift: u32) -> u32 {
    let high_water = (4 * used).min(pages_in_mebibytes(80, page_shift)) + used / 24;
    high_water.saturating_sub(free).max(high_water / 4)
}

/// A request up to this long fits in any gap that the host leaves, so no place is sought for it.
pub const SHORT_RUN_PAGES: u32 = 32;

/// Waiting requests up to this long are mapped for all at once. A longer one may be hopeless, and
/// must not make the heap take the rest of the device.
pub const SUMMED_RUN_PAGES: u32 = 2048;

const FEWEST_CLEARED_WORDS: u32 = 4096;
const CLEARING_TICKETS: u32 = 32;

/// How many of so many new `words` of metadata a team clears at a time, as a power of two. A crowd
/// wants many tickets, and a lone lane few, since each costs it several round trips
/// [one block of 6 GiB: 18% slower].
#[inline(always)]
pub fn clearing_shift(words: u32) -> u32 {
    ((words / CLEARING_TICKETS) | FEWEST_CLEARED_WORDS).ilog2()
}

/// Pauses between a waiter's looks, so that a full GPU of them does not hold up the lock's holder.
pub const WAITER_PAUSES: u32 = 3;
