//! `warpheap-host` on a real device.

#[macro_use]
mod harness;

mod backings;
mod failures;
mod growth;
mod inspection;
mod leaks;
mod snapshots;
mod streams;
mod transfers;
