//! What makes this crate a PTX module of its own under plain rustc.

use super::{GpuThread, clock};
use crate::{Job, bodies};

macro_rules! entry {
    ($name:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "ptx-kernel" fn $name(job: Job) {
            // SAFETY: the launch keeps the body's contract.
            unsafe { bodies::$name(GpuThread, &job) }
        }
    };
}

#[cfg(not(any(feature = "stress-only", feature = "without-vec")))]
crate::for_each_kernel!(entry);

#[cfg(feature = "stress-only")]
mod stress {
    use super::{GpuThread, Job, bodies};

    entry!(fill_slots);
    entry!(empty_slots);
    entry!(churn);
    entry!(grow);
    entry!(exchange);
}

#[cfg(feature = "without-vec")]
mod timed {
    use super::{GpuThread, Job, bodies};

    entry!(empty_slots);
    entry!(allocate_only);
    entry!(allocate_missing);
    entry!(stamp_only);
    entry!(check_only);
    entry!(free_only);
    entry!(churn_only);
    entry!(make_missing);
    entry!(keep_some);
    entry!(ragged);
    entry!(crowd);
}

#[cfg(feature = "on-warpheap")]
warpheap_device::install!(panic_handler);

#[cfg(all(
    feature = "on-warpheap",
    not(any(feature = "stress-only", feature = "without-vec"))
))]
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn script(job: Job) {
    use warpheap_device::internal::Gpu;
    // SAFETY: the launch keeps the body's contract.
    unsafe { crate::script::script(Gpu, crate::Machine::index(GpuThread), &job) }
}

#[cfg(not(feature = "on-warpheap"))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: it ends the launch.
    unsafe { core::arch::asm!("trap;", options(noreturn)) }
}

/// Keeps a stream busy while a timed launch is queued behind it, so that no host latency is timed.
#[unsafe(no_mangle)]
extern "ptx-kernel" fn hold(cycles: u64) {
    let start = clock();
    while clock().wrapping_sub(start) < cycles {}
}
