//! A heap for code that runs inside CUDA kernels.
//!
//! Each layer uses only those before it: `platform`, `geometry`, `pages`, `slabs`, `cursors`,
//! `survey`, `checked`, `heap`, and the entry points.
#![no_std]
#![warn(clippy::disallowed_methods, clippy::disallowed_types)]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(asm_experimental_arch),
    allow(internal_features)
)]
#![cfg_attr(
    all(target_arch = "nvptx64", not(target_feature = "compute_50")),
    feature(abi_unadjusted, link_llvm_intrinsics)
)]
#![cfg_attr(target_feature = "compute_50", feature(linkage, rustc_attrs))]

mod bits;
mod checked;
mod cursors;
mod descriptor;
mod geometry;
#[cfg(target_arch = "nvptx64")]
mod global_alloc;
mod heap;
mod inspect;
mod install;
mod mailbox;
mod pages;
mod platform;
mod slabs;
mod survey;

pub use descriptor::Options;
#[cfg(target_arch = "nvptx64")]
pub use global_alloc::WarpHeap;
pub use mailbox::Faults;

/// What warpheap's own crates share. It changes with any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::checked::{Origin, Tag};
    pub use crate::descriptor::{DESCRIPTOR_SYMBOL, Descriptor, VERSION_SYMBOL};
    pub use crate::geometry::{
        Class, GRAIN, Geometry, MAX_HEAP_BYTES, MIN_HEAP_BYTES, Page, Shape, Slot, Tally, global,
    };
    pub use crate::heap::{Attempt, Errand, Heap};
    pub use crate::inspect::{
        Census, ClassCount, Merge, Metadata, PageGroup, Readable, Slab, Violation,
    };
    pub use crate::mailbox::{Letter, Mailbox, Misuse, Refusal};
    pub use crate::pages::format;
    #[cfg(target_arch = "nvptx64")]
    pub use crate::platform::ptx::Gpu;
    pub use crate::platform::{LaneMask, Platform, ThreadId, Update, Word, team};
    pub use crate::survey::Survey;

    /// What `install!` expands to, and what its panic handler leaves for the host.
    pub mod install {
        pub use crate::install::*;
    }
}
