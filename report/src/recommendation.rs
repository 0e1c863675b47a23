//! The size of heap that a recording asks for, and how far that can be trusted.

use serde::Serialize;
use warpheap_host::{MAX_HEAP_BYTES, estimate_heap_size};

use crate::frame::{Denial, Frame};
use crate::recording::Series;
use crate::stop::Cause;
use crate::words::exact_bytes;

/// A kernel that stops at its first refusal tells nothing of the rest of its need.
const GROWTH_AFTER_A_STOP: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// A counted heap served every request.
    Counted,
    /// An uncounted heap served every request.
    UpperBound,
    /// Requests were refused, or the run stopped early.
    Guess,
    /// No snapshot saw a request.
    Nothing,
}

#[derive(Clone, Copy, Debug)]
pub struct Recommendation {
    /// `None` if no heap is large enough.
    pub bytes: Option<u64>,
    pub basis: Basis,
}

impl Recommendation {
    pub fn of(series: &Series) -> Self {
        let frames = series.snapshots.iter();
        let mut sizes =
            (frames.map(|frame| frame.recommended_heap_bytes)).chain([past_stop(series)]);
        let basis = match () {
            () if series.stop.is_some() || series.total(Frame::failed_requests) != 0 => {
                Basis::Guess
            }
            () if series.peak_bytes() == 0 => Basis::Nothing,
            () if series.heap.counted => Basis::Counted,
            () => Basis::UpperBound,
        };
        Self {
            bytes: sizes.try_fold(0, |most, size| Some(size?.max(most))),
            basis,
        }
    }

    /// Whether advice to enlarge the heap would agree with it.
    pub fn exceeds(self, heap_bytes: u64) -> bool {
        self.bytes.is_some_and(|size| size > heap_bytes)
    }

    /// What to do about a heap that was too small.
    pub fn next_try(self, series: &Series) -> String {
        match self.bytes {
            Some(size) if self.exceeds(series.heap.size_bytes) => format!(
                "Try a {} of {}, which is a guess, and record again.",
                if series.heap.growing {
                    "ceiling"
                } else {
                    "heap"
                },
                exact_bytes(size)
            ),
            _ => "No heap would hold all that was asked for, so ask for less at a time.".into(),
        }
    }

    pub fn figure(self, series: &Series) -> String {
        let Some(size) = self.bytes.map(exact_bytes) else {
            return "more than any heap has".into();
        };
        match self.basis {
            Basis::Counted if series.heap.growing => format!("none, or {size} for a fixed heap"),
            Basis::UpperBound if series.heap.growing => {
                format!("none, or at most {size} for a fixed heap")
            }
            Basis::Counted => size,
            Basis::UpperBound => format!("at most {size} (not counted)"),
            Basis::Guess if series.failed_requests() != 0 => {
                format!("{size} (a guess, after refusals)")
            }
            Basis::Guess => "unknown, since the run stopped".into(),
            Basis::Nothing => "unknown".into(),
        }
    }
}

/// A size that gets past the refusal at which the run stopped.
fn past_stop(series: &Series) -> Option<u64> {
    let Some(refusal) = series.stop.as_ref().and_then(|stop| stop.refusal.as_ref()) else {
        return Some(0);
    };
    let least = estimate_heap_size([(refusal.live_bytes, 1), (refusal.request_bytes, 1)]).ok()?;
    let reached = match refusal.cause {
        Cause::Denied(Denial::DeviceFull | Denial::Unanswered) => refusal.live_bytes,
        _ => series.heap.size_bytes,
    };
    Some(least.max((GROWTH_AFTER_A_STOP * reached).min(MAX_HEAP_BYTES)))
}
