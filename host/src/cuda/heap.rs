//! A heap, from its making to its drop.

use std::fmt;
use std::sync::{Arc, Mutex};

use cust::module::Module;
use warpheap_device::Options;
use warpheap_device::internal::Descriptor;

use super::attachment::Attachment;
use super::builder::HeapBuilder;
use super::context::{Tenancy, lock, wait_for_device};
use super::limits::Limits;
use super::ordered::Courier;
use super::pinned::Pinned;
use super::stack;
use super::store::Store;
use crate::report::Extent;
use crate::{DeviceAddress, Error, Stats, internal};

/// A heap that kernels allocate from.
///
/// Any host thread may use it, whichever context is current there. Each method that looks at the
/// heap or changes it first waits for all the device's work, unless it takes a stream. Once a kernel has stopped, the context
/// is dead, and each returns the reason.
///
/// Dropping the heap detaches its modules, and gives its memory back to where it came from.
///
/// ```no_run
/// use warpheap_host::{Heap, cust::module::Module};
///
/// let heap = Heap::builder(512 << 20).build()?;
/// let module = heap.attach(Module::from_file("kernels.ptx")?)?;
/// // Launch the module's kernels, then:
/// heap.synchronize()?;
/// println!("{} bytes are live", heap.stats()?.live_bytes);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Heap {
    /// `None` once the heap is closed.
    parts: Mutex<Option<Parts>>,
    pub(super) courier: Arc<Courier>,
    tenancy: Tenancy,
    bytes: u64,
}

/// All that must be used and dropped inside the context.
pub(super) struct Parts {
    pub store: Store,
    pinned: Pinned,
    descriptor: Descriptor,
    attachments: Vec<Attachment>,
}

// SAFETY: the driver's handles work on any thread that has their context current, and the heap's
// lock admits one such thread at a time. Every clone of the store's `Rc` moves with it.
unsafe impl Send for Parts {}

impl Heap {
    /// Starts to describe a heap of this many bytes, its metadata included.
    pub fn builder(bytes: u64) -> HeapBuilder {
        HeapBuilder::new(bytes)
    }

    pub(super) fn new(
        tenancy: Tenancy,
        bytes: u64,
        options: Options,
        find_memory: impl FnOnce(&Tenancy) -> Result<Store, Error>,
    ) -> Result<Self, Error> {
        let parts = {
            let _entered = tenancy.enter()?;
            let store = find_memory(&tenancy)?;
            let placement = &store.placement;
            let extent = Extent {
                heap_bytes: bytes,
                page_bytes: placement.geometry.page_bytes(),
                pages: placement.owned_pages(),
                longest_piece: placement.longest_piece(),
            };
            let pinned = Pinned::new(extent, options)?;
            let descriptor = Descriptor::new(
                placement.geometry,
                store.metadata,
                placement.first_page,
                pinned.device_address,
                options,
            );
            store.format()?;
            Parts {
                store,
                pinned,
                descriptor,
                attachments: Vec::new(),
            }
        };
        Ok(Self {
            courier: Courier::new(&tenancy, parts.descriptor, bytes)?,
            parts: Mutex::new(Some(parts)),
            tenancy,
            bytes,
        })
    }

    /// Runs `work` inside the context, with the device quiet.
    pub(super) fn when_quiet<T>(
        &self,
        work: impl FnOnce(&mut Parts) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut parts = lock(&self.parts);
        let parts = parts.as_mut().expect("closing consumes the heap");
        let result = self.tenancy.enter().and_then(|_entered| {
            wait_for_device()?;
            parts.pinned.collect(&parts.store)?;
            work(parts)
        });
        result.map_err(|error| parts.pinned.explain(error, !parts.attachments.is_empty()))
    }

    /// Makes the module's kernels allocate from this heap, until the heap is dropped.
    ///
    /// The module comes back shared, so that the heap can detach it if it is still loaded then.
    /// The stack limit rises if the module's kernels need it for the allocator.
    pub fn attach(&self, module: impl Into<Arc<Module>>) -> Result<Arc<Module>, Error> {
        let module = module.into();
        self.add(|| Attachment::of_module(&module))?;
        self.when_quiet(|_| stack::make_room(&module))?;
        Ok(module)
    }

    /// Like [`attach`](Self::attach), for a module that `cust` did not load.
    ///
    /// # Safety
    /// `symbol` is the address of a module's `WARPHEAP_DESCRIPTOR`, from this version of warpheap,
    /// and the module stays loaded until the heap is dropped.
    pub unsafe fn attach_symbol(&self, symbol: DeviceAddress) -> Result<(), Error> {
        // SAFETY: the caller's contract.
        self.add(|| Ok(unsafe { Attachment::at(symbol.get()) }))
    }

    fn add(&self, find: impl FnOnce() -> Result<Attachment, Error>) -> Result<(), Error> {
        self.when_quiet(|parts| {
            let new = find()?;
            self.tenancy.require_own(new.symbol)?;
            new.point_at(&parts.descriptor)?;
            parts
                .attachments
                .retain(|old| old.is_loaded() && old.symbol != new.symbol);
            parts.attachments.push(new);
            // The copy may return early, and a non-blocking stream would not wait for it.
            wait_for_device()
        })
    }

    /// Waits for the device, and says why a kernel stopped, or which misuse was the first since
    /// the last was returned. A refusal that the kernel survived is no error here.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.when_quiet(|parts| parts.pinned.misuse.take().map_or(Ok(()), Err))
    }

    /// Like [`synchronize`](Self::synchronize), but any refused request is an error, once.
    pub fn check(&self) -> Result<(), Error> {
        self.when_quiet(|Parts { pinned, .. }| {
            let report = pinned
                .misuse
                .take()
                .or_else(|| pinned.refusal.take().map(Error::from));
            report.map_or(Ok(()), Err)
        })
    }

    /// Counts what is in the heap, from a copy of its metadata.
    pub fn stats(&self) -> Result<Stats, Error> {
        self.when_quiet(|Parts { store, .. }| {
            Ok(internal::stats(
                store.placement.geometry,
                &store.copy_of_metadata()?,
            ))
        })
    }

    /// Checks every invariant of the metadata. No other thread may launch a kernel meanwhile.
    ///
    /// In a checked heap it then looks at every guard and all poison, and returns the first misuse.
    pub fn verify(&self) -> Result<(), Error> {
        let is_checked = self.when_quiet(|parts| {
            internal::verify(
                parts.store.placement.geometry,
                &parts.store.copy_of_metadata()?,
            )?;
            if parts.descriptor.is_checked() {
                // SAFETY: the heap is checked, and quiet until `synchronize` returns.
                unsafe { self.audit() }?;
            }
            Ok(parts.descriptor.is_checked())
        })?;
        if is_checked {
            self.synchronize()
        } else {
            Ok(())
        }
    }

    /// Fills `out` from the live block that `from` points into, on any backing.
    pub fn read(&self, from: DeviceAddress, out: &mut [u8]) -> Result<(), Error> {
        self.when_quiet(|parts| {
            self.require_live(from, out.len())?;
            // SAFETY: that was the check.
            unsafe { parts.store.read(from, out) }
        })
    }

    /// Frees every block, and forgets all failures. Modules stay attached. No other thread may
    /// launch one of their kernels meanwhile.
    pub fn reset(&self) -> Result<(), Error> {
        self.when_quiet(|parts| {
            parts.pinned.clear();
            self.courier.note_reset();
            parts.store.format()
        })
    }

    /// Reads the driver's limits back.
    pub fn limits(&self) -> Result<Limits, Error> {
        let _entered = self.tenancy.enter()?;
        Limits::read()
    }

    /// The size that the heap was made with.
    pub fn size(&self) -> u64 {
        self.bytes
    }

    /// The ordinal of its device.
    pub fn device(&self) -> u32 {
        self.tenancy.ordinal()
    }

    /// Drops the heap, and returns the error that a drop would swallow.
    pub fn close(mut self) -> Result<(), Error> {
        self.release()
    }

    fn release(&mut self) -> Result<(), Error> {
        let Some(parts) = lock(&self.parts).take() else {
            return Ok(());
        };
        let entered = self.tenancy.enter();
        let detached = entered.as_ref().map_err(Error::clone).and_then(|_| {
            wait_for_device()?;
            parts.attachments.iter().try_for_each(Attachment::detach)?;
            wait_for_device()
        });
        if let Err(error) = detached {
            let error = parts.pinned.explain(error, !parts.attachments.is_empty());
            // A module may still point at the memory, so it stays until the context goes.
            std::mem::forget(parts);
            return Err(error);
        }
        drop(parts.pinned);
        parts.store.release()
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        // `close` is for callers who want the error.
        let _ = self.release();
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut heap = f.debug_struct("Heap");
        heap.field("size", &self.size())
            .field("device", &self.device());
        heap.finish_non_exhaustive()
    }
}
