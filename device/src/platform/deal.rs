//! Sharing stretches of room among the lanes of a team, longest request first.

use core::ops::Range;

use super::LaneMask;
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
    /// The lanes before the caller, and the sum of their lengths.
    pub ahead: LaneMask,
    pub offset: u32,
    pub total: u32,
    pub longest: u32,
}

impl LineUp {
    /// It takes a step for each distinct length.
    #[inline(always)]
    pub fn of(team: impl Team, length: u32) -> Self {
        let group = team.matching(length);
        let ahead = group.below(team.lane());
        let mut it = Self {
            ahead,
            offset: ahead.count() * length,
            total: 0,
            longest: 0,
        };
        let mut leaders = team.ballot(ahead.is_empty() & (length != 0));
        while !leaders.is_empty() {
            let other = team.shuffle(length, leaders.highest());
            let lanes = team.ballot(length == other);
            if other > length {
                it.ahead.0 |= lanes.0;
                it.offset += other * lanes.count();
            }
            it.total += other * lanes.count();
            it.longest = it.longest.max(other);
            leaders = leaders.below(leaders.highest());
        }
        it
    }
}

/// One lane's part in dealing out a series of stretches.
pub struct Deal {
    want: Want,
    ahead: LaneMask,
    origin: u32,
    /// Where the lane's room starts, once it has some.
    pub place: Option<u32>,
    /// The end of the last room that any lane got, or zero.
    pub end: u32,
    /// The longest stretch that is left over.
    pub longest_left: u32,
}

impl Deal {
    #[inline(always)]
    pub fn new(want: Want, line_up: LineUp, origin: u32) -> Self {
        Self {
            want,
            ahead: line_up.ahead,
            origin,
            place: None,
            end: 0,
            longest_left: 0,
        }
    }

    #[inline(always)]
    pub fn is_waiting(&self) -> bool {
        (self.want.length != 0) & self.place.is_none()
    }

    /// Fills a stretch from its start. It takes a step for each lane that gets a place.
    #[inline(always)]
    pub fn offer(&mut self, team: impl Team, mut stretch: Range<u32>) {
        loop {
            let place = self.want.aligned(stretch.start, self.origin);
            let fits = self.is_waiting() & (place + self.want.length <= stretch.end);
            let fitting = team.ballot(fits);
            if fitting.is_empty() {
                break;
            }
            let wins = fits & (fitting & self.ahead).is_empty();
            if wins {
                self.place = Some(place);
            }
            let winner = team.ballot(wins).highest();
            let start = team.shuffle(place, winner);
            self.longest_left = self.longest_left.max(start - stretch.start);
            stretch.start = start + team.shuffle(self.want.length, winner);
            self.end = stretch.start;
        }
        self.longest_left = self.longest_left.max(stretch.end - stretch.start);
    }
}
