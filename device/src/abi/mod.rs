//! What exists only for the sake of a compiler, a linker or a loader.

#[cfg(target_arch = "nvptx64")]
pub mod global_alloc;
pub mod install;
pub mod names;
pub mod symbols;
