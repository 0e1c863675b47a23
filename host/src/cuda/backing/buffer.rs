//! One `cuMemAlloc`.

use super::{Backing, Memory, Request};
use crate::Error;
use crate::cuda::driver::DeviceBuffer;
use crate::cuda::limits;
use crate::cuda::store::Store;

pub(in crate::cuda) fn reserve(request: &Request) -> Result<Store, Error> {
    limits::grow_cuda_heap(request.left_to_cuda)?;
    let buffer = request.allocate(request.bytes)?;
    Ok(Store::contiguous(request, buffer.address(), buffer))
}

impl Memory for DeviceBuffer {
    fn backing(&self) -> Option<Backing> {
        Some(Backing::Buffer)
    }

    fn release(self: Box<Self>) -> Result<(), Error> {
        self.free()
    }
}
