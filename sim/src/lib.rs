//! Runs warpheap's device code on a CPU, as warps of 32 lanes under a seeded scheduler.
//!
//! Each lane is a coroutine, and all of a launch runs on the calling thread. The same seed gives
//! the same interleaving, so a failure replays.
//!
//! ```
//! use warpheap_sim::SimHeap;
//!
//! let heap = SimHeap::new(64 << 20);
//! let (threads, seed) = (1000, 7);
//! let report = heap.launch(threads, seed, |thread| {
//!     let block = thread.heap().allocate(16 + thread.index(), 16);
//!     assert!(!block.is_null());
//!     // SAFETY: the block is this thread's.
//!     unsafe { thread.heap().free(block) };
//! });
//! println!("{} atomic updates", report.counts.updates);
//! ```
#![warn(missing_docs)]

mod failure;
mod heap;
mod launch;
mod leaks;
mod schedule;
mod scheduler;
mod shape;
mod thread;
mod warp;
mod work;

pub use failure::{Cause, Failure};
pub use heap::SimHeap;
pub use launch::{Counts, Report, run};
pub use schedule::Schedule;
pub use shape::Shape;
pub use thread::Thread;
#[doc(hidden)]
pub use work::Work;
