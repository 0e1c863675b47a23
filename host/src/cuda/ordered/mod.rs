//! The heap's operations that take their turn in a stream, and so never stop the device.

mod blocks;
mod pending;
mod queue;
pub(super) mod rows;
mod staging;
mod trim;

pub use pending::Pending;
pub(super) use queue::StreamQueue;
use queue::{Kernel, Needs};
use warpheap_device::internal::Census;

use super::{Heap, StreamHandle};
use crate::{Error, Snapshot};

impl Heap {
    /// Waits for the device, and takes a snapshot.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        self.exclusively(|_| self.queue_census(StreamHandle::DEFAULT)?.wait())
    }

    /// Takes a snapshot after the stream's earlier work and before its later work.
    ///
    /// The stream is held only while a kernel counts. The counts cross the bus beside the later
    /// work, into pinned memory that is reused. The first call loads that kernel, which may wait
    /// for the device.
    pub fn snapshot_async<'a>(
        &self,
        stream: impl Into<StreamHandle<'a>>,
    ) -> Result<Pending<Snapshot>, Error> {
        let stream = stream.into();
        let _queueing = self.queueing.read();
        self.queue_census(stream)
    }

    fn queue_census(&self, stream: StreamHandle) -> Result<Pending<Snapshot>, Error> {
        let origin = self.queue.origin();
        let census = Census(origin.geometry);
        let needs = Needs {
            words: census.words(),
            data_bytes: 0,
        };
        let receipt = self.queue.send(stream, needs, |operation| {
            operation.clear_words()?;
            // SAFETY: the words are a zeroed census, and each item has a thread.
            unsafe {
                operation.launch(Kernel::Census, census.items().into(), &[operation.word(0)])
            }?;
            Ok(census.words())
        })?;
        Ok(Pending::new(receipt, move |words, _| {
            Ok(Snapshot::new(origin, words.to_vec()))
        }))
    }
}
