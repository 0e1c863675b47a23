//! The kernels of `warpheap stress` and of warpheap's tests and benchmarks.
//!
//! Each has one body, for the GPU and the simulator. This crate serves warpheap's own programs,
//! and its interface changes with any release.
#![no_std]
#![warn(clippy::disallowed_methods, clippy::disallowed_types)]
#![doc(hidden)]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx, asm_experimental_arch))]

pub mod bodies;
mod copying_vec;
#[cfg(target_arch = "nvptx64")]
pub mod gpu;
mod job;
mod machine;
pub mod script;
pub mod stamp;
pub mod tally;

pub use job::{ALL, Job, Sizes, mix};
pub use machine::{ALIGN, Machine, WordVec};

/// Calls `$each!` with the name of every function of [`bodies`], for it to make an entry point.
#[macro_export]
macro_rules! for_each_kernel {
    ($each:ident) => {
        $each!(fill_slots);
        $each!(empty_slots);
        $each!(allocate_only);
        $each!(allocate_missing);
        $each!(stamp_only);
        $each!(check_only);
        $each!(free_only);
        $each!(churn);
        $each!(churn_only);
        $each!(grow);
        $each!(grow_by_copying);
        $each!(exchange);
        $each!(make_missing);
        $each!(keep_some);
        $each!(ragged);
        $each!(crowd);
    };
}

/// Where the bump pointer of the `on-bump` module finds its memory.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct BumpArena {
    pub start: u64,
    pub shard_bytes: u64,
    /// `SHARDS * CURSOR_WORDS` words, zero when the arena is empty.
    pub cursors: u64,
}

impl BumpArena {
    pub const SYMBOL: &core::ffi::CStr = c"BUMP_ARENA";
    pub const SHARDS: u64 = 256;
    /// Each cursor has a cache line.
    pub const CURSOR_WORDS: u64 = 16;
}

/// The lanes that the kernel `rejoin` sends into one call from each of three places.
pub const REJOINED_TEAMS: [u32; 3] = [0x8000_00fd, 0x00ff_ff00, 0x7f00_0002];

/// The masks that one lane saw in the kernel `rejoin`.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug)]
pub struct Rejoined {
    /// The lanes that entered the call with it.
    pub team: u32,
    /// Those that ran beside it when it voted, and those whose votes it got.
    pub beside: u32,
    pub voters: u32,
}
