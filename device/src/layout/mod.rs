//! Where everything lies, as pure functions of a heap's size.

pub mod bits;
mod class;
mod descriptor;
mod geometry;
pub mod global;

pub use class::{Class, GRAIN, Shape};
pub use descriptor::{Descriptor, Options};
pub use geometry::{
    BITMAP_PADDING, CELLS_A_WORD, FAN_OUT, Geometry, HINTS_A_WORD, MAX_HEAP_BYTES, MIN_HEAP_BYTES,
    PAGES_A_SLAB_LEAF, Page, ROW, Slot, Tree, Word,
};
