//! The queue that lets only so many teams search for room at once.
//!
//! More would mostly meet each other's locks, and their stacks would not fit the GPU's cache, which
//! slows the teams that hold those locks. It guards nothing, and orders no memory.

use core::sync::atomic::Ordering::Relaxed;

use crate::layout::bits::{Field, minus};
use crate::layout::global;
use crate::platform::team::{Team, Warp};
use crate::platform::{Platform, Update};
use crate::policy;

/// The teams that are waiting or searching.
const PRESENT: Field = Field::first(32);
/// Those that have ever left. On top, so that it wraps without harm.
const GONE: Field = PRESENT.then(32);

/// The teams that search for room, or wait to.
#[inline(always)]
pub fn searchers(platform: impl Platform) -> u32 {
    PRESENT.get(platform.load(global::QUEUE, Relaxed))
}

/// A team's place in the queue.
pub(super) struct Place<P> {
    team: Warp<P>,
    /// How many teams had to leave before this one might search.
    ahead: u32,
    /// How many will then have gone. Only the leader knows.
    due: u32,
}

impl<P: Platform> Place<P> {
    #[inline(always)]
    pub fn take(team: Warp<P>) -> Self {
        let mut before = 0;
        if team.lane() == team.leader() {
            before = team
                .0
                .fetch(global::QUEUE, Update::Add(PRESENT.of(1)), Relaxed);
        }
        let searchers = policy::most_searchers(team.0.descriptor().geometry.pages);
        let ahead = (team.max(PRESENT.get(before)) + 1).saturating_sub(searchers);
        Self {
            team,
            ahead,
            due: GONE.get(before).wrapping_add(ahead),
        }
    }

    /// Whether the team found too many others there.
    #[inline(always)]
    pub fn is_behind(&self) -> bool {
        self.ahead != 0
    }

    /// Whether there are too many others now.
    #[inline(always)]
    pub fn is_crowded(&self) -> bool {
        let platform = self.team.0;
        let most = policy::most_searchers(platform.descriptor().geometry.pages);
        self.team.by_leader(|| searchers(platform)) > most
    }

    /// Whether any other team has been here since this one came.
    #[inline(always)]
    pub fn has_had_company(&self) -> bool {
        let is_shared =
            |queue| PRESENT.get(queue) > 1 || GONE.get(queue) != self.due.wrapping_sub(self.ahead);
        (self.team).by_leader(|| is_shared(self.team.0.load(global::QUEUE, Relaxed)).into()) != 0
    }

    /// Returns once enough teams have left, or none has for so long that they must be held up.
    #[inline(always)]
    pub fn wait(&self) {
        let (platform, mut ahead, mut stalls) = (self.team.0, self.ahead, 0);
        while ahead != 0 && stalls < policy::QUEUE_WAITS {
            let now = self.team.by_leader(|| {
                let gone = GONE.get(platform.load(global::QUEUE, Relaxed));
                (self.due.wrapping_sub(gone) as i32).max(0) as u32
            });
            stalls += u32::from(now >= ahead);
            ahead = ahead.min(now);
            if ahead != 0 {
                platform.sleep(policy::queue_nanoseconds(ahead));
            }
        }
    }

    #[inline(always)]
    pub fn leave(self) {
        if self.team.lane() == self.team.leader() {
            let change = GONE.of(1).wrapping_add(minus(PRESENT.of(1)));
            self.team.0.post(global::QUEUE, Update::Add(change));
        }
    }
}
