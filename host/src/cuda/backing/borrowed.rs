//! Memory that the caller lends.

use super::{Backing, Memory, Request};
use crate::Error;
use crate::cuda::store::Store;
use crate::cuda::{driver, limits};

struct Borrowed;

/// # Safety
/// The request's bytes, from `start`, are the store's alone for as long as it lives.
pub(in crate::cuda) unsafe fn reserve(request: &Request, start: u64) -> Result<Store, Error> {
    limits::grow_cuda_heap(request.left_to_cuda)?;
    // The driver names an address that is not device memory, before anything is written.
    driver::download(start, &mut [0u8])?;
    driver::download(start + request.bytes - 1, &mut [0u8])?;
    Ok(Store::contiguous(request, start, Borrowed))
}

impl Memory for Borrowed {
    fn backing(&self) -> Option<Backing> {
        None
    }

    fn release(self: Box<Self>) -> Result<(), Error> {
        Ok(())
    }
}
