//! A heap for code that runs inside CUDA kernels.
//!
//! Each layer uses only those before it, and `tests/layers.rs` holds it to that: `policy`,
//! `layout`, `platform`, `mailbox`, `summary`, `pages`, `growth`, `slabs`, `mixed`, `cursors`,
//! `reclaim`, `trim`, `heap`, `debug`, `api`, `inspect`, `thread`, `rows`, `abi`.
#![no_std]
#![warn(clippy::disallowed_methods, clippy::disallowed_types)]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(asm_experimental_arch, link_llvm_intrinsics),
    cfg_attr(not(has_llvm_intrinsic_abi), feature(abi_unadjusted)),
    allow(internal_features)
)]
#![cfg_attr(target_feature = "compute_50", feature(linkage, rustc_attrs))]

mod abi;
mod api;
mod cursors;
mod debug;
mod growth;
mod heap;
mod inspect;
mod layout;
mod mailbox;
mod mixed;
mod pages;
mod platform;
mod policy;
mod reclaim;
mod rows;
mod slabs;
mod summary;
mod thread;
mod trim;

#[cfg(target_arch = "nvptx64")]
pub use abi::global_alloc::WarpHeap;
pub use layout::Options;
pub use mailbox::Faults;
#[cfg(feature = "rows")]
pub use rows::Rows;
pub use thread::{thread_count, thread_index};

/// What warpheap's own crates share. It changes with any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::abi::symbols::{DESCRIPTOR_SYMBOL, KERNEL_LIST, VERSION_SYMBOL};
    pub use crate::abi::{IS_SANITIZED, names};
    pub use crate::api::Heap;
    pub use crate::debug::{Origin, Tag};
    pub use crate::growth::{channel, format as format_growing};
    pub use crate::heap::{AllocResult, FreeWork};
    pub use crate::inspect::{
        Census, ClassCount, Found, Merge, Metadata, PageGroup, Readable, Slab, Violation,
    };
    pub use crate::layout::{
        Class, Descriptor, GRAIN, Geometry, MAX_HEAP_BYTES, MIN_HEAP_BYTES, Page, Shape, Slot,
        Word, global,
    };
    pub use crate::mailbox::{Denial, LatestRefusal, Mailbox, Misuse, Refusal, Report, Supply};
    pub use crate::pages::format;
    #[cfg(target_arch = "nvptx64")]
    pub use crate::platform::ptx::Gpu;
    pub use crate::platform::{LaneMask, Platform, ThreadId, Update, team};
    pub use crate::thread::Place;
    #[cfg(not(target_arch = "nvptx64"))]
    pub use crate::thread::machine::set_place_source;

    pub mod rows {
        pub use crate::rows::{Row, pack};
    }

    pub mod trim {
        pub use crate::trim::*;
    }

    /// What `install!` expands to, and what its panic handler leaves for the host.
    pub mod install {
        pub use crate::abi::install::*;
    }
}
