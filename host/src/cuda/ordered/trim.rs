//! Giving a growing heap's unused memory back to the device.

use super::queue::{Kernel, Needs};
use crate::cuda::backing::growing::Grower;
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
            let pages = self.unmap_free_pieces(grower, StreamHandle::DEFAULT)?;
            // A kernel that saw those pages in use may still read their metadata.
            wait_for_device()?;
            Ok(pages + grower.unmap_spare_metadata())
        })
    }

    /// Like [`trim`](Self::trim), but it waits only for the stream's earlier work, and so disturbs
    /// no other stream's capture. The pieces' metadata, 2.3% of them, stays until the next `trim`.
    pub fn trim_after<'a>(&self, stream: impl Into<StreamHandle<'a>>) -> Result<u64, Error> {
        let (stream, parts) = (stream.into(), self.parts.lock());
        let parts = parts.as_ref().expect("closing consumes the heap");
        let Some(grower) = parts.store.memory.grower() else {
            return Ok(0);
        };
        let result = self.guard.enter().and_then(|_entered| {
            if stream.is_capturing()? {
                return Err(Error::StreamCapturing);
            }
            // That work may add pieces.
            stream.synchronize()?;
            self.unmap_free_pieces(grower, stream)
        });
        result.map_err(|error| parts.pinned.explain(error, !parts.attachments.is_empty()))
    }

    fn unmap_free_pieces(&self, grower: &Grower, stream: StreamHandle) -> Result<u64, Error> {
        // What the last kernel asked for ahead of need is then among the pieces.
        grower.serve();
        let (before, pieces) = {
            let mut ledger = grower.ledger();
            (ledger.unmapped_bytes(), ledger.start_trim())
        };
        if pieces.is_empty() {
            return Ok(grower.ledger().unmapped_bytes() - before);
        }
        let needs = Needs {
            words: pieces.len(),
            data_bytes: 0,
        };
        let geometry = self.queue.origin().geometry;
        let cursors = geometry.classes() * (geometry.shards() + 1);
        let mut receipt = self.queue.send(stream, needs, |operation| {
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
        receipt.wait()?;
        Ok(grower.ledger().unmapped_bytes() - before)
    }
}
