//! What the hub keeps for the whole process.

mod device_code;
pub mod heaps;
pub mod launches;
pub mod parts;
pub mod plan;
mod settings;
pub mod watch;
