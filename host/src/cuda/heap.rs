//! A heap, from its making to its drop.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, OnceLock};
use std::{fmt, mem};

use parking_lot::{FairMutex, RwLock, RwLockWriteGuard};
use warpheap_device::Options;
use warpheap_device::internal::Descriptor;

use super::attachment::Attachment;
use super::backing::Backing;
use super::backing::growing::Grower;
use super::builder::HeapBuilder;
use super::driver::wait_for_device;
use super::guard::DeviceGuard;
use super::limits::Limits;
use super::ordered::StreamQueue;
use super::pinned::Pinned;
use super::store::Store;
use crate::report::{Extent, Limit};
use crate::{DeviceAddress, Error, Stats, internal};

/// A heap that kernels allocate from.
///
/// Any host thread may use it, whichever context is current there. Each method that looks at the
/// heap or changes it first waits for all the device's work, unless it takes a stream. Once a
/// kernel has stopped, the context is dead, and each returns the reason.
///
/// Dropping the heap detaches its modules, and gives its memory back to where it came from.
///
/// ```no_run
/// let heap = warpheap_host::Heap::builder(512 << 20).build()?;
/// // Attach a module and launch its kernels, then:
/// heap.synchronize()?;
/// println!("{} bytes are live", heap.stats()?.live_bytes);
/// # Ok::<(), warpheap_host::Error>(())
/// ```
pub struct Heap {
    /// `None` once the heap is closed. Taken before `queueing`.
    pub(super) parts: Arc<FairMutex<Option<Parts>>>,
    /// Why the heap could not be closed, for a [`Witness`](super::Witness) that outlives it.
    pub(super) last_error: Arc<OnceLock<Error>>,
    /// Shared by the calls that are putting work in a stream, and held alone by a call that needs
    /// none of that work to be running.
    pub(super) queueing: RwLock<()>,
    pub(super) queue: Arc<StreamQueue>,
    pub(super) guard: DeviceGuard,
    pub(super) has_chosen_stack: bool,
    pub(super) is_sanitized: bool,
    backing: Option<Backing>,
    grower: Option<Arc<Grower>>,
    bytes: u64,
}

// What the locks guard is whole between any two statements, so a panic cannot spoil it.
impl UnwindSafe for Heap {}
impl RefUnwindSafe for Heap {}

/// All that must be used and dropped inside the context.
pub(super) struct Parts {
    pub store: Store,
    pub pinned: Pinned,
    pub descriptor: Descriptor,
    pub attachments: Vec<Attachment>,
}

impl Parts {
    /// Leaves all that belongs to a context which is dead or gone.
    fn abandon(self) {
        mem::forget((self.pinned, self.attachments));
        self.store.memory.abandon();
    }
}

impl Heap {
    /// Starts to describe a heap of this many bytes, its metadata included.
    pub fn builder(bytes: u64) -> HeapBuilder {
        HeapBuilder::new(bytes)
    }

    /// Starts to describe a heap that needs no size. It starts with a few MiB of pages, and takes
    /// more of the device as kernels need it, in the middle of a launch too.
    ///
    /// [`HeapBuilder::ceiling`] bounds it, and [`trim`](Self::trim) gives memory back.
    pub fn growing() -> HeapBuilder {
        HeapBuilder::new(u64::MAX).backing(Backing::Growing)
    }

    pub(super) fn new(
        guard: DeviceGuard,
        bytes: u64,
        limit: Limit,
        options: Options,
        find_memory: impl FnOnce(&DeviceGuard) -> Result<Store, Error>,
    ) -> Result<Self, Error> {
        let parts = {
            let _entered = guard.enter()?;
            let store = find_memory(&guard)?;
            let placement = &store.placement;
            let extent = Extent {
                heap_bytes: bytes,
                page_bytes: placement.geometry.page_bytes(),
                pages: placement.owned_pages(),
                longest_piece: placement.longest_piece(),
                limit,
            };
            let pinned = Pinned::new(extent, options)?;
            let mut descriptor = Descriptor::new(
                placement.geometry,
                store.metadata,
                placement.first_page,
                pinned.device_address(),
                options,
            );
            if limit != Limit::Size {
                descriptor = descriptor.growing();
            }
            store.format()?;
            Parts {
                store,
                pinned,
                descriptor,
                attachments: Vec::new(),
            }
        };
        Ok(Self {
            queue: StreamQueue::new(&guard, parts.descriptor, bytes),
            backing: parts.store.memory.backing(),
            grower: parts.store.memory.grower().cloned(),
            parts: Arc::new(FairMutex::new(Some(parts))),
            last_error: Arc::default(),
            queueing: RwLock::new(()),
            guard,
            has_chosen_stack: false,
            is_sanitized: false,
            bytes,
        })
    }

    /// Runs `work` inside the context, once the device has done its earlier work.
    pub(super) fn after_wait<T>(
        &self,
        work: impl FnOnce(&mut Parts) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut parts = self.parts.lock();
        let parts = parts.as_mut().expect("closing consumes the heap");
        let result = self.guard.enter().and_then(|_entered| {
            wait_for_device()?;
            parts.pinned.collect(&parts.store)?;
            work(parts)
        });
        result.map_err(|error| parts.pinned.explain(error, !parts.attachments.is_empty()))
    }

    /// Like [`after_wait`](Self::after_wait), with none of the heap's own kernels running.
    ///
    /// Other threads may queue work all through the first wait, which can be long, and which may
    /// be for a kernel that needs that work. They are held back only from the second on.
    pub(super) fn exclusively<T>(
        &self,
        work: impl FnOnce(&mut Parts) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.after_wait(|parts| {
            let alone = self.queueing.write();
            let result = wait_for_device()
                .and_then(|()| parts.pinned.collect(&parts.store))
                .and_then(|()| work(parts));
            RwLockWriteGuard::unlock_fair(alone);
            result
        })
    }

    /// Waits for the device, and says why a kernel stopped, or which misuse was the first since
    /// the last was returned. A refusal that the kernel survived is no error here.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.after_wait(|parts| parts.pinned.misuse.take().map_or(Ok(()), Err))
    }

    /// Like [`synchronize`](Self::synchronize), but any refused request is an error, once. The
    /// error has the first of them, their count, and the latest.
    pub fn check(&self) -> Result<(), Error> {
        self.after_wait(|Parts { pinned, store, .. }| {
            pinned.misuse.take().map_or(Ok(()), Err)?;
            let refusal = pinned.take_refusal(store)?;
            refusal.map(Error::from).map_or(Ok(()), Err)
        })
    }

    /// The misuse or refusal that no caller has been told of. It does not wait for the device.
    #[doc(hidden)]
    pub fn untold(&self) -> Option<Error> {
        let parts = self.parts.try_lock()?;
        let parts = parts.as_ref().filter(|_| !self.guard.context.was_reset())?;
        parts.pinned.untold()
    }

    /// Counts what is in the heap, from a copy of its metadata.
    pub fn stats(&self) -> Result<Stats, Error> {
        self.exclusively(|Parts { store, .. }| {
            Ok(internal::stats_with(
                store.placement.geometry,
                &store.copy_of_metadata()?,
                self.mapped_bytes(),
            ))
        })
    }

    /// Fills `out` from the live block that `from` points into, on any backing.
    pub fn read(&self, from: DeviceAddress, out: &mut [u8]) -> Result<(), Error> {
        self.exclusively(|parts| {
            if self.is_sanitized {
                return super::backing::sanitized::read(from.get(), out);
            }
            self.require_live(from, out.len())?;
            // SAFETY: that was the check.
            unsafe { parts.store.memory.read(from.get(), out) }
        })
    }

    /// Frees every block, and forgets all failures. Modules stay attached, and a growing heap keeps
    /// its memory. No other thread may
    /// launch one of their kernels meanwhile.
    pub fn reset(&self) -> Result<(), Error> {
        self.exclusively(|parts| {
            parts.pinned.clear();
            self.queue.note_reset();
            parts.store.format()
        })
    }

    /// Reads the driver's limits back.
    pub fn limits(&self) -> Result<Limits, Error> {
        let _entered = self.guard.enter()?;
        Limits::read()
    }

    /// The device memory that a growing heap has taken, metadata included. It does not wait for the
    /// device. `None` for a heap of a fixed size.
    pub fn mapped_bytes(&self) -> Option<u64> {
        Some(self.grower.as_ref()?.ledger().mapped_bytes())
    }

    /// The size that the heap was made with, or the most that it may grow to.
    pub fn size(&self) -> u64 {
        self.bytes
    }

    /// Where its memory came from, or `None` if that is the caller's own.
    pub fn backing(&self) -> Option<Backing> {
        self.backing
    }

    /// The ordinal of its device.
    pub fn device(&self) -> u32 {
        self.guard.ordinal
    }

    /// Drops the heap, and returns the error that a drop would swallow.
    pub fn close(mut self) -> Result<(), Error> {
        self.release()
    }

    fn release(&mut self) -> Result<(), Error> {
        self.grower = None;
        let Some(parts) = self.parts.lock().take() else {
            return Ok(());
        };
        if self.guard.context.was_reset() {
            parts.abandon();
            return Ok(());
        }
        let entered = self.guard.enter();
        let detached = entered.as_ref().map_err(Error::clone).and_then(|_| {
            wait_for_device()?;
            parts.attachments.iter().try_for_each(Attachment::detach)?;
            wait_for_device()
        });
        if let Err(error) = detached {
            let error = parts.pinned.explain(error, !parts.attachments.is_empty());
            self.last_error.get_or_init(|| error.clone());
            // A module may still point at the memory, so it stays until the context goes.
            parts.abandon();
            return Err(error);
        }
        drop(parts.pinned);
        parts.store.memory.release()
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
