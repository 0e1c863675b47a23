//! How a run ended: in a stop, or with no fault that the recording shows.

use super::{Finding, Kind, growth};
use crate::recommendation::{Basis, Recommendation};
use crate::recording::Series;
use crate::stop::{Cause, Refusal};
use crate::words::{bytes, exact_bytes, harmless, moment, percent};

const HOW_TO_COUNT: &str = "record a heap made with Options::COUNTED (WARPHEAP_COUNTED in C++)";

pub fn stop(series: &Series, recommended: Recommendation) -> Option<Finding> {
    let (stop, frame) = (series.stop.as_ref()?, series.stopped_at()?);
    let reason = match harmless(stop.reason.trim_end_matches('.')) {
        reason if reason.is_empty() => reason,
        reason => format!(": {reason}"),
    };
    let stopped = format!("stopped after {}{reason}", moment(series, frame));
    let text = match &stop.refusal {
        None => format!("The run {stopped}. The figures cover only the work before that."),
        Some(refusal) => {
            let (circumstances, advice) = explain(series, refusal, recommended);
            format!(
                "Out of memory: thread {:?} of block {:?} was refused {}, {circumstances}. \
                 The run {stopped}. {advice}",
                refusal.thread,
                refusal.block,
                bytes(refusal.request_bytes),
            )
        }
    };
    Some(Finding::new(Kind::Stopped, frame, text))
}

fn explain(series: &Series, refusal: &Refusal, recommended: Recommendation) -> (String, String) {
    let size = exact_bytes(series.heap.size_bytes);
    let heap = match series.heap.growing {
        true => format!("the heap, whose ceiling is {size},"),
        false => format!("the heap of {size}"),
    };
    let full = percent(refusal.live_bytes, series.heap.capacity_bytes);
    let circumstances = match refusal.cause {
        Cause::Denied(denial) if let Some((reason, advice)) = growth::obstacle(denial) => {
            return (
                format!("and the heap could not grow, since {reason}"),
                advice.into(),
            );
        }
        Cause::TooLarge => format!("for which {heap} has no room even when empty"),
        Cause::Full | Cause::Denied(_) => format!("with {heap} {full} full"),
        Cause::Fragmented => format!("with {heap} {full} full but fragmented"),
    };
    (circumstances, recommended.next_try(series))
}

/// It claims nothing of the time after the last snapshot, which a recording may not show.
pub fn without_fault(series: &Series, recommended: Recommendation) -> Finding {
    let last = moment(series, series.last());
    if recommended.basis == Basis::Nothing {
        let text = format!(
            "Nothing was recorded: no block was allocated up to the last snapshot, {last}, \
             and what came after it is unknown. Record after each launch. \
             If a kernel stopped, the heap's synchronize says why."
        );
        return Finding::new(Kind::NothingRecorded, series.last(), text);
    }
    let leaks = match series.runs().any(|run| run.len() > 1) {
        true => ", and no block was left behind",
        false => ". A leak shows only between two snapshots",
    };
    let text = format!(
        "Nothing is wrong up to {last}, where the recording ends: no request was refused{leaks}. {}",
        size(series, recommended)
    );
    Finding::new(Kind::None, series.last(), text)
}

fn size(series: &Series, recommended: Recommendation) -> String {
    if let Some(most_mapped) = series.most_mapped_bytes() {
        return growth::size(series, most_mapped);
    }
    let heap = exact_bytes(series.heap.size_bytes);
    let smaller = recommended
        .bytes
        .filter(|&size| size < series.heap.size_bytes);
    match (smaller.map(exact_bytes), series.heap.counted) {
        (Some(size), true) => format!("The same work should fit in {size}, in place of {heap}."),
        (None, true) => format!("The heap of {heap} has little to spare."),
        (size, false) => format!(
            "{} is an upper bound on the heap that it needs. For the real size, {HOW_TO_COUNT}.",
            size.unwrap_or(heap)
        ),
    }
}
