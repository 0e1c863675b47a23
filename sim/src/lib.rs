//! Runs warpheap's device code on a CPU, as warps of 32 lanes under a seeded scheduler.
//!
//! Each lane is a coroutine, and all of a launch runs on the calling thread. The same seed gives
//! the same interleaving, so a failure replays.
//!
//! ```
//! use warpheap_sim::SimHeap;
//!
//! warpheap_sim::install!();
//!
//! fn kernel() {
//!     let digits = warpheap_device::thread_index().to_string();
//!     assert!(digits.len() <= 3);
//! }
//!
//! let heap = SimHeap::new(64 << 20);
//! let (threads, seed) = (1000, 7);
//! heap.assert_no_leaks(|| heap.launch(threads, seed, |_| kernel()));
//! ```
#![warn(missing_docs)]

mod allocator;
mod current;
mod failure;
mod growth;
mod heap;
mod launch;
mod leaks;
mod regions;
mod reports;
mod rows;
mod schedule;
mod scheduler;
mod shape;
mod thread;
mod warp;
mod work;

#[doc(hidden)]
pub use allocator::Installed;
pub use current::on_host;
pub use failure::{Cause, Failure};
pub use heap::SimHeap;
pub use launch::{Counts, Report, run};
pub use rows::SimRows;
pub use schedule::Schedule;
pub use shape::Shape;
pub use thread::Thread;
pub use warpheap_host::{Error, Faults, Leaks, Options, Packed, Then};
#[doc(hidden)]
pub use work::Work;
