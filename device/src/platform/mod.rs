//! All that the allocator asks of the machine under it.

pub mod deal;
#[cfg(target_arch = "nvptx64")]
pub mod ptx;
pub mod team;

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering;

use crate::layout::{Descriptor, ROW, Word};
use crate::policy;

/// Two cache lines, so that a lone lane spends its time on stores and not on its loop.
pub const CLEARED_AT_ONCE: u32 = 32;

/// The widest access of a GPU thread, which every block is made of.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Grain([MaybeUninit<u64>; 2]);

impl Grain {
    pub(crate) const ZERO: Self = Self([MaybeUninit::new(0); 2]);
}

/// A set of lanes of one warp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneMask(pub u32);

impl LaneMask {
    pub(crate) const ALL: Self = Self(u32::MAX);

    #[inline(always)]
    pub(crate) fn only(lane: u32) -> Self {
        Self(1 << lane)
    }

    #[inline(always)]
    pub(crate) fn count(self) -> u32 {
        self.0.count_ones()
    }

    #[inline(always)]
    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub(crate) fn lowest(self) -> u32 {
        // A GPU finds only the highest bit in one instruction.
        Self(self.0 & self.0.wrapping_neg()).highest()
    }

    #[inline(always)]
    pub(crate) fn highest(self) -> u32 {
        31u32.wrapping_sub(self.0.leading_zeros())
    }

    #[inline(always)]
    pub(crate) fn highest_or(self, lane: u32) -> u32 {
        if self.is_empty() {
            lane
        } else {
            self.highest()
        }
    }

    #[inline(always)]
    pub(crate) fn below(self, lane: u32) -> Self {
        Self(self.0 & !(u32::MAX << lane))
    }

    #[inline(always)]
    pub(crate) fn above(self, lane: u32) -> Self {
        Self(self.0 & (u32::MAX - 1) << lane)
    }

    #[inline(always)]
    pub(crate) fn up_to(self, lane: u32) -> Self {
        Self(self.0 & !((u32::MAX - 1) << lane))
    }

    /// The lane that has `rank` others of the mask below it. There must be one.
    #[inline(always)]
    pub(crate) fn nth(self, rank: u32) -> u32 {
        let halve = |lane, step| lane + step * u32::from(self.below(lane + step).count() <= rank);
        [16, 8, 4, 2, 1].into_iter().fold(0, halve)
    }

    /// The lanes below the lowest of `others`: all of them if there is none.
    #[inline(always)]
    pub(crate) fn before(self, others: Self) -> Self {
        Self(self.0 & !others.0 & others.0.wrapping_sub(1))
    }
}

impl core::ops::BitAnd for LaneMask {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// A read-modify-write of a [`Word`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// Wraps.
    Add(u64),
    And(u64),
    Or(u64),
    Xor(u64),
    Max(u64),
    Swap(u64),
}

impl Update {
    /// What becomes of a word that holds `old`.
    pub fn apply(self, old: u64) -> u64 {
        match self {
            Self::Add(value) => old.wrapping_add(value),
            Self::And(value) => old & value,
            Self::Or(value) => old | value,
            Self::Xor(value) => old ^ value,
            Self::Max(value) => old.max(value),
            Self::Swap(value) => value,
        }
    }
}

/// A thread's place in its launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ThreadId {
    pub block: [u32; 3],
    pub thread: [u32; 3],
}

/// One thread's view of its warp and of a heap's metadata.
///
/// Atomics have device scope. A warp operation waits for every lane of its mask, which includes
/// the caller; all of them pass the same mask. Only [`Platform::sync`] orders memory.
pub trait Platform: Copy {
    /// Whether only a pause lets a warp's other lanes run. Otherwise any atomic may.
    const RECONVERGES: bool = false;

    /// Where the heap is. On a GPU only the fields that the caller uses are read.
    fn descriptor(self) -> Descriptor;

    /// The caller's lane, 0 to 31.
    fn lane(self) -> u32;
    /// Some lanes that are here together, the caller among them.
    fn active_lanes(self) -> LaneMask;
    /// The lanes that passed `true`.
    fn ballot(self, lanes: LaneMask, vote: bool) -> LaneMask;
    /// The lanes that passed the caller's key.
    fn matching(self, lanes: LaneMask, key: u32) -> LaneMask;
    /// The value that lane `from`, one of `lanes`, passed.
    fn shuffle(self, lanes: LaneMask, value: u32, from: u32) -> u32;
    /// The greatest value that a lane passed.
    #[inline(always)]
    fn max(self, lanes: LaneMask, value: u32) -> u32 {
        // A few steps, and at most one for each lane.
        let mut greater = lanes;
        loop {
            let most = self.shuffle(lanes, value, greater.highest());
            greater = self.ballot(lanes, value > most);
            if greater.is_empty() {
                return most;
            }
        }
    }
    /// The sum of the values that the lanes passed.
    #[inline(always)]
    fn sum(self, lanes: LaneMask, value: u32) -> u32 {
        let (mut rest, mut sum) = (self.ballot(lanes, value != 0), 0);
        while !rest.is_empty() {
            let some = self.shuffle(lanes, value, rest.highest());
            let alike = self.ballot(lanes, value == some);
            (rest.0, sum) = (rest.0 & !alike.0, sum + some * alike.count());
        }
        sum
    }
    /// Orders each lane's earlier accesses before every lane's later ones.
    fn sync(self, lanes: LaneMask);

    fn load(self, word: Word, order: Ordering) -> u64;
    /// A relaxed load if `is_needed`, and otherwise zero. Several can be in flight together.
    #[inline(always)]
    fn load_if(self, is_needed: bool, word: Word) -> u64 {
        if is_needed {
            self.load(word, Ordering::Relaxed)
        } else {
            0
        }
    }
    fn store(self, word: Word, value: u64, order: Ordering);
    /// Relaxed stores of `value`, `value + step` and so on to `count` words, at least one,
    /// that are each two cache lines after the last.
    #[inline(always)]
    fn store_column(self, first: Word, count: u32, value: u64, step: u64) {
        for index in 0..count {
            self.store(
                Word(first.0 + index * ROW),
                value + u64::from(index) * step,
                Ordering::Relaxed,
            );
        }
    }
    /// Returns the old value.
    fn fetch(self, word: Word, update: Update, order: Ordering) -> u64;
    /// A relaxed update that does not wait for the old value, and so can never acquire.
    fn post(self, word: Word, update: Update) {
        self.fetch(word, update, Ordering::Relaxed);
    }
    /// Returns the old value, which equals `expected` if `new` was stored.
    fn compare_swap(self, word: Word, expected: u64, new: u64, order: Ordering) -> u64;
    /// A relaxed [`Platform::compare_swap`] of a word in a block. The default suits a machine
    /// whose threads take turns.
    ///
    /// # Safety
    ///
    /// `word` is aligned, and lies in the heap's pages.
    unsafe fn compare_swap_in_block(self, word: *mut u64, expected: u64, new: u64) -> u64 {
        // SAFETY: the caller's contract.
        unsafe { word.replace(if *word == expected { new } else { *word }) }
    }
    /// `Release` or `AcqRel`.
    fn fence(self, order: Ordering);
    /// Orders the caller's earlier writes before its later ones, as the host sees them.
    fn fence_for_host(self) {
        self.fence(Ordering::Release);
    }
    /// A relaxed load of a word that the host writes.
    ///
    /// # Safety
    ///
    /// `address` is that of an aligned word which this thread can reach.
    #[inline(always)]
    unsafe fn load_from_host(self, address: u64) -> u64 {
        // SAFETY: the caller's contract. In PTX, a volatile access is relaxed at system scope.
        unsafe { (address as *const u64).read_volatile() }
    }
    /// A relaxed store to a word that the host reads.
    ///
    /// # Safety
    ///
    /// As for [`Platform::load_from_host`].
    #[inline(always)]
    unsafe fn store_for_host(self, address: u64, value: u64) {
        // SAFETY: as above.
        unsafe { (address as *mut u64).write_volatile(value) }
    }
    /// Zeroes `CLEARED_AT_ONCE` words from a multiple of that, which no other thread may be using.
    #[inline(always)]
    fn clear(self, first: Word) {
        for word in first.0..first.0 + CLEARED_AT_ONCE {
            self.store(Word(word), 0, Ordering::Relaxed);
        }
    }
    /// # Safety
    ///
    /// The grain is in a block that the caller's team may read.
    #[inline(always)]
    unsafe fn load_grain(self, from: *const Grain) -> Grain {
        // SAFETY: as above.
        unsafe { from.read() }
    }
    /// # Safety
    ///
    /// The grain is in a block that the caller's team may write.
    #[inline(always)]
    unsafe fn store_grain(self, to: *mut Grain, grain: Grain) {
        // SAFETY: as above.
        unsafe { to.write(grain) }
    }
    /// A hint that a grain of a block will soon be loaded.
    fn prefetch(self, _grain: *const Grain) {}
    /// A clock that wraps, or zero where there is none.
    fn microseconds(self) -> u32 {
        0
    }
    /// Ends the launch with an error.
    fn trap(self) -> ! {
        panic!("the kernel trapped")
    }
    /// Lets other threads run. Every loop that waits calls it.
    fn pause(self);
    /// The same, for longer the more `tries` have failed: a crowd that polls holds up the thread
    /// that it waits for.
    #[track_caller]
    #[inline(always)]
    fn back_off(self, tries: u32) {
        self.sleep(policy::back_off_nanoseconds(tries));
    }
    /// The same, for up to twice this long.
    #[track_caller]
    fn sleep(self, _nanoseconds: u32) {
        self.pause();
    }

    /// A number that tells this warp from its neighbours. Only a hint.
    fn warp_hint(self) -> u32;
    /// The same for this thread.
    #[inline(always)]
    fn seed(self) -> u32 {
        self.warp_hint().wrapping_mul(32) | self.lane()
    }
    fn thread_id(self) -> ThreadId;
    /// A number that tells this launch from others.
    fn launch_id(self) -> u32 {
        0
    }

    /// About how many warps the launch has, as a power of two. Only a hint.
    fn launch_scale(self) -> u32 {
        0
    }

    /// `dividend / divisor`, for a dividend below 2^20. Anything, if the divisor is 0.
    fn small_quotient(self, dividend: u32, divisor: u32) -> u32 {
        dividend / divisor.max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::LaneMask;
    use crate::layout::bits::scatter;

    #[test]
    fn the_nth_lane_has_that_rank() {
        for lanes in (1..1000).map(scatter).chain([1, 1 << 31, u32::MAX]) {
            let members = (0..32).filter(|lane| lanes >> lane & 1 != 0);
            for (rank, lane) in (0..).zip(members) {
                assert_eq!(LaneMask(lanes).nth(rank), lane);
            }
        }
    }
}
