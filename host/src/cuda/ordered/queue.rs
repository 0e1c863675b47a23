//! Puts work in a stream, and brings its results back beside that stream.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{mem, ptr};

use parking_lot::Mutex;
use warpheap_device::Options;
use warpheap_device::internal::Descriptor;

use super::staging::StagingBuffer;
use crate::Error;
use crate::cuda::attachment::descriptor_of;
use crate::cuda::driver::{Context, Function, Module, StreamHandle, Symbols};
use crate::cuda::guard::DeviceGuard;
use crate::internal::{Origin, new_epoch};

const INSPECT_PTX: &str = include_str!("../../../ptx/inspect.ptx");
const ALLOCATE_PTX: &str = include_str!("../../../ptx/allocate.ptx");
const FREE_PTX: &str = include_str!("../../../ptx/free.ptx");
const AUDIT_PTX: &str = include_str!("../../../ptx/audit.ptx");
const TRIM_PTX: &str = include_str!("../../../ptx/trim.ptx");
const BLOCK_THREADS: u32 = 128;

/// The kernels of `host/kernels`, which says what each takes.
#[derive(Clone, Copy)]
pub(super) enum Kernel {
    Census,
    CheckBounds,
    Transfer,
    MeasureRows,
    OffsetRows,
    CopyRows,
    AllocateEach,
    FreeEach,
    Audit,
    DrainCursors,
    GiveBack,
}

/// What an operation needs of a staging buffer.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    pub words: usize,
    pub data_bytes: usize,
}

/// What a heap shares with the results that are still on their way, which may outlive it.
pub(in crate::cuda) struct StreamQueue {
    descriptor: Descriptor,
    heap_bytes: u64,
    epoch: AtomicU64,
    modules: Mutex<Modules>,
    /// Staging buffers that nobody will read. Work on one may still be under way.
    spare: Mutex<Vec<StagingBuffer>>,
    context: Arc<Context>,
}

/// Each is loaded when it is first needed.
#[derive(Default)]
struct Modules {
    inspect: Option<Module>,
    allocate: Option<Module>,
    free: Option<Module>,
    audit: Option<Module>,
    trim: Option<Module>,
}

impl StreamQueue {
    pub fn new(guard: &DeviceGuard, descriptor: Descriptor, heap_bytes: u64) -> Arc<Self> {
        Arc::new(Self {
            descriptor,
            heap_bytes,
            epoch: AtomicU64::new(new_epoch()),
            modules: Mutex::default(),
            spare: Mutex::default(),
            context: Arc::clone(&guard.context),
        })
    }

    pub fn note_reset(&self) {
        self.epoch.store(new_epoch(), Relaxed);
    }

    pub fn origin(&self) -> Origin {
        Origin {
            geometry: self.descriptor.geometry,
            heap_bytes: self.heap_bytes,
            options: self.descriptor.options & Options::all(),
            epoch: self.epoch.load(Relaxed),
        }
    }

    /// Has `work` queue an operation. It returns how many leading words are to come back.
    pub(super) fn send(
        self: &Arc<Self>,
        stream: StreamHandle,
        needs: Needs,
        work: impl FnOnce(&mut Operation) -> Result<usize, Error>,
    ) -> Result<Receipt, Error> {
        let _entered = self.context.enter()?;
        if stream.is_capturing()? {
            return Err(Error::StreamCapturing);
        }
        let mut operation = Operation {
            queue: self,
            staging: self.idle_staging(needs)?,
            needs,
            stream,
        };
        let queued = work(&mut operation);
        let words = queued.as_ref().map_or(0, |&words| words.min(needs.words));
        let mut staging = operation.staging;
        // Also after a failure, since the steps before it may still be using the staging buffer.
        // SAFETY: the staging buffer suits that many words.
        let brought_back = unsafe { staging.bring_back(stream, words) };
        let receipt = Receipt {
            queue: Arc::clone(self),
            staging: Some(staging),
            needs,
        };
        queued.and(brought_back).map(|()| receipt)
    }

    /// The smallest that will do. None is freed before the heap is, since that stops the device.
    fn idle_staging(&self, needs: Needs) -> Result<StagingBuffer, Error> {
        let mut spare = self.spare.lock();
        let is_usable = |staging: &StagingBuffer| staging.suits(needs) && staging.has_arrived();
        match spare.iter().position(is_usable) {
            Some(index) => Ok(spare.remove(index)),
            None => StagingBuffer::new(needs),
        }
    }

    fn function(&self, kernel: Kernel, staging: &StagingBuffer) -> Result<Function, Error> {
        let modules = &mut *self.modules.lock();
        let (module, ptx, name) = match kernel {
            Kernel::Census => (&mut modules.inspect, INSPECT_PTX, "warpheap_census"),
            Kernel::CheckBounds => (&mut modules.inspect, INSPECT_PTX, "warpheap_check_bounds"),
            Kernel::Transfer => (&mut modules.inspect, INSPECT_PTX, "warpheap_transfer"),
            Kernel::MeasureRows => (&mut modules.inspect, INSPECT_PTX, "warpheap_measure_rows"),
            Kernel::OffsetRows => (&mut modules.inspect, INSPECT_PTX, "warpheap_offset_rows"),
            Kernel::CopyRows => (&mut modules.inspect, INSPECT_PTX, "warpheap_copy_rows"),
            Kernel::AllocateEach => (
                &mut modules.allocate,
                ALLOCATE_PTX,
                "warpheap_allocate_each",
            ),
            Kernel::FreeEach => (&mut modules.free, FREE_PTX, "warpheap_free_each"),
            Kernel::Audit => (&mut modules.audit, AUDIT_PTX, "warpheap_audit"),
            Kernel::DrainCursors => (&mut modules.trim, TRIM_PTX, "warpheap_drain_cursors"),
            Kernel::GiveBack => (&mut modules.trim, TRIM_PTX, "warpheap_give_back"),
        };
        // These get the descriptor as an argument, if they need it.
        let is_detached = ptx == INSPECT_PTX;
        let module = match module {
            Some(module) => module,
            None if is_detached => module.insert(Module::load(ptx)?),
            None => module.insert(self.attach(Module::load(ptx)?, staging)?),
        };
        module.handle().kernel(name)
    }

    /// It is never detached, since only the heap's own methods launch its kernels.
    fn attach(&self, module: Module, staging: &StagingBuffer) -> Result<Module, Error> {
        let symbol = descriptor_of(module.handle())?;
        // SAFETY: the symbol is a descriptor.
        unsafe { staging.upload(symbol, &self.descriptor) }?;
        Ok(module)
    }
}

impl Drop for StreamQueue {
    fn drop(&mut self) {
        let owned = (
            mem::take(self.spare.get_mut()),
            mem::take(self.modules.get_mut()),
        );
        match self.context.enter() {
            Ok(_entered) => drop(owned),
            // They went with the context, or will.
            Err(_) => mem::forget(owned),
        }
    }
}

/// An operation that is being queued.
pub(super) struct Operation<'a> {
    queue: &'a StreamQueue,
    staging: StagingBuffer,
    needs: Needs,
    stream: StreamHandle<'a>,
}

impl Operation<'_> {
    /// The device address of one of the staging buffer's words.
    pub fn word(&self, index: usize) -> u64 {
        self.staging.words_on_device() + (index * size_of::<u64>()) as u64
    }

    pub fn data(&self) -> u64 {
        self.staging.data_for_kernels(self.needs)
    }

    fn word_bytes(&self) -> usize {
        self.needs.words * size_of::<u64>()
    }

    pub fn clear_words(&self) -> Result<(), Error> {
        // SAFETY: the words are the staging buffer's.
        unsafe { self.stream.fill(self.word(0), 0, self.word_bytes()) }
    }

    /// Has `fill` write the words and the data, and sends the words to the device.
    ///
    /// # Safety
    /// This is the operation's first step.
    pub unsafe fn load(&mut self, fill: impl FnOnce(&mut [u64], &mut [u8])) -> Result<(), Error> {
        // SAFETY: the staging buffer was idle, and nothing has been queued since.
        let (words, data) = unsafe { self.staging.contents(self.needs) };
        fill(words, data);
        let (from, bytes) = (self.staging.words_on_host(), self.word_bytes());
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the staging buffer has that many words on each side.
        unsafe { self.stream.upload(self.word(0), from, bytes) }
    }

    /// # Safety
    /// `to` has room for `count` words, which are the caller's to overwrite.
    pub unsafe fn copy_words_to(&self, to: u64, count: usize) -> Result<(), Error> {
        let bytes = (count * size_of::<u64>()).min(self.word_bytes());
        // SAFETY: the caller's contract.
        unsafe { self.stream.copy(to, self.word(0), bytes) }
    }

    /// # Safety
    /// The arguments, after the descriptor if the kernel takes one, meet its conditions.
    pub unsafe fn launch(&self, kernel: Kernel, threads: u64, words: &[u64]) -> Result<(), Error> {
        if threads == 0 {
            return Ok(());
        }
        let function = self.queue.function(kernel, &self.staging)?;
        let descriptor = matches!(
            kernel,
            Kernel::Census | Kernel::CheckBounds | Kernel::MeasureRows
        )
        .then_some((&raw const self.queue.descriptor).cast::<c_void>());
        let words = words.iter().map(|word| ptr::from_ref(word).cast());
        let arguments: Vec<_> = descriptor.into_iter().chain(words).collect();
        // A thread for each grain of the largest heap makes 2^27 blocks.
        let blocks = threads.div_ceil(BLOCK_THREADS.into()) as u32;
        // SAFETY: the caller's contract.
        unsafe { function.launch(self.stream, (blocks, BLOCK_THREADS), &arguments) }
    }
}

/// An operation that has been queued. Dropping it lets the operation run on.
pub(super) struct Receipt {
    queue: Arc<StreamQueue>,
    /// `None` only while it is dropped.
    staging: Option<StagingBuffer>,
    needs: Needs,
}

impl Receipt {
    pub fn is_ready(&self) -> bool {
        let Ok(_entered) = self.queue.context.enter() else {
            return true;
        };
        self.staging
            .as_ref()
            .is_none_or(StagingBuffer::needs_no_wait)
    }

    /// Waits for the operation, and returns its words and data.
    pub fn wait(&mut self) -> Result<(&[u64], &[u8]), Error> {
        let staging = self.staging.as_mut().expect("only a drop takes it");
        if self.queue.context.was_reset() {
            return Err(Error::ContextReset);
        }
        // What arrived before a kernel stopped is what best explains the stop.
        if !staging.has_arrived() {
            let _entered = self.queue.context.enter()?;
            staging.wait()?;
        }
        // SAFETY: either sign follows all the work on the staging buffer.
        let (words, data) = unsafe { staging.contents(self.needs) };
        Ok((words, data))
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some(staging) = self.staging.take() {
            let mut spare = self.queue.spare.lock();
            let place = spare.partition_point(|other| other.size() <= staging.size());
            spare.insert(place, staging);
        }
    }
}
