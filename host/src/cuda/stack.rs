//! Room on the stack for the allocator's slow paths.
//!
//! The driver enlarges the stack for each launch, but for a kernel that may recurse it knows only
//! the kernel's own frame. `warpheap-build` lists the kernels of such a module.

use super::driver::{self, Limit, Symbols};
use super::limits;
use crate::Error;

/// The deepest, under `realloc`, takes about 1.5 KiB on `sm_90`. Other GPUs and caps on registers
/// need a margin.
const SLOW_PATH_BYTES: u64 = 2048;
/// `cudaLimitStackSize` in a new context.
const CUDA_DEFAULT_BYTES: u64 = 1024;

/// The address of the list's start and length.
pub(super) fn kernel_list(module: &impl Symbols) -> Result<Option<u64>, Error> {
    module.variable::<{ size_of::<[u64; 2]>() }>(c"WARPHEAP_UNSIZED_KERNELS")
}

/// Raises the stack limit, if need be, to hold the largest listed frame and a slow path.
pub(super) fn make_room(module: &impl Symbols) -> Result<(), Error> {
    // A module that was linked by other tools may have lost the list.
    let Some(list) = kernel_list(module)? else {
        return make_room_for_unknown_kernels();
    };
    let mut place = [0_u64; 2];
    driver::download(list, &mut place)?;
    if place[1] == 0 {
        return Ok(());
    }
    let mut names = vec![0_u8; place[1] as usize];
    driver::download(place[0], &mut names)?;

    let mut needed = 0;
    for name in String::from_utf8_lossy(&names).split_whitespace() {
        // SAFETY: the borrow keeps the module loaded.
        let frame = unsafe { module.kernel(name)?.frame_bytes() }?;
        needed = needed.max(frame + SLOW_PATH_BYTES);
    }
    if needed > Limit::StackSize.get()? {
        limits::set(Limit::StackSize, "stack_size", needed)?;
    }
    Ok(())
}

/// Adds a slow path to CUDA's default stack. The kernels may not need it, so a device with no
/// memory for that is no error.
pub(super) fn make_room_for_unknown_kernels() -> Result<(), Error> {
    let needed = CUDA_DEFAULT_BYTES + SLOW_PATH_BYTES;
    if needed > Limit::StackSize.get()? {
        limits::try_set(Limit::StackSize, needed)?;
    }
    Ok(())
}
