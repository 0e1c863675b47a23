//! Launches the kernels that reach CUDA's own heap, whose source is in `host/kernels`.

use std::ptr;

use crate::Error;
use crate::cuda::driver::{self, DeviceBuffer, Module, Stream, Symbols};
use crate::takeover::Source;

const PTX: &str = include_str!("../../../ptx/takeover.ptx");
const COPY_BLOCK_THREADS: u32 = 256;
const COPY_BLOCKS: u32 = 256;
/// Bounds the device memory that a read needs beside the heap.
const STAGING_BYTES: usize = 8 << 20;

/// A module in which `malloc` is still CUDA's.
pub(super) struct Kernels {
    module: Module,
    stream: Stream,
    answer: DeviceBuffer,
}

impl Kernels {
    pub fn load() -> Result<Self, Error> {
        Ok(Self {
            module: Module::load(PTX)?,
            stream: Stream::blocking()?,
            answer: DeviceBuffer::new(size_of::<u64>())?,
        })
    }

    /// Runs a kernel to its end. Each takes three words.
    ///
    /// # Safety
    /// The arguments meet the kernel's own conditions.
    unsafe fn run(&self, name: &str, shape: (u32, u32), words: [u64; 3]) -> Result<(), Error> {
        let (kernel, stream) = (self.module.handle().kernel(name)?, self.stream.handle());
        let arguments = words.each_ref().map(|word| ptr::from_ref(word).cast());
        // SAFETY: the caller vouches for the arguments.
        unsafe { kernel.launch(stream, shape, &arguments) }?;
        stream.synchronize()
    }

    /// Copies from memory that `cuMemcpy` refuses.
    ///
    /// # Safety
    /// Kernels can read `out.len()` bytes at `from`.
    pub unsafe fn read(&self, from: u64, out: &mut [u8]) -> Result<(), Error> {
        // The driver refuses a buffer of no bytes.
        let staging = DeviceBuffer::new(out.len().clamp(1, STAGING_BYTES))?;
        let to = staging.address();
        for (from, out) in (from..)
            .step_by(STAGING_BYTES)
            .zip(out.chunks_mut(STAGING_BYTES))
        {
            let shape = (COPY_BLOCKS, COPY_BLOCK_THREADS);
            // SAFETY: the staging buffer holds a chunk, and the caller vouches for the source.
            unsafe { self.run("warpheap_copy", shape, [to, from, out.len() as u64]) }?;
            driver::download(to, out)?;
        }
        Ok(())
    }
}

impl Source for Kernels {
    fn malloc(&self, bytes: u64) -> Result<Option<u64>, Error> {
        let answer = self.answer.address();
        // SAFETY: `answer` holds the one word that the kernel writes.
        unsafe { self.run("warpheap_cuda_malloc", (1, 1), [answer, bytes, 0]) }?;
        let mut address = [0_u64];
        driver::download(answer, &mut address)?;
        Ok((address[0] != 0).then_some(address[0]))
    }

    fn free(&self, address: u64) -> Result<(), Error> {
        // SAFETY: `Pieces` frees only what `malloc` gave it, and once.
        unsafe { self.run("warpheap_cuda_free", (1, 1), [address, 0, 0]) }
    }
}
