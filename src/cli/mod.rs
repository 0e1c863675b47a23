//! The program's commands, and their input and output.

#[cfg(all(feature = "cuda", target_os = "linux"))]
mod lazy_driver;
pub mod report;
pub mod stress;
mod summary;
mod units;
