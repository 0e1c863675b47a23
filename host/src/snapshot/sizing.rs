//! The size of heap that some blocks need.
//!
//! Pages and classes change with a heap's size, so each candidate is tried with its own.

use std::iter;

use warpheap_device::Options;
use warpheap_device::internal::{Class, ClassCount, GRAIN, Geometry};

use super::Snapshot;
use crate::{Error, MAX_HEAP_BYTES, MIN_HEAP_BYTES};

/// Covers the change from run to run.
const HEADROOM: f64 = 1.07;
/// For each cursor that a class uses: its own last slab, and its part of the shared ones.
const STRANDED_SLABS: f64 = 1.25;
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

/// The pages and slots of a slab for blocks of `bytes`, and their class if they share slabs.
fn slab(bytes: u64, geometry: Geometry) -> (f64, f64, Option<Class>) {
    if bytes <= geometry.class_limit().into() {
        let (class, stride) = geometry.classify(bytes as u32);
        if !geometry.is_whole_pages(stride) {
            let shape = geometry.shape(stride);
            return (shape.pages.into(), shape.slots.into(), Some(class));
        }
    }
    (bytes.div_ceil(geometry.page_bytes()) as f64, 1.0, None)
}

/// `demands` is sorted by size.
fn pages_needed(demands: &[Demand], geometry: Geometry) -> f64 {
    let slabs = demands
        .iter()
        .map(|demand| (slab(demand.bytes, geometry), demand.count));
    let slabs: Vec<_> = slabs.collect();
    let classes = slabs.chunk_by(|(left, _), (right, _)| left == right);
    classes
        .map(|class| {
            let ((pages, slots, shared), _) = class[0];
            let slabs = (class.iter().map(|(_, count)| count).sum::<f64>() / slots).ceil();
            let cursors = |_| (geometry.shards() >> 3).max(1);
            let stranded = (STRANDED_SLABS * f64::from(shared.map_or(0, cursors)))
                .min(slabs - 1.0)
                .max(0.0);
            (slabs * HEADROOM + stranded) * pages
        })
        .sum()
}

/// The first candidate from `least` on that has the pages that it would need.
fn smallest_heap(mut demands: Vec<Demand>, least: u64) -> Option<u64> {
    demands.sort_unstable_by_key(|demand| demand.bytes);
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
    let pages = snapshot.peak_bytes() / geometry.page_bytes();
    let marked = Demand::new(geometry.page_bytes(), pages as f64);
    refused.chain([marked]).collect()
}

/// The blocks of the peak, and the free slots that live blocks pin.
///
/// Classes may have had their own peaks at different times. Each keeps the slots that it pins now,
/// as far as it ever used them, and a share of what else was held at the peak.
fn counted_demands(snapshot: &Snapshot) -> Vec<Demand> {
    let held = rows(snapshot).map(|(_, stride, count)| {
        let pinned = count.peak_demand.min(count.live_bytes + count.idle_bytes);
        (stride, pinned as f64, (count.peak_demand - pinned) as f64)
    });
    let held: Vec<_> = held.collect();
    let pinned: f64 = held.iter().map(|(_, pinned, _)| pinned).sum();
    let gone: f64 = held.iter().map(|(_, _, gone)| gone).sum();
    let peak = snapshot.census().peak_demand(&snapshot.words) as f64;
    let live = (snapshot.stats().live_bytes as f64).min(pinned);
    let share = ((peak - live) / gone.max(1.0)).clamp(0.0, 1.0);
    let demand =
        |(stride, pinned, gone)| Demand::new(stride, (pinned + gone * share) / stride as f64);
    held.into_iter().map(demand).collect()
}
