//! A heap on a real device.

mod attachment;
mod builder;
mod context;
mod driver;
mod heap;
mod kernels;
mod leaks;
mod limits;
mod ordered;
mod pinned;
mod stack;
mod store;

pub use builder::{Backing, HeapBuilder};
pub use heap::Heap;
pub use limits::Limits;
pub use ordered::{Pending, StreamHandle};
