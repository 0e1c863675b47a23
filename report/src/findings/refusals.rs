//! Why requests were refused.

use super::fragmentation::scattering;
use super::{Finding, Kind, LARGE, growth};
use crate::frame::{Dimensions, Frame, Row};
use crate::recommendation::Recommendation;
use crate::recording::Series;
use crate::words::{bytes, count, exact_bytes, moment, percent, sizes};

/// A heap with less than one part in this many unused is full, however that part lies.
const FULL_BELOW_ONE_IN: u64 = 10;

/// The requests that were refused since the snapshot before.
struct Refused<'a> {
    frame: &'a Frame,
    /// Of those above every class, the size of the largest. The heap keeps only the largest since
    /// its reset, so this is known only if that rose.
    largest: Option<u64>,
}

impl<'a> Refused<'a> {
    fn all_in(series: &'a Series) -> impl Iterator<Item = Self> {
        let of_run = |run: &'a [Frame]| {
            run.iter().scan(0, |most, frame| {
                let largest = Some(frame.largest_refused_bytes).filter(|size| size > most);
                *most = largest.unwrap_or(*most);
                Some(Self { frame, largest })
            })
        };
        let all = series.runs().flat_map(of_run);
        all.filter(|it| it.frame.was_short())
    }

    fn obstacle(&self) -> Option<(&'static str, &'static str)> {
        self.frame.denial.and_then(growth::obstacle)
    }

    /// A size that was refused, of this row's.
    fn request_bytes(&self, row: &Row) -> Option<u64> {
        (row.block_bytes.or(self.largest)).or(self.frame.latest_refused_bytes)
    }

    /// The classes that would still be refused, although enough is unused.
    fn blocked_classes(&self, heap: &Dimensions) -> Vec<Row> {
        let frame = self.frame;
        // What a growing heap has not mapped cuts up its free pages too, but can be mapped.
        let is_cut_up = !heap.growing || frame.live_bytes() != 0;
        let is_blocked = |row: &Row| {
            let size = self.request_bytes(row);
            let size = size.unwrap_or(frame.largest_refused_bytes);
            is_cut_up
                && row.failed_requests != 0
                && !row.has_room
                && frame.longest_free_run_bytes < size
                && frame.unused_bytes() >= size.max(heap.capacity_bytes / FULL_BELOW_ONE_IN)
        };
        frame.classes.iter().copied().filter(is_blocked).collect()
    }

    /// "3 requests of 64 B were refused".
    fn describe(&self, rows: &[Row]) -> String {
        let large_row = rows.last().filter(|row| row.block_bytes.is_none());
        let is_single = large_row.is_some_and(|row| row.failed_requests == 1);
        let large = match (self.largest, self.frame.latest_refused_bytes) {
            (Some(size), _) | (_, Some(size)) if is_single => bytes(size),
            (Some(size), _) => format!("up to {}", bytes(size)),
            (_, Some(size)) => format!("{LARGE} (the latest of {})", bytes(size)),
            (None, None) => LARGE.into(),
        };
        let total = rows.iter().map(|row| row.failed_requests);
        let total = total.fold(0, u64::saturating_add);
        let verb = if total == 1 { "was" } else { "were" };
        let sizes = sizes(rows, &large, |row| row.failed_requests);
        format!("{} {sizes} {verb} refused", count(total, "request"))
    }

    fn fragmentation(&self, series: &Series, recommended: Recommendation) -> Finding {
        let (heap, frame) = (&series.heap, self.frame);
        let (cause, advice) = scattering(heap, frame, recommended);
        let text = format!(
            "Fragmentation: before {}, {} with {} of the heap unused, because {cause}. {advice}",
            moment(series, frame),
            self.describe(&self.blocked_classes(heap)),
            percent(frame.unused_bytes(), heap.capacity_bytes),
        );
        Finding::new(Kind::Fragmentation, frame, text)
    }

    fn too_small(&self, series: &Series, recommended: Recommendation) -> Finding {
        let (heap, frame) = (&series.heap, self.frame);
        let largest = frame.classes.iter().rfind(|row| row.failed_requests != 0);
        let state = match largest.and_then(|row| self.request_bytes(row)) {
            Some(size) if size > heap.capacity_bytes => {
                format!("and even when empty it has no room for {}", bytes(size))
            }
            _ => {
                let peak = percent(frame.peak_bytes, heap.capacity_bytes);
                format!("with {peak} of its pages taken at the peak")
            }
        };
        let size = exact_bytes(heap.size_bytes);
        let verdict = match heap.growing {
            true => format!("The heap's ceiling of {size} is too low"),
            false => format!("The heap of {size} is too small"),
        };
        let text = format!(
            "{verdict}: {} before {}, {state}. {}",
            self.describe(&frame.classes),
            moment(series, frame),
            recommended.next_try(series),
        );
        Finding::new(Kind::TooSmall, frame, text)
    }
}

/// What the refusals show of fragmentation, and of a heap that is too small.
pub fn explain(series: &Series, recommended: Recommendation) -> (Option<Finding>, Option<Finding>) {
    let (full, fragmented): (Vec<_>, Vec<_>) = Refused::all_in(series)
        .filter(|it| it.obstacle().is_none())
        .partition(|it| it.blocked_classes(&series.heap).is_empty());
    let worst = fragmented.iter().max_by_key(|it| it.frame.unused_bytes());
    (
        worst.map(|it| it.fragmentation(series, recommended)),
        full.first().map(|it| it.too_small(series, recommended)),
    )
}

pub fn could_not_grow(series: &Series) -> Option<Finding> {
    let (refused, (reason, advice)) =
        Refused::all_in(series).find_map(|it| it.obstacle().map(|obstacle| (it, obstacle)))?;
    let frame = refused.frame;
    let text = format!(
        "The heap could not grow: {} before {}, since {reason}. {advice}",
        refused.describe(&frame.classes),
        moment(series, frame),
    );
    Some(Finding::new(Kind::CouldNotGrow, frame, text))
}

/// The heap keeps the alignment of its latest refusal only, so the others' causes are unknown.
pub fn bad_alignment(series: &Series) -> Option<Finding> {
    let frame = series.snapshots.iter().find(|frame| frame.bad_alignment)?;
    let text = format!(
        "Bad alignment: before {}, a request was refused because its alignment is no power of two \
         ({} in all). Correct that, and record again to see whether any was refused for lack of room.",
        moment(series, frame),
        count(frame.failed_requests(), "refusal"),
    );
    Some(Finding::new(Kind::BadAlignment, frame, text))
}
