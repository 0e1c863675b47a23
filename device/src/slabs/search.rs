//! Finding a promised slot after a wrong guess.

use core::sync::atomic::Ordering::{Acquire, Relaxed};

use super::Slabs;
use crate::bits;
use crate::geometry::{Page, Slot};
use crate::platform::team::Team;
use crate::platform::{LaneMask, Platform, Update};

impl<P: Platform> Slabs<P> {
    /// Makes live some slot of the slab in which the lane holds a promise; `slots` is zero in a
    /// lane that needs none. The lanes keep in step, or their round trips would add up.
    ///
    /// Each lane reads `LOOKS` words at a time, since loads in flight together cost one round trip.
    ///
    /// A clear bit exists for each promise, so an OR fails only when another thread's succeeds.
    #[inline(always)]
    pub fn find_slots<const LOOKS: u32>(self, team: impl Team, head: Page, slots: u32) -> Slot {
        let words = slots.div_ceil(64);
        let word = |index: u32| self.geometry().live_bits(head, Slot(64 * index));
        let mut random = bits::scatter(self.0.seed() ^ head.0 << 19);
        let (mut start, mut looks, mut found) = (bits::within(random, words), 0, Slot(0));
        let mut searching = slots != 0;
        while team.any(searching) {
            // The lanes of one slab read different words, and pool what they find.
            let group = team.matching(if searching { head.0 } else { u32::MAX });
            let (rank, lanes) = (team.rank(group), group.count());
            // Other warps in the same slab start at other words and bits.
            random = bits::scatter(random);
            let plan = team.shuffle(
                start << 6 | bits::within(random, slots.min(64)),
                group.lowest(),
            );
            let turn = plan % 64;
            start = plan / 64;
            let wrap = |index: u32| if index < words { index } else { index - words };
            let (mut index, mut clear) = (0, 0);
            if searching {
                for nth in (0..LOOKS).rev() {
                    let offset = rank + nth * lanes;
                    let at = wrap(start + offset.min(words - 1));
                    let seen =
                        !self.0.load(word(at), Relaxed) & bits::ones((slots - 64 * at).min(64));
                    if (seen != 0) & (offset < words) {
                        (index, clear) = (at, seen);
                    }
                }
                start = wrap(start + (LOOKS * lanes).min(words));
                looks += LOOKS * lanes;
            }
            let clear = bits::turned(clear, turn);
            let share = deal(team, group, bits::count(clear));
            let (source, skipped) = share.unwrap_or((team.lane(), 0));
            let (index, clear) = (
                team.shuffle(index, source),
                team.shuffle_wide(clear, source),
            );
            if share.is_some() {
                found = Slot(64 * index + (bits::nth(clear, skipped) + turn) % 64);
                // Acquire pairs with the fence before the AND that freed the slot.
                let live = self
                    .0
                    .fetch(word(index), Update::Or(bits::bit(found.0)), Acquire);
                (searching, looks) = (live & bits::bit(found.0) != 0, 0);
            } else if searching & (looks >= words + LOOKS * lanes) {
                // The bit moved behind the search, or its clearing has yet to show.
                self.0.pause();
            }
        }
        found
    }
}

/// Deals the things that the lanes of `group` offer, one to a lane: first one of each lane's, then
/// a second, and so on. Returns whose the caller gets, and which of them.
#[inline(always)]
fn deal(team: impl Team, group: LaneMask, offered: u32) -> Option<(u32, u32)> {
    let (mut place, mut round) = (team.rank(group), 0);
    let (mut givers, mut turn, mut waiting) = (LaneMask(0), 0, true);
    while team.any(waiting) {
        let offers = team.ballot(offered > round) & group;
        if waiting {
            (givers, turn) = (offers, round);
            waiting = !offers.is_empty() & (place >= offers.count());
            place -= if waiting { offers.count() } else { 0 };
        }
        round += 1;
    }
    (!givers.is_empty()).then(|| (bits::nth(givers.0.into(), place), turn))
}
