//! Turns what a program asks for, and what its environment and its build call for, into a heap.

use warpheap_host::{Backing, DeviceAddress, Error, Heap, Options};

use super::{device_code, parts, settings};
use crate::driver;
use crate::status::{Failure, say};

/// `cudaLimitMallocHeapSize` in a new context.
const CUDA_DEFAULT_HEAP_BYTES: u64 = 8 << 20;
const AUTOMATIC_BYTES: u64 = 4 << 30;

/// The fields of `warpheap_config`.
pub struct Plan {
    bytes: u64,
    pub backing: Option<Backing>,
    memory: Option<DeviceAddress>,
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
            options: Options::empty(),
            left_to_cuda: 0,
            stack_bytes: 0,
            pending_launches: 0,
        }
    }

    /// For a program that asks for nothing. CUDA's heap stays as that program has set it, which
    /// costs nothing until a kernel uses it.
    pub fn automatic() -> Result<Self, Failure> {
        Ok(Self {
            backing: Some(Backing::Buffer),
            // As it is, so that attaching does not raise it.
            stack_bytes: driver::stack_bytes() as u64,
            ..Self::of_size(settings::get()?.bytes.unwrap_or(AUTOMATIC_BYTES))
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
        if parts::any_is(parts::SANITIZED) {
            say("this build is for compute-sanitizer");
            (self.left_to_cuda, self.bytes, self.backing) =
                (1 << 30, 16 << 20, Some(Backing::Buffer));
        }
        if self.takes_all_of_cudas_heap()
            && let Some(warning) = device_code::warning()
        {
            say(&warning);
            // The size may have been meant for that code. CUDA takes none of it until that runs.
            self.backing.get_or_insert(Backing::Buffer);
            return Ok((self.build_leaving(device, self.bytes))
                .or_else(|_| self.build_leaving(device, CUDA_DEFAULT_HEAP_BYTES))?);
        }
        Ok(self.build_leaving(device, self.left_to_cuda)?)
    }

    fn takes_all_of_cudas_heap(&self) -> bool {
        let may_take_over = matches!(self.backing, None | Some(Backing::CudaHeap));
        may_take_over && self.memory.is_none() && self.left_to_cuda == 0
    }

    fn build_leaving(&self, device: u32, left_to_cuda: u64) -> Result<Heap, Error> {
        let mut builder = Heap::builder(self.bytes)
            .device(device)
            .options(self.options)
            .leave_to_cuda(left_to_cuda);
        if let Some(backing) = self.backing {
            builder = builder.backing(backing);
        }
        if self.stack_bytes != 0 {
            builder = builder.stack_size(self.stack_bytes);
        }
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
