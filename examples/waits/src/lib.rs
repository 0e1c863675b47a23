//! What the benchmark of waits and the GPU tests of ragged rows share.

use warpheap_host::RowsArgument;
use warpheap_host::cust::{self, prelude::*};

pub const IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/waits_kernels.image"));
pub const KERNELS: [&str; 5] = [
    "fill_words",
    "fill_triples",
    "contend",
    "push_from_deep",
    "overstate",
];

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Starts `threads` threads, which are whole blocks in three dimensions.
///
/// # Safety
/// The rows are of the kernel's type, and outlive the launch.
pub unsafe fn launch(
    (module, stream): (&Module, &Stream),
    kernel: &str,
    threads: u32,
    (rows, number): (RowsArgument, usize),
) -> Result {
    assert!(threads.is_multiple_of(512));
    let (kernel, grid) = (module.get_function(kernel)?, (threads / 512, 2, 2));
    // SAFETY: the caller's contract.
    Ok(unsafe { cust::launch!(kernel<<<grid, (16, 4, 2), 0, stream>>>(rows, number)) }?)
}
