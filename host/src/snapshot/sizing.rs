//! The size of heap that some blocks need.
//!
//! Pages and classes change with a heap's size, so each candidate is tried with its own.

use std::iter;

use warpheap_device::Options;
use warpheap_device::internal::{Class, ClassCount, GRAIN, Geometry};

use super::Snapshot;
use crate::{Error, MAX_HEAP_BYTES, MIN_HEAP_BYTES};

/// Covers holes that are too short to use, and the change from run to run.
const HEADROOM: f64 = 1.1;
/// On top of that, for runs of pages that come and go: few fit in a heap, so they pack worse.
const RUN_HEADROOM: f64 = 1.08;
/// A heap that refused requests needs at least this many times its size.
const LEAST_GROWTH: f64 = 1.15;
/// Candidates have this many significant bits, so each is under 2% above the last.
const SIZE_BITS: u32 = 7;

/// Blocks of one size that are live at once.
#[derive(Clone, Copy)]
struct Demand {
    bytes: u64,
    count: f64,
}

impl Demand {
    fn new(bytes: u64, count: f64) -> Self {
        let bytes = bytes.max(GRAIN.into());
        Self { bytes, count }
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
    let pages = |demand: &Demand| demand.count * pages_each(demand.bytes, geometry);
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
    let origin = snapshot.origin;
    let is_counted = origin.options.contains(Options::COUNTED);
    let demands = if is_counted {
        counted_demands(snapshot)
    } else {
        marked_demands(snapshot)
    };
    if snapshot.stats().failed_requests != 0 {
        let larger = (origin.heap_bytes as f64 * LEAST_GROWTH) as u64;
        return smallest_heap(demands, larger.max(MIN_HEAP_BYTES));
    }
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

/// The pages of the high-water mark, and the blocks that were refused.
fn marked_demands(snapshot: &Snapshot) -> Vec<Demand> {
    let geometry = snapshot.origin.geometry;
    let refused = rows(snapshot).map(|(class, stride, count)| {
        let bytes = if class.0 < geometry.classes() {
            stride
        } else {
            snapshot.census().largest_refusal(&snapshot.words)
        };
        Demand::new(bytes, count.failures as f64)
    });
    // The pages may hold runs, or the size that a smaller heap's classes round up the most.
    let (_, worst) = geometry.classify(geometry.page_bytes() as u32 / 2 + 1);
    let blocks = RUN_HEADROOM * snapshot.peak_bytes() as f64 / f64::from(worst);
    let marked = Demand::new(worst.into(), blocks);
    refused.chain([marked]).collect()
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
    let demand = |class: &Held| {
        let bytes = class.live + (class.peak - class.live) * share;
        let headroom = if class.is_runs { RUN_HEADROOM } else { 1.0 };
        Demand::new(class.stride, headroom * bytes / class.stride as f64)
    };
    held.iter().map(demand).collect()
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
