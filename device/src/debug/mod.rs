//! Checked and counted heaps. Their descriptors make both fast paths miss, so that those hold no
//! code for them.

mod checked;
mod counted;
mod marks;
mod quarantine;

pub use checked::Checked;
pub use counted::Counted;
pub use marks::{MarkedSlot, Origin, Tag};
