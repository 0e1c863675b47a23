//! Checking a heap that another thread's kernels may be changing.
//!
//! The heap cannot hold back the program's own launches, and a copy of the metadata that is taken
//! under a running kernel breaks invariants. So damage counts only if the metadata stands still.

use super::driver::wait_for_device;
use super::heap::{Heap, Parts};
use super::store::Store;
use crate::{Error, Faults, internal};

/// How many more copies must match the first. A wait for the device comes before each, so kernels
/// could fake this only by being caught in the very same state in as many separate launches.
const CONFIRMATIONS: usize = 3;

impl Heap {
    /// Checks every invariant of the metadata.
    ///
    /// In a checked heap it then looks at every guard and all poison, and returns the first misuse.
    /// If another thread's kernels keep it from telling, the error is [`Error::InUse`].
    pub fn verify(&self) -> Result<(), Error> {
        self.exclusively(|parts| {
            let words = parts.store.copy_of_metadata()?;
            let verdict = internal::verify(parts.store.placement.geometry, &words);
            if verdict.is_ok() && !parts.descriptor.is_checked() {
                return Ok(());
            }
            require_still(&parts.store, &words)?;
            verdict?;
            self.check_blocks(parts, &words)
        })
    }

    /// `words` is the metadata of a checked heap, which has stood still so far.
    fn check_blocks(&self, parts: &mut Parts, words: &[u64]) -> Result<(), Error> {
        let Parts { store, pinned, .. } = parts;
        let had_misuse = pinned.misuse.is_some();
        // SAFETY: the heap is checked. Its own calls are held back, and no kernel was seen in it.
        unsafe { self.audit() }?;
        wait_for_device()?;
        pinned.collect(store)?;
        let Some(misuse) = pinned.misuse.take() else {
            return Ok(());
        };
        // A block that was being allocated or freed under the audit looks overwritten.
        let damage = Faults::OVERRUN | Faults::WRITE_AFTER_FREE;
        if !had_misuse && matches!(misuse, Error::Misuse { kind, .. } if damage.contains(kind)) {
            require_still(store, words)?;
        }
        Err(misuse)
    }
}

fn require_still(store: &Store, words: &[u64]) -> Result<(), Error> {
    for _ in 0..CONFIRMATIONS {
        wait_for_device()?;
        if store.has_changed_from(words)? {
            return Err(Error::InUse);
        }
    }
    Ok(())
}
