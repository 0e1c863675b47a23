//! The size of heap that some blocks need.
//!
//! Pages and classes change with a heap's size, so each candidate is tried with its own.

use std::iter;

use warpheap_device::Options;
use warpheap_device::internal::{Class, ClassCount, Denial, GRAIN, Geometry};

use super::Snapshot;
use crate::{Error, MAX_HEAP_BYTES, MIN_HEAP_BYTES};

/// Covers holes that are too short to use, and the change from run to run.
const HEADROOM: f64 = 1.1;
/// On top of that, for blocks of a page or more that come and go. They are sure to fit only whole
/// free pages, so they pack worse.
const RUN_HEADROOM: f64 = 1.08;
/// And more for such blocks, for each byte of holes that a snapshot sees to a byte of the peak.
const REFILL_HEADROOM: f64 = 0.25;
/// On top of an uncounted heap's high-water mark, which tells nothing of the blocks' sizes. A few
/// large ones that come and go need this much.
const UNCOUNTED_HEADROOM: f64 = 1.6;
/// After refusals, the guess is at least this many times the heap. Too much costs only a second
/// recording, which is needed anyway, and too little costs a third.
const LEAST_GROWTH: f64 = 1.5;
/// Candidates have this many significant bits, so each is under 2% above the last.
const SIZE_BITS: u32 = 7;

/// Blocks of one size that are live at once.
#[derive(Clone, Copy)]
struct Demand {
    bytes: u64,
    count: f64,
    /// What the count is multiplied by in a heap whose pages are no longer than the blocks.
    run_headroom: f64,
}

impl Demand {
    fn new(bytes: u64, count: f64) -> Self {
        let bytes = bytes.max(GRAIN.into());
        Self {
            bytes,
            count,
            run_headroom: 1.0,
        }
    }
}

/// The pages that each block of `bytes` takes, with its part of a slab's tail.
///
/// Unused slots cost nothing: before it refuses a request, a heap makes them serve any size.
fn pages_each(bytes: u64, geometry: Geometry) -> f64 {
    if bytes > geometry.class_limit().into() {
        return bytes.div_ceil(geometry.page_bytes()) as f64;
    }
    let shape = geometry.shape(geometry.classify(bytes as u32).1);
    f64::from(shape.pages) / f64::from(shape.slots)
}

fn pages_needed(demands: &[Demand], geometry: Geometry) -> f64 {
    let pages = |demand: &Demand| {
        let is_run = demand.bytes >= geometry.page_bytes();
        let headroom = if is_run { demand.run_headroom } else { 1.0 };
        headroom * demand.count * pages_each(demand.bytes, geometry)
    };
    HEADROOM * demands.iter().map(pages).sum::<f64>()
}

/// The first candidate from `least` on that has the pages that it would need.
fn smallest_heap(mut demands: Vec<Demand>, least: u64) -> Option<u64> {
    demands.retain(|demand| demand.count != 0.0);
    let least = (total_bytes(&demands) as u64).clamp(least, 2 * MAX_HEAP_BYTES);
    let round_up = |bytes: u64| bytes.next_multiple_of(1 << (bytes.ilog2() + 1 - SIZE_BITS));
    // Aligning the heap's start may cost two pages.
    let suffices =
        |geometry: Geometry| pages_needed(&demands, geometry) + 2.0 <= geometry.pages().into();
    iter::successors(Some(round_up(least)), |bytes| Some(round_up(bytes + 1)))
        .map_while(|bytes| Some((bytes, Geometry::for_heap(bytes)?)))
        .find_map(|(bytes, geometry)| suffices(geometry).then_some(bytes))
}

fn total_bytes(demands: &[Demand]) -> f64 {
    demands
        .iter()
        .map(|demand| demand.bytes as f64 * demand.count)
        .sum()
}

/// A size of heap for these blocks, all live at once, with some to spare. Each item is a size in
/// bytes and a count.
///
/// ```
/// let bytes = warpheap_host::estimate_heap_size([(48, 1_000_000), (4096, 10_000)])?;
/// assert!((89_000_000..110_000_000).contains(&bytes));
/// # Ok::<(), warpheap_host::Error>(())
/// ```
pub fn estimate_heap_size(blocks: impl IntoIterator<Item = (u64, u64)>) -> Result<u64, Error> {
    let demand = |(bytes, count)| Demand::new(bytes, count as f64);
    let demands: Vec<_> = blocks.into_iter().map(demand).collect();
    let wanted = (total_bytes(&demands) * HEADROOM) as u64;
    smallest_heap(demands, MIN_HEAP_BYTES).ok_or(Error::SizeOutOfRange {
        requested: wanted.max(MAX_HEAP_BYTES + 1),
        min: MIN_HEAP_BYTES,
        max: MAX_HEAP_BYTES,
    })
}

pub(super) fn recommend(snapshot: &Snapshot) -> Option<u64> {
    let classes = snapshot.stats().classes.iter();
    let refused = classes.filter(|class| class.failed_requests != 0);
    let refused = refused.map(|class| (class.block_bytes, class.failed_requests));
    heap_size_for(snapshot, &refused.collect::<Vec<_>>())
}

/// The size for a snapshot's blocks, and for so many `refused` ones of each class beside them.
pub fn heap_size_for(snapshot: &Snapshot, refused: &[(Option<u64>, u64)]) -> Option<u64> {
    if !refused.is_empty() {
        return guess(snapshot, refused);
    }
    let origin = snapshot.origin;
    let is_counted = origin.options.contains(Options::COUNTED);
    let demands = if is_counted {
        counted_demands(snapshot)
    } else {
        vec![marked_demand(snapshot, UNCOUNTED_HEADROOM)]
    };
    let size = smallest_heap(demands, MIN_HEAP_BYTES).unwrap_or(MAX_HEAP_BYTES);
    // A heap takes pages freely, and so reaches its capacity long before it is short of any.
    Some(if is_counted {
        size
    } else {
        size.min(origin.heap_bytes)
    })
}

/// Each class's count, with the size of its slots. Runs of pages count page by page.
fn rows(snapshot: &Snapshot) -> impl Iterator<Item = (Class, u64, ClassCount)> {
    let geometry = snapshot.origin.geometry;
    (0..=geometry.classes()).map(Class).map(move |class| {
        let count = snapshot.census().class(&snapshot.words, class);
        if class.0 < geometry.classes() {
            (class, geometry.stride(class).into(), count)
        } else {
            (class, geometry.page_bytes(), count)
        }
    })
}

/// `None` only if the largest request fits no heap, since the refused blocks may not all have been
/// wanted at once.
fn guess(snapshot: &Snapshot, refused: &[(Option<u64>, u64)]) -> Option<u64> {
    let (origin, census, words) = (snapshot.origin, snapshot.census(), &snapshot.words);
    let largest = census.largest_refusal(words);
    // A counted heap's peak includes every block that it refused.
    let large = census.class(words, Class(origin.geometry.classes()));
    let mean = match large.peak_demand / large.failures.max(1) {
        0 => largest,
        mean => mean.min(largest),
    };
    let reached = match (census.denial(words), census.mapped_bytes(words)) {
        (Some(Denial::DeviceFull | Denial::Unanswered), Some(mapped)) => mapped,
        _ => origin.heap_bytes,
    };
    let least = (reached as f64 * LEAST_GROWTH) as u64;
    let least = least.clamp(MIN_HEAP_BYTES, MAX_HEAP_BYTES);
    let alone = smallest_heap(vec![Demand::new(largest, 1.0)], least);
    let demand =
        |&(size, count): &(Option<u64>, u64)| Demand::new(size.unwrap_or(mean), count as f64);
    let others = [
        marked_demand(snapshot, RUN_HEADROOM),
        Demand::new(largest - mean, 1.0),
    ];
    let demands = refused.iter().map(demand).chain(others).collect();
    alone.map(|least| smallest_heap(demands, least).unwrap_or(MAX_HEAP_BYTES))
}

/// The pages of the high-water mark.
fn marked_demand(snapshot: &Snapshot, headroom: f64) -> Demand {
    let geometry = snapshot.origin.geometry;
    // The pages may hold runs, or the size that a smaller heap's classes round up the most.
    let (_, worst) = geometry.classify(geometry.page_bytes() as u32 / 2 + 1);
    let blocks = headroom * snapshot.peak_bytes() as f64 / f64::from(worst);
    Demand::new(worst.into(), blocks)
}

/// One class of a counted heap, in bytes.
struct Held {
    stride: u64,
    /// Whether its blocks are runs of pages, of any length.
    is_runs: bool,
    peak: f64,
    live: f64,
}

/// The blocks of the peak, and more for the room among live blocks that others may not fit.
///
/// Classes may have had their own peaks at different times. Each keeps its live blocks, and gets a
/// share of the rest that is at most what it ever held.
fn counted_demands(snapshot: &Snapshot) -> Vec<Demand> {
    let held = rows(snapshot).filter(|(.., count)| count.peak_demand != 0);
    let held = held.map(|(class, stride, count)| Held {
        stride,
        is_runs: class.0 == snapshot.origin.geometry.classes(),
        peak: count.peak_demand as f64,
        live: count.live_bytes.min(count.peak_demand) as f64,
    });
    let held: Vec<_> = held.collect();
    let live: f64 = held.iter().map(|class| class.live).sum();
    let gone: f64 = held.iter().map(|class| class.peak - class.live).sum();
    let lost: f64 = unused_room(snapshot).map(|room| room.lost_to(&held)).sum();
    let peak = snapshot.census().peak_demand(&snapshot.words) as f64;
    let share = ((peak + lost - live) / gone.max(1.0)).clamp(0.0, 1.0);
    let holes: f64 = unused_room(snapshot).map(|room| room.bytes).sum();
    let run_headroom = RUN_HEADROOM + REFILL_HEADROOM * (holes / peak.max(1.0)).min(1.0);
    let demand = |class: &Held| {
        let bytes = class.live + (class.peak - class.live) * share;
        let demand = Demand::new(class.stride, bytes / class.stride as f64);
        match class.is_runs {
            // They were counted page by page, and may be of any length.
            true => Demand {
                count: run_headroom * demand.count,
                ..demand
            },
            false => Demand {
                run_headroom,
                ..demand
            },
        }
    };
    held.iter().map(demand).chain([spare(snapshot)]).collect()
}

/// One more of the largest block, since any other block may lie in the middle of its room.
fn spare(snapshot: &Snapshot) -> Demand {
    let (census, words) = (snapshot.census(), &snapshot.words);
    let largest = census.largest_block(words);
    let is_alone = census.peak_demand(words) <= largest;
    Demand::new(largest, if is_alone { 0.0 } else { 1.0 })
}

/// Unused bytes that live blocks cut into about so many stretches.
struct Room {
    bytes: f64,
    stretches: f64,
}

impl Room {
    /// The most that it can cost: the blocks that are too long for it, and what others leave over.
    /// A snapshot cannot tell which blocks came after it was cut up, so all count.
    fn lost_to(&self, held: &[Held]) -> f64 {
        let length = self.bytes / self.stretches.max(1.0);
        let lost = |class: &Held| match class.is_runs {
            true => class.peak,
            false => class.peak * (class.stride as f64 / length).min(1.0),
        };
        self.bytes.min(held.iter().map(lost).sum())
    }
}

/// Each class's holes, and the free pages outside the longest runs.
fn unused_room(snapshot: &Snapshot) -> impl Iterator<Item = Room> {
    let stats = snapshot.stats();
    let holes = stats.classes.iter().map(|class| Room {
        bytes: class.idle_bytes as f64,
        stretches: class.live_blocks as f64,
    });
    let runs = Room {
        bytes: stats.fragmentation * stats.free_bytes as f64,
        stretches: snapshot.census().free_runs(&snapshot.words).count() as f64,
    };
    holes.chain([runs]).filter(|room| room.bytes != 0.0)
}
