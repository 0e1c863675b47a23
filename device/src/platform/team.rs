//! The lanes that make one call together.

use super::{LaneMask, Platform};

/// Warp operations over a fixed set of lanes.
///
/// Every operation names the whole team, even where only a group needs it: the hardware runs
/// operations with different masks one after another.
pub trait Team: Copy {
    fn lanes(self) -> LaneMask;
    fn lane(self) -> u32;
    fn ballot(self, vote: bool) -> LaneMask;
    fn matching(self, key: u32) -> LaneMask;
    fn shuffle(self, value: u32, from: u32) -> u32;
    fn max(self, value: u32) -> u32;
    fn sum(self, value: u32) -> u32;
    fn sync(self);

    #[inline(always)]
    fn min(self, value: u32) -> u32 {
        !self.max(!value)
    }

    #[inline(always)]
    fn any(self, vote: bool) -> bool {
        !self.ballot(vote).is_empty()
    }

    #[inline(always)]
    fn shuffle_wide(self, value: u64, from: u32) -> u64 {
        let low = self.shuffle(value as u32, from);
        u64::from(self.shuffle((value >> 32) as u32, from)) << 32 | u64::from(low)
    }

    #[inline(always)]
    fn leader(self) -> u32 {
        self.lanes().lowest()
    }

    /// Runs `work` in the leader alone, and gives every lane its result.
    #[inline(always)]
    fn by_leader(self, work: impl FnOnce() -> u32) -> u32 {
        let result = if self.lane() == self.leader() {
            work()
        } else {
            0
        };
        self.shuffle(result, self.leader())
    }

    /// The lanes of `group` that come after the caller, up to the next that `leads`.
    #[inline(always)]
    fn followers(self, group: LaneMask, leads: bool) -> LaneMask {
        let later = group.above(self.lane());
        later.before(self.ballot(leads) & later)
    }

    /// How many lanes of `group` come before the caller.
    #[inline(always)]
    fn rank(self, group: LaneMask) -> u32 {
        group.below(self.lane()).count()
    }
}

/// Evaluates the body with `lanes` as its team. It is compiled apart for a whole warp and for a
/// lone lane, since a mask that is not a constant must be checked before each warp operation.
macro_rules! with_team {
    ($platform:expr, $lanes:expr, |$team:ident| $body:expr) => {{
        use $crate::platform::team::{Solo, Warp};
        if $lanes.0 == u32::MAX {
            let $team = Warp($platform, $crate::platform::LaneMask::ALL);
            $body
        } else if $lanes.0 & ($lanes.0.wrapping_sub(1)) == 0 {
            let $team = Solo;
            $body
        } else {
            let $team = Warp($platform, $lanes);
            $body
        }
    }};
}
pub(crate) use with_team;

#[derive(Clone, Copy)]
pub struct Warp<P>(pub P, pub LaneMask);

impl<P: Platform> Warp<P> {
    /// The caller as a team of one, for code that is compiled once for teams of any size.
    #[inline(always)]
    pub fn alone(platform: P) -> Self {
        Self(platform, LaneMask::only(platform.lane()))
    }
}

impl<P: Platform> Team for Warp<P> {
    #[inline(always)]
    fn lanes(self) -> LaneMask {
        self.1
    }

    #[inline(always)]
    fn lane(self) -> u32 {
        self.0.lane()
    }

    #[inline(always)]
    fn ballot(self, vote: bool) -> LaneMask {
        self.0.ballot(self.1, vote)
    }

    #[inline(always)]
    fn matching(self, key: u32) -> LaneMask {
        self.0.matching(self.1, key)
    }

    #[inline(always)]
    fn shuffle(self, value: u32, from: u32) -> u32 {
        self.0.shuffle(self.1, value, from)
    }

    #[inline(always)]
    fn max(self, value: u32) -> u32 {
        self.0.max(self.1, value)
    }

    #[inline(always)]
    fn sum(self, value: u32) -> u32 {
        self.0.sum(self.1, value)
    }

    #[inline(always)]
    fn sync(self) {
        self.0.sync(self.1);
    }
}

/// A lane on its own, which counts itself lane 0, so that all group arithmetic folds away.
#[derive(Clone, Copy)]
pub struct Solo;

impl Team for Solo {
    #[inline(always)]
    fn lanes(self) -> LaneMask {
        LaneMask(1)
    }

    #[inline(always)]
    fn lane(self) -> u32 {
        0
    }

    #[inline(always)]
    fn ballot(self, vote: bool) -> LaneMask {
        LaneMask(vote.into())
    }

    #[inline(always)]
    fn matching(self, _key: u32) -> LaneMask {
        LaneMask(1)
    }

    #[inline(always)]
    fn shuffle(self, value: u32, _from: u32) -> u32 {
        value
    }

    #[inline(always)]
    fn max(self, value: u32) -> u32 {
        value
    }

    #[inline(always)]
    fn sum(self, value: u32) -> u32 {
        value
    }

    #[inline(always)]
    fn sync(self) {}
}
