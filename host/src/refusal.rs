//! Refused requests, and the sentence that explains them.

use std::fmt;

use crate::error::Bytes;
use crate::{Error, Thread};

/// The record of the latest refusal holds no larger size.
const LARGEST_LATEST_BYTES: u64 = (64 << 30) - 1;

/// Why a request could not be met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// Even an empty heap has no room for it.
    TooLarge,
    /// Less than the request is unused, or less than a tenth of the heap.
    Full,
    /// Enough is unused, but live blocks cut it into stretches that are too short.
    Fragmented,
    /// Its alignment is no power of two.
    BadAlignment,
    /// A growing heap is full, and at its ceiling.
    Ceiling,
    /// A growing heap could not grow, since the device has too little free memory.
    DeviceFull,
    /// A growing heap could not grow, since its thread on the host did not answer in time, or the
    /// driver failed it.
    HostUnresponsive,
}

/// A refused request, and the state of the heap at that moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The size asked for.
    pub request_bytes: u64,
    /// The alignment asked for.
    pub alignment: u64,
    /// The size that the heap was made with, or its ceiling.
    pub heap_bytes: u64,
    /// The bytes of all its pages, or of those that it had grown to.
    pub capacity_bytes: u64,
    /// The bytes of its free pages.
    pub free_bytes: u64,
    /// About how many bytes lay unused between live blocks, in the other pages.
    pub idle_bytes: u64,
    /// The largest block that it could serve when empty.
    pub longest_piece_bytes: u64,
    /// Why those were not enough.
    pub cause: Cause,
    /// The thread that asked.
    pub thread: Thread,
    /// What was refused between this request and [`Heap::check`](crate::Heap::check). `None` if
    /// nothing was, or if a kernel has stopped, since the heap can then no longer be read.
    pub later: Option<LaterRefusals>,
    /// The driver's error, if a kernel went on to stop and so killed the context.
    pub fatal: Option<Error>,
}

/// How many requests were refused after a [`Refusal`], and the latest of them.
///
/// If one launch is refused one size many times in a row, the first of those stands for them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaterRefusals {
    /// At least 1.
    pub count: u64,
    /// The size that the latest asked for. Any from 64 GiB on is given as one byte less than that.
    pub request_bytes: u64,
    /// As [`Refusal::free_bytes`], to within 1% of the heap.
    pub free_bytes: u64,
    /// As [`Refusal::idle_bytes`], to within 1% of the heap.
    pub idle_bytes: u64,
    /// Why the latest was refused.
    pub cause: Cause,
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::OutOfMemory(Box::new(refusal))
    }
}

impl std::error::Error for Refusal {}

impl Refusal {
    fn percent_full(&self, unused_bytes: u64) -> f64 {
        100.0 * (1.0 - unused_bytes as f64 / self.capacity_bytes as f64)
    }

    fn write_first(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (thread, size) = (self.thread, Bytes(self.request_bytes));
        if self.cause == Cause::BadAlignment {
            let alignment = self.alignment;
            return write!(
                f,
                "bad alignment: {thread} asked for {size} aligned to {alignment}"
            );
        }
        let grown = Bytes(self.capacity_bytes);
        match self.cause {
            Cause::DeviceFull => {
                return write!(
                    f,
                    "out of device memory: {thread} asked for {size}, and the device had no room for the heap to grow beyond {grown}"
                );
            }
            Cause::HostUnresponsive => {
                return write!(
                    f,
                    "no answer from the host: {thread} asked for {size}, and the heap could not grow beyond {grown}"
                );
            }
            _ => {}
        }
        write!(
            f,
            "out of heap memory: {thread} asked for {size}, and the heap of {} was {:.1}% full",
            Bytes(self.heap_bytes),
            self.percent_full(self.free_bytes + self.idle_bytes),
        )?;
        match self.cause {
            Cause::TooLarge => write!(
                f,
                ", but even when empty it has no block above {}",
                Bytes(self.longest_piece_bytes)
            ),
            Cause::Fragmented => write!(
                f,
                " but fragmented, with {} in free pages and {} between live blocks, \
                 and no stretch long enough",
                Bytes(self.free_bytes),
                Bytes(self.idle_bytes)
            ),
            Cause::Ceiling => write!(f, ", and its ceiling leaves no room to grow"),
            _ => write!(f, ", which leaves no room"),
        }
    }

    fn write_later(&self, later: LaterRefusals, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match later.count {
            1 => write!(f, "; 1 more request was refused,")?,
            count => write!(f, "; {count} more requests were refused, the latest")?,
        }
        match later.request_bytes {
            LARGEST_LATEST_BYTES.. => write!(f, " for 64 GiB or more")?,
            bytes => write!(f, " for {}", Bytes(bytes))?,
        }
        let percent = self.percent_full(later.free_bytes + later.idle_bytes);
        match later.cause {
            Cause::TooLarge => write!(f, ", which even the empty heap cannot hold"),
            Cause::Full => write!(f, " with the heap about {percent:.0}% full"),
            Cause::Fragmented => {
                write!(f, " with the heap about {percent:.0}% full but fragmented")
            }
            Cause::BadAlignment => write!(f, " with a bad alignment"),
            Cause::Ceiling => write!(f, " with the heap at its ceiling"),
            Cause::DeviceFull => write!(f, " with the device full"),
            Cause::HostUnresponsive => write!(f, " with no answer from the host"),
        }
    }
}

fn advice(cause: Cause) -> &'static str {
    match cause {
        Cause::BadAlignment => "make each alignment a power of two",
        Cause::Ceiling => "raise the heap's ceiling",
        Cause::DeviceFull => "free other memory on the device, or allocate less",
        Cause::HostUnresponsive => {
            "give the heap a size if a debugger or profiler stops the program's threads"
        }
        _ => "raise the size given to Heap::builder or warpheap_init",
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_first(f)?;
        if let Some(later) = self.later {
            self.write_later(later, f)?;
        }
        write!(f, ": {}", advice(self.cause))?;
        let later_advice = self.later.map(|later| advice(later.cause));
        if let Some(other) = later_advice.filter(|&other| other != advice(self.cause)) {
            write!(f, ", and {other}")?;
        }
        match &self.fatal {
            Some(stop) => write!(f, " (then {stop})"),
            None => Ok(()),
        }
    }
}
