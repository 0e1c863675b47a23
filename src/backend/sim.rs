//! The kernels on the simulator.

use std::alloc::Layout;
use std::cell::Cell;
use std::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator};
use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use warpheap_device::internal::{Heap, Page, Platform};
use warpheap_host::{Error, Options, Snapshot, Stats, internal as host};
use warpheap_kernels::{ALIGN, Job, Machine, WordVec, bodies, script};
use warpheap_sim::{Shape, SimHeap, Thread};

use super::{Backend, Buffer, Kernel, Launch};

/// Runs each launch at once and to its end, so streams never overlap.
pub struct Simulator {
    heap: SimHeap,
    heap_bytes: u64,
    next_seed: Cell<u64>,
}

impl Simulator {
    pub fn new(heap_bytes: u64, options: Options, seed: u64) -> Result<Self> {
        let heap = SimHeap::with_layout(host::geometry(heap_bytes)?, &[], options)
            .with_context(|| format!("mapping a heap of {}", ByteSize(heap_bytes)))?;
        Ok(Self {
            heap: heap.known_as(heap_bytes),
            heap_bytes,
            next_seed: Cell::new(seed << 20),
        })
    }

    /// Makes its size a ceiling that it grows to.
    pub fn growing(self) -> Self {
        let heap = self.heap.into_growing();
        Self { heap, ..self }
    }

    /// Pages are mapped lazily, so a workload that fills too large a heap would be killed midway.
    pub fn ensure_fits_in_memory(self) -> Result<Self> {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        let memory = system.total_memory();
        ensure!(
            self.heap_bytes <= memory,
            "a heap of {} does not fit in this machine's memory: choose from {} to {}",
            ByteSize(self.heap_bytes),
            ByteSize(warpheap_host::MIN_HEAP_BYTES),
            ByteSize(memory),
        );
        Ok(self)
    }
}

impl Backend for Simulator {
    fn name(&self) -> &'static str {
        "sim"
    }

    fn device(&self) -> Result<String> {
        Ok("simulator on the CPU".into())
    }

    fn heap_bytes(&self) -> u64 {
        self.heap_bytes
    }

    fn buffer(&self, words: usize) -> Result<Box<dyn Buffer>> {
        Ok(Box::new(vec![Cell::new(0); words]))
    }

    unsafe fn launch(&self, launch: Launch) -> Result<()> {
        let shape = Shape::new([launch.blocks(), 1, 1], launch.block);
        let seed = self.next_seed.replace(self.next_seed.get().wrapping_add(1));
        // SAFETY: the caller's contract.
        let body = |thread: Thread| unsafe {
            run_body(launch.kernel, SimThread::new(thread), &launch.job)
        };
        self.heap
            .try_launch(shape, seed, body)
            .context(launch.kernel.name())?;
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        match host::check(self.heap.geometry(), &self.heap.take_mailbox()) {
            Ok(()) | Err(Error::OutOfMemory(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn stats(&self) -> Result<Stats> {
        Ok(self.heap.snapshot().stats().clone())
    }

    fn snapshot(&self) -> Result<Snapshot> {
        Ok(self.heap.snapshot())
    }

    fn verify(&self) -> Result<()> {
        host::verify(self.heap.geometry(), &self.heap.metadata())?;
        if self.heap.descriptor().is_checked() {
            self.heap
                .try_launch(self.heap.geometry().pages(), 0, |thread| {
                    // SAFETY: there is a thread for each page, and no other launch.
                    unsafe { thread.heap().audit(Page(thread.index() as u32)) }
                })?;
            self.synchronize()?;
        }
        Ok(())
    }

    fn reset(&mut self) -> Result<()> {
        self.heap.reset();
        Ok(())
    }
}

impl Buffer for Vec<Cell<u64>> {
    fn address(&self) -> u64 {
        self.as_ptr().expose_provenance() as u64
    }

    fn read(&self) -> Result<Vec<u64>> {
        Ok(self.iter().map(Cell::get).collect())
    }

    fn write(&mut self, words: &[u64]) -> Result<()> {
        self.iter()
            .zip(words)
            .for_each(|(cell, &word)| cell.set(word));
        Ok(())
    }
}

/// # Safety
/// The job keeps the kernel's contract.
pub unsafe fn run_body<P: Platform>(kernel: Kernel, machine: SimThread<'_, P>, job: &Job) {
    // SAFETY: the caller's contract.
    unsafe {
        match kernel {
            Kernel::FillSlots => bodies::fill_slots(machine, job),
            Kernel::EmptySlots => bodies::empty_slots(machine, job),
            Kernel::AllocateOnly => bodies::allocate_only(machine, job),
            Kernel::AllocateMissing => bodies::allocate_missing(machine, job),
            Kernel::StampOnly => bodies::stamp_only(machine, job),
            Kernel::CheckOnly => bodies::check_only(machine, job),
            Kernel::FreeOnly => bodies::free_only(machine, job),
            Kernel::Churn => bodies::churn(machine, job),
            Kernel::ChurnOnly => bodies::churn_only(machine, job),
            Kernel::Grow => bodies::grow(machine, job),
            Kernel::GrowByCopying => bodies::grow_by_copying(machine, job),
            Kernel::Exchange => bodies::exchange(machine, job),
            Kernel::MakeMissing => bodies::make_missing(machine, job),
            Kernel::KeepSome => bodies::keep_some(machine, job),
            Kernel::Ragged => bodies::ragged(machine, job),
            Kernel::Crowd => bodies::crowd(machine, job),
            Kernel::Script => script::script(machine.platform, machine.index(), job),
        }
    }
}

/// A simulated thread whose heap runs on `platform`, which a test may make faulty.
#[derive(Clone, Copy)]
pub struct SimThread<'a, P> {
    pub thread: Thread<'a>,
    pub platform: P,
}

impl<'a> SimThread<'a, Thread<'a>> {
    pub fn new(thread: Thread<'a>) -> Self {
        Self {
            thread,
            platform: thread,
        }
    }
}

impl<P: Platform> SimThread<'_, P> {
    fn heap(self) -> Heap<P> {
        Heap::new(self.platform)
    }
}

impl<P: Platform> Machine for SimThread<'_, P> {
    type Vec = SimVec<Self>;

    fn index(self) -> u32 {
        self.thread.index() as u32
    }

    fn allocate(self, size: u32) -> *mut u8 {
        self.heap().allocate(size as usize, ALIGN)
    }

    unsafe fn free(self, block: *mut u8, _: u32) {
        // SAFETY: the caller's contract.
        unsafe { self.heap().free(block) }
    }

    fn vec(self) -> Self::Vec {
        SimVec(allocator_api2::vec::Vec::new_in(self))
    }

    fn wait(self, _: u32) {
        self.thread.interleave();
    }

    unsafe fn add(self, word: *mut u64, value: u64) {
        // SAFETY: the word is valid, and lanes take turns.
        unsafe { *word += value }
    }

    unsafe fn swap(self, word: *mut u64, value: u64) -> u64 {
        self.thread.interleave();
        // SAFETY: the word is valid, and lanes take turns.
        unsafe { word.replace(value) }
    }
}

fn sized(block: *mut u8, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
    Ok(NonNull::slice_from_raw_parts(
        NonNull::new(block).ok_or(AllocError)?,
        layout.size(),
    ))
}

// SAFETY: every copy of a thread reaches the same heap, whose blocks stay valid until freed.
unsafe impl<P: Platform> Allocator for SimThread<'_, P> {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        sized(self.heap().allocate(layout.size(), layout.align()), layout)
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, _: Layout) {
        // SAFETY: the caller's contract.
        unsafe { self.heap().free(block.as_ptr()) }
    }

    unsafe fn grow(
        &self,
        block: NonNull<u8>,
        _: Layout,
        new: Layout,
    ) -> Result<NonNull<[u8]>, AllocError> {
        // SAFETY: the caller's contract.
        sized(
            unsafe {
                self.heap()
                    .reallocate(block.as_ptr(), new.size(), new.align())
            },
            new,
        )
    }
}

/// The standard `Vec`'s code on a simulated heap, which cannot be the process's global allocator.
pub struct SimVec<A: Allocator>(allocator_api2::vec::Vec<u32, A>);

impl<A: Allocator> std::ops::Deref for SimVec<A> {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.0
    }
}

impl<A: Allocator> WordVec for SimVec<A> {
    fn capacity(&self) -> usize {
        self.0.capacity()
    }

    fn try_push(&mut self, word: u32) -> bool {
        self.0.try_reserve(1).map(|()| self.0.push(word)).is_ok()
    }
}
