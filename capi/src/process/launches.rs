//! What happens around each launch and each reset that the hooks of `glue/` see.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};

use super::parts::Part;
use super::{heaps, settings, watch};
use crate::driver::{self, Handle};
use crate::status::{Failure, is_inside, say, unasked};

/// Counts the times that a part or a heap has come or gone.
static CHANGES: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The context, and the count of changes, with which this thread last found nothing to do.
    static READY: Cell<Option<(u64, u64)>> = const { Cell::new(None) };
}

/// Makes each thread's next launch check its heap and parts.
pub fn look_again() {
    CHANGES.fetch_add(1, Ordering::Release);
}

/// Gives the current device its heap, and attaches every part. `launcher` may be null.
///
/// A launch goes ahead whatever happens here, since it may not allocate. If it does and has no
/// heap, it stops at an assertion. Returns whether `after_launch` is wanted.
pub fn before_launch(launcher: *const Part, stream: Handle) -> bool {
    if is_inside() {
        return false;
    }
    let changes = CHANGES.load(Ordering::Acquire);
    let now = driver::context_id().map(|context| (context, changes));
    if now.is_none() || READY.get() != now {
        unasked(|| {
            READY.set(if prepare(launcher, stream)? {
                now
            } else {
                None
            });
            Ok(())
        });
    }
    settings::get().is_ok_and(|settings| settings.records())
}

/// Returns whether nothing is left to do.
fn prepare(launcher: *const Part, stream: Handle) -> Result<bool, Failure> {
    // The launch itself will say what is wrong with the driver.
    let Ok(device) = driver::current_device() else {
        return Ok(false);
    };
    let mut slot = heaps::slot(device);
    let is_ready = match slot.has_heap() {
        true => slot.unattached().iter().all(|member| !member.fits()),
        false => !heaps::wants_automatic(),
    };
    // The work waits for the device, which would ruin the capture. The graph's launch does it.
    if !is_ready && driver::is_capturing(stream) {
        return Ok(false);
    }
    if !is_ready && !slot.has_heap() {
        slot.install_automatic()?;
    }
    let mut is_done = true;
    for (member, failure) in slot.attach_members() {
        // Another part may be halfway through being loaded, or have no code for this GPU.
        if !member.fits() || launcher.is_null() || member.address == launcher.addr() {
            say(&failure.message);
        }
        is_done &= !member.fits();
    }
    Ok(is_done)
}

/// # Safety
/// `kernel` is a `CUfunction` or `CUkernel`, or null for a graph. `stream` is where it was launched.
pub unsafe fn after_launch(kernel: Handle, stream: Handle) {
    if driver::is_capturing(stream) {
        return;
    }
    unasked(|| {
        // SAFETY: the caller's contract.
        unsafe {
            let label = driver::kernel_name(kernel).unwrap_or_else(|| "a graph".into());
            watch::record(driver::current_device()?, label, stream)
        }
    });
}

/// A negative `device` is the current one.
pub fn before_reset(device: c_int) {
    unasked(|| {
        if let Ok(device) = u32::try_from(device).or_else(|_| driver::current_device()) {
            watch::end(device);
        }
        Ok(())
    });
}

pub fn after_reset() {
    unasked(|| {
        heaps::drop_destroyed();
        Ok(())
    });
}
