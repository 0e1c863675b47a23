//! Zeroing and copying blocks.

use crate::platform::team::{Team, Warp};
use crate::platform::{Grain, Platform};
use crate::policy::{SHARED_GRAINS, TURNS_AHEAD};

/// The grains that a lane stores in one turn of a loop. Half of them fit in the allocator's registers.
const TURN: u32 = 8;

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

/// The `share`th of so many `sharers`' parts: whole turns, and then some of the grains that are left.
#[inline(always)]
unsafe fn fill_share(
    platform: impl Platform,
    to: *mut Grain,
    from: *const Grain,
    grains: usize,
    share: u32,
    sharers: u32,
) {
    let round = TURN * sharers;
    // No heap has 2^32 turns.
    let (rounds, mut index) = (
        (grains / TURN as usize) as u32 / sharers.max(1),
        share as usize,
    );
    // SAFETY: every index is below `grains`.
    unsafe {
        // Constant offsets take no registers, so only a whole warp's lanes touch neighbouring grains.
        if rounds != 0 && sharers == 32 {
            fill_turns::<32>(platform, to, from, share, rounds, round);
        } else if rounds != 0 {
            fill_turns::<1>(platform, to, from, share * TURN, rounds, round);
        }
        index += rounds as usize * round as usize;
        while index < grains {
            let grain = match from.is_null() {
                true => Grain::ZERO,
                false => platform.load_grain(from.add(index)),
            };
            platform.store_grain(to.add(index), grain);
            index += sharers as usize;
        }
    }
}

/// Takes a turn in each of some `rounds`, from the `first` grain on, at grains that are `STEP` apart.
/// It is a function of its own, so that it has all the registers.
#[inline(never)]
unsafe fn fill_turns<const STEP: usize>(
    platform: impl Platform,
    to: *mut Grain,
    from: *const Grain,
    first: u32,
    mut rounds: u32,
    round: u32,
) {
    let (mut to, round) = (to.wrapping_add(first as usize), round as usize);
    if from.is_null() {
        for _ in 0..rounds {
            for nth in 0..TURN as usize {
                // SAFETY: the caller's contract.
                unsafe { platform.store_grain(to.add(nth * STEP), Grain::ZERO) };
            }
            to = to.wrapping_add(round);
        }
        return;
    }
    let mut from = from.wrapping_add(first as usize);
    while rounds != 0 {
        if rounds > TURNS_AHEAD {
            let ahead = from.wrapping_add(TURNS_AHEAD as usize * round);
            for pair in 0..TURN as usize / 2 {
                platform.prefetch(ahead.wrapping_add(2 * pair * STEP));
            }
        }
        // SAFETY: the caller's contract.
        unsafe {
            // A load caches two neighbours, so with those only the first half is a round trip.
            copy_half_turn(platform, to, from, 2 * STEP);
            copy_half_turn(platform, to.add(STEP), from.add(STEP), 2 * STEP);
        }
        (to, from, rounds) = (to.wrapping_add(round), from.wrapping_add(round), rounds - 1);
    }
}

/// Its loads are in flight together.
#[inline(always)]
unsafe fn copy_half_turn(platform: impl Platform, to: *mut Grain, from: *const Grain, step: usize) {
    // SAFETY: the caller's contract.
    let load = |nth: usize| unsafe { platform.load_grain(from.add(nth * step)) };
    // SAFETY: the same.
    let store = |nth: usize, grain| unsafe { platform.store_grain(to.add(nth * step), grain) };
    let [a, b, c, d]: [_; TURN as usize / 2] = [load(0), load(1), load(2), load(3)];
    store(0, a);
    store(1, b);
    store(2, c);
    store(3, d);
}
