//! A heap on a real device.

mod attachment;
mod backing;
mod builder;
#[cfg(feature = "cudarc")]
mod cudarc;
#[cfg(feature = "cust")]
mod cust;
mod driver;
mod guard;
mod heap;
mod leaks;
mod limits;
mod ordered;
mod pinned;
mod stack;
mod store;
mod verify;
mod witness;

pub use backing::Backing;
pub use builder::HeapBuilder;
pub use driver::{StreamHandle, api as driver_api, look_up};
pub use heap::Heap;
pub use limits::Limits;
pub use ordered::Pending;
pub use ordered::rows::{PackedOnDevice, RowTable, Rows, RowsArgument};
pub use witness::Witness;
