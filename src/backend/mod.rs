//! A heap and a place to run the kernels on it: a GPU or the simulator.

#[cfg(feature = "cuda")]
pub mod gpu;
pub mod sim;

use anyhow::Result;
use warpheap_host::{Snapshot, Stats};
use warpheap_kernels::Job;

/// Launches on different streams may run at the same time.
pub const STREAMS: usize = 4;

/// An entry point of `warpheap-kernels`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    FillSlots,
    EmptySlots,
    AllocateOnly,
    AllocateMissing,
    StampOnly,
    CheckOnly,
    FreeOnly,
    Churn,
    ChurnOnly,
    Grow,
    GrowByCopying,
    Exchange,
    MakeMissing,
    KeepSome,
    Ragged,
    Crowd,
    Script,
}

impl Kernel {
    pub fn name(self) -> &'static str {
        match self {
            Self::FillSlots => "fill_slots",
            Self::EmptySlots => "empty_slots",
            Self::AllocateOnly => "allocate_only",
            Self::AllocateMissing => "allocate_missing",
            Self::StampOnly => "stamp_only",
            Self::CheckOnly => "check_only",
            Self::FreeOnly => "free_only",
            Self::Churn => "churn",
            Self::ChurnOnly => "churn_only",
            Self::Grow => "grow",
            Self::GrowByCopying => "grow_by_copying",
            Self::Exchange => "exchange",
            Self::MakeMissing => "make_missing",
            Self::KeepSome => "keep_some",
            Self::Ragged => "ragged",
            Self::Crowd => "crowd",
            Self::Script => "script",
        }
    }
}

/// One launch, of as many blocks as the job's threads need.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub kernel: Kernel,
    pub job: Job,
    pub block: [u32; 3],
    pub stream: usize,
}

impl Launch {
    pub fn new(kernel: Kernel, job: Job) -> Self {
        Self {
            kernel,
            job,
            block: [job.threads.clamp(1, 256), 1, 1],
            stream: 0,
        }
    }

    fn blocks(&self) -> u32 {
        self.job
            .threads
            .div_ceil(self.block.iter().product())
            .max(1)
    }
}

/// Words that kernels can reach, outside the heap.
pub trait Buffer {
    fn address(&self) -> u64;
    fn read(&self) -> Result<Vec<u64>>;
    /// `words` is as long as the buffer.
    fn write(&mut self, words: &[u64]) -> Result<()>;
}

pub trait Backend {
    /// "gpu" or "sim".
    fn name(&self) -> &'static str;
    fn device(&self) -> Result<String>;
    /// The heap's size, metadata included.
    fn heap_bytes(&self) -> u64;
    /// A zeroed buffer, which must be dropped before the back end.
    fn buffer(&self, words: usize) -> Result<Box<dyn Buffer>>;

    /// # Safety
    /// The job keeps its kernel's contract until [`Backend::synchronize`] returns.
    unsafe fn launch(&self, launch: Launch) -> Result<()>;

    /// Waits for all launches. Misuse of the heap is an error, and a refusal is not.
    fn synchronize(&self) -> Result<()>;
    fn stats(&self) -> Result<Stats>;
    fn snapshot(&self) -> Result<Snapshot>;
    fn verify(&self) -> Result<()>;
    fn reset(&mut self) -> Result<()>;
}
