//! The choices that make a heap.

use warpheap_device::Options;
use warpheap_device::internal::IS_SANITIZED;

use super::backing::{Backing, Request, borrowed, buffer, cuda_heap, growing, sanitized};
use super::driver::Limit;
use super::guard::DeviceGuard;
use super::heap::Heap;
use super::limits;
use super::store::Store;
use crate::{DeviceAddress, Error, MAX_HEAP_BYTES, internal, report};

/// Describes a heap. See [`Heap::builder`].
#[derive(Clone, Debug)]
#[must_use = "no heap exists until `build` is called"]
pub struct HeapBuilder {
    bytes: u64,
    device: Option<u32>,
    backing: Option<Backing>,
    left_to_cuda: u64,
    mapped_ahead: u64,
    options: Options,
    stack_bytes: Option<u64>,
    pending_launches: Option<u64>,
    is_sanitized: bool,
}

impl HeapBuilder {
    pub(super) fn new(bytes: u64) -> Self {
        Self {
            bytes,
            device: None,
            backing: None,
            left_to_cuda: 0,
            mapped_ahead: 0,
            options: Options::empty(),
            stack_bytes: None,
            pending_launches: None,
            is_sanitized: IS_SANITIZED,
        }
    }

    /// The device's ordinal. The default is the current context's device, or else 0.
    pub fn device(mut self, ordinal: u32) -> Self {
        self.device = Some(ordinal);
        self
    }

    /// Where the memory must come from. The default is CUDA's heap, or a buffer if that is locked
    /// at a smaller size, capped or in use. [`Heap::backing`] says which it was.
    pub fn backing(mut self, backing: Backing) -> Self {
        self.backing = Some(backing);
        self
    }

    /// The most device memory that the heap may take, its metadata included. For a heap of a fixed
    /// size, that is its size.
    pub fn ceiling(mut self, bytes: u64) -> Self {
        self.bytes = bytes;
        self
    }

    /// Keeps this much for CUDA's own in-kernel `malloc`, on top of the heap's size.
    pub fn leave_to_cuda(mut self, bytes: u64) -> Self {
        self.left_to_cuda = bytes;
        self
    }

    /// How the allocator behaves.
    pub fn options(mut self, options: Options) -> Self {
        self.options = options;
        self
    }

    /// Sets `cudaLimitStackSize`, the stack of each thread.
    pub fn stack_size(mut self, bytes: u64) -> Self {
        self.stack_bytes = Some(bytes);
        self
    }

    /// Sets `cudaLimitDevRuntimePendingLaunchCount`, the child launches that may wait at once.
    pub fn pending_launches(mut self, count: u64) -> Self {
        self.pending_launches = Some(count);
        self
    }

    /// A growing heap starts with this much more, if the device has it.
    #[doc(hidden)]
    pub fn map_ahead(mut self, bytes: u64) -> Self {
        self.mapped_ahead = bytes;
        self
    }

    /// Whether kernels were built for `compute-sanitizer`. In Rust, the host's build knows.
    #[doc(hidden)]
    pub fn sanitized(mut self, is_sanitized: bool) -> Self {
        self.is_sanitized = is_sanitized;
        self
    }

    /// Makes an empty heap in the device's primary context.
    ///
    /// If no context is current on this thread, that one becomes current and stays so.
    pub fn build(self) -> Result<Heap, Error> {
        let grows = self.backing == Some(Backing::Growing);
        self.build_with(grows, |request, guard| match self.backing {
            Some(Backing::Growing) => growing::reserve(request, &guard.context),
            Some(Backing::CudaHeap) => cuda_heap::reserve(request),
            Some(Backing::Buffer) => buffer::reserve(request),
            None => match cuda_heap::reserve(request) {
                Err(error) if cuda_heap::is_unavailable(&error) => buffer::reserve(request),
                result => result,
            },
        })
    }

    /// Like [`build`](Self::build), but in the caller's device memory, at any alignment.
    ///
    /// # Safety
    /// The heap's size in bytes, from `start`, stays allocated and is used for nothing else until
    /// the heap is dropped.
    pub unsafe fn build_in(self, start: DeviceAddress) -> Result<Heap, Error> {
        self.build_with(false, |request, guard| {
            guard.require_own(start.get())?;
            // SAFETY: the caller lends the memory.
            unsafe { borrowed::reserve(request, start.get()) }
        })
    }

    fn build_with(
        &self,
        grows: bool,
        reserve: impl FnOnce(&Request, &DeviceGuard) -> Result<Store, Error>,
    ) -> Result<Heap, Error> {
        if self.is_sanitized {
            let wanted = self.bytes.saturating_add(self.left_to_cuda);
            let own = self.clone().sanitized(false).backing(Backing::Buffer);
            let own = own.ceiling(sanitized::OWN_BYTES);
            let mut heap = own.leave_to_cuda(sanitized::begin(wanted)).build()?;
            heap.is_sanitized = true;
            return Ok(heap);
        }
        let mut bytes = if grows {
            self.bytes.min(MAX_HEAP_BYTES)
        } else {
            self.bytes
        };
        // A bad size is told before a missing driver.
        internal::geometry(bytes)?;
        let guard = DeviceGuard::claim(self.device)?;
        let mut limit = report::Limit::Size;
        if grows {
            let _entered = guard.enter()?;
            (bytes, limit) = growing::ceiling(guard.ordinal, bytes)?;
        }
        let request = Request {
            geometry: internal::geometry(bytes)?,
            bytes,
            left_to_cuda: self.left_to_cuda,
            mapped_ahead: self.mapped_ahead,
            device: guard.ordinal,
        };
        let mut heap = Heap::new(guard, bytes, limit, self.options, |guard| {
            // These reserve device memory, so they go before the heap takes the rest, and before
            // any kernel runs.
            if let Some(bytes) = self.stack_bytes {
                limits::set(Limit::StackSize, "stack size", bytes)?;
            }
            if let Some(count) = self.pending_launches {
                limits::set(Limit::PendingLaunchCount, "pending launch count", count)?;
            }
            reserve(&request, guard)
        })?;
        heap.has_chosen_stack = self.stack_bytes.is_some();
        Ok(heap)
    }
}
