//! Puts work in a stream, and brings its results back beside that stream.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::{mem, ptr};

use cust::context::Context;
use cust::module::Module;
use warpheap_device::internal::Descriptor;

use super::StreamHandle;
use super::tray::Tray;
use crate::Error;
use crate::cuda::attachment::Attachment;
use crate::cuda::context::{Tenancy, enter, lock};
use crate::cuda::driver::{During, Handle, call};
use crate::internal::{Origin, new_epoch};

const INSPECT_PTX: &str = include_str!("../../../ptx/inspect.ptx");
const ALLOCATE_PTX: &str = include_str!("../../../ptx/allocate.ptx");
const BLOCK_THREADS: u32 = 128;

/// The kernels of `host/kernels`, which says what each takes.
#[derive(Clone, Copy)]
pub(super) enum Kernel {
    Census,
    CheckBounds,
    Transfer,
    AllocateEach,
    FreeEach,
    Audit,
}

/// What an operation needs of a tray.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    pub words: usize,
    pub data_bytes: usize,
}

/// What a heap shares with the results that are still on their way, which may outlive it.
pub(in crate::cuda) struct Courier {
    descriptor: Descriptor,
    heap_bytes: u64,
    epoch: AtomicU64,
    modules: Mutex<Modules>,
    /// Trays that nobody will read. Work on one may still be under way.
    spare: Mutex<Vec<Tray>>,
    context: Context,
}

/// Each is loaded when it is first needed.
#[derive(Default)]
struct Modules {
    inspect: Option<Module>,
    allocate: Option<Arc<Module>>,
}

impl Courier {
    pub fn new(
        tenancy: &Tenancy,
        descriptor: Descriptor,
        heap_bytes: u64,
    ) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self {
            descriptor,
            heap_bytes,
            epoch: AtomicU64::new(new_epoch()),
            modules: Mutex::default(),
            spare: Mutex::default(),
            context: tenancy.hold()?,
        }))
    }

    pub fn note_reset(&self) {
        self.epoch.store(new_epoch(), Relaxed);
    }

    pub fn origin(&self) -> Origin {
        Origin {
            geometry: self.descriptor.geometry,
            heap_bytes: self.heap_bytes,
            options: self.descriptor.options,
            epoch: self.epoch.load(Relaxed),
        }
    }

    /// Has `work` queue an operation. It returns how many leading words are to come back.
    pub(super) fn send(
        self: &Arc<Self>,
        stream: StreamHandle,
        needs: Needs,
        work: impl FnOnce(&mut Trip) -> Result<usize, Error>,
    ) -> Result<Receipt, Error> {
        let (_entered, stream) = (enter(&self.context)?, stream.raw);
        let mut capture_status = 0;
        // SAFETY: the handle's lifetime keeps the stream.
        unsafe { call!(cuStreamIsCapturing(stream, &mut capture_status)) }?;
        if capture_status != 0 {
            return Err(Error::StreamCapturing);
        }
        let mut trip = Trip {
            courier: self,
            tray: self.idle_tray(needs)?,
            needs,
            stream,
        };
        let words = work(&mut trip)?.min(needs.words);
        let mut tray = trip.tray;
        // SAFETY: the stream is live, and the tray suits that many words.
        unsafe { tray.bring_back(stream, words) }?;
        Ok(Receipt {
            courier: Arc::clone(self),
            tray: Some(tray),
            needs,
        })
    }

    /// The smallest that will do. None is freed before the heap is, since that stops the device.
    fn idle_tray(&self, needs: Needs) -> Result<Tray, Error> {
        let mut spare = lock(&self.spare);
        let is_usable = |tray: &Tray| tray.suits(needs) && tray.needs_no_wait();
        match spare.iter().position(is_usable) {
            Some(index) => Ok(spare.remove(index)),
            None => Tray::new(needs),
        }
    }

    fn function(&self, kernel: Kernel, tray: &Tray) -> Result<Handle, Error> {
        let load = |ptx| Module::from_ptx(ptx, &[]).during("cuModuleLoadDataEx");
        let Modules { inspect, allocate } = &mut *lock(&self.modules);
        let module: &Module = match kernel {
            Kernel::Census | Kernel::CheckBounds | Kernel::Transfer => match inspect {
                Some(module) => module,
                None => inspect.insert(load(INSPECT_PTX)?),
            },
            Kernel::AllocateEach | Kernel::FreeEach | Kernel::Audit => match allocate {
                Some(module) => module,
                None => allocate.insert(self.attach(load(ALLOCATE_PTX)?, tray)?),
            },
        };
        let name = match kernel {
            Kernel::Census => "warpheap_census",
            Kernel::CheckBounds => "warpheap_check_bounds",
            Kernel::Transfer => "warpheap_transfer",
            Kernel::AllocateEach => "warpheap_allocate_each",
            Kernel::FreeEach => "warpheap_free_each",
            Kernel::Audit => "warpheap_audit",
        };
        let function = module.get_function(name).during("cuModuleGetFunction")?;
        Ok(function.to_raw().cast())
    }

    /// It is never detached, since only the heap's own methods launch its kernels.
    fn attach(&self, module: Module, tray: &Tray) -> Result<Arc<Module>, Error> {
        let module = Arc::new(module);
        let symbol = Attachment::of_module(&module)?.symbol;
        // SAFETY: the symbol is a descriptor.
        unsafe { tray.upload(symbol, &self.descriptor) }?;
        Ok(module)
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        let _entered = enter(&self.context);
        lock(&self.spare).clear();
        drop(mem::take(&mut *lock(&self.modules)));
    }
}

/// An operation that is being queued.
pub(super) struct Trip<'a> {
    courier: &'a Courier,
    tray: Tray,
    needs: Needs,
    stream: Handle,
}

impl Trip<'_> {
    /// The device address of one of the tray's words.
    pub fn word(&self, index: usize) -> u64 {
        self.tray.words_on_device() + (index * size_of::<u64>()) as u64
    }

    pub fn data(&self) -> u64 {
        self.tray.data_for_kernels(self.needs)
    }

    fn word_bytes(&self) -> usize {
        self.needs.words * size_of::<u64>()
    }

    pub fn clear_words(&self) -> Result<(), Error> {
        // SAFETY: the words are the tray's.
        unsafe {
            call!(cuMemsetD8Async(
                self.word(0),
                0,
                self.word_bytes(),
                self.stream
            ))
        }
    }

    /// Has `fill` write the words and the data, and sends the words to the device.
    ///
    /// # Safety
    /// This is the trip's first step.
    pub unsafe fn load(&mut self, fill: impl FnOnce(&mut [u64], &mut [u8])) -> Result<(), Error> {
        // SAFETY: the tray was idle, and nothing has been queued since.
        let (words, data) = unsafe { self.tray.contents(self.needs) };
        fill(words, data);
        let (from, bytes) = (self.tray.words_on_host(), self.word_bytes());
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the tray has that many words on each side.
        unsafe { call!(cuMemcpyHtoDAsync_v2(self.word(0), from, bytes, self.stream)) }
    }

    /// # Safety
    /// `to` has room for `count` words, which are the caller's to overwrite.
    pub unsafe fn copy_words_to(&self, to: u64, count: usize) -> Result<(), Error> {
        let bytes = (count * size_of::<u64>()).min(self.word_bytes());
        // SAFETY: the caller's contract.
        unsafe { call!(cuMemcpyDtoDAsync_v2(to, self.word(0), bytes, self.stream)) }
    }

    /// # Safety
    /// The arguments, after the descriptor if the kernel takes one, meet its conditions.
    pub unsafe fn launch(&self, kernel: Kernel, threads: u64, words: &[u64]) -> Result<(), Error> {
        if threads == 0 {
            return Ok(());
        }
        let function = self.courier.function(kernel, &self.tray)?;
        let descriptor = matches!(kernel, Kernel::Census | Kernel::CheckBounds)
            .then_some((&raw const self.courier.descriptor).cast::<c_void>());
        let words = words.iter().map(|word| ptr::from_ref(word).cast());
        let arguments: Vec<_> = descriptor.into_iter().chain(words).collect();
        // A thread for each grain of the largest heap makes 2^27 blocks.
        let blocks = threads.div_ceil(BLOCK_THREADS.into()) as u32;
        // SAFETY: the caller's contract. The driver copies the arguments at once.
        unsafe {
            call!(cuLaunchKernel(
                function,
                blocks,
                1,
                1,
                BLOCK_THREADS,
                1,
                1,
                0,
                self.stream,
                arguments.as_ptr(),
                ptr::null()
            ))
        }
    }
}

/// An operation that has been queued. Dropping it lets the operation run on.
pub(super) struct Receipt {
    courier: Arc<Courier>,
    /// `None` only while it is dropped.
    tray: Option<Tray>,
    needs: Needs,
}

impl Receipt {
    pub fn is_ready(&self) -> bool {
        let _entered = enter(&self.courier.context);
        self.tray.as_ref().is_none_or(|tray| tray.needs_no_wait())
    }

    /// Waits for the operation, and returns its words and data.
    pub fn wait(&mut self) -> Result<(&[u64], &[u8]), Error> {
        let tray = self.tray.as_mut().expect("only a drop takes the tray");
        // What arrived before a kernel stopped is what best explains the stop.
        if !tray.has_arrived() {
            let _entered = enter(&self.courier.context)?;
            tray.wait()?;
        }
        // SAFETY: either sign follows all the work on the tray.
        let (words, data) = unsafe { tray.contents(self.needs) };
        Ok((words, data))
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some(tray) = self.tray.take() {
            let mut spare = lock(&self.courier.spare);
            let place = spare.partition_point(|other| other.size() <= tray.size());
            spare.insert(place, tray);
        }
    }
}
