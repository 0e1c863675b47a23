//! Why a run stopped, as it is stored. A field's name and meaning are for ever.

use std::error::Error;
use std::iter;

use serde::{Deserialize, Serialize};
use warpheap_host as host;

use crate::frame::Denial;

/// A longer reason is cut, in bytes.
pub const LONGEST_REASON: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    /// The number of the last snapshot before it.
    pub after: u64,
    pub reason: String,
    /// The request for lack of which it seems to have stopped.
    pub refusal: Option<Refusal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub request_bytes: u64,
    /// About what was live at that moment.
    pub live_bytes: u64,
    pub cause: Cause,
    pub block: [u32; 3],
    pub thread: [u32; 3],
}

/// As [`host::Cause`], for the causes that are a lack of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    TooLarge,
    Full,
    Fragmented,
    Denied(Denial),
}

impl Stop {
    pub fn new(after: u64, error: &(dyn Error + 'static)) -> Self {
        let chain = || iter::successors(Some(error), |&error| error.source());
        let refused = chain().find_map(|error| match error.downcast_ref()? {
            host::Error::OutOfMemory(refusal) => Some((Refusal::of(refusal)?, &refusal.fatal)),
            _ => None,
        });
        let mut reason = match refused {
            Some((_, Some(fatal))) => describe(fatal),
            Some((_, None)) => String::new(),
            None => chain().map(describe).fold(String::new(), append),
        };
        reason.truncate(reason.floor_char_boundary(LONGEST_REASON));
        Self {
            after,
            reason,
            refusal: refused.map(|(refusal, _)| refusal),
        }
    }
}

/// Leaves out the driver's call, which only happened to be the first after the stop.
fn describe(error: &(dyn Error + 'static)) -> String {
    match error.downcast_ref() {
        Some(host::Error::Cuda {
            status,
            description,
            ..
        }) => format!("{description} (CUDA error {status})"),
        _ => error.to_string(),
    }
}

/// Some errors quote their source, and some leave that to the caller.
fn append(text: String, source: String) -> String {
    match () {
        () if text.is_empty() => source,
        () if text.contains(&source) => text,
        () => format!("{text}: {source}"),
    }
}

impl Refusal {
    fn of(refusal: &host::Refusal) -> Option<Self> {
        let cause = match refusal.cause {
            host::Cause::TooLarge => Cause::TooLarge,
            host::Cause::Full => Cause::Full,
            host::Cause::Fragmented => Cause::Fragmented,
            host::Cause::Ceiling => Cause::Denied(Denial::Ceiling),
            host::Cause::DeviceFull => Cause::Denied(Denial::DeviceFull),
            host::Cause::HostUnresponsive => Cause::Denied(Denial::Unanswered),
            _ => return None,
        };
        let unused = refusal.free_bytes + refusal.idle_bytes;
        Some(Self {
            request_bytes: refusal.request_bytes,
            live_bytes: refusal.capacity_bytes.saturating_sub(unused),
            cause,
            block: refusal.thread.block,
            thread: refusal.thread.thread,
        })
    }
}
