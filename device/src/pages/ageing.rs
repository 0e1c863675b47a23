//! What the counts say of a heap: whether room lies idle, and whether it is running out.

use super::{PageStats, Refused};
use crate::layout::Tree;
use crate::policy;
use crate::summary::Key;

/// How much contention a team puts up with before it settles for null.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    Endless,
    /// There is room, but it has been in pieces that were too short.
    Fragmented,
    /// There is next to none.
    Exhausted,
}

impl PageStats {
    /// Whether blocks have outlived their neighbours, as new ones may too.
    #[inline(always)]
    pub fn is_aged(self) -> bool {
        self.idle.hole_pages() > self.pages() / policy::AGED_HOLES_PART
    }

    #[inline(always)]
    pub fn has_idle_holes(self) -> bool {
        self.idle.hole_pages() > policy::idle_holes(self.used, self.pages())
    }

    /// Whether the launch frees as it goes, and the holes that it would pass over are few.
    #[inline(always)]
    pub fn may_pass_over_holes(self) -> bool {
        self.is_freeing && self.idle.hole_pages() < self.room() / policy::FEW_HOLES_PART
    }

    /// Whether it may also spend room on speed, since its blocks will not hold that for long.
    #[inline(always)]
    pub fn is_lavish(self) -> bool {
        self.may_pass_over_holes() && !policy::must_fit_snugly(self.room(), self.pages())
    }

    /// Whether new slabs are likely to retire.
    #[inline(always)]
    pub fn trusts_slabs(self) -> bool {
        !self.is_aged() || self.may_pass_over_holes()
    }

    /// Whether few slabs are half free, or those that are seem to be on their way to retiring.
    #[inline(always)]
    pub(super) fn is_tidy(self) -> bool {
        let idle = self.idle.half_free_pages();
        let are_passing = self.claimed_since_tidy.is_some()
            && self.trusts_slabs()
            && idle <= policy::PASSING_SLABS * self.used.saturating_sub(idle);
        idle <= self.pages() / policy::IDLE_SLABS_PART || are_passing
    }

    /// Whether half-free slabs should be dissolved. Those that the launch has made get some time.
    #[inline(always)]
    pub fn has_idle_slabs(self) -> bool {
        let grace = policy::grace_pages(self.used, self.pages());
        let has_grace =
            self.claimed_since_tidy.is_some_and(|pages| pages < grace) && self.trusts_slabs();
        !self.is_tidy() && !has_grace
    }

    /// Whether there is room that should be used before any new page.
    #[inline(always)]
    pub fn has_idle_room(self) -> bool {
        self.has_idle_slabs() || self.has_idle_holes() && !self.may_pass_over_holes()
    }

    /// The free pages, and those that the idle room would make.
    #[inline(always)]
    pub(super) fn room_and_idle(self) -> u32 {
        self.room() + self.idle.hole_pages() + self.idle.half_free_pages()
    }

    /// For a team whose lanes ask for several sizes if it `is_varied`, and that had to queue if it
    /// `is_behind`. A crowd of such teams has `wanted` so many pages.
    ///
    /// The counts miss slabs that are less than half free. So they settle nothing for a launch of
    /// one size, which is promised more, unless the tree shows that there are none.
    #[inline(always)]
    pub fn patience(
        self,
        refused: Refused,
        wanted: u32,
        is_varied: bool,
        is_behind: bool,
    ) -> Patience {
        let room = self.room_and_idle();
        let is_full =
            room < self.pages() / policy::SCARCE_PART && !self.roots.admit(Tree::Slabs, Key::ANY);
        let has_many_sizes =
            refused == Refused::AnotherSize || refused == Refused::ThisSize && is_varied;
        let is_scarce = match refused {
            Refused::Nothing => is_varied && is_full && !self.roots.has_any_to_reclaim(),
            _ if has_many_sizes => room < self.pages() / policy::SCARCE_FOR_MANY_SIZES_PART,
            _ => is_full,
        };
        match () {
            () if is_scarce && room <= wanted => Patience::Exhausted,
            () if (has_many_sizes || is_behind && refused != Refused::Nothing)
                && self.room() < self.pages() / policy::FRAGMENTED_PART =>
            {
                Patience::Fragmented
            }
            () => Patience::Endless,
        }
    }
}
