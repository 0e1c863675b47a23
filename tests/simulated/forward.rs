//! For platforms that differ from the simulator's in a few operations.

/// Passes the operations that a heap needs, but for `fetch`, on to `self.thread`.
macro_rules! forward_the_rest {
    () => {
        forward_the_rest!(but for scheduling);
        forward_the_rest! {
            fn active_lanes() -> LaneMask;
            fn load(word: Word, order: Ordering) -> u64;
            fn pause();
        }
    };
    (but for scheduling) => {
        forward_the_rest! {
            fn descriptor() -> warpheap_device::internal::Descriptor;
            fn lane() -> u32;
            fn ballot(lanes: LaneMask, vote: bool) -> LaneMask;
            fn matching(lanes: LaneMask, key: u32) -> LaneMask;
            fn shuffle(lanes: LaneMask, value: u32, from: u32) -> u32;
            fn sync(lanes: LaneMask);
            fn store(word: Word, value: u64, order: Ordering);
            fn post(word: Word, update: Update);
            fn compare_swap(word: Word, expected: u64, new: u64, order: Ordering) -> u64;
            fn fence(order: Ordering);
            fn warp_hint() -> u32;
            fn launch_id() -> u32;
            fn thread_id() -> warpheap_device::internal::ThreadId;
        }
    };
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)+) => {$(
        #[track_caller]
        fn $name(self, $($argument: $type),*) $(-> $result)? {
            self.thread.$name($($argument),*)
        }
    )+};
}
pub(crate) use forward_the_rest;
