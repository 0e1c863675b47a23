//! Runs the device code under loom, on a heap of a few pages.
//!
//! A [`Stage`] is brought to some state by one thread. A [`Race`] then runs a few calls from that
//! state in every order, and with every stale read, that its [`Bounds`] allow.

mod blocks;
mod host;
mod lane;
mod memory;
mod race;
mod reports;
mod stage;
mod warp;

pub use blocks::Block;
pub use host::Manner;
pub use lane::Lane;
pub use race::{Bounds, Outcome, Race};
pub use stage::{PAGE, Stage};
