//! Snapshots, recordings and reports, on the simulator.

#[cfg(not(feature = "cuda"))]
mod browser;
mod command;
mod endings;
mod files;
mod findings;
mod growing;
mod leaks;
// Every ignored test of a build with CUDA is taken to the GPU machine.
#[cfg(not(feature = "cuda"))]
mod page;
mod program;
mod recorder;
mod rerun;
mod sizing;
mod snapshots;
