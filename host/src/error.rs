//! Every way in which the host's calls, and the kernels that they wait for, can fail.

use std::fmt;

use bytesize::ByteSize;
use warpheap_device::Faults;
use warpheap_device::internal::VERSION_SYMBOL;

use crate::{DeviceAddress, Refusal};

/// A failure. Each prints as one line, with its numbers and the way out, under `{:?}` too.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// No heap can have this size.
    #[error(
        "a heap of {} is out of range: choose from {} to {}",
        Bytes(*requested), Bytes(*min), Bytes(*max)
    )]
    #[non_exhaustive]
    SizeOutOfRange { requested: u64, min: u64, max: u64 },

    /// The device has less free memory than the heap needs.
    #[error(
        "a heap of {} does not fit in the free memory of device {device}: choose from {} to {}",
        Bytes(*requested), Bytes(crate::MIN_HEAP_BYTES), Bytes(*available)
    )]
    #[non_exhaustive]
    DeviceFull {
        requested: u64,
        available: u64,
        device: u32,
    },

    /// The driver will not make its own heap this large.
    #[error(
        "cudaLimitMallocHeapSize must be {}, but the driver allows at most {}: \
         ask for less, or put the heap in a buffer (Backing::Buffer)",
        Bytes(*needed), Bytes(*granted)
    )]
    #[non_exhaustive]
    LimitClamped { needed: u64, granted: u64 },

    /// The driver will no longer resize its own heap.
    #[error(
        "cudaLimitMallocHeapSize must be {}, but is fixed at {} once a kernel has used it: \
         make the largest heap first, or put the heap in a buffer (Backing::Buffer)",
        Bytes(*needed), Bytes(*current)
    )]
    #[non_exhaustive]
    LimitLocked { needed: u64, current: u64 },

    /// The driver turned down the stack size or the pending launch count.
    #[error(
        "the driver refused a {setting} of {requested} and holds it at {current}: ask for less"
    )]
    #[non_exhaustive]
    LimitRefused {
        setting: &'static str,
        requested: u64,
        current: u64,
    },

    /// Blocks from CUDA's own `malloc` occupy the memory that was to be taken over.
    #[error(
        "CUDA's own heap gave only {} of the {} needed: free what kernels have taken from its \
         malloc, or put the heap in a buffer (Backing::Buffer)",
        Bytes(*obtained), Bytes(*needed)
    )]
    #[non_exhaustive]
    CudaHeapInUse { needed: u64, obtained: u64 },

    /// The device's ordinal is too high.
    #[error("there is no device {device}: this machine has {count}, numbered from 0")]
    #[non_exhaustive]
    NoSuchDevice { device: u32, count: u32 },

    /// A device has one heap at a time.
    #[error("device {device} already has a heap: share that one, or drop it first")]
    #[non_exhaustive]
    HeapExists { device: u32 },

    /// The current context, a module or the caller's memory belongs elsewhere.
    #[error(
        "a heap's modules and memory must be in the primary context of its device, {device}: \
         make that context current before creating them"
    )]
    #[non_exhaustive]
    WrongContext { device: u32 },

    /// The module has no warpheap in it that the host can recognize.
    #[error(
        "the module does not link warpheap {}: make its kernel crate depend on that version of \
         warpheap-device, and call `warpheap_device::install!();`", env!("CARGO_PKG_VERSION")
    )]
    NotLinked,

    /// The module's warpheap would read the heap's metadata differently.
    #[error(
        "the module was built from another version or commit of warpheap than the host, and its \
         heap has a different layout: build both from the same source, so that it defines \
         {VERSION_SYMBOL}"
    )]
    LayoutMismatch,

    /// A kernel stopped at an assertion, with no module attached.
    #[error("a kernel allocated with no heap attached: call `Heap::attach` on its module first")]
    NotAttached,

    /// The heap refused a kernel's request.
    #[error(transparent)]
    OutOfMemory(Box<Refusal>),

    /// A kernel freed or used a block wrongly. A stray write's own thread is unknown: `thread` then
    /// freed the block, or made it if it is still live.
    #[error("{} at {address}, {} {thread}", FaultNames(*kind), culprit(*kind))]
    #[non_exhaustive]
    Misuse {
        kind: Faults,
        address: DeviceAddress,
        thread: Thread,
    },

    /// A kernel panicked. The context is dead.
    #[error("{thread} panicked at {}", message.replace('\n', " "))]
    #[non_exhaustive]
    Panic { message: String, thread: Thread },

    /// The heap's metadata breaks one of its invariants.
    #[error("the heap's metadata is damaged, and breaks this rule: {detail}")]
    #[non_exhaustive]
    Corrupt { detail: String },

    /// A read reaches outside the block that it starts in, or starts in none.
    #[error("the {bytes} bytes at {address} do not lie inside one live block")]
    #[non_exhaustive]
    NotLive { address: DeviceAddress, bytes: u64 },

    /// A batch could not be met by any state of the heap.
    #[error(
        "a batch of {} is more than the whole heap of {}: split it up",
        Bytes(*requested), Bytes(*heap_bytes)
    )]
    #[non_exhaustive]
    BatchTooLarge { requested: u64, heap_bytes: u64 },

    /// The stream is being captured into a graph.
    #[error(
        "snapshots, transfers and trims cannot be captured into a graph: \
         ask for them before or after the graph's launch"
    )]
    StreamCapturing,

    /// Kernels changed the heap while it was being verified.
    #[error(
        "the heap is in use, so it cannot be verified: \
         try again when no other thread is launching kernels that allocate or free"
    )]
    InUse,

    /// The device was reset, which destroyed the heap.
    #[error("the device was reset, which destroyed its heap: make a new heap")]
    ContextReset,

    /// The CUDA driver is not installed, or lacks a function.
    #[error("the CUDA driver cannot be used ({detail}): install or update NVIDIA's driver")]
    #[non_exhaustive]
    NoDriver { detail: String },

    /// The operating system refused a growing heap its thread, or a page of memory.
    #[error("a growing heap cannot start ({detail}): give the heap a size")]
    #[non_exhaustive]
    System { detail: String },

    /// A driver call failed. `status` is its `CUresult`.
    #[error("{call} failed: {description} (CUDA error {status})")]
    #[non_exhaustive]
    Cuda {
        call: &'static str,
        status: u32,
        description: String,
    },
}

impl Error {
    pub(crate) fn system(error: std::io::Error) -> Self {
        let detail = error.to_string();
        Self::System { detail }
    }
}

// `main` and `unwrap` print an error in this form, and their reader needs the advice.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A thread's place in its launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Thread {
    /// `blockIdx`.
    pub block: [u32; 3],
    /// `threadIdx`.
    pub thread: [u32; 3],
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thread {:?} of block {:?}", self.thread, self.block)
    }
}

/// A size that is both readable and exact.
pub(crate) struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            exact @ ..1024 => write!(f, "{exact} bytes"),
            exact => write!(f, "{} ({exact} bytes)", ByteSize(exact).display().iec()),
        }
    }
}

/// How a misuse's thread relates to it.
fn culprit(kind: Faults) -> &'static str {
    match kind {
        Faults::OVERRUN => "past the end of a block owned by",
        Faults::WRITE_AFTER_FREE => "in a block freed by",
        _ => "by",
    }
}

/// `DOUBLE_FREE` as "double free".
struct FaultNames(Faults);

impl fmt::Display for FaultNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = |(name, _): (&str, _)| name.to_lowercase().replace('_', " ");
        let names: Vec<_> = self.0.iter_names().map(words).collect();
        f.write_str(&names.join(" and "))
    }
}
