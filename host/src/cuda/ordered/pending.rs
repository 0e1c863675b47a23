//! A result that a stream has yet to reach.

use std::fmt;

use super::queue::Receipt;
use crate::Error;

type Unpack<T> = Box<dyn FnOnce(&[u64], &[u8]) -> Result<T, Error> + Send>;

/// The result of an operation that is queued in a stream.
///
/// It may go to another thread, and may outlive its heap. Dropping it does not cancel the operation.
pub struct Pending<T> {
    receipt: Receipt,
    unpack: Unpack<T>,
}

impl<T> Pending<T> {
    /// `unpack` gets the staging buffer's words and data.
    pub(super) fn new(
        receipt: Receipt,
        unpack: impl FnOnce(&[u64], &[u8]) -> Result<T, Error> + Send + 'static,
    ) -> Self {
        Self {
            receipt,
            unpack: Box::new(unpack),
        }
    }

    /// Whether [`wait`](Self::wait) would return without waiting.
    pub fn is_ready(&self) -> bool {
        self.receipt.is_ready()
    }

    /// Waits for this operation and what came before it in its stream, but for nothing else.
    ///
    /// If a kernel has stopped, the error is the driver's, and
    /// [`Heap::synchronize`](crate::Heap::synchronize) gives the reason.
    pub fn wait(mut self) -> Result<T, Error> {
        let (words, data) = self.receipt.wait()?;
        (self.unpack)(words, data)
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}
