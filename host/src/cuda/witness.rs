//! Why a kernel stopped, for a recorder, which is saved with no heap at hand.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::FairMutex;

use super::Heap;
use super::driver::{Context, Stream};
use super::heap::Parts;
use super::pinned::STOPS;
use crate::Error;

/// Watches a heap, and keeps neither it nor its context alive.
pub struct Witness {
    context: Weak<Context>,
    parts: Weak<FairMutex<Option<Parts>>>,
    last_error: Arc<OnceLock<Error>>,
}

// As for the heap.
impl UnwindSafe for Witness {}
impl RefUnwindSafe for Witness {}

impl Heap {
    #[doc(hidden)]
    pub fn witness(&self) -> Witness {
        Witness {
            context: Arc::downgrade(&self.guard.context),
            parts: Arc::downgrade(&self.parts),
            last_error: Arc::clone(&self.last_error),
        }
    }
}

impl Witness {
    /// The reason, if a kernel has stopped. It waits for no kernel, and takes no report from
    /// [`Heap::check`].
    pub fn stop(&self) -> Option<Error> {
        let error = self.ask_driver().or(self.last_error.get().cloned())?;
        match error {
            Error::Cuda { status, .. } if !STOPS.contains(&status) => None,
            Error::ContextReset => None,
            reason => Some(reason),
        }
    }

    fn ask_driver(&self) -> Option<Error> {
        let (context, parts) = (self.context.upgrade()?, self.parts.upgrade()?);
        // A new stream has nothing to wait for, and fails in a dead context.
        let probe = |_entered| Stream::non_blocking()?.handle().synchronize();
        let error = context.enter().and_then(probe).err()?;
        let parts = parts.lock();
        let parts = parts.as_ref()?;
        Some(parts.pinned.explain(error, !parts.attachments.is_empty()))
    }
}

impl fmt::Debug for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Witness").finish_non_exhaustive()
    }
}
