//! A build for `compute-sanitizer`, whose kernels take their blocks from CUDA's own heap.

use std::sync::Once;

use super::kernels::Kernels;
use crate::Error;

/// Of the heap that stands by, which serves only the host's own calls.
pub(in crate::cuda) const OWN_BYTES: u64 = 64 << 20;

/// CUDA's heap cannot grow, and spends more on each block, so it gets at least this.
const LEAST_BYTES: u64 = 1 << 30;
/// The driver will not make it much larger.
const MOST_BYTES: u64 = 8 << 30;

/// Tells the user of the switch, and returns the size for CUDA's heap.
pub(in crate::cuda) fn begin(wanted: u64) -> u64 {
    static NOTICE: Once = Once::new();
    NOTICE.call_once(|| {
        eprintln!(
            "warpheap: this build is for compute-sanitizer, so blocks come from CUDA's heap, and \
             warpheap's statistics, checks, rows and transfers do not see them"
        );
    });
    match wanted {
        u64::MAX => LEAST_BYTES,
        bytes => bytes.clamp(LEAST_BYTES, MOST_BYTES),
    }
}

/// A read outside a block is the sanitizer's to report.
pub(in crate::cuda) fn read(from: u64, out: &mut [u8]) -> Result<(), Error> {
    // SAFETY: a kernel does the reading, so a bad address cannot harm the host.
    unsafe { Kernels::load()?.read(from, out) }
}
