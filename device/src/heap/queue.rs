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
use crate::summary::Fit;

/// The teams that are waiting or searching.
const PRESENT: Field = Field::first(32);
/// Those that have ever left. On top, so that it wraps without harm.
const GONE: Field = PRESENT.then(32);

/// The teams that search for room, or wait to.
#[inline(always)]
pub fn searchers(platform: impl Platform) -> u32 {
    PRESENT.get(platform.load(global::QUEUE, Relaxed))
}

/// A team's place in the queue. It has two words, since a call passes a third through memory.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// How many teams had to leave before this one might search.
    ahead: u32,
    /// How many will then have gone. Only the leader knows.
    due: u32,
}

impl Place {
    #[inline(always)]
    pub fn take<P: Platform>(team: Warp<P>) -> Self {
        let mut before = 0;
        if team.lane() == team.leader() {
            before = team
                .0
                .fetch(global::QUEUE, Update::Add(PRESENT.of(1)), Relaxed);
        }
        let searchers = policy::most_searchers(team.0.descriptor().geometry.pages);
        let ahead = (team.max(PRESENT.get(before)) + 1).saturating_sub(searchers);
        Self {
            ahead,
            due: GONE.get(before).wrapping_add(ahead),
        }
    }

    /// Whether the team found too many others there.
    #[inline(always)]
    pub fn is_behind(self) -> bool {
        self.ahead != 0
    }

    /// A team that had to queue takes any hole, since others wait behind it.
    #[inline(always)]
    pub fn limit_fit(self, fit: Fit) -> Fit {
        if self.is_behind() { Fit::Any } else { fit }
    }

    /// Whether any other team has been here since this one came.
    #[inline(always)]
    pub fn has_had_company<P: Platform>(self, team: Warp<P>) -> bool {
        let is_shared =
            |queue| PRESENT.get(queue) > 1 || GONE.get(queue) != self.due.wrapping_sub(self.ahead);
        team.by_leader(|| is_shared(team.0.load(global::QUEUE, Relaxed)).into()) != 0
    }

    /// Returns once enough teams have left, or none has for so long that they must be held up.
    #[inline(always)]
    pub fn wait<P: Platform>(self, team: Warp<P>) {
        let (platform, mut ahead, mut stalls) = (team.0, self.ahead, 0);
        while ahead != 0 && stalls < policy::QUEUE_WAITS {
            let now = team.by_leader(|| {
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
    pub fn leave<P: Platform>(self, team: Warp<P>) {
        if team.lane() == team.leader() {
            let change = GONE.of(1).wrapping_add(minus(PRESENT.of(1)));
            team.0.post(global::QUEUE, Update::Add(change));
        }
    }
}

/// Whether more teams are present than may search.
#[inline(always)]
pub(super) fn is_crowded<P: Platform>(team: Warp<P>) -> bool {
    let most = policy::most_searchers(team.0.descriptor().geometry.pages);
    team.by_leader(|| searchers(team.0)) > most
}
