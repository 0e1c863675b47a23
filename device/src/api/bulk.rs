//! Zeroing and copying blocks.

use core::mem::MaybeUninit;

use crate::platform::team::Team;
use crate::policy::SHARED_GRAINS;

/// The widest access of a GPU thread, which every block is made of.
pub type Grain = MaybeUninit<u128>;

/// Loads in flight together cost one round trip.
const UNROLL: usize = 8;

/// Copies `grains` for each lane, or zeroes them where `from` is null. The team shares each long
/// stretch, so that neighbouring lanes touch neighbouring grains.
///
/// # Safety
///
/// Each lane's `to`, and its `from` unless null, have that many grains, which are its own.
#[inline(always)]
pub unsafe fn fill(team: impl Team, to: *mut Grain, from: *const Grain, grains: usize) {
    let mut long = team.ballot(grains >= SHARED_GRAINS);
    if grains < SHARED_GRAINS {
        // SAFETY: the caller's contract.
        unsafe { fill_strided(to, from, 0, grains, 1) };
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
        let (first, step) = (
            team.rank(team.lanes()) as usize,
            team.lanes().count() as usize,
        );
        // SAFETY: the owner's contract, and each grain has one lane.
        unsafe { fill_strided(to, from, first, of_owner(grains), step) };
        long = long.below(long.highest());
    }
    team.sync();
}

/// Its stores are volatile, or a compiler makes byte loops of them.
#[inline(always)]
unsafe fn fill_strided(
    to: *mut Grain,
    from: *const Grain,
    mut index: usize,
    end: usize,
    step: usize,
) {
    let load = |index| {
        if from.is_null() {
            Grain::zeroed()
        } else {
            // SAFETY: every index is below `end`.
            unsafe { from.add(index).read() }
        }
    };
    // SAFETY: the same.
    let store = |index, grain| unsafe { to.add(index).write_volatile(grain) };
    while index + (UNROLL - 1) * step < end {
        let grains: [Grain; UNROLL] = core::array::from_fn(|nth| load(index + nth * step));
        for (nth, grain) in grains.into_iter().enumerate() {
            store(index + nth * step, grain);
        }
        index += UNROLL * step;
    }
    while index < end {
        store(index, load(index));
        index += step;
    }
}
