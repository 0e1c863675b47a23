//! What a kernel body asks of the thread that runs it.

/// The alignment that the bodies ask for: that of a stamp's words.
pub const ALIGN: usize = 8;

/// A thread of a GPU or of the simulator, and the allocator under test.
pub trait Machine: Copy {
    type Vec: WordVec;

    /// The thread's place in its launch.
    fn index(self) -> u32;

    /// `size` is not zero. Null if refused.
    fn allocate(self, size: u32) -> *mut u8;

    /// # Safety
    /// `block` is live, and was allocated with `size`.
    unsafe fn free(self, block: *mut u8, size: u32);

    /// An empty vector on the allocator under test.
    fn vec(self) -> Self::Vec;

    /// Lets other threads run, on a GPU for at least this many cycles.
    fn wait(self, cycles: u32);

    /// A relaxed atomic add.
    ///
    /// # Safety
    /// `word` is valid, and other threads reach it only by this method.
    unsafe fn add(self, word: *mut u64, value: u64);

    /// An atomic swap that acquires and releases.
    ///
    /// # Safety
    /// As for [`Machine::add`].
    unsafe fn swap(self, word: *mut u64, value: u64) -> u64;
}

/// The part of `Vec<u32>` that the bodies use.
pub trait WordVec: core::ops::Deref<Target = [u32]> {
    fn capacity(&self) -> usize;

    /// Returns false if the vector was full and could not grow.
    fn try_push(&mut self, word: u32) -> bool;
}
