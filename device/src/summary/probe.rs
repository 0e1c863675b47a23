//! A quick, random choice of a leaf, for teams that would otherwise all meet at the lowest.

use super::{Hint, Key, LEVEL_BITS, Summary};
use crate::layout::{FAN_OUT, bits};
use crate::platform::Platform;
use crate::platform::team::{Team, Warp};
use crate::policy;

/// Which of the leaves that admit a key is best.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Any,
    /// The one with the least room, which keeps long stretches for long blocks.
    Snug,
}

pub(super) enum Probe {
    Leaf(u32),
    /// It came to leaves that other teams have.
    Crowded,
    /// It followed hints that were too high.
    Stale,
}

/// An offer is a leaf, the lane that found it, and on top how badly it fits.
const LEAF_BITS: u32 = 22;
const MISFIT_SHIFT: u32 = LEAF_BITS + 5;
const WORST_FIT: u32 = 30;

impl Fit {
    #[inline(always)]
    fn misfit(self, bound: Key, key: Key) -> u32 {
        let spare = bound.0 - key.0;
        match self {
            Self::Any => 0,
            Self::Snug if bound == Key::UNKNOWN => policy::UNMEASURED_MISFIT,
            Self::Snug => (spare / policy::SNUG_KEYS).min(WORST_FIT),
        }
    }
}

/// The place of the first of a group's `choices` from `start` on, going round, and its bound.
#[inline(always)]
fn choose([a, b, c, d]: [u64; 4], choices: u32, start: u32) -> (u32, Key) {
    let place = (start + ((choices | choices << FAN_OUT) >> start).trailing_zeros()) % FAN_OUT;
    let (low, high) = if place < 8 { (a, b) } else { (c, d) };
    let word = if place & 4 == 0 { low } else { high };
    (place, Hint::within(word, 16 * (place % 4)).bound())
}

impl<P: Platform> Summary<P> {
    /// A leaf that admits `key` and is not locked, among about the lowest 2^`spread`. It may miss.
    ///
    /// Each lane climbs from a random leaf until some hint admits the key, and follows that down.
    /// The first to reach leaves compare them. That takes at most two steps for each level.
    #[inline(always)]
    pub(super) fn probe(
        self,
        team: Warp<P>,
        key: Key,
        fit: Fit,
        spread: u32,
        mut random: u32,
    ) -> Probe {
        if self.1.depth() == 0 {
            return Probe::Leaf(0);
        }
        let mut node = bits::within(random, self.1.leaves().min(1 << spread.min(31)));
        let (mut level, mut is_climbing, mut is_going, mut is_stale) = (0, true, true, false);
        while team.any(is_going) {
            let mut offer = u32::MAX;
            if is_going {
                let group = self.read_group(level, node);
                let (admitting, locked) = Hint::compare_group(group, key);
                let choices = admitting & !(if level == 0 { locked } else { 0 });
                if admitting == 0 {
                    (level, node) = (level + 1, node / FAN_OUT);
                    is_going = is_climbing & (level < self.1.depth());
                    is_stale = !is_going;
                } else if choices == 0 {
                    is_going = false;
                } else {
                    random = bits::scatter(random);
                    let span = 1 << spread.saturating_sub(LEVEL_BITS * level).min(LEVEL_BITS);
                    let (place, bound) = choose(group, choices, bits::within(random, span));
                    node = node & !(FAN_OUT - 1) | place;
                    if level == 0 {
                        offer = fit.misfit(bound, key) << MISFIT_SHIFT
                            | team.lane() << LEAF_BITS
                            | node;
                    } else {
                        (level, node, is_climbing) = (level - 1, node * FAN_OUT, false);
                    }
                }
            }
            let best = team.min(offer);
            if best != u32::MAX {
                return Probe::Leaf(best % (1 << LEAF_BITS));
            }
        }
        let is_first = team.rank(team.matching(level << LEAF_BITS | node)) == 0;
        if is_stale && is_first {
            self.refresh_outlined(level, node, key);
        }
        if team.any(is_stale) {
            Probe::Stale
        } else {
            Probe::Crowded
        }
    }

    #[inline(never)]
    fn refresh_outlined(self, level: u32, node: u32, key: Key) {
        self.refresh(level, node, key);
    }
}
