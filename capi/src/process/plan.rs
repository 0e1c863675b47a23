//! Turns what a program asks for, and what its environment and its build call for, into a heap.

use warpheap_host::{Backing, DeviceAddress, Error, Heap, Options};

use super::parts::{self, SANITIZED};
use super::{device_code, settings};
use crate::driver;
use crate::status::{Failure, say};

/// `cudaLimitMallocHeapSize` in a new context.
const CUDA_DEFAULT_HEAP_BYTES: u64 = 8 << 20;

/// The fields of `warpheap_config`, and what an automatic heap adds.
pub struct Plan {
    bytes: u64,
    pub backing: Option<Backing>,
    memory: Option<DeviceAddress>,
    mapped_ahead: u64,
    pub options: Options,
    pub left_to_cuda: u64,
    pub stack_bytes: u64,
    pub pending_launches: u64,
}

impl Plan {
    pub fn of_size(bytes: u64) -> Self {
        Self {
            bytes,
            backing: None,
            memory: None,
            mapped_ahead: 0,
            options: Options::empty(),
            left_to_cuda: 0,
            stack_bytes: 0,
            pending_launches: 0,
        }
    }

    /// For a program that asks for nothing. CUDA's heap stays as that program has set it, which
    /// costs nothing until a kernel uses it.
    pub fn automatic() -> Result<Self, Failure> {
        let (bytes, backing) = match settings::get()?.bytes {
            Some(bytes) => (bytes, Backing::Buffer),
            None => (0, Backing::Growing),
        };
        // A program that raised the limit counts on that memory, whatever else it allocates later.
        // If some of its code is still on CUDA's heap, the memory is for that.
        let mapped_ahead = driver::cuda_heap_bytes()
            .filter(|&bytes| bytes > CUDA_DEFAULT_HEAP_BYTES && device_code::warning().is_none());
        Ok(Self {
            backing: Some(backing),
            mapped_ahead: mapped_ahead.unwrap_or(0),
            ..Self::of_size(bytes)
        })
    }

    /// # Safety
    /// As for `HeapBuilder::build_in`.
    pub unsafe fn inside(self, memory: DeviceAddress) -> Self {
        let memory = Some(memory);
        Self { memory, ..self }
    }

    pub fn build(mut self, device: u32) -> Result<Heap, Failure> {
        self.options |= settings::get()?.options();
        parts::require_no_loner()?;
        if !self.takes_all_of_cudas_heap() {
            return Ok(self.build_leaving(device, self.left_to_cuda)?);
        }
        if let Some(warning) = device_code::warning() {
            say(&warning);
            // The size may have been meant for that code. CUDA takes none of it until that runs.
            self.backing.get_or_insert(Backing::Buffer);
            return Ok((self.build_leaving(device, self.bytes))
                .or_else(|_| self.build_leaving(device, CUDA_DEFAULT_HEAP_BYTES))?);
        }
        // Code that is loaded later keeps what it would have had without warpheap.
        let spared = self.backing.map_or(CUDA_DEFAULT_HEAP_BYTES, |_| 0);
        Ok(self.build_leaving(device, spared)?)
    }

    fn takes_all_of_cudas_heap(&self) -> bool {
        let may_take_over = matches!(self.backing, None | Some(Backing::CudaHeap));
        may_take_over
            && self.memory.is_none()
            && self.left_to_cuda == 0
            && !parts::any_is(SANITIZED)
    }

    fn build_leaving(&self, device: u32, left_to_cuda: u64) -> Result<Heap, Error> {
        let builder = match (self.backing, self.bytes) {
            (Some(Backing::Growing), 0) => Heap::growing(),
            (_, bytes) => Heap::builder(bytes),
        };
        let mut builder = builder
            .sanitized(parts::any_is(SANITIZED))
            .device(device)
            .options(self.options)
            .map_ahead(self.mapped_ahead)
            .leave_to_cuda(left_to_cuda);
        if let Some(backing) = self.backing {
            builder = builder.backing(backing);
        }
        builder = builder.stack_size(match self.stack_bytes {
            // As it is, or attaching would raise it for kernels that have no need.
            0 => driver::stack_bytes() as u64,
            bytes => bytes,
        });
        if self.pending_launches != 0 {
            builder = builder.pending_launches(self.pending_launches);
        }
        match self.memory {
            // SAFETY: the contract of `inside`.
            Some(memory) => unsafe { builder.build_in(memory) },
            None => builder.build(),
        }
    }
}
