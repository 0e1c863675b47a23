//! The page of host memory that kernels report into, and what its reports mean.

use warpheap_device::Options;
use warpheap_device::internal::install::record::HostPage;
use warpheap_device::internal::{Mailbox, global};

use super::driver::{PinnedBuffer, status, wait_for_device};
use super::store::Store;
use crate::report::{self, Extent};
use crate::{Error, Refusal, Thread};

/// The statuses of a kernel that stopped. Each kills the context.
pub(super) const STOPS: [u32; 7] = [
    status::ILLEGAL_ADDRESS,
    status::ASSERT,
    status::ILLEGAL_INSTRUCTION,
    status::MISALIGNED_ADDRESS,
    status::INVALID_ADDRESS_SPACE,
    status::INVALID_PC,
    status::LAUNCH_FAILED,
];

/// How `alloc` words the panic that follows a refusal.
const ALLOCATION_PANIC: &str = ": memory allocation of ";

/// Mapped pinned memory, which outlives a trap.
pub(super) struct Pinned {
    buffer: PinnedBuffer,
    extent: Extent,
    options: Options,
    /// The oldest reports that kernels survived and that the caller has not yet had.
    pub misuse: Option<Error>,
    refusal: Option<Refusal>,
    /// The refusals that the caller has been told of.
    refusals_told: u64,
}

impl Pinned {
    pub fn new(extent: Extent, options: Options) -> Result<Self, Error> {
        Ok(Self {
            buffer: PinnedBuffer::new(size_of::<HostPage>())?,
            extent,
            options,
            misuse: None,
            refusal: None,
            refusals_told: 0,
        })
    }

    pub fn device_address(&self) -> u64 {
        self.buffer.on_device()
    }

    fn page(&self) -> *mut HostPage {
        self.buffer.on_host().cast()
    }

    /// Forgets every report. No kernel may be running.
    pub fn clear(&mut self) {
        // SAFETY: the page is allocated, and zeros are an empty one.
        unsafe { self.page().write_bytes(0, 1) };
        (self.misuse, self.refusal, self.refusals_told) = (None, None, 0);
    }

    fn read(&self) -> HostPage {
        // SAFETY: the page is allocated, and is made of integers. The device may write it.
        unsafe { self.page().read_volatile() }
    }

    /// Takes the reports that kernels survived out of the mailbox, so that a later trap is
    /// explained by a report of its own.
    pub fn collect(&mut self, store: &Store) -> Result<(), Error> {
        let Mailbox {
            misuse, refusal, ..
        } = self.read().mailbox;
        if misuse.sent == 0 && refusal.sent == 0 {
            return Ok(());
        }
        // The sender may be a kernel that another host thread has only just launched.
        wait_for_device()?;
        let mailbox = self.read().mailbox;
        if misuse.sent != 0 {
            self.misuse = self.misuse.take().or(report::misuse(&mailbox));
            // SAFETY: the closed latch keeps kernels off the letter.
            unsafe { (&raw mut (*self.page()).mailbox.misuse.sent).write_volatile(0) };
            store.open_latch(global::MISUSE_LATCH)?;
        }
        if refusal.sent != 0 {
            self.refusal = self.refusal.take().or(self.extent.refusal(&mailbox));
            // SAFETY: as above.
            unsafe { (&raw mut (*self.page()).mailbox.refusal.sent).write_volatile(0) };
            store.open_latch(global::REFUSAL_LATCH)?;
        }
        wait_for_device()
    }

    /// The oldest misuse that the caller has not had, or else the oldest refusal.
    pub fn untold(&self) -> Option<Error> {
        let mailbox = self.read().mailbox;
        let misuse = self.misuse.clone().or(report::misuse(&mailbox));
        let refusal = self.refusal.clone().or(self.extent.refusal(&mailbox));
        misuse.or(refusal.map(Error::from))
    }

    /// The oldest refusal that was collected and not yet taken, with those that have followed it.
    pub fn take_refusal(&mut self, store: &Store) -> Result<Option<Refusal>, Error> {
        let Some(first) = self.refusal.clone() else {
            return Ok(None);
        };
        let (total, latest, supply) = store.refusals()?;
        let count = total.saturating_sub(self.refusals_told + 1);
        (self.refusal, self.refusals_told) = (None, total);
        let latest = latest.filter(|_| count != 0);
        let later = latest.map(|latest| self.extent.later(count, latest, supply));
        Ok(Some(Refusal { later, ..first }))
    }

    /// Replaces the driver's word that a kernel stopped with the reason, if there is a record.
    pub fn explain(&self, error: Error, any_module_attached: bool) -> Error {
        let Error::Cuda { status, .. } = error else {
            return error;
        };
        if !STOPS.contains(&status) {
            return error;
        }
        if status == status::ASSERT && !any_module_attached {
            return Error::NotAttached;
        }
        let HostPage { mailbox, panic } = self.read();
        let message = String::from_utf8_lossy(panic.text()).into_owned();
        let refusal = self.extent.refusal(&mailbox);
        let follows_refusal = refusal.is_some() && message.contains(ALLOCATION_PANIC);
        if !message.is_empty() && !follows_refusal {
            let (block, thread) = (panic.block, panic.thread);
            let thread = Thread { block, thread };
            return Error::Panic { message, thread };
        }
        match (report::misuse(&mailbox), refusal) {
            (Some(misuse), _) if self.options.contains(Options::TRAP_ON_MISUSE) => misuse,
            (_, Some(refusal)) => Error::from(Refusal {
                fatal: Some(error),
                ..refusal
            }),
            // A misuse that was ignored did not stop the kernel, and must not hide that it stopped.
            _ => error,
        }
    }
}
