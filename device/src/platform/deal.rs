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

/// The sum of the lengths that come before the caller's, with the lanes in falling order of length.
/// It takes a step for each distinct one.
#[inline(always)]
pub fn offset_in_line(team: impl Team, length: u32) -> u32 {
    let mut offset = team.rank(team.matching(length)) * length;
    let mut longest = team.max(length);
    while longest != 0 {
        let of_longest = team.sum(if length == longest { length } else { 0 });
        offset += if length < longest { of_longest } else { 0 };
        longest = team.max(if length < longest { length } else { 0 });
    }
    offset
}

/// Of a place or a length. The rest of a word breaks ties, so that one maximum picks a winner.
const PLACE_BITS: u32 = 22;
const LANE_BITS: u32 = 5;

/// In place of what would be left of a stretch, if none was long enough.
pub const NO_FIT: u32 = u32::MAX >> PLACE_BITS;
/// Stretches of which at least this would be left fit equally badly, and the lowest is taken.
const MOST_LEFT: u32 = NO_FIT - 1;

/// One lane's part in a deal. Each lane may offer stretches, and each may take room from any.
pub struct Deal {
    want: Want,
    origin: u32,
    /// The lane declines a stretch of which more than this would be left.
    tolerance: u32,
    /// Where the lane's room starts, once it has some.
    pub place: Option<u32>,
    /// The least that would have been left of a stretch that the lane declined, or [`NO_FIT`].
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
            tolerance: tolerance.min(MOST_LEFT),
            place: None,
            least_declined: NO_FIT,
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
    /// Once every lane is served, it looks at only so many more `to_measure` them. `None` if that
    /// may not have been all.
    #[inline(always)]
    pub fn offer_all(
        &mut self,
        team: impl Team,
        mut stretches: impl Iterator<Item = Range<u32>>,
        mut to_measure: u32,
    ) -> Option<Range<u32>> {
        let mut own = 0..0;
        loop {
            let too_short = team.min(self.wanted().length.wrapping_sub(1));
            let (is_served, mut has_offer) = (too_short == u32::MAX, false);
            while !has_offer && (to_measure != 0 || !is_served) {
                self.longest_left = self.longest_left.max(own.end - own.start);
                let Some(next) = stretches.next() else { break };
                (has_offer, own) = (next.end - next.start > too_short, next);
                to_measure -= u32::from(is_served);
            }
            if !team.any(has_offer) {
                return (!team.any(to_measure == 0)).then_some(own);
            }
            self.round(team, &mut own);
        }
    }

    /// Longest first, each lane that waits takes the start of the stretch that it fits best. It
    /// takes a step for each of those lanes.
    ///
    /// A step has no branch and no warp operation but maxima, whose masks share one cheap check.
    #[inline(always)]
    fn round(&mut self, team: impl Team, own: &mut Range<u32>) {
        let Want { length, slack } = self.wanted();
        debug_assert!(length < 1 << PLACE_BITS && own.start <= 1 << PLACE_BITS);
        let may_fit = length.wrapping_sub(1) < team.max(own.end - own.start);
        let turn = (length << LANE_BITS | slack.count_ones()) << LANE_BITS | team.lane();
        let turn = if may_fit { turn } else { 0 };
        let (mut now, mut own_best) = (team.max(turn), u32::MAX);
        while now != 0 {
            let is_taker = turn == now;
            let want = Want {
                length: now >> (2 * LANE_BITS),
                slack: !(u32::MAX << ((now >> LANE_BITS) % 32)),
            };
            now = team.max(if turn < now { turn } else { 0 });
            let tolerance = team.max(if is_taker { self.tolerance } else { 0 });
            let place = want.aligned(own.start, self.origin);
            let left = (own.end - own.start)
                .wrapping_sub(want.length)
                .min(MOST_LEFT);
            let bid = if place + want.length <= own.end {
                left << PLACE_BITS | place
            } else {
                u32::MAX
            };
            let best = team.min(bid);
            own_best = if is_taker { best } else { own_best };
            if (bid == best) & (best >> PLACE_BITS <= tolerance) {
                self.longest_left = self.longest_left.max(place - own.start);
                own.start = place + want.length;
            }
        }
        if own_best >> PLACE_BITS <= self.tolerance {
            self.place = Some(own_best % (1 << PLACE_BITS));
        } else {
            self.least_declined = self.least_declined.min(own_best >> PLACE_BITS);
        }
    }
}
