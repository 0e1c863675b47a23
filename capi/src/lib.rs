//! The host side of the package for CUDA C++.
//!
//! | Module | Job |
//! |---|---|
//! | `exports` | The C symbols. Each passes its call to the *hub*, the one copy of this library that serves the process. |
//! | `api` | The functions of `warpheap.cuh`, which documents them |
//! | `process` | The hub's state: each device's heap, and the *parts* of the program that use it |
//! | `run` | What `warpheap run` does with each module that a program loads |
#![cfg(target_os = "linux")]

mod api;
mod driver;
mod exports;
mod fatbin;
mod hub;
mod loader;
mod process;
mod run;
mod status;
mod symbols;
