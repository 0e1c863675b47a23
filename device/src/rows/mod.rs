//! Ragged rows: a table in which kernels leave vectors for a later launch or for the host.

pub mod pack;
#[cfg(feature = "rows")]
mod typed;

#[cfg(feature = "rows")]
pub use typed::Rows;

/// One entry of a table. All zero is an empty row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Row {
    /// A block of the heap, which the row owns, or zero.
    pub data: u64,
    /// In elements, as is `capacity`.
    pub length: u64,
    pub capacity: u64,
}
