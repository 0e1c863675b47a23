//! Unused memory that live blocks cut up.

use super::leaks::Leftover;
use super::{Finding, Kind, LARGE};
use crate::frame::{Dimensions, Frame};
use crate::recommendation::Recommendation;
use crate::recording::Series;
use crate::words::{bytes, moment, sizes};

/// A growing heap's waste is set against what it has mapped, or this if that is less: each size in
/// use leaves a few pages idle, which is much of a young heap and little of a device.
const LEAST_JUDGED_BYTES: u64 = 1 << 30;

/// Which blocks cut up the unused memory, and what to do about it.
pub fn scattering(
    heap: &Dimensions,
    frame: &Frame,
    recommended: Recommendation,
) -> (String, String) {
    let (rows, idle) = (&frame.classes, frame.idle_bytes());
    let advice = |first: &str, second: &str| match recommended.exceeds(heap.size_bytes) {
        true if heap.growing => format!("{first}, {second}, or raise the ceiling."),
        true => format!("{first}, {second}, or use a larger heap."),
        false => format!("{first}, or {second}."),
    };
    if idle >= frame.free_bytes || idle >= 2 * frame.live_bytes() && idle != 0 {
        let cause = format!(
            "live blocks {} leave {} idle, in holes that serve only what fits between them",
            sizes(rows, LARGE, |row| row.idle_bytes),
            bytes(idle),
        );
        let advice = advice(
            "Free neighbouring blocks together",
            "allocate long-lived blocks before short-lived ones",
        );
        return (cause, advice);
    }
    let runs = format!(
        "{} of free pages into runs of at most {}",
        bytes(frame.free_bytes),
        bytes(frame.longest_free_run_bytes)
    );
    match frame.total(|row| row.live_blocks) {
        0 => (
            format!("gaps in CUDA's heap cut {runs}"),
            "Put the heap in a buffer, which is in one piece.".into(),
        ),
        _ => (
            format!(
                "live blocks {} cut {runs}",
                sizes(rows, LARGE, |row| row.slabs)
            ),
            advice(
                "Allocate large and long-lived blocks first",
                "free neighbouring blocks together",
            ),
        ),
    }
}

/// Fragmentation that has cost no request yet.
pub fn waste(
    series: &Series,
    leftover: Option<&Leftover>,
    recommended: Recommendation,
) -> Option<Finding> {
    let heap = &series.heap;
    let is_wasteful = |frame: &Frame, later: &[Frame]| {
        let mapped = frame
            .mapped_bytes
            .map(|bytes| bytes.max(LEAST_JUDGED_BYTES));
        let capacity = mapped.map_or(heap.capacity_bytes, |it| it.min(heap.capacity_bytes));
        let (idle, free) = (frame.idle_bytes(), frame.free_bytes);
        let is_much =
            idle >= capacity / 4 || idle >= capacity / 20 && idle >= 4 * frame.live_bytes();
        let is_reused = |later: &Frame| {
            let added = later.live_bytes().saturating_sub(frame.live_bytes());
            2 * added.min(idle.saturating_sub(later.idle_bytes())) >= idle
        };
        let is_scattered = !heap.growing
            && later.is_empty()
            && free >= capacity / 4
            && 20 * frame.longest_free_run_bytes < free;
        is_scattered || is_much && !later.iter().any(is_reused)
    };
    let frames = series.runs().flat_map(|run| {
        let wasteful = (0..run.len()).filter(|&index| is_wasteful(&run[index], &run[index + 1..]));
        wasteful.map(|index| &run[index])
    });
    let frame = frames.max_by_key(|frame| frame.idle_bytes())?;
    let (cause, advice) = scattering(heap, frame, recommended);
    let stays = leftover.is_some_and(|left| {
        left.last.run == frame.run && left.last.idle_bytes() >= frame.idle_bytes()
    });
    let doubt = if stays {
        ", and those blocks are never freed (a possible leak)"
    } else {
        ""
    };
    let text = format!(
        "Fragmentation: at {}, {cause}{doubt}. {advice}",
        moment(series, frame)
    );
    Some(Finding::new(Kind::Fragmentation, frame, text))
}
