//! Turns what kernels reported into the errors that a GPU's host would get.

use warpheap_device::internal::{Mailbox, Page, global};
use warpheap_host::Error;
use warpheap_host::internal as host;

use crate::failure::{Cause, Failure};
use crate::{Schedule, SimHeap};

/// A launch's seed, and the step at which it ended.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moment {
    pub seed: u64,
    pub step: u64,
}

impl Moment {
    pub fn failure(self, cause: Cause) -> Failure {
        let Self { seed, step } = self;
        Failure { seed, step, cause }
    }
}

/// What a heap remembers of its launches, until it is reset.
#[derive(Default)]
pub(crate) struct History {
    pub latest: Moment,
    /// The first launch that did not finish. Its threads may have been inside the allocator.
    pub stop: Option<Failure>,
    /// The oldest refusal that `check` has not returned.
    refusal: Option<(Moment, Mailbox)>,
    refusals_told: u64,
}

impl SimHeap {
    /// Fails if a request was refused since the last call, as `Heap::check` does on a GPU. The
    /// error has the first refusal with its launch's seed, their count, and the latest.
    ///
    /// After a launch that did not finish, it returns that launch's failure.
    pub fn check(&self) -> Result<(), Failure> {
        self.settle()?;
        let total = self.snapshot().stats().failed_requests;
        let history = &mut *self.history.borrow_mut();
        let Some((moment, mailbox)) = history.refusal.take() else {
            return Ok(());
        };
        let later = total.saturating_sub(history.refusals_told + 1);
        history.refusals_told = total;
        let latest = self.words()[global::LATEST_REFUSAL.0 as usize].get();
        host::check_with(self.geometry(), &mailbox, self.host().is_some()).map_err(|mut error| {
            if let Error::OutOfMemory(first) = &mut error {
                first.later = host::later_refusals(self.geometry(), later, latest, self.supply());
            }
            moment.failure(Cause::Heap(error))
        })
    }

    /// Checks every invariant of the metadata, and in a checked heap every guard and all poison,
    /// as `Heap::verify` does on a GPU. A failure has the seed of the latest launch.
    pub fn verify(&self) -> Result<(), Failure> {
        self.settle()?;
        let latest = self.history.borrow().latest;
        host::verify(self.geometry(), &self.metadata())
            .map_err(|error| latest.failure(Cause::Heap(error)))?;
        if !self.descriptor().is_checked() {
            return Ok(());
        }
        self.run_for_host(self.geometry().pages(), &|thread| {
            // SAFETY: the heap is checked, each page has a thread, and no other launch runs.
            unsafe { thread.heap().audit(Page(thread.index() as u32)) }
        })
    }

    /// Runs one of the simulator's own kernels, whose failure is the latest launch's doing.
    pub(crate) fn run_for_host(
        &self,
        threads: u32,
        kernel: &dyn Fn(crate::Thread<'_>),
    ) -> Result<(), Failure> {
        let latest = self.history.borrow().latest;
        let outcome = self.run(threads.into(), Schedule::calm(latest.seed), kernel);
        self.history.borrow_mut().latest = latest;
        outcome.map(drop).map_err(|it| latest.failure(it.cause))
    }

    /// The first refusal of a launch that stopped at one.
    pub(crate) fn refusal(&self) -> Option<Error> {
        let mut mailbox = self.mailbox();
        mailbox.misuse = Default::default();
        host::check_with(self.geometry(), &mailbox, self.host().is_some()).err()
    }

    pub(crate) fn misuse(&self) -> Option<Error> {
        let mut mailbox = self.mailbox();
        mailbox.refusal = Default::default();
        host::check_with(self.geometry(), &mailbox, self.host().is_some()).err()
    }

    /// Empties the mailbox after a launch, so that the next is explained by reports of its own.
    pub(crate) fn collect(&self, moment: Moment) {
        let mut mailbox = self.empty_mailbox();
        mailbox.misuse = Default::default();
        if mailbox.refusal.sent != 0 {
            let oldest = &mut self.history.borrow_mut().refusal;
            oldest.get_or_insert((moment, mailbox));
        }
    }

    fn mailbox(&self) -> Mailbox {
        // SAFETY: the mailbox is mapped and aligned, and no kernel is running.
        unsafe { (self.descriptor().mailbox as *const Mailbox).read() }
    }

    /// What the device has reported and no launch has returned, which is then cleared.
    #[doc(hidden)]
    pub fn take_mailbox(&self) -> Mailbox {
        let mut mailbox = self.empty_mailbox();
        if let Some((_, older)) = self.history.borrow_mut().refusal.take() {
            (mailbox.refusal, mailbox.supply) = (older.refusal, older.supply);
        }
        mailbox
    }

    fn empty_mailbox(&self) -> Mailbox {
        for latch in [global::REFUSAL_LATCH, global::MISUSE_LATCH] {
            self.words()[latch.0 as usize].set(0);
        }
        let (before, place) = (self.mailbox(), self.descriptor().mailbox as *mut Mailbox);
        // SAFETY: as in `mailbox`.
        unsafe { ((*place).refusal, (*place).misuse) = Default::default() };
        before
    }
}
