//! Counted mode: the bytes that the program holds, in all and by class, and their peaks.
//!
//! The descriptor makes both fast paths miss, so they hold no code for it. A block counts from the
//! start of its allocation to the end of its free, and a refused request counts for good.

use core::sync::atomic::Ordering::Relaxed;

use super::allocate::{NO_CLASS, Request};
use super::{Attempt, Heap};
use crate::bits::minus;
use crate::geometry::{Class, MAX_HEAP_BYTES, Tally, global};
use crate::platform::team::{Team, Warp};
use crate::platform::{LaneMask, Platform, Update, Word};

impl<P: Platform> Heap<P> {
    #[inline(always)]
    pub(super) fn is_counted(self) -> bool {
        self.0.descriptor().is_counted()
    }

    /// Counts a request whose attempt missed, and makes the attempt that it would have made.
    #[inline(never)]
    pub(super) fn attempt_counted(self, size: usize, align: usize, missed: Attempt) -> Attempt {
        let (team, request) = (Warp(self.0, missed.unfinished()), Request { size, align });
        let padded = if self.is_checked() {
            request.with_marks()
        } else {
            request
        };
        let bytes = match self.class_of(padded) {
            (NO_CLASS, _) => {
                let last_byte = (padded.size.saturating_sub(1) as u64).min(MAX_HEAP_BYTES);
                (last_byte | (self.0.descriptor().geometry.page_bytes() - 1)) + 1
            }
            (_, stride) => stride.into(),
        };
        self.count(team.lanes(), bytes, true);
        if self.is_checked() {
            return missed;
        }
        let limit = self.0.descriptor().geometry.slab_limit();
        self.attempt_with(team, team.lanes(), request, limit)
    }

    /// For a lane whose tentative request of `size` settles for half.
    #[inline(never)]
    pub(super) fn count_halving(self, size: usize) {
        let alone = LaneMask(1 << self.0.lane());
        let bytes = |size| self.class_of(Request { size, align: 1 }).1.into();
        self.count(alone, bytes(size), false);
        self.count(alone, bytes(size / 2), true);
    }

    #[inline(never)]
    pub(super) fn free_counted(self, lanes: LaneMask, mut block: *mut u8) {
        let mut bytes = 0;
        if !block.is_null() {
            match self.live_entry(block) {
                Some(entry) => bytes = self.slot_bytes(self.page_of(block), entry.without_held()),
                // It has been reported.
                None => block = core::ptr::null_mut(),
            }
        }
        if self.is_checked() {
            self.free_checked(lanes, block);
        } else {
            self.free_plainly(Warp(self.0, lanes), lanes, block);
        }
        self.count(lanes, bytes as u64, false);
    }

    /// Counts each lane's slot of `bytes`, which may be zero, in or out.
    #[inline(never)]
    fn count(self, lanes: LaneMask, bytes: u64, is_in: bool) {
        let (team, geometry) = (Warp(self.0, lanes), self.0.descriptor().geometry);
        let group = team.matching(bytes as u32) & team.matching((bytes >> 32) as u32);
        let sum = bytes * u64::from(group.count());
        let leads = (team.rank(group) == 0) & (bytes != 0);
        let (mut leaders, mut total) = (team.ballot(leads), 0);
        while !leaders.is_empty() {
            total += team.shuffle_wide(sum, leaders.highest());
            leaders = leaders.below(leaders.highest());
        }
        if leads {
            // Runs of pages all go in the row after the last class.
            let class = if bytes & (geometry.page_bytes() - 1) == 0 {
                Class(geometry.classes)
            } else {
                geometry.classify(bytes as u32).0
            };
            let word = |tally| geometry.tally(class, tally);
            self.add_demand(word(Tally::Demand), word(Tally::PeakDemand), sum, is_in);
        }
        if team.rank(lanes) == 0 {
            self.add_demand(global::DEMAND, global::PEAK_DEMAND, total, is_in);
        }
        team.sync();
    }

    #[inline(always)]
    fn add_demand(self, demand: Word, peak: Word, bytes: u64, is_in: bool) {
        if !is_in {
            return self.0.post(demand, Update::Add(minus(bytes)));
        }
        let most = self.0.load(peak, Relaxed);
        let before = self.0.fetch(demand, Update::Add(bytes), Relaxed);
        // Signed, since two frees of one block can both be counted.
        if before.wrapping_add(bytes) as i64 > most as i64 {
            self.0.post(peak, Update::Max(before.wrapping_add(bytes)));
        }
    }
}
