//! The host functions of `warpheap.cuh`, which documents them.
//!
//! The caller of each promises that a pointer is null or points to what the header says.

pub mod heap;
pub mod modules;
pub mod python;
pub mod records;
pub mod rows;
pub mod snapshots;
pub mod transfers;

use crate::status::Failure;

/// Stores a result. The place need not hold a value yet.
unsafe fn answer<T>(
    place: *mut T,
    name: &str,
    make: impl FnOnce() -> Result<T, Failure>,
) -> Result<(), Failure> {
    if place.is_null() {
        return Err(Failure::null(name));
    }
    let value = make()?;
    // SAFETY: the caller's promise.
    unsafe { place.write(value) };
    Ok(())
}

/// # Safety
/// `start` is null, or points to `count` elements that outlive the result.
unsafe fn array<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T], Failure> {
    if count == 0 {
        return Ok(&[]);
    }
    if start.is_null() {
        return Err(Failure::null(name));
    }
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(Failure::argument(format!(
            "{name} cannot have {count} elements"
        )));
    }
    // SAFETY: the caller's contract.
    Ok(unsafe { std::slice::from_raw_parts(start, count) })
}
