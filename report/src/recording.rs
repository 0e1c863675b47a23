//! A series of snapshots, and what any such series must satisfy.

use std::path::Path;

use serde::{Deserialize, Serialize};
use warpheap_host::MAX_HEAP_BYTES;

use crate::frame::{Dimensions, Frame};
use crate::map::Cells;
use crate::stop::{LONGEST_REASON, Stop};
use crate::{Error, Report, file};

pub const MOST_FRAMES: usize = 1024;
pub const LONGEST_LABEL: usize = 1024;
const MOST_CELLS: u64 = 1 << 16;
const MOST_CLASSES: usize = 1 << 12;
/// Far above any figure, even one of a snapshot that counted a moving slab many times, and low
/// enough that sums cannot overflow.
const MOST_BYTES: u64 = 1 << 48;

/// A labelled series of snapshots of one heap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recording(pub(crate) Series);

/// It has at least one frame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Series {
    pub heap: Dimensions,
    pub snapshots: Vec<Frame>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop: Option<Stop>,
}

impl Recording {
    /// Reads a file that this or any earlier version of warpheap saved.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        file::load(path.as_ref()).map(Self)
    }

    /// Writes the file. If that fails, any file that was there stays whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        file::save(&self.0, path.as_ref())
    }

    /// Finds what is wrong, if anything is.
    pub fn report(&self) -> Report<'_> {
        Report::of(&self.0)
    }
}

impl Series {
    pub fn last(&self) -> &Frame {
        self.snapshots.last().expect("a series has a frame")
    }

    /// The stretches between the heap's resets.
    pub fn runs(&self) -> impl Iterator<Item = &[Frame]> {
        self.snapshots.chunk_by(|left, right| left.run == right.run)
    }

    pub fn total(&self, figure: impl Fn(&Frame) -> u64) -> u64 {
        self.snapshots
            .iter()
            .map(figure)
            .fold(0, u64::saturating_add)
    }

    pub fn peak_bytes(&self) -> u64 {
        let peaks = self.snapshots.iter().map(|frame| frame.peak_bytes);
        peaks.max().unwrap_or(0)
    }

    /// The most that a snapshot of a growing heap saw.
    pub fn most_mapped_bytes(&self) -> Option<u64> {
        let mapped = self.snapshots.iter().filter_map(|frame| frame.mapped_bytes);
        mapped.max()
    }

    /// The refusal at which a run stopped may be one that a frame has counted.
    pub fn failed_requests(&self) -> u64 {
        let at_stop = self.stop.as_ref().is_some_and(|it| it.refusal.is_some());
        self.total(Frame::failed_requests).max(at_stop.into())
    }

    /// The last frame before the stop.
    pub fn stopped_at(&self) -> Option<&Frame> {
        let after = self.stop.as_ref()?.after;
        self.snapshots.iter().rfind(|frame| frame.number <= after)
    }

    /// The first rule that a series from a file breaks.
    pub fn check(&self) -> Result<(), String> {
        let Self {
            heap,
            snapshots,
            stop,
        } = self;
        let require = |holds: bool, rule: &str| holds.then_some(()).ok_or(rule.to_owned());
        let span = heap.pages.saturating_mul(heap.page_bytes);
        require(
            (1..=span.min(heap.size_bytes)).contains(&heap.capacity_bytes)
                && span.max(heap.size_bytes) <= MAX_HEAP_BYTES
                && (heap.pages.div_ceil(MOST_CELLS)..=heap.pages).contains(&heap.pages_per_cell),
            "the heap's dimensions do not fit together",
        )?;
        require(
            (1..=MOST_FRAMES).contains(&snapshots.len()),
            &format!(
                "it has {} snapshots, and must have from 1 to {MOST_FRAMES}",
                snapshots.len()
            ),
        )?;
        require(
            snapshots.is_sorted_by(|a, b| a.number < b.number && a.run <= b.run)
                && self.last().number <= MOST_BYTES,
            "the snapshots are out of order",
        )?;
        require(
            stop.as_ref().is_none_or(|stop| {
                stop.reason.len() <= LONGEST_REASON && self.stopped_at().is_some()
            }),
            "its stop has too long a reason, or comes before every snapshot",
        )?;
        for frame in snapshots {
            let require =
                |holds, rule| require(holds, &format!("snapshot {} {rule}", frame.number));
            require(frame.label.len() <= LONGEST_LABEL, "has too long a label")?;
            require(
                frame.classes.len() <= MOST_CLASSES
                    && frame.classes.is_sorted_by(|a, b| a.key() < b.key()),
                "has too many size classes, or has them out of order",
            )?;
            let of_heap = [
                frame.free_bytes,
                frame.longest_free_run_bytes,
                frame.peak_bytes,
            ];
            let of_classes = [
                frame.live_bytes(),
                frame.idle_bytes(),
                frame.total(|row| row.live_blocks),
            ];
            require(
                of_heap.iter().all(|&bytes| bytes <= span)
                    && of_classes.iter().all(|&sum| sum <= MOST_BYTES),
                "holds more than the heap can",
            )?;
            require(
                map_fits(heap, frame),
                "has a map that does not fit the heap",
            )?;
        }
        Ok(())
    }
}

fn map_fits(heap: &Dimensions, frame: &Frame) -> bool {
    let length = frame.pages_per_cell.unwrap_or(heap.pages_per_cell);
    if !(1..=heap.pages).contains(&length) {
        return false;
    }
    let cells: u64 = frame.map.iter().map(|cells| u64::from(cells.0)).sum();
    let whole = heap.pages.div_ceil(length);
    let least = frame.pages_per_cell.map_or(whole, |_| 0);
    let is_possible = |&Cells(_, [free, used, percent, ..]): &Cells| {
        u64::from(free) + u64::from(used) <= length && percent <= 100
    };
    (least..=whole.min(MOST_CELLS)).contains(&cells) && frame.map.iter().all(is_possible)
}
