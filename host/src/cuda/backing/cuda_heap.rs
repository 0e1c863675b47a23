//! CUDA's own in-kernel heap, taken over.

use super::kernels::Kernels;
use super::{Backing, Memory, Request};
use crate::Error;
use crate::cuda::driver::{self, DeviceBuffer};
use crate::cuda::limits;
use crate::cuda::store::Store;
use crate::placement::Placement;
use crate::takeover::Pieces;

/// A takeover that gets less than this share has met someone else's blocks.
const LEAST_PERCENT_TAKEN: u64 = 95;

struct CudaHeap {
    pages: Pieces<Kernels>,
    /// A buffer of its own, since the host cannot copy from CUDA's heap.
    metadata: DeviceBuffer,
}

pub(in crate::cuda) fn reserve(request: &Request) -> Result<Store, Error> {
    let (geometry, bytes, left_to_cuda) = (request.geometry, request.bytes, request.left_to_cuda);
    let needed = bytes - geometry.metadata_bytes();
    let limit = needed.saturating_add(left_to_cuda);
    let demand = limits::cuda_heap_demand(limit)?.saturating_add(geometry.metadata_bytes());
    if demand > driver::free_memory()? {
        return Err(request.device_full(bytes.saturating_add(left_to_cuda))?);
    }
    limits::grow_cuda_heap(limit)?;

    let (wanted, page_bytes) = (u64::from(geometry.pages()), geometry.page_bytes());
    let pages = Pieces::take(Kernels::load()?, wanted, page_bytes, left_to_cuda)?;
    let placement = Placement::across(geometry, bytes, pages.taken());
    let owned = placement.as_ref().map_or(0, |p| u64::from(p.owned_pages()));
    let placement = placement
        .filter(|_| 100 * owned >= LEAST_PERCENT_TAKEN * wanted)
        .ok_or(Error::CudaHeapInUse {
            needed,
            obtained: owned * page_bytes,
        })?;
    let metadata = request.allocate(placement.geometry.metadata_bytes())?;
    Ok(Store {
        placement,
        metadata: metadata.address(),
        memory: Box::new(CudaHeap { pages, metadata }),
    })
}

/// Whether `reserve` failed for a reason that a buffer does not have.
pub(in crate::cuda) fn is_unavailable(error: &Error) -> bool {
    matches!(
        error,
        Error::LimitLocked { .. } | Error::LimitClamped { .. } | Error::CudaHeapInUse { .. }
    )
}

impl Memory for CudaHeap {
    fn backing(&self) -> Option<Backing> {
        Some(Backing::CudaHeap)
    }

    unsafe fn read(&self, from: u64, out: &mut [u8]) -> Result<(), Error> {
        // SAFETY: the caller's contract.
        unsafe { self.pages.source().read(from, out) }
    }

    fn release(mut self: Box<Self>) -> Result<(), Error> {
        self.pages.give_back()?;
        self.metadata.free()
    }
}
