//! Leak checks around a stretch of work.

use warpheap_device::Options;
use warpheap_device::internal::Tag;

use super::heap::Parts;
use super::{Heap, StreamHandle};
use crate::internal::{self, Holdings};
use crate::{DeviceAddress, Error, Leaks};

impl Heap {
    /// Runs `work`, and finds what its kernels left in the heap. It waits for the device before
    /// and after, and no other thread may use the heap meanwhile.
    ///
    /// It compares counts by size class, so freeing an older block hides a new one of its class.
    /// With [`Options::CHECKED`] it compares the blocks themselves.
    pub fn leaks_in(&self, work: impl FnOnce()) -> Result<Leaks, Error> {
        let before = self.holdings()?;
        work();
        Ok(self.holdings()?.leaks_since(&before))
    }

    /// For tests: runs `work`, and returns its result.
    ///
    /// # Panics
    /// With a list, if [`leaks_in`](Self::leaks_in) finds any, and with the error if it fails.
    #[track_caller]
    pub fn assert_no_leaks<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut result = None;
        match self.leaks_in(|| result = Some(work())) {
            Ok(leaks) => assert!(leaks.is_empty(), "{leaks}"),
            Err(error) => panic!("{error}"),
        }
        result.expect("the work has run")
    }

    /// Waits for the device, and lists the live blocks in address order.
    #[doc(hidden)]
    pub fn live_blocks(&self) -> Result<Vec<DeviceAddress>, Error> {
        let origin = self.queue.origin();
        if origin.options.contains(Options::CHECKED) {
            // Only its tag tells that a block is in quarantine.
            return Ok(self.holdings()?.addresses());
        }
        self.exclusively(|Parts { store, .. }| {
            let (words, first_page) = (store.copy_of_metadata()?, store.placement.first_page);
            let blocks = internal::metadata(origin.geometry, &words).blocks();
            let starts = blocks.map(|block| first_page + block.bytes().start);
            Ok(starts.map(DeviceAddress::new).collect())
        })
    }

    /// Half of `leaks_in`, for the C interface, whose work must run outside `catch_unwind`.
    #[doc(hidden)]
    pub fn holdings(&self) -> Result<Holdings, Error> {
        let origin = self.queue.origin();
        if !origin.options.contains(Options::CHECKED) {
            return self.snapshot().map(Holdings::counted);
        }
        self.exclusively(|parts| {
            let (words, first_page) = (
                parts.store.copy_of_metadata()?,
                parts.store.placement.first_page,
            );
            // SAFETY: each tag lies in a slot of this heap.
            let read = |tags: &[u64]| unsafe {
                self.gather::<{ Tag::BYTES }>(StreamHandle::DEFAULT, tags)
            };
            Holdings::listed(origin, &words, first_page, read)
        })
    }
}
