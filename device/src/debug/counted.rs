//! Counted mode: the bytes that the program holds, in all and by class, and their peaks.
//!
//! A block counts from the start of its allocation to the end of its free, and a refused request
//! counts for good.

use core::sync::atomic::Ordering::Relaxed;

use crate::layout::bits::minus;
use crate::layout::{Class, Word, global};
use crate::platform::team::{Team, Warp};
use crate::platform::{LaneMask, Platform, Update};

#[derive(Clone, Copy)]
pub struct Counted<P>(pub P);

impl<P: Platform> Counted<P> {
    /// Counts each lane's block of `bytes`, which may be zero, in or out. It counts as
    /// its whole class, since it may or may not lie in a slab.
    #[inline(never)]
    pub fn count(self, lanes: LaneMask, bytes: u64, is_in: bool) {
        let (team, geometry) = (Warp(self.0, lanes), self.0.descriptor().geometry);
        let bytes = match bytes.wrapping_sub(1) < geometry.class_limit().into() {
            true => geometry.classify(bytes as u32).1.into(),
            false => bytes,
        };
        let group = team.matching(bytes as u32) & team.matching((bytes >> 32) as u32);
        let sum = bytes * u64::from(group.count());
        let leads = (team.rank(group) == 0) & (bytes != 0);
        let (mut leaders, mut total) = (team.ballot(leads), 0);
        while !leaders.is_empty() {
            total += team.shuffle_wide(sum, leaders.highest());
            leaders = leaders.below(leaders.highest());
        }
        if leads {
            if is_in && bytes > self.0.load(global::LARGEST_BLOCK, Relaxed) {
                self.0.post(global::LARGEST_BLOCK, Update::Max(bytes));
            }
            // Runs of pages all go in the row after the last class.
            let class = if bytes & (geometry.page_bytes() - 1) == 0 {
                Class(geometry.classes)
            } else {
                geometry.classify(bytes as u32).0
            };
            self.add_demand(
                geometry.demand(class),
                geometry.peak_demand(class),
                sum,
                is_in,
            );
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
