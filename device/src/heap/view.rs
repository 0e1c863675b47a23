//! What a team that searches for room knows of the whole heap.

use crate::growth::Growth;
use crate::layout::bits::Field;
use crate::pages::{Pages, Patience};
use crate::platform::Platform;
use crate::platform::team::{Team, Warp};
use crate::policy;
use crate::summary::Roots;

const FREE: Field = Field::first(23);
const PAGES: Field = FREE.then(23);
/// The low bits of the pages ever released.
const RELEASED: Field = PAGES.then(10);
const IDLE_HOLES: Field = RELEASED.then(1);
const IDLE_SLABS: Field = IDLE_HOLES.then(1);
const CHURNING: Field = IDLE_SLABS.then(1);
const CLAIMING: Field = CHURNING.then(1);
const LOW: Field = CLAIMING.then(1);
const SNUG: Field = LOW.then(1);
const FRAGMENTED: Field = SNUG.then(1);
const EXHAUSTED: Field = FRAGMENTED.then(1);

/// The same in every lane. It has two words, since a call returns a third through memory.
#[derive(Clone, Copy, Default)]
pub(super) struct View {
    pub roots: Roots,
    counts: u64,
}

impl View {
    /// For a team whose leader asks for `size`, and whose other lanes differ if it `is_varied`.
    #[inline(always)]
    pub fn of<P: Platform>(team: Warp<P>, size: u32, is_varied: bool) -> Self {
        let mut view = Self::default();
        if team.lane() == team.leader() {
            view = Self::read(team.0, size, is_varied);
        }
        Self {
            roots: Roots(team.shuffle_wide(view.roots.0, team.leader())),
            counts: team.shuffle_wide(view.counts, team.leader()),
        }
    }

    #[inline(never)]
    fn read<P: Platform>(platform: P, size: u32, is_varied: bool) -> Self {
        let (refused, stats) = (Pages(platform).refused(size), Pages(platform).stats());
        let patience = stats.patience(refused, is_varied);
        Self {
            roots: stats.roots,
            counts: FREE.of(stats.free)
                | PAGES.of(stats.owned())
                | RELEASED.of(stats.released & RELEASED.most())
                | IDLE_HOLES.of(stats.has_idle_holes().into())
                | IDLE_SLABS.of(stats.has_idle_slabs().into())
                | CHURNING.of(stats.may_pass_over_holes().into())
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
    pub fn must_fit_snugly(self) -> bool {
        SNUG.is_set(self.counts)
    }

    /// Whether a team should settle for null, after other threads were in its way so often. Its
    /// longest request would fill a page with so many `blocks_a_page`.
    #[inline(always)]
    pub fn is_hopeless_after(self, collisions: u32, blocks_a_page: u32) -> bool {
        let is_outnumbered = self.free_pages() < self.pages() / policy::FRAGMENTED_PART
            && collisions >= policy::UTMOST_PATIENCE * blocks_a_page.max(1);
        is_outnumbered
            || EXHAUSTED.is_set(self.counts) && collisions >= policy::EXHAUSTED_PATIENCE
            || FRAGMENTED.is_set(self.counts) && collisions >= policy::FRAGMENTED_PATIENCE
    }

    /// Whether no room came, went or moved between two views.
    #[inline(always)]
    pub fn is_like(self, other: Self) -> bool {
        let counts = FREE.mask() | PAGES.mask() | RELEASED.mask();
        self.roots == other.roots && (self.counts ^ other.counts) & counts == 0
    }
}
