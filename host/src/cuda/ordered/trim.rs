//! Giving a growing heap's unused memory back to the device.

use super::queue::{Kernel, Needs};
use crate::cuda::driver::wait_for_device;
use crate::{Error, Heap, StreamHandle};

impl Heap {
    /// Gives the device back each piece of a growing heap that holds no live block, and returns
    /// their bytes. No block moves. A heap of a fixed size gives nothing back.
    ///
    /// It waits for the device. Other threads may launch kernels that use the heap meanwhile.
    pub fn trim(&self) -> Result<u64, Error> {
        self.after_wait(|parts| {
            let Some(grower) = parts.store.memory.grower() else {
                return Ok(0);
            };
            // What the last kernel asked for ahead of need is then among the pieces.
            grower.serve();
            let (before, pieces) = {
                let ledger = grower.ledger();
                (ledger.unmapped_bytes(), ledger.spare_pieces())
            };
            if pieces.is_empty() {
                return Ok(0);
            }
            let needs = Needs {
                words: pieces.len(),
                data_bytes: 0,
            };
            let geometry = parts.descriptor.geometry;
            let cursors = geometry.classes() * (geometry.shards() + 1);
            self.queue.send(StreamHandle::DEFAULT, needs, |operation| {
                // SAFETY: loading comes first, and each word is a piece's first page and its end.
                unsafe {
                    operation.load(|words, _| {
                        for (word, pages) in words.iter_mut().zip(&pieces) {
                            *word = u64::from(pages.end) << 32 | u64::from(pages.start);
                        }
                    })?;
                    operation.launch(Kernel::DrainCursors, cursors.into(), &[])?;
                    let table = [operation.word(0), pieces.len() as u64];
                    operation.launch(Kernel::GiveBack, 1, &table)?;
                }
                Ok(0)
            })?;
            // The second is for kernels that began during the first, and saw those pages in use.
            wait_for_device()?;
            wait_for_device()?;
            grower.unmap_spare_metadata();
            Ok(grower.ledger().unmapped_bytes() - before)
        })
    }
}
