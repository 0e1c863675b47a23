//! Where everything lies, as pure functions of a heap's size.

pub mod bits;
mod class;
mod descriptor;
mod geometry;
pub mod global;
mod tree;

pub use class::{Class, GRAIN, Shape};
pub use descriptor::{Descriptor, Options};
pub use geometry::{
    BITMAP_PADDING, CELLS_A_WORD, Geometry, MAX_HEAP_BYTES, MIN_HEAP_BYTES, Page, ROW, Slot, Word,
};
pub use tree::{FAN_OUT, HINTS_A_WORD, PAGES_A_SLAB_LEAF, Tree, TreeShape};
