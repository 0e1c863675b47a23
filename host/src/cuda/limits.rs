//! The driver's limits, which it changes silently and so are always read back.

use super::driver::{Limit, status, unless};
use crate::Error;

/// The limits of a heap's context, as the driver reports them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// `cudaLimitMallocHeapSize`.
    pub cuda_heap_bytes: u64,
    /// `cudaLimitStackSize`, for each thread.
    pub stack_bytes: u64,
    /// `cudaLimitDevRuntimePendingLaunchCount`.
    pub pending_launches: u64,
}

impl Limits {
    pub(super) fn read() -> Result<Self, Error> {
        Ok(Self {
            cuda_heap_bytes: Limit::MallocHeapSize.get()?,
            stack_bytes: Limit::StackSize.get()?,
            pending_launches: Limit::PendingLaunchCount.get()?,
        })
    }
}

/// Returns false if the driver turns the value down.
pub(super) fn try_set(limit: Limit, value: u64) -> Result<bool, Error> {
    let refusals = [status::INVALID_VALUE, status::OUT_OF_MEMORY];
    Ok(unless(&refusals, limit.set(value))?.is_some())
}

/// Sets the limit behind the builder's method `setting`. The driver may round it up.
pub(super) fn set(limit: Limit, setting: &'static str, requested: u64) -> Result<(), Error> {
    let accepted = try_set(limit, requested)?;
    let current = limit.get()?;
    if accepted && current >= requested {
        return Ok(());
    }
    Err(Error::LimitRefused {
        setting,
        requested,
        current,
    })
}

/// The bytes that CUDA's heap must still find if it is to hold `needed`.
pub(super) fn cuda_heap_demand(needed: u64) -> Result<u64, Error> {
    let is_large_enough = Limit::MallocHeapSize.get()? >= needed;
    Ok(if is_large_enough { 0 } else { needed })
}

/// Makes CUDA's heap hold at least `needed` bytes, or leaves it as it was.
pub(super) fn grow_cuda_heap(needed: u64) -> Result<(), Error> {
    let limit = Limit::MallocHeapSize;
    let current = limit.get()?;
    if current >= needed {
        return Ok(());
    }
    unless(&[status::INVALID_VALUE], limit.set(needed))?
        .ok_or(Error::LimitLocked { needed, current })?;
    let granted = limit.get()?;
    if granted >= needed {
        return Ok(());
    }
    limit.set(current)?;
    Err(Error::LimitClamped { needed, granted })
}
