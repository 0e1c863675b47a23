//! A team's way round the leaves of a summary tree.

use super::{Key, Summary};
use crate::layout::{Tree, bits};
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
/// heap stays free, and starts afresh further up if it meets other teams.
///
/// Every lane of the team holds the same value.
#[derive(Clone, Copy)]
pub struct Sweep {
    /// Counted on past the last leaf, when the lap goes round.
    next: u32,
    start: u32,
    /// Locked leaves met in this call.
    pub collisions: u32,
    /// Visits that left room long enough for the key, which no lane could use.
    misfits: u32,
    key: Key,
    /// The least key for which a whole lap has been made.
    lapped: Key,
}

/// In place of the bound of a leaf that another team has.
const LOCKED: u32 = u32::MAX;

impl Sweep {
    pub const NEW: Self = Self {
        next: 0,
        start: 0,
        collisions: 0,
        misfits: 0,
        key: Key::NONE,
        lapped: Key::UNKNOWN,
    };

    /// What a lane should look for: in the end, only room that suits it wherever it starts.
    #[inline(always)]
    pub fn key_for(self, want: Want) -> Key {
        if self.misfits < policy::MISALIGNED_VISITS || want.length == 0 {
            Key::of(want.length)
        } else {
            Key::above(want.length + want.slack)
        }
    }

    #[inline(always)]
    pub fn has_lapped(self, key: Key) -> bool {
        key >= self.lapped
    }

    #[inline(always)]
    pub fn forget_laps(&mut self) {
        (self.key, self.lapped) = (Key::NONE, Key::UNKNOWN);
    }

    /// Visits the lap's next leaf, if there is one.
    #[inline(always)]
    pub fn step<P: Platform>(
        &mut self,
        team: Warp<P>,
        summary: Summary<P>,
        key: Key,
        look: impl FnOnce(u32) -> Visit,
    ) {
        if let Some(leaf) = self.next_leaf(team, summary, key) {
            let next = self.visit(team, summary, leaf, key, || look(leaf));
            self.advance(team, summary, next);
        }
    }

    /// `None` at the heap's end, and at the lap's. A new key starts a new lap.
    #[inline(always)]
    fn next_leaf<P: Platform>(
        &mut self,
        team: Warp<P>,
        summary: Summary<P>,
        key: Key,
    ) -> Option<u32> {
        if key != self.key {
            (self.key, self.next) = (key, self.start);
        }
        let leaves = summary.geometry().leaves(summary.1);
        let turn = self.turn(leaves);
        let leaf = team.by_leader(|| summary.find(self.next - turn, key).unwrap_or(leaves));
        self.move_to(turn + leaf, leaves);
        (leaf < leaves && self.next < self.start + leaves).then_some(leaf)
    }

    /// Has the team `look` under a leaf while it holds the lock, and returns the leaf to go on
    /// from. `None` if another team was in the way.
    #[inline(always)]
    fn visit<P: Platform>(
        &mut self,
        team: Warp<P>,
        summary: Summary<P>,
        leaf: u32,
        key: Key,
        look: impl FnOnce() -> Visit,
    ) -> Option<u32> {
        let held = team.by_leader(|| match summary.load(0, leaf).is_locked() {
            true => LOCKED,
            false => summary.lock_node(0, leaf).map_or(LOCKED, |held| held.0),
        });
        let mut visit = Visit::BLOCKED;
        if held != LOCKED {
            // Passes the leader's acquire on, and then every lane's writes to its release.
            team.sync();
            visit = look();
            team.sync();
            if team.lane() == team.leader() {
                summary.lower_node(0, leaf, Key(held), visit.left);
            }
        }
        self.misfits +=
            u32::from((key..Key::UNKNOWN).contains(&visit.left) & (visit.next != Some(leaf)));
        self.collisions += u32::from(visit.next.is_none());
        visit.next
    }

    /// Goes on after a visit to the lap's leaf.
    #[inline(always)]
    fn advance<P: Platform>(&mut self, team: Warp<P>, summary: Summary<P>, next: Option<u32>) {
        let leaves = summary.geometry().leaves(summary.1);
        match next {
            Some(next) => self.move_to(self.turn(leaves) + next.min(leaves), leaves),
            None => self.jump(team, summary),
        }
    }

    #[inline(always)]
    fn turn(self, leaves: u32) -> u32 {
        if self.next < leaves { 0 } else { leaves }
    }

    #[inline(always)]
    fn move_to(&mut self, next: u32, leaves: u32) {
        self.next = next;
        if next >= self.start + leaves {
            self.lapped = self.key;
        }
    }

    /// Moves to a random leaf in a span that widens with each collision, or in the end waits.
    #[inline(always)]
    fn jump<P: Platform>(&mut self, team: Warp<P>, summary: Summary<P>) {
        if self.collisions > policy::MOST_JUMPS {
            return summary.0.back_off(self.collisions - policy::MOST_JUMPS);
        }
        let (leaves, key) = (summary.geometry().leaves(summary.1), self.key);
        self.start = team.by_leader(|| {
            let lowest = summary.find(0, key).unwrap_or(0);
            let random = bits::scatter(bits::scatter(summary.0.seed()) ^ self.collisions);
            let span =
                policy::jump_span(self.collisions, summary.1 == Tree::Holes).min(leaves - lowest);
            let mut distance = bits::within(random, span);
            loop {
                match summary.find(lowest + distance, key) {
                    Some(found) => break found,
                    None if distance == 0 => break lowest,
                    None => distance /= 2,
                }
            }
        });
        self.next = self.start;
    }
}
