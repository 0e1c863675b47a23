//! Leak checks around simulated launches.

use std::convert::Infallible;
use std::ptr;

use warpheap_device::internal::Tag;
use warpheap_host::Leaks;
use warpheap_host::internal::Holdings;

use crate::SimHeap;

const NOTHING_REACHED: &str = "the leak check saw no allocation or free in the simulated heap: \
    for `Vec` and `Box` to reach it, put `warpheap_sim::install!();` in this test program, and run \
    the kernel inside `SimHeap::launch`";

impl SimHeap {
    /// Runs `work`, and finds what its launches left in the heap, as `Heap::leaks_in` does.
    ///
    /// # Panics
    /// If `work` neither allocates nor frees in this heap, since the check would then prove nothing.
    #[track_caller]
    pub fn leaks_in(&self, work: impl FnOnce()) -> Leaks {
        let before = self.holdings();
        let updates = self.updates.get();
        work();
        let after = self.holdings();
        assert!(self.updates.get() != updates, "{NOTHING_REACHED}");
        after.leaks_since(&before)
    }

    /// Runs `work`, and returns its result.
    ///
    /// # Panics
    /// With a list, if it leaves blocks behind, and as [`SimHeap::leaks_in`].
    #[track_caller]
    pub fn assert_no_leaks<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut result = None;
        let leaks = self.leaks_in(|| result = Some(work()));
        let seed = self.history.borrow().latest.seed;
        assert!(leaks.is_empty(), "after seed {seed}, {leaks}");
        result.expect("the work has run")
    }

    #[track_caller]
    fn holdings(&self) -> Holdings {
        if let Err(failure) = self.settle() {
            panic!("{failure}");
        }
        // SAFETY: each tag lies in the heap's pages, which are mapped and whose address is exposed.
        let read = |&tag: &u64| unsafe {
            ptr::with_exposed_provenance::<[u8; Tag::BYTES]>(tag as usize).read()
        };
        let read_all = |tags: &[u64]| Ok::<_, Infallible>(tags.iter().map(read).collect());
        let first_page = self.addresses().start as u64;
        let Ok(holdings) = Holdings::listed(self.origin(), self.words(), first_page, read_all);
        holdings
    }
}
