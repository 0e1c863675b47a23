//! Zeroing and copying blocks.

use crate::platform::team::{Team, Warp};
use crate::platform::{Grain, Platform};
use crate::policy::{CHUNKS_AHEAD, SHARED_GRAINS};

/// The grains that a lane copies for one round trip. Half of them fit in the allocator's registers.
const CHUNK: usize = 8;

/// Copies `grains` for each lane, or zeroes them where `from` is null. The team shares each long
/// stretch.
///
/// # Safety
///
/// Each lane's `to`, and its `from` unless null, have that many grains, which are its own.
#[inline(always)]
pub unsafe fn fill<P: Platform>(team: Warp<P>, to: *mut Grain, from: *const Grain, grains: usize) {
    let mut long = team.ballot(grains >= SHARED_GRAINS);
    if grains < SHARED_GRAINS {
        // SAFETY: the caller's contract.
        unsafe { fill_share(team.0, to, from, grains, 0, 1) };
    }
    if long.is_empty() {
        return;
    }
    // Passes each owner's writes and acquires to the others, and theirs back afterwards.
    team.sync();
    while !long.is_empty() {
        let of_owner = |value: usize| team.shuffle_wide(value as u64, long.highest()) as usize;
        let (to, from) = (
            of_owner(to as usize) as *mut Grain,
            of_owner(from as usize) as *const Grain,
        );
        let (share, sharers) = (team.rank(team.lanes()), team.lanes().count());
        // SAFETY: the owner's contract, and each grain has one lane.
        unsafe { fill_share(team.0, to, from, of_owner(grains), share, sharers) };
        long = long.below(long.highest());
    }
    team.sync();
}

/// The chunks go round the `sharers`, and then so do the grains that are left.
#[inline(always)]
unsafe fn fill_share(
    platform: impl Platform,
    to: *mut Grain,
    from: *const Grain,
    grains: usize,
    share: u32,
    sharers: u32,
) {
    let mut index = share as usize;
    // SAFETY: every index is below `grains`.
    unsafe {
        if from.is_null() {
            while index < grains {
                platform.store_grain(to.add(index), Grain::ZERO);
                index += sharers as usize;
            }
            return;
        }
        // No heap has 2^32 chunks.
        let (chunks, first) = ((grains / CHUNK) as u32, index * CHUNK);
        if share < chunks {
            copy_chunks(
                platform,
                to.add(first),
                from.add(first),
                chunks - share,
                sharers,
            );
        }
        index += chunks as usize * CHUNK;
        while index < grains {
            platform.store_grain(to.add(index), platform.load_grain(from.add(index)));
            index += sharers as usize;
        }
    }
}

/// Copies the first of some `chunks`, and every `step`th after it. It is a function of its own, so
/// that it has all the registers.
#[inline(never)]
unsafe fn copy_chunks(
    platform: impl Platform,
    mut to: *mut Grain,
    mut from: *const Grain,
    mut chunks: u32,
    step: u32,
) {
    let grains = (step * CHUNK as u32) as usize;
    while chunks != 0 {
        if chunks > CHUNKS_AHEAD * step {
            let ahead = from.wrapping_add(CHUNKS_AHEAD as usize * grains);
            (0..CHUNK / 2).for_each(|pair| platform.prefetch(ahead.wrapping_add(2 * pair)));
        }
        // SAFETY: the caller's contract.
        unsafe {
            // A load caches two grains, so only the first half is a round trip.
            copy_every_second(platform, to, from);
            copy_every_second(platform, to.add(1), from.add(1));
        }
        (to, from) = (to.wrapping_add(grains), from.wrapping_add(grains));
        chunks = chunks.saturating_sub(step);
    }
}

/// Half of a chunk, whose loads are in flight together.
#[inline(always)]
unsafe fn copy_every_second(platform: impl Platform, to: *mut Grain, from: *const Grain) {
    // SAFETY: the caller's contract.
    let load = |index| unsafe { platform.load_grain(from.add(index)) };
    // SAFETY: the same.
    let store = |index, grain| unsafe { platform.store_grain(to.add(index), grain) };
    let [a, b, c, d]: [_; CHUNK / 2] = [load(0), load(2), load(4), load(6)];
    store(0, a);
    store(2, b);
    store(4, c);
    store(6, d);
}
