//! What exists only for the sake of a compiler, a linker or a loader.

#[cfg(target_arch = "nvptx64")]
pub mod global_alloc;
pub mod install;
pub mod names;
#[cfg(all(target_arch = "nvptx64", warpheap_sanitize))]
mod sanitized;
pub mod symbols;

/// Whether this build is for `compute-sanitizer`.
pub const IS_SANITIZED: bool = cfg!(warpheap_sanitize);
