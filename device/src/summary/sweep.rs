//! A team's way round the leaves of a summary tree.

use super::probe::Probe;
use super::{Fit, Key, Summary};
use crate::layout::Tree;
use crate::layout::bits::{self, Field};
use crate::platform::Platform;
use crate::platform::deal::Want;
use crate::platform::team::{Team, Warp};
use crate::policy;

/// What a team found under a leaf.
#[derive(Clone, Copy)]
pub struct Visit {
    /// A bound on the room that it left there.
    pub left: Key,
    /// The leaf to go on from. `None` if another thread was in the way.
    pub next: Option<u32>,
}

impl Visit {
    pub const BLOCKED: Self = Self {
        left: Key::UNKNOWN,
        next: None,
    };
}

/// One lap of the leaves whose hints admit a key. It starts at the lowest, so that the top of the
/// heap stays free, and once it has met another team it *jumps* for a while, to random leaves in
/// a span that widens with each collision.
///
/// Every lane of the team holds the same value. It is small, since it lives on each lane's stack.
#[derive(Clone, Copy)]
pub struct Sweep {
    /// Counted on past the last leaf, when the lap goes round.
    next: u32,
    start: u32,
    /// Packed, since the stack has a cache line for each of a warp's values, however narrow.
    rest: u64,
}

/// Locked leaves met in this call, and how many of those since the last visit.
const COLLISIONS: Field = Field::first(8);
const IN_A_ROW: Field = COLLISIONS.then(8);
const JUMPS: Field = IN_A_ROW.then(16);
const KEY: Field = JUMPS.then(14);
/// The least key for which a whole lap has been made.
const LAPPED: Field = KEY.then(14);
/// Visits that left room long enough for the key, which no lane could use.
const MISFITS: Field = LAPPED.then(4);
const _: () = assert!(policy::MISALIGNED_VISITS <= MISFITS.most());

/// In place of a leaf, or of its bound, if another team has it.
const LOCKED: u32 = u32::MAX;
/// In place of a leaf, if there is none to visit in this step.
const NO_LEAF: u32 = LOCKED - 1;

impl Sweep {
    /// Not a constant, which would be copied to the stack byte by byte.
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            next: 0,
            start: 0,
            rest: LAPPED.of(Key::UNKNOWN.0),
        }
    }

    /// How often another thread was in the way.
    #[inline(always)]
    pub fn collisions(&self) -> u32 {
        COLLISIONS.get(self.rest)
    }

    /// The same, since the last visit or [`Sweep::forget_crowd`].
    #[inline(always)]
    pub fn collisions_in_a_row(&self) -> u32 {
        IN_A_ROW.get(self.rest)
    }

    #[inline(always)]
    pub fn forget_crowd(&mut self) {
        self.rest &= !IN_A_ROW.mask();
    }

    /// What a lane should look for: in the end, only room that suits it wherever it starts.
    #[inline(always)]
    pub fn key_for(&self, want: Want) -> Key {
        if MISFITS.get(self.rest) * (1 + self.collisions()) < policy::MISALIGNED_VISITS
            || want.length == 0
        {
            Key::of(want.length)
        } else {
            Key::above(want.length + want.slack)
        }
    }

    #[inline(always)]
    pub fn has_lapped(&self, key: Key) -> bool {
        key.0 >= LAPPED.get(self.rest)
    }

    #[inline(always)]
    pub fn forget_laps(&mut self) {
        self.rest = LAPPED.replace(KEY.replace(self.rest, Key::NONE.0), Key::UNKNOWN.0);
    }

    #[inline(always)]
    fn key(&self) -> Key {
        Key(KEY.get(self.rest))
    }

    /// Has the team `look` under the next leaf while it holds the lock, if there is a leaf and it
    /// can be locked. A new key starts a new lap. Returns whether the hints led to any leaf.
    #[inline(always)]
    pub fn step<P: Platform>(
        &mut self,
        team: Warp<P>,
        summary: Summary<P>,
        key: Key,
        fit: Fit,
        look: impl FnOnce(u32) -> Visit,
    ) -> bool {
        if key != self.key() {
            (self.rest, self.next) = (KEY.replace(self.rest, key.0), self.start);
        }
        let spread = policy::jump_spread(
            self.collisions(),
            summary.0.launch_scale(),
            summary.1.is(Tree::Holes),
        );
        let is_jumping =
            spread != 0 && JUMPS.get(self.rest) < policy::most_jumps(summary.1.leaves());
        let leaf = if is_jumping {
            self.jump(team, summary, fit, spread)
        } else {
            self.next_of_lap(team, summary)
        };
        if leaf == NO_LEAF {
            return false;
        }
        let held = team.by_leader(|| {
            match leaf == LOCKED || !is_jumping && summary.load(0, leaf).is_locked() {
                true => LOCKED,
                false => summary.lock_node(0, leaf).map_or(LOCKED, |held| held.0),
            }
        });
        let mut visit = Visit::BLOCKED;
        if held != LOCKED {
            // Passes the leader's acquire on, and then every lane's writes to its release.
            team.sync();
            visit = if Key(held) < key {
                Visit {
                    left: Key(held),
                    next: Some(leaf + 1),
                }
            } else {
                look(leaf)
            };
            team.sync();
            if team.lane() == team.leader() {
                summary.lower_node(0, leaf, Key(held), visit.left);
            }
        }
        let is_misfit = (key..Key::UNKNOWN).contains(&visit.left) & (visit.next != Some(leaf));
        if is_misfit {
            self.rest = MISFITS.counted(self.rest);
        }
        if let Some(next) = visit.next {
            let leaves = summary.1.leaves();
            self.forget_crowd();
            self.move_to(self.turn(leaves) + next.min(leaves), leaves);
        } else {
            self.rest = COLLISIONS.counted(IN_A_ROW.counted(self.rest));
            if self.collisions_in_a_row() > policy::HASTY_COLLISIONS {
                summary.0.back_off(self.collisions_in_a_row());
            }
        }
        true
    }

    #[inline(always)]
    fn next_of_lap<P: Platform>(&mut self, team: Warp<P>, summary: Summary<P>) -> u32 {
        let leaves = summary.1.leaves();
        let turn = self.turn(leaves);
        let leaf = team.by_leader(|| summary.find(self.next - turn, self.key()).unwrap_or(leaves));
        self.move_to(turn + leaf, leaves);
        if leaf < leaves && self.next < self.start + leaves {
            leaf
        } else {
            NO_LEAF
        }
    }

    /// Starts the lap afresh at a random leaf.
    #[inline(always)]
    fn jump<P: Platform>(
        &mut self,
        team: Warp<P>,
        summary: Summary<P>,
        fit: Fit,
        spread: u32,
    ) -> u32 {
        self.rest += JUMPS.of(1);
        // A crowd would all choose the same few.
        let fit = if self.collisions_in_a_row() < policy::SNUG_COLLISIONS {
            fit
        } else {
            Fit::Any
        };
        let salt = JUMPS.get(self.rest) ^ summary.0.launch_id() << 9 ^ self.start << 16;
        let random = bits::scatter(bits::scatter(summary.0.seed()) ^ salt);
        let leaf = match summary.probe(team, self.key(), fit, spread, random) {
            Probe::Leaf(leaf) => leaf,
            Probe::Crowded => LOCKED,
            Probe::Stale => {
                self.rest += JUMPS.of(policy::STALE_JUMPS);
                NO_LEAF
            }
        };
        if leaf < NO_LEAF {
            (self.start, self.next) = (leaf, leaf);
        }
        leaf
    }

    #[inline(always)]
    fn turn(&self, leaves: u32) -> u32 {
        if self.next < leaves { 0 } else { leaves }
    }

    #[inline(always)]
    fn move_to(&mut self, next: u32, leaves: u32) {
        self.next = next;
        if next >= self.start + leaves {
            self.rest = LAPPED.replace(self.rest, self.key().0);
        }
    }
}
