//! Records snapshots of a warpheap, and reports on its leaks, fragmentation and size.
//!
//! A [`Recorder`] gathers snapshots into a [`Recording`], which can be saved and loaded, and which
//! a [`Report`] explains.

#![warn(missing_docs)]

mod error;
mod file;
mod findings;
mod frame;
mod map;
mod recommendation;
mod recorder;
mod recording;
mod report;
mod stop;
mod words;

pub use error::Error;
pub use recorder::Recorder;
pub use recording::Recording;
pub use report::Report;
