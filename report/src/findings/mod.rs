//! What is wrong with a heap, and what to do about it.

mod ending;
mod fragmentation;
mod growth;
mod leaks;
mod refusals;

use serde::Serialize;

use crate::frame::Frame;
use crate::recommendation::Recommendation;
use crate::recording::Series;
use crate::words::{count, moment};
use leaks::Leftover;

/// Names the live blocks that are above every class.
const LARGE: &str = "over 16 pages";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Stopped,
    Leak,
    Fragmentation,
    TooSmall,
    CouldNotGrow,
    Misuse,
    BadAlignment,
    PossibleLeak,
    NothingRecorded,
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

/// At least one finding: a stop first, and then causes before their effects.
pub fn find(series: &Series, recommended: Recommendation) -> Vec<Finding> {
    let leftovers = series.runs().filter_map(Leftover::of);
    // A run that stopped had no chance to free its blocks.
    let was_cut_short = |left: &Leftover| {
        series
            .stopped_at()
            .is_some_and(|at| at.run == left.last.run)
    };
    let leftover = leftovers
        .filter(|left| left.is_steady() || !was_cut_short(left))
        .max_by_key(|left| (left.is_steady(), left.bytes()));
    let leak = leftover.as_ref().map(|left| left.finding(series));
    let (steady, one_off) = match leak {
        Some(leak) if leak.kind == Kind::Leak => (Some(leak), None),
        leak => (None, leak),
    };
    let (refused_with_room, too_small) = refusals::explain(series, recommended);
    let waste = || fragmentation::waste(series, leftover.as_ref(), recommended);
    let waste = refused_with_room.is_none().then(waste).flatten();
    let all = [
        ending::stop(series, recommended),
        steady,
        refusals::bad_alignment(series),
        refusals::could_not_grow(series),
        refused_with_room,
        too_small,
        misuse(series),
        waste,
        one_off,
    ];
    let mut findings: Vec<_> = all.into_iter().flatten().collect();
    if findings.is_empty() {
        findings.push(ending::without_fault(series, recommended));
    }
    findings
}

fn misuse(series: &Series) -> Option<Finding> {
    let frame = series.snapshots.iter().find(|frame| frame.misuses != 0)?;
    let text = format!(
        "Misuse: the heap caught {}, the first before {}. \
         Call the heap's synchronize to get its kind, address and thread.",
        count(series.total(|frame| frame.misuses), "bad call"),
        moment(series, frame)
    );
    Some(Finding::new(Kind::Misuse, frame, text))
}
