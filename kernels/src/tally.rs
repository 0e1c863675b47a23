//! What the threads of a launch counted.

use crate::{Job, Machine};

/// Each counter is split into this many words, so that counting does not slow a timed kernel.
const STRIPES: usize = 2048;
const COUNTERS: usize = 6;
/// The length of a tally in device memory.
pub const WORDS: usize = COUNTERS * STRIPES;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Requests served. Each growth of a vector is one.
    pub allocations: u64,
    /// The bytes that they asked for.
    pub bytes: u64,
    /// Requests refused.
    pub failed: u64,
    /// Blocks given back. Each growth of a vector but its first is one.
    pub frees: u64,
    /// The bytes that those had asked for.
    pub freed_bytes: u64,
    /// Blocks that were misaligned or had lost their stamp.
    pub corrupt: u64,
}

impl Tally {
    const NOTHING: Self = Self {
        allocations: 0,
        bytes: 0,
        failed: 0,
        frees: 0,
        freed_bytes: 0,
        corrupt: 0,
    };
    pub(crate) const FAILED: Self = Self {
        failed: 1,
        ..Self::NOTHING
    };
    pub(crate) const CORRUPT: Self = Self {
        corrupt: 1,
        ..Self::NOTHING
    };

    /// Adds up a copy of [`WORDS`] words of device memory.
    pub fn sum(words: &[u64]) -> Self {
        let [allocations, bytes, failed, frees, freed_bytes, corrupt] =
            core::array::from_fn(|counter| words[counter * STRIPES..][..STRIPES].iter().sum());
        Self {
            allocations,
            bytes,
            failed,
            frees,
            freed_bytes,
            corrupt,
        }
    }

    /// The bytes asked for and not yet freed, if the tally was started on an empty heap.
    pub fn live_bytes(self) -> u64 {
        self.bytes.saturating_sub(self.freed_bytes)
    }

    /// # Safety
    /// The job has a tally.
    #[inline]
    pub(crate) unsafe fn submit(self, machine: impl Machine, job: &Job) {
        // SAFETY: the caller's contract.
        unsafe { self.submit_to(machine, job, machine.index()) }
    }

    /// # Safety
    /// The job has a tally.
    #[inline]
    pub(crate) unsafe fn submit_to(self, machine: impl Machine, job: &Job, stripe: u32) {
        let stripe = stripe as usize % STRIPES;
        let add = |counter: usize, count: u64| {
            if count != 0 {
                // SAFETY: the word is one of the tally's.
                unsafe {
                    machine.add(
                        (job.tally as *mut u64).add(counter * STRIPES + stripe),
                        count,
                    )
                }
            }
        };
        add(0, self.allocations);
        add(1, self.bytes);
        add(2, self.failed);
        add(3, self.frees);
        add(4, self.freed_bytes);
        add(5, self.corrupt);
    }
}
