//! The host's side of warpheap, a heap for code inside CUDA kernels: reserve a heap, attach it to
//! modules, and see what is in it.
//!
//! The CUDA driver is loaded when the first [`Heap`] is made, so the crate builds with no toolkit
//! and starts with no driver. The features `cust` and `cudarc` add those crates' modules and streams.

#![warn(missing_docs)]

mod address;
mod cuda;
mod error;
#[allow(missing_docs, reason = "only `internal` exports it")]
mod growth;
#[doc(hidden)]
pub mod internal;
mod later;
mod packed;
mod placement;
mod refusal;
mod report;
mod snapshot;
mod stats;
mod takeover;
mod typed;

pub use address::DeviceAddress;
#[doc(hidden)]
pub use cuda::look_up as driver_function;
pub use cuda::{Backing, Heap, HeapBuilder, Limits, Pending, StreamHandle};
pub use cuda::{PackedOnDevice, Rows, RowsArgument};
#[cfg(feature = "cudarc")]
pub use cudarc;
#[cfg(feature = "cust")]
pub use cust;
pub use error::{Error, Thread};
pub use packed::{Packed, Then};
pub use refusal::{Cause, LaterRefusals, Refusal};
pub use snapshot::{ClassChange, Difference, LeakedBlock, Leaks, Snapshot, estimate_heap_size};
pub use stats::{ClassStats, Stats};
pub use warpheap_device::{Faults, Options};

/// The smallest size of a heap.
pub const MIN_HEAP_BYTES: u64 = warpheap_device::internal::MIN_HEAP_BYTES;
/// The largest size of a heap.
pub const MAX_HEAP_BYTES: u64 = warpheap_device::internal::MAX_HEAP_BYTES;
