//! Where a heap's memory comes from. Each backing has a file, whose `reserve` makes a `Store`.

pub(super) mod borrowed;
pub(super) mod buffer;
pub(super) mod cuda_heap;
pub(super) mod growing;
mod kernels;
pub(super) mod sanitized;

use std::sync::Arc;

use growing::Grower;
use warpheap_device::internal::Geometry;

use super::driver::{self, DeviceBuffer, status};
use crate::Error;

/// Where a heap's memory comes from. [`HeapBuilder::build_in`](crate::HeapBuilder::build_in) takes
/// the caller's own instead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backing {
    /// CUDA's in-kernel heap, sized through `cudaLimitMallocHeapSize` and then taken over.
    #[default]
    CudaHeap,
    /// A `cuMemAlloc` buffer, which the driver's limit does not bound and `cuMemcpy` can read.
    Buffer,
    /// Memory that is mapped as kernels need it, with the heap's size as its ceiling. `cuMemcpy`
    /// can read it. See [`Heap::growing`](crate::Heap::growing).
    Growing,
}

/// Owns a heap's pages and metadata. It is used and dropped with its context current.
pub(super) trait Memory: Send {
    /// `None` for the caller's own memory.
    fn backing(&self) -> Option<Backing>;

    /// # Safety
    /// The bytes lie in this memory's pages.
    unsafe fn read(&self, from: u64, out: &mut [u8]) -> Result<(), Error> {
        driver::download(from, out)
    }

    /// `None` if it is all there from the start.
    fn grower(&self) -> Option<&Arc<Grower>> {
        None
    }

    /// Like dropping it, but tells of a failure.
    fn release(self: Box<Self>) -> Result<(), Error>;

    /// Leaves it to go with a context that is dead or gone.
    fn abandon(self: Box<Self>) {
        std::mem::forget(self);
    }
}

/// What a backing is asked for.
pub(super) struct Request {
    pub geometry: Geometry,
    /// The heap's size, metadata included.
    pub bytes: u64,
    pub left_to_cuda: u64,
    /// What a growing heap maps before any kernel asks.
    pub mapped_ahead: u64,
    pub device: u32,
}

impl Request {
    /// Allocates all or part of the heap.
    fn allocate(&self, bytes: u64) -> Result<DeviceBuffer, Error> {
        match driver::unless(&[status::OUT_OF_MEMORY], DeviceBuffer::new(bytes as usize))? {
            Some(buffer) => Ok(buffer),
            None => Err(self.device_full(self.bytes)?),
        }
    }

    fn device_full(&self, requested: u64) -> Result<Error, Error> {
        Ok(Error::DeviceFull {
            requested,
            available: driver::free_memory()?,
            device: self.device,
        })
    }
}
