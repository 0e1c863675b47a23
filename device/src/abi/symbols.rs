//! The variables by which the host finds the allocator in a module.

#[cfg(target_arch = "nvptx64")]
use crate::layout::Descriptor;

/// The name of the descriptor in a module's constant memory.
pub const DESCRIPTOR_SYMBOL: &core::ffi::CStr = c"WARPHEAP_DESCRIPTOR";

macro_rules! version_symbol {
    () => {
        concat!(
            "WARPHEAP_VERSION_",
            env!("CARGO_PKG_VERSION_MAJOR"),
            "_",
            env!("CARGO_PKG_VERSION_MINOR"),
            "_",
            env!("CARGO_PKG_VERSION_PATCH"),
            "_LAYOUT_",
            env!("WARPHEAP_LAYOUT_HASH")
        )
    };
}

/// The name of a byte beside the descriptor. It has a hash of the code that gives the metadata its
/// meaning, so the host attaches only modules that agree with it.
pub const VERSION_SYMBOL: &str = version_symbol!();

macro_rules! kernel_list {
    () => {
        ".weak .global .align 8 .u64 WARPHEAP_UNSIZED_KERNELS[2]"
    };
}

/// A variable that `warpheap-build` may fill in. It is always there, since tools report a failed
/// look-up.
pub const KERNEL_LIST: &str = kernel_list!();

// Constant memory, since an acquire empties the cache that would hold a global.
#[cfg(target_arch = "nvptx64")]
core::arch::global_asm!(
    ".weak .const .align 8 .b8 WARPHEAP_DESCRIPTOR[{bytes}];",
    concat!(".weak .const .b8 ", version_symbol!(), ";"),
    concat!(kernel_list!(), ";"),
    bytes = const size_of::<Descriptor>(),
);
