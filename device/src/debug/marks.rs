//! The bytes of a checked slot that are not the caller's.
//!
//! ```text
//! live   | the bytes asked for | guard | unused | tag |
//! freed  | poison                               | tag |
//! ```

use crate::layout::GRAIN;
use crate::platform::{Platform, ThreadId};
use crate::policy::POISON_BYTES;

const GUARD: u8 = 0xfd;
const POISON: u128 = u128::from_ne_bytes([0xdd; _]);
const LEAST_GUARD_BYTES: usize = 16;
const MOST_GUARD_BYTES: usize = 256;
/// The seal of a freed block. A live block's is odd.
const FREED: u64 = 0xf4ee_d0b1_0c4f_4eee;

/// The call that made a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The bytes asked for, or 1 for none.
    pub size: u64,
    /// The low half of `%gridid`, which numbers a context's launches.
    pub launch: u32,
    pub thread: ThreadId,
}

/// The end of a checked slot: size, block, thread and launch, and a seal over them.
#[derive(Clone, Copy)]
pub struct Tag([u64; 4]);

impl Tag {
    pub const BYTES: usize = size_of::<Self>();

    pub fn from_bytes(bytes: [u8; Self::BYTES]) -> Self {
        let (words, _) = bytes.as_chunks();
        Self([0, 1, 2, 3].map(|index| u64::from_le_bytes(words[index])))
    }

    /// The fields are as wide as CUDA's limits on a launch.
    #[inline(always)]
    fn new(size: u64, launch: u32, ThreadId { block, thread }: ThreadId) -> Self {
        let block = u64::from(block[0]) | u64::from(block[1] | block[2] << 16) << 32;
        let thread = u64::from(thread[0] | thread[1] << 10 | thread[2] << 20);
        let words = [size, block, thread | u64::from(launch) << 32];
        Self([words[0], words[1], words[2], seal(words)])
    }

    /// `None` if the block is freed, or its tag was overwritten.
    #[inline(always)]
    pub fn origin(self) -> Option<Origin> {
        let [size, block, thread, sealed] = self.0;
        (sealed == seal([size, block, thread])).then_some(Origin {
            size,
            launch: (thread >> 32) as u32,
            thread: self.thread(),
        })
    }

    #[inline(always)]
    pub fn is_freed(self) -> bool {
        self.0[3] == FREED
    }

    /// The thread that made the block, or that freed it.
    #[inline(always)]
    pub(crate) fn thread(self) -> ThreadId {
        let (x, yz, thread) = (self.0[1] as u32, (self.0[1] >> 32) as u32, self.0[2] as u32);
        ThreadId {
            block: [x, yz & 0xffff, yz >> 16],
            thread: [thread & 0x3ff, thread >> 10 & 0x3ff, thread >> 20],
        }
    }
}

#[inline(always)]
fn seal([size, block, thread]: [u64; 3]) -> u64 {
    let mix = |word: u64| (word ^ word >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mix(mix(mix(!size) ^ block) ^ thread) | 1
}

/// A slot of a checked heap. Its accesses are volatile, which keeps their loops small.
#[derive(Clone, Copy)]
pub struct MarkedSlot {
    start: *mut u8,
    /// The bytes before the tag.
    room: usize,
}

impl MarkedSlot {
    /// What a slot must have beyond the bytes asked for.
    pub const OVERHEAD: usize = LEAST_GUARD_BYTES + Tag::BYTES;

    /// # Safety
    ///
    /// The slot has `bytes`, whole grains and more than [`Self::OVERHEAD`], and its live bit is set.
    #[inline(always)]
    pub unsafe fn new(start: *mut u8, bytes: usize) -> Self {
        let room = bytes - Tag::BYTES;
        Self { start, room }
    }

    #[inline(always)]
    pub fn start(self) -> *mut u8 {
        self.start
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        self.room + Tag::BYTES
    }

    #[inline(always)]
    fn tag_word(self, index: usize) -> *mut u64 {
        self.start.wrapping_add(self.room + 8 * index).cast()
    }

    #[inline(always)]
    pub fn tag(self) -> Tag {
        // SAFETY: the tag lies in the slot.
        let word = |index| unsafe { self.tag_word(index).read_volatile() };
        Tag([word(0), word(1), word(2), word(3)])
    }

    #[inline(always)]
    fn set_tag_word(self, index: usize, tag: Tag) {
        // SAFETY: the tag lies in the slot.
        unsafe { self.tag_word(index).write_volatile(tag.0[index]) };
    }

    /// The bytes that the block's owner may use. If the tag is lost, all that it can have had.
    #[inline(always)]
    pub fn size(self, tag: Tag) -> usize {
        let most = self.room - LEAST_GUARD_BYTES;
        tag.origin().map_or(most, |it| most.min(it.size as usize))
    }

    #[inline(always)]
    fn guard(self, size: usize) -> impl Iterator<Item = *mut u8> {
        let end = self.room.min(size + MOST_GUARD_BYTES);
        (size..end).map(move |offset| self.start.wrapping_add(offset))
    }

    /// The grains that get poison: all of a small block. One thread writes them and reads them
    /// back, so in a large one they are those at each end, and a sample of the rest.
    #[inline(always)]
    fn poisoned(self) -> impl Iterator<Item = *mut u128> {
        const END: usize = POISON_BYTES / GRAIN as usize;
        let grains = self.room / GRAIN as usize;
        let between = grains.saturating_sub(2 * END).max(END);
        let grain = move |nth: usize| match nth / END {
            0 => nth,
            1 => END + (nth - END) * between / END,
            _ => nth + between - END,
        };
        (0..grains.min(3 * END)).map(move |nth| self.start.cast::<u128>().wrapping_add(grain(nth)))
    }

    /// Marks the slot as the calling thread's block of `size`.
    #[inline(always)]
    pub fn mark_live<P: Platform>(self, platform: P, size: usize) {
        // SAFETY: the guard lies in the slot.
        let write = |byte: *mut u8| unsafe { byte.write_volatile(GUARD) };
        self.guard(size).for_each(write);
        let tag = Tag::new(size as u64, platform.launch_id(), platform.thread_id());
        (0..4).for_each(|index| self.set_tag_word(index, tag));
    }

    /// Whether the guard and the tag are as [`Self::mark_live`] left them.
    #[inline(always)]
    pub fn is_intact(self, tag: Tag) -> bool {
        // SAFETY: the guard lies in the slot.
        let is_guard = |byte: *mut u8| unsafe { byte.read_volatile() } == GUARD;
        tag.origin().is_some() && self.guard(self.size(tag)).all(is_guard)
    }

    /// Seals the slot as freed, if it still has `tag`. Of any number of calls, one succeeds.
    #[inline(always)]
    pub fn claim<P: Platform>(self, platform: P, tag: Tag) -> bool {
        // SAFETY: the seal lies in the slot.
        let swap = || unsafe { platform.compare_swap_in_block(self.tag_word(3), tag.0[3], FREED) };
        !tag.is_freed() && swap() == tag.0[3]
    }

    /// Poisons a claimed slot, and records the calling thread as the one that freed it.
    #[inline(always)]
    pub fn mark_freed<P: Platform>(self, platform: P) {
        // SAFETY: the poison lies in the slot.
        let write = |grain: *mut u128| unsafe { grain.write_volatile(POISON) };
        self.poisoned().for_each(write);
        let tag = Tag::new(0, platform.launch_id(), platform.thread_id());
        (1..3).for_each(|index| self.set_tag_word(index, tag));
    }

    /// Whether the slot is as [`Self::mark_freed`] left it.
    #[inline(always)]
    pub fn is_poisoned(self, tag: Tag) -> bool {
        // SAFETY: the poison lies in the slot.
        let damage = |sum, grain: *mut u128| sum | unsafe { grain.read_volatile() } ^ POISON;
        tag.is_freed() && self.poisoned().fold(0, damage) == 0
    }

    /// Restores the start of the guard, after a write of whole grains to a block of `size`.
    ///
    /// # Safety
    ///
    /// `block` is the caller's, and was marked live with that size.
    #[inline(always)]
    pub unsafe fn mend_guard(block: *mut u8, size: usize) {
        for offset in size..size.next_multiple_of(GRAIN as usize) {
            // SAFETY: a guard is at least a grain long.
            unsafe { block.add(offset).write_volatile(GUARD) };
        }
    }
}
