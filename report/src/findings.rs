//! What is wrong with a heap, and what to do about it.

use serde::Serialize;

use crate::frame::{Dimensions, Frame, Row};
use crate::recording::Series;
use crate::words::{bytes, count, exact_bytes, moment, percent, sizes};

/// Live bytes that rise for good this many times are no one-off.
const STEADY_RISES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Leak,
    Fragmentation,
    TooSmall,
    Misuse,
    BadAlignment,
    PossibleLeak,
    None,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: Kind,
    /// The number of the snapshot that shows it.
    pub snapshot: u64,
    pub text: String,
}

impl Finding {
    fn new(kind: Kind, frame: &Frame, text: String) -> Self {
        Self {
            kind,
            snapshot: frame.number,
            text,
        }
    }
}

/// At least one finding, with causes before their effects.
pub fn find(series: &Series, recommended: Option<u64>) -> Vec<Finding> {
    let heap = &series.heap;
    let leftovers = series.runs().filter_map(Leftover::of);
    let leftover = leftovers.max_by_key(|left| (left.is_steady(), left.bytes()));
    let (steady, one_off) = match &leftover {
        Some(left) if left.is_steady() => (Some(left.finding()), None),
        left => (None, left.as_ref().map(Leftover::finding)),
    };
    let (refused_with_room, too_small) = refusals(series, recommended);
    let waste = || waste(series, leftover.as_ref(), recommended);
    let waste = refused_with_room.is_none().then(waste).flatten();
    let all = [
        steady,
        bad_alignment(series),
        refused_with_room,
        too_small,
        misuse(series),
        waste,
        one_off,
    ];
    let mut findings: Vec<_> = all.into_iter().flatten().collect();
    if findings.is_empty() {
        let size = match recommended {
            Some(size) if size < heap.size_bytes => format!(
                "A heap of {} would do in place of {}.",
                exact_bytes(size),
                exact_bytes(heap.size_bytes)
            ),
            _ => format!(
                "The heap of {} has little to spare.",
                exact_bytes(heap.size_bytes)
            ),
        };
        let text = format!(
            "Nothing is wrong: no request was refused, and no block was left behind. {size}"
        );
        findings.push(Finding::new(Kind::None, series.last(), text));
    }
    findings
}

/// The blocks that a run ends with and did not start with.
struct Leftover<'a> {
    run: &'a [Frame],
    last: &'a Frame,
    /// For each class that grew, its growth.
    growth: Vec<Row>,
}

impl<'a> Leftover<'a> {
    fn of(run: &'a [Frame]) -> Option<Self> {
        let (first, last) = (run.first()?, run.last()?);
        let grown = |row: &Row| {
            let before = first.row(row);
            let live_blocks = row.live_blocks.saturating_sub(before.live_blocks);
            (live_blocks != 0).then_some(Row {
                live_blocks,
                live_bytes: row.live_bytes.saturating_sub(before.live_bytes),
                idle_bytes: row.idle_bytes.saturating_sub(before.idle_bytes),
                ..*row
            })
        };
        let growth: Vec<_> = last.classes.iter().filter_map(grown).collect();
        (!growth.is_empty()).then_some(Self { run, last, growth })
    }

    fn total(&self, figure: impl Fn(&Row) -> u64) -> u64 {
        self.growth.iter().map(figure).sum()
    }

    fn bytes(&self) -> u64 {
        self.total(|row| row.live_bytes)
    }

    /// The steps at which the classes' live bytes rose and never came back down, latest first.
    fn rises(&self) -> Vec<usize> {
        let live = |frame: &Frame| self.total(|row| frame.row(row).live_bytes);
        let mut floor = live(self.last);
        let is_lower = |&step: &usize| {
            let before = live(&self.run[step - 1]);
            before < floor && {
                floor = before;
                true
            }
        };
        (1..self.run.len()).rev().filter(is_lower).collect()
    }

    /// Growth that stops well before the end is a program warming up.
    fn is_steady(&self) -> bool {
        let rises = self.rises();
        rises.len() >= STEADY_RISES && 3 * rises[0] >= 2 * self.run.len()
    }

    fn finding(&self) -> Finding {
        let (first, last) = (moment(&self.run[0]), moment(self.last));
        let blocks = format!(
            "{} {} ({})",
            count(self.total(|row| row.live_blocks), "block"),
            sizes(&self.growth, |row| row.live_bytes),
            bytes(self.bytes())
        );
        let between = match self.total(|row| row.idle_bytes) {
            idle if idle >= self.bytes().max(1 << 20) => {
                format!(", with another {} idle between them", bytes(idle))
            }
            _ => String::new(),
        };
        let (kind, text) = if self.is_steady() {
            let steps = self.rises().len();
            let text = format!(
                "Leak: {blocks} piled up in {steps} steps from {first} to {last}{between}. \
                 Free them; in checked mode, a leak check names the threads that made them."
            );
            (Kind::Leak, text)
        } else {
            let text = format!(
                "Possible leak: {last} has {blocks} more than {first}{between}. \
                 Free them or, if they are meant to stay, take the first snapshot after making them."
            );
            (Kind::PossibleLeak, text)
        };
        Finding::new(kind, self.last, text)
    }
}

fn request_bytes(frame: &Frame, row: &Row) -> u64 {
    row.block_bytes.unwrap_or(frame.largest_refused_bytes)
}

fn unused_bytes(frame: &Frame) -> u64 {
    frame.free_bytes + frame.idle_bytes()
}

/// The classes that were refused, and still would be, although enough is unused.
fn blocked_classes(heap: &Dimensions, frame: &Frame) -> Vec<Row> {
    let (unused, rows) = (unused_bytes(frame), frame.classes.iter().copied());
    let is_blocked = |row: &Row| {
        let size = request_bytes(frame, row);
        row.failed_requests != 0
            && !row.has_room
            && frame.longest_free_run_bytes < size
            && unused >= size.max(heap.capacity_bytes / 10)
    };
    rows.filter(is_blocked).collect()
}

fn failures(rows: &[Row]) -> u64 {
    rows.iter()
        .map(|row| row.failed_requests)
        .fold(0, u64::saturating_add)
}

/// "3 requests of 64 B were refused".
fn refused(frame: &Frame, rows: &[Row]) -> String {
    let rows: Vec<_> = rows
        .iter()
        .map(|row| Row {
            block_bytes: Some(request_bytes(frame, row)),
            ..*row
        })
        .collect();
    let total = failures(&rows);
    let verb = if total == 1 { "was" } else { "were" };
    let sizes = sizes(&rows, |row| row.failed_requests);
    format!("{} {sizes} {verb} refused", count(total, "request"))
}

/// What the refusals show of fragmentation, and of a heap that is too small.
fn refusals(series: &Series, recommended: Option<u64>) -> (Option<Finding>, Option<Finding>) {
    let heap = &series.heap;
    let frames = series
        .snapshots
        .iter()
        .filter(|frame| frame.failed_requests() != 0 && !frame.bad_alignment);
    let (full, fragmented): (Vec<_>, Vec<_>) = frames
        .map(|frame| (frame, blocked_classes(heap, frame)))
        .partition(|(_, blocked)| blocked.is_empty());
    let worst = fragmented
        .iter()
        .max_by_key(|(frame, _)| unused_bytes(frame));
    let fragmentation = worst.map(|(frame, blocked)| {
        let (cause, advice) = scattering(frame, is_small(heap, recommended));
        let text = format!(
            "Fragmentation: before {}, {} with {} of the heap unused, because {cause}. {advice}",
            moment(frame),
            refused(frame, blocked),
            percent(unused_bytes(frame), heap.capacity_bytes),
        );
        Finding::new(Kind::Fragmentation, frame, text)
    });
    let too_small = full.first().map(|(frame, _)| {
        let largest = frame.classes.iter().rfind(|row| row.failed_requests != 0);
        let largest = largest.map_or(0, |row| request_bytes(frame, row));
        let state = if largest > heap.capacity_bytes {
            format!("and even when empty it has no room for {}", bytes(largest))
        } else {
            let peak = percent(frame.peak_bytes, heap.capacity_bytes);
            format!("with {peak} of its pages taken at the peak")
        };
        let advice = match recommended {
            Some(size) => format!("Try a heap of {}, and record again.", exact_bytes(size)),
            None => "No heap would hold all that was asked for, so ask for less at a time.".into(),
        };
        let text = format!(
            "The heap of {} is too small: {} before {}, {state}. {advice}",
            exact_bytes(heap.size_bytes),
            refused(frame, &frame.classes),
            moment(frame),
        );
        Finding::new(Kind::TooSmall, frame, text)
    });
    (fragmentation, too_small)
}

/// Whether advice to enlarge the heap would agree with the recommended size.
fn is_small(heap: &Dimensions, recommended: Option<u64>) -> bool {
    recommended.is_some_and(|size| size > heap.size_bytes)
}

/// Which blocks cut up the unused memory, and what to do about it.
fn scattering(frame: &Frame, is_small: bool) -> (String, String) {
    let (rows, idle) = (&frame.classes, frame.idle_bytes());
    let advice = |first: &str, second: &str| match is_small {
        true => format!("{first}, {second}, or use a larger heap."),
        false => format!("{first}, or {second}."),
    };
    if idle >= frame.free_bytes || idle >= 2 * frame.live_bytes() && idle != 0 {
        let cause = format!(
            "live blocks {} leave {} idle, in holes that serve only what fits between them",
            sizes(rows, |row| row.idle_bytes),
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
            format!("live blocks {} cut {runs}", sizes(rows, |row| row.slabs)),
            advice(
                "Allocate large and long-lived blocks first",
                "free neighbouring blocks together",
            ),
        ),
    }
}

/// Fragmentation that has cost no request yet.
fn waste(
    series: &Series,
    leftover: Option<&Leftover>,
    recommended: Option<u64>,
) -> Option<Finding> {
    let capacity = series.heap.capacity_bytes;
    let is_wasteful = |frame: &Frame, later: &[Frame]| {
        let (idle, free) = (frame.idle_bytes(), frame.free_bytes);
        let is_much =
            idle >= capacity / 4 || idle >= capacity / 20 && idle >= 4 * frame.live_bytes();
        let is_reused = |later: &Frame| {
            let added = later.live_bytes().saturating_sub(frame.live_bytes());
            2 * added.min(idle.saturating_sub(later.idle_bytes())) >= idle
        };
        let is_scattered =
            later.is_empty() && free >= capacity / 4 && 20 * frame.longest_free_run_bytes < free;
        is_scattered || is_much && !later.iter().any(is_reused)
    };
    let frames = series.runs().flat_map(|run| {
        let wasteful = (0..run.len()).filter(|&index| is_wasteful(&run[index], &run[index + 1..]));
        wasteful.map(|index| &run[index])
    });
    let frame = frames.max_by_key(|frame| frame.idle_bytes())?;
    let (cause, advice) = scattering(frame, is_small(&series.heap, recommended));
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
        moment(frame)
    );
    Some(Finding::new(Kind::Fragmentation, frame, text))
}

fn misuse(series: &Series) -> Option<Finding> {
    let frame = series.snapshots.iter().find(|frame| frame.misuses != 0)?;
    let text = format!(
        "Misuse: the heap caught {}, the first before {}. \
         Call the heap's synchronize to get its kind, address and thread.",
        count(series.total(|frame| frame.misuses), "bad call"),
        moment(frame)
    );
    Some(Finding::new(Kind::Misuse, frame, text))
}

/// The heap keeps the alignment of its latest refusal only, so the others' causes are unknown.
fn bad_alignment(series: &Series) -> Option<Finding> {
    let frame = series.snapshots.iter().find(|frame| frame.bad_alignment)?;
    let text = format!(
        "Bad alignment: before {}, a request was refused because its alignment is no power of two ({} in all). \
         Correct that, and record again to see whether any was refused for lack of room.",
        moment(frame),
        count(frame.failed_requests(), "refusal"),
    );
    Some(Finding::new(Kind::BadAlignment, frame, text))
}
