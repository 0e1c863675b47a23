//! A kernel that gets a wrong answer unless each warp operation's mask has `%lanemask_eq` in it.
//!
//! Three teams of a warp enter one function apart, are rejoined in it, and then split another way:
//! the middle team has half of its lanes beside each of the others. If `ptxas` checks only one
//! lane's mask, both halves take their neighbours' for their own, and vote without each other.

use core::arch::asm;

use warpheap_device::internal::{Gpu, LaneMask, Platform};

use crate::{REJOINED_TEAMS, Rejoined};

/// The first team, and half of the middle one. On each side a whole team has both outermost lanes,
/// so neither half waits for the other, and the fault is a wrong answer and not a hang.
const LEFT: u32 = REJOINED_TEAMS[0] | REJOINED_TEAMS[1] & 0xffff;

/// Keeps both compilers from merging the arms of a branch.
macro_rules! mark {
    ($event:literal) => {
        // SAFETY: it only raises an event for a profiler.
        unsafe { asm!(concat!("pmevent ", $event, ";"), options(nostack)) }
    };
}

#[inline(never)]
fn vote_after_rejoining(out: &mut Rejoined) {
    let team = Gpu.active_lanes();
    Gpu.sync(LaneMask(u32::MAX));
    out.team = team.0;
    if LEFT >> Gpu.lane() & 1 != 0 {
        mark!(1);
        out.beside = Gpu.active_lanes().0;
        out.voters = Gpu.ballot(team, true).0;
        mark!(2);
    } else {
        mark!(3);
        out.beside = Gpu.active_lanes().0;
        out.voters = Gpu.ballot(team, true).0;
        mark!(4);
    }
}

/// For one warp, with a row for each lane.
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn rejoin(rows: *mut Rejoined) {
    // SAFETY: the row is this lane's.
    let out = unsafe { &mut *rows.add(Gpu.lane() as usize) };
    if REJOINED_TEAMS[0] >> Gpu.lane() & 1 != 0 {
        mark!(5);
        vote_after_rejoining(out);
        mark!(6);
    } else if REJOINED_TEAMS[1] >> Gpu.lane() & 1 != 0 {
        mark!(7);
        vote_after_rejoining(out);
        mark!(8);
    } else {
        mark!(9);
        vote_after_rejoining(out);
        mark!(10);
    }
}
