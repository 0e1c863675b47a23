//! Sharing stretches of room among the lanes of a team, longest request first.

use core::ops::Range;

use super::team::Team;

/// What a lane wants of a stretch, in pages or in grains.
#[derive(Clone, Copy)]
pub struct Want {
    /// Zero for nothing.
    pub length: u32,
    /// One less than the alignment.
    pub slack: u32,
}

impl Want {
    pub const NOTHING: Self = Self {
        length: 0,
        slack: 0,
    };

    #[inline(always)]
    pub fn only_if(self, condition: bool) -> Self {
        if condition { self } else { Self::NOTHING }
    }

    /// The first aligned place from `start` on, where places count from `origin`.
    #[inline(always)]
    pub fn aligned(self, start: u32, origin: u32) -> u32 {
        start + (origin.wrapping_add(start).wrapping_neg() & self.slack)
    }
}

/// The lanes in falling order of a length that each has.
#[derive(Clone, Copy)]
pub struct LineUp {
    /// The sum of the lengths before the caller's.
    pub offset: u32,
    pub total: u32,
}

impl LineUp {
    /// It takes a step for each distinct length.
    #[inline(always)]
    pub fn of(team: impl Team, length: u32) -> Self {
        let group = team.matching(length);
        let ahead = group.below(team.lane());
        let mut it = Self {
            offset: ahead.count() * length,
            total: 0,
        };
        let mut leaders = team.ballot(ahead.is_empty() & (length != 0));
        while !leaders.is_empty() {
            let other = team.shuffle(length, leaders.highest());
            let lanes = team.ballot(length == other);
            if other > length {
                it.offset += other * lanes.count();
            }
            it.total += other * lanes.count();
            leaders = leaders.below(leaders.highest());
        }
        it
    }
}

/// A lane's number goes beside a length, so that one maximum picks both.
const LANE_BITS: u32 = 5;

/// One lane's part in a deal. Each lane may offer stretches, and each may take room from any.
pub struct Deal {
    want: Want,
    origin: u32,
    /// The lane declines a stretch of which more than this would be left.
    tolerance: u32,
    /// Where the lane's room starts, once it has some.
    pub place: Option<u32>,
    /// The least that would have been left of a stretch that the lane declined.
    pub least_declined: u32,
    /// The longest that is left of the lane's own stretches.
    pub longest_left: u32,
}

impl Deal {
    #[inline(always)]
    pub fn new(want: Want, origin: u32, tolerance: u32) -> Self {
        Self {
            want,
            origin,
            tolerance,
            place: None,
            least_declined: u32::MAX,
            longest_left: 0,
        }
    }

    /// What the lane still wants.
    #[inline(always)]
    pub fn wanted(&self) -> Want {
        self.want.only_if(self.place.is_none())
    }

    /// The end of the last room that any lane got, or zero.
    #[inline(always)]
    pub fn end(&self, team: impl Team) -> u32 {
        team.max(self.place.map_or(0, |place| place + self.want.length))
    }

    /// Deals out one stretch that every lane knows.
    #[inline(always)]
    pub fn offer(&mut self, team: impl Team, mut stretch: Range<u32>) {
        if team.lane() != team.leader() {
            stretch = 0..0;
        }
        self.round(team, &mut stretch);
        self.longest_left = self.longest_left.max(stretch.end - stretch.start);
    }

    /// Deals out each lane's `stretches` side by side, and returns what is left of the lane's last.
    /// Once every lane is served it goes on only `to_measure` the rest.
    #[inline(always)]
    pub fn offer_all(
        &mut self,
        team: impl Team,
        mut stretches: impl Iterator<Item = Range<u32>>,
        to_measure: bool,
    ) -> Range<u32> {
        let mut own = 0..0;
        loop {
            let too_short = !team.max(!self.wanted().length.wrapping_sub(1));
            let mut has_offer = false;
            while !has_offer && (to_measure || too_short != u32::MAX) {
                self.longest_left = self.longest_left.max(own.end - own.start);
                let Some(next) = stretches.next() else { break };
                (has_offer, own) = (next.end - next.start > too_short, next);
            }
            if !team.any(has_offer) {
                return own;
            }
            self.round(team, &mut own);
        }
    }

    /// Longest first, each lane that waits takes the start of the stretch that it fits best. It
    /// takes a step for each of those lanes.
    #[inline(always)]
    fn round(&mut self, team: impl Team, own: &mut Range<u32>) {
        let (lane, mut length) = (team.lane(), self.wanted().length);
        debug_assert!(length.max(own.end - own.start) < 1 << (31 - LANE_BITS));
        if length > team.max(own.end - own.start) {
            length = 0;
        }
        loop {
            let longest = team.max(length << LANE_BITS | lane);
            let taker = longest % 32;
            let want = Want {
                length: longest >> LANE_BITS,
                slack: team.shuffle(self.want.slack, taker),
            };
            if want.length == 0 {
                break;
            }
            let tolerance = team.shuffle(self.tolerance, taker);
            let place = want.aligned(own.start, self.origin);
            let bid = match place + want.length <= own.end {
                true => (own.end - own.start - want.length) << LANE_BITS | lane,
                false => u32::MAX,
            };
            let best = !team.max(!bid);
            let (giver, left) = (best % 32, best >> LANE_BITS);
            if lane == taker {
                length = 0;
            }
            if best == u32::MAX {
                continue;
            }
            let given = team.shuffle(place, giver);
            if left > tolerance {
                if lane == taker {
                    self.least_declined = self.least_declined.min(left);
                }
                continue;
            }
            if lane == taker {
                self.place = Some(given);
            }
            if lane == giver {
                self.longest_left = self.longest_left.max(place - own.start);
                own.start = place + want.length;
            }
        }
    }
}
