//! A heap's device memory, on each backing.

use std::rc::Rc;

use cust::error::CudaError;
use cust::memory::{DeviceBuffer, mem_get_info};
use warpheap_device::internal::{Geometry, Page, Slot, Word, format};

use super::context::{Tenancy, wait_for_device};
use super::driver::{self, During};
use super::kernels::Kernels;
use super::limits;
use crate::placement::Placement;
use crate::takeover::Pieces;
use crate::{DeviceAddress, Error};

const WORD_BYTES: u64 = 8;
/// A takeover that gets less than this share has met someone else's blocks.
const LEAST_PERCENT_TAKEN: u64 = 95;

/// Pages and metadata. It must be used and dropped with its context current.
pub(super) struct Store {
    pub placement: Placement,
    pub metadata: u64,
    buffer: Option<DeviceBuffer<u8>>,
    takeover: Option<(Pieces<Rc<Kernels>>, Rc<Kernels>)>,
}

impl Store {
    /// The metadata gets a buffer of its own, since the host cannot copy from CUDA's heap.
    pub fn in_cuda_heap(
        geometry: Geometry,
        bytes: u64,
        left_to_cuda: u64,
        tenancy: &Tenancy,
    ) -> Result<Self, Error> {
        let needed = bytes - geometry.metadata_bytes();
        let limit = needed.saturating_add(left_to_cuda);
        let demand = limits::cuda_heap_demand(limit)?.saturating_add(geometry.metadata_bytes());
        if demand > free_memory()? {
            return Err(device_full(bytes.saturating_add(left_to_cuda), tenancy)?);
        }
        limits::grow_cuda_heap(limit)?;

        let kernels = Rc::new(Kernels::load()?);
        let (pages, page_bytes) = (u64::from(geometry.pages()), geometry.page_bytes());
        let pieces = Pieces::take(Rc::clone(&kernels), pages, page_bytes, left_to_cuda)?;
        let placement = Placement::across(geometry, bytes, pieces.taken());
        let owned = placement.as_ref().map_or(0, |p| u64::from(p.owned_pages()));
        let placement = placement
            .filter(|_| 100 * owned >= LEAST_PERCENT_TAKEN * pages)
            .ok_or(Error::CudaHeapInUse {
                needed,
                obtained: owned * page_bytes,
            })?;
        let buffer = allocate(placement.geometry.metadata_bytes(), bytes, tenancy)?;
        Ok(Self {
            placement,
            metadata: buffer.as_device_ptr().as_raw(),
            buffer: Some(buffer),
            takeover: Some((pieces, kernels)),
        })
    }

    pub fn in_buffer(geometry: Geometry, bytes: u64, tenancy: &Tenancy) -> Result<Self, Error> {
        let buffer = allocate(bytes, bytes, tenancy)?;
        // SAFETY: the store keeps the buffer, and lends it to no one.
        let store = unsafe { Self::in_memory(geometry, buffer.as_device_ptr().as_raw(), bytes) }?;
        Ok(Self {
            buffer: Some(buffer),
            ..store
        })
    }

    /// # Safety
    /// The memory is the store's alone for as long as it lives.
    pub unsafe fn in_memory(geometry: Geometry, start: u64, bytes: u64) -> Result<Self, Error> {
        // The driver names an address that is not device memory, before anything is written.
        driver::download(start, &mut [0u8])?;
        driver::download(start + bytes - 1, &mut [0u8])?;
        let (metadata, placement) = Placement::inside(geometry, start..start + bytes)
            .expect("alignment costs less than the smallest heap");
        Ok(Self {
            placement,
            metadata,
            buffer: None,
            takeover: None,
        })
    }

    /// Makes the heap empty. No kernel may be using it.
    pub fn format(&self) -> Result<(), Error> {
        let geometry = self.placement.geometry;
        let mut prefix = vec![0; geometry.prefix_words()];
        format(geometry, &self.placement.holes, &mut prefix);
        // What the first calls use is written last, so that it is still in the cache.
        let bytes = geometry.metadata_bytes();
        let busy =
            WORD_BYTES * u64::from(geometry.live_bits(Page(geometry.pages() / 32), Slot(0)).0);
        // SAFETY: the metadata is this store's. Writing all of it also maps it for the first kernel.
        unsafe {
            driver::zero(self.metadata + busy, (bytes - busy) as usize)?;
            driver::zero(self.metadata, busy as usize)?;
            driver::upload(self.metadata, prefix.as_slice())?;
        }
        // Either call may return early, and a non-blocking stream would not wait for them.
        wait_for_device()
    }

    fn address_of(&self, word: Word) -> u64 {
        self.metadata + WORD_BYTES * u64::from(word.0)
    }

    /// Lets kernels send the next report of one kind.
    pub fn open_latch(&self, latch: Word) -> Result<(), Error> {
        // SAFETY: the word is this store's, and is there for the host to clear.
        unsafe { driver::zero(self.address_of(latch), WORD_BYTES as usize) }
    }

    pub fn copy_of_metadata(&self) -> Result<Vec<u64>, Error> {
        let mut words = vec![0; (self.placement.geometry.metadata_bytes() / WORD_BYTES) as usize];
        driver::download(self.metadata, &mut words)?;
        Ok(words)
    }

    /// # Safety
    /// The bytes lie in a block of this store.
    pub unsafe fn read(&self, address: DeviceAddress, out: &mut [u8]) -> Result<(), Error> {
        match &self.takeover {
            // SAFETY: the caller's contract.
            Some((_, kernels)) => unsafe { kernels.read(address.get(), out) },
            None => driver::download(address.get(), out),
        }
    }

    /// Like dropping it, but tells of a failure.
    pub fn release(self) -> Result<(), Error> {
        if let Some((mut pieces, _)) = self.takeover {
            pieces.give_back()?;
        }
        let freed = self.buffer.map_or(Ok(()), DeviceBuffer::drop);
        freed.map_err(|(status, _)| status).during("cuMemFree")
    }
}

fn allocate(bytes: u64, heap_bytes: u64, tenancy: &Tenancy) -> Result<DeviceBuffer<u8>, Error> {
    // SAFETY: the buffer is never read as a value, only by address.
    match unsafe { DeviceBuffer::uninitialized(bytes as usize) } {
        Err(CudaError::OutOfMemory) => Err(device_full(heap_bytes, tenancy)?),
        result => result.during("cuMemAlloc"),
    }
}

fn free_memory() -> Result<u64, Error> {
    let (free, _total) = mem_get_info().during("cuMemGetInfo")?;
    Ok(free as u64)
}

fn device_full(requested: u64, tenancy: &Tenancy) -> Result<Error, Error> {
    Ok(Error::DeviceFull {
        requested,
        available: free_memory()?,
        device: tenancy.ordinal(),
    })
}
