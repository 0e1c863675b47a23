//! What a team that searches for room knows of the whole heap.

use super::Request;
use crate::growth::Growth;
use crate::layout::Tree;
use crate::layout::bits::Field;
use crate::pages::{Pages, Patience};
use crate::platform::Platform;
use crate::platform::team::{Team, Warp};
use crate::policy;
use crate::summary::{Fit, Key, Roots};

const FREE: Field = Field::first(23);
const PAGES: Field = FREE.then(23);
/// The low bits of the pages ever released.
const RELEASED: Field = PAGES.then(9);
const IDLE_HOLES: Field = RELEASED.then(1);
const IDLE_SLABS: Field = IDLE_HOLES.then(1);
const CHURNING: Field = IDLE_SLABS.then(1);
const LAVISH: Field = CHURNING.then(1);
const CLAIMING: Field = LAVISH.then(1);
const LOW: Field = CLAIMING.then(1);
const SNUG: Field = LOW.then(1);
const FRAGMENTED: Field = SNUG.then(1);
const EXHAUSTED: Field = FRAGMENTED.then(1);

/// A longer request counts as this, so that the sum of 32 has 32 bits.
const MOST_SUMMED: usize = 1 << 26;

/// The same in every lane. It has two words, since a call returns a third through memory.
#[derive(Clone, Copy, Default)]
pub(super) struct View {
    pub roots: Roots,
    counts: u64,
}

impl View {
    /// For a team that had to queue if it `is_behind`.
    #[inline(always)]
    pub fn of<P: Platform>(team: Warp<P>, request: Request, is_behind: bool) -> Self {
        let size = request.size as u32;
        let is_varied = team.max(size) != team.min(size);
        let bytes = team.sum(request.size.min(MOST_SUMMED) as u32);
        let mut view = Self::default();
        if team.lane() == team.leader() {
            view = Self::read(team.0, size, bytes, is_varied, is_behind);
        }
        Self {
            roots: Roots(team.shuffle_wide(view.roots.0, team.leader())),
            counts: team.shuffle_wide(view.counts, team.leader()),
        }
    }

    /// For a team that asks for `bytes` in all, and whose leader for `size`. Its other lanes differ
    /// if it `is_varied`.
    #[inline(never)]
    fn read<P: Platform>(
        platform: P,
        size: u32,
        bytes: u32,
        is_varied: bool,
        is_behind: bool,
    ) -> Self {
        let (refused, stats) = (Pages(platform).refused(size), Pages(platform).stats());
        let wanted = policy::crowd_pages(bytes, platform.descriptor().geometry.page_shift);
        let patience = stats.patience(refused, wanted, is_varied, is_behind);
        // Checked and counted heaps work out a block's size from its request.
        let is_lavish = stats.is_lavish() && platform.descriptor().is_plain();
        Self {
            roots: stats.roots,
            counts: FREE.of(stats.free)
                | PAGES.of(stats.owned())
                | RELEASED.of(stats.released & RELEASED.most())
                | IDLE_HOLES.of(stats.has_idle_holes().into())
                | IDLE_SLABS.of(stats.has_idle_slabs().into())
                | CHURNING.of(stats.may_pass_over_holes().into())
                | LAVISH.of(is_lavish.into())
                | CLAIMING.of((stats.rover.claims() != 0).into())
                | LOW.of(Growth(platform).is_low(stats).into())
                | SNUG.of(policy::must_fit_snugly(stats.room(), stats.pages()).into())
                | FRAGMENTED.of((patience == Patience::Fragmented).into())
                | EXHAUSTED.of((patience == Patience::Exhausted).into()),
        }
    }

    #[inline(always)]
    pub fn free_pages(self) -> u32 {
        FREE.get(self.counts)
    }

    /// Those that the heap has now.
    #[inline(always)]
    pub fn pages(self) -> u32 {
        PAGES.get(self.counts)
    }

    #[inline(always)]
    pub fn has_idle_holes(self) -> bool {
        IDLE_HOLES.is_set(self.counts)
    }

    #[inline(always)]
    pub fn has_idle_slabs(self) -> bool {
        IDLE_SLABS.is_set(self.counts)
    }

    /// Whether the launch would be given slabs, were none idle.
    #[inline(always)]
    pub fn is_churning(self) -> bool {
        CHURNING.is_set(self.counts)
    }

    /// Whether it may spend room on speed.
    #[inline(always)]
    pub fn is_lavish(self) -> bool {
        LAVISH.is_set(self.counts)
    }

    /// Whether a block of so many `grains` should use idle room, and no new slab.
    #[inline(always)]
    pub fn has_idle_room_for(self, grains: u32) -> bool {
        let has_holes = self.has_idle_holes() && self.roots.admit(Tree::Holes, Key::of(grains));
        self.has_idle_slabs() || has_holes && !self.is_churning()
    }

    /// Whether a claim is under way, which may give pages back.
    #[inline(always)]
    pub fn has_claims(self) -> bool {
        CLAIMING.is_set(self.counts)
    }

    /// Whether a heap that can grow should do so before anybody has to wait.
    #[inline(always)]
    pub fn is_low(self) -> bool {
        LOW.is_set(self.counts)
    }

    #[inline(always)]
    pub fn fit(self) -> Fit {
        match SNUG.is_set(self.counts) {
            true => Fit::Snug,
            false => Fit::Any,
        }
    }

    #[inline(always)]
    pub fn has_few_free_pages(self) -> bool {
        self.free_pages() < self.pages() / policy::FRAGMENTED_PART
    }

    /// Whether there is next to no room.
    #[inline(always)]
    pub fn is_exhausted(self) -> bool {
        EXHAUSTED.is_set(self.counts)
    }

    /// The setbacks that a team should put up with, if there is a limit.
    #[inline(always)]
    pub fn patience(self) -> Option<u32> {
        match () {
            () if self.is_exhausted() => Some(policy::EXHAUSTED_PATIENCE),
            () if FRAGMENTED.is_set(self.counts) => Some(policy::FRAGMENTED_PATIENCE),
            () => None,
        }
    }

    /// The pages that a team visits for holes in one turn.
    #[inline(always)]
    pub fn visits(self) -> u32 {
        match self.is_exhausted() {
            true => policy::EXHAUSTED_VISITS,
            false => policy::VISITS,
        }
    }

    /// Whether no room came, went or moved between two views.
    #[inline(always)]
    pub fn is_like(self, other: Self) -> bool {
        let counts = FREE.mask() | PAGES.mask() | RELEASED.mask();
        self.roots == other.roots && (self.counts ^ other.counts) & counts == 0
    }
}
