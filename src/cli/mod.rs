//! The program's commands, and their input and output.

#[cfg(all(feature = "cuda", target_os = "linux"))]
mod lazy_driver;
mod memory;
pub mod report;
#[cfg(target_os = "linux")]
pub mod run;
pub mod stress;
mod summary;
mod units;
