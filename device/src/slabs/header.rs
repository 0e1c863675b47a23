//! The two words that describe a page and a slab.

use crate::layout::bits::{self, Field};
use crate::layout::{Class, GRAIN, Geometry, Page};
use crate::pages::Idle;
use crate::policy;

const GRAINS: Field = Field::first(17);
const DISTANCE: Field = GRAINS.then(6);
const MIXED: Field = DISTANCE.then(1);
/// A free lowers it after its grains can be used again, so for a while it may exceed the page.
const USED: Field = MIXED.then(32);

/// What a page is used for. Zero in a free page, and in one that lies wholly inside a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry(pub u64);

impl Entry {
    /// A stride that no other offset in the page is a multiple of.
    pub const LARGE: Self = Self(GRAINS.mask());

    /// What to add to an entry for the slab's next page.
    pub const NEXT_PAGE: u64 = DISTANCE.of(1);

    /// For the page that is `distance` after the slab's first.
    #[inline(always)]
    pub fn new(stride: u32, distance: u32) -> Self {
        Self(GRAINS.of(stride / GRAIN) | DISTANCE.of(distance))
    }

    /// For a mixed page in which blocks cover so many grains.
    #[inline(always)]
    pub const fn mixed(used: u32) -> Self {
        Self(MIXED.mask() | USED.of(used))
    }

    /// What to add to an entry for so many more grains in blocks.
    #[inline(always)]
    pub fn using(grains: u32) -> u64 {
        USED.of(grains)
    }

    /// The stride, in grains. Zero if the page is in no slab.
    #[inline(always)]
    pub fn grains(self) -> u32 {
        GRAINS.get(self.0)
    }

    #[inline(always)]
    pub fn distance(self) -> u32 {
        DISTANCE.get(self.0)
    }

    #[inline(always)]
    pub fn head(self, page: Page) -> Page {
        Page(page.0 - self.distance())
    }

    #[inline(always)]
    pub fn is_mixed(self) -> bool {
        MIXED.is_set(self.0)
    }

    /// The grains that blocks cover, in a page that is mixed or about to be.
    #[inline(always)]
    pub fn used(self) -> u32 {
        USED.get(self.0)
    }

    #[inline(always)]
    pub fn idle(self, geometry: Geometry) -> Idle {
        let unused = geometry.page_grains().saturating_sub(self.used());
        let parts = geometry.pages_in(unused * policy::PARTS_OF_A_PAGE);
        Idle::in_holes(if self.is_mixed() { parts } else { 0 })
    }
}

const FREED: Field = Field::first(13);
const SLOTS: Field = FREED.then(13);
const DISSOLVING: Field = SLOTS.then(1);
/// Set in a sample of the slabs, until they are counted as idle.
const WATCHED: Field = DISSOLVING.then(1);
const IDLE: Field = WATCHED.then(1);
const LARGE: Field = IDLE.then(1);
const CLASS: Field = LARGE.then(9);
const SHARD: Field = CLASS.then(9);
/// Tells a slab from earlier ones in its place.
const STAMP: Field = SHARD.then(16);
/// A large block has these in place of the last three.
const QUARANTINED: Field = LARGE.then(1);
const PAGES: Field = QUARANTINED.then(23);

/// A slab's class, and the count of its slots that are done with. Zero where no slab starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State(pub u64);

impl State {
    pub const DISSOLVING: u64 = DISSOLVING.mask();
    pub const QUARANTINED: u64 = QUARANTINED.mask();

    /// A slab whose every slot is reserved for the cursor of `shard`.
    #[inline(always)]
    pub fn new(class: Class, slots: u32, shard: u32, stamp: u32) -> Self {
        Self(SLOTS.of(slots) | CLASS.of(class.0) | SHARD.of(shard) | STAMP.of(stamp & STAMP.most()))
    }

    /// The same, for the slab at `head`, which may fall into the sample.
    #[inline(always)]
    pub fn placed(self, geometry: Geometry, head: Page) -> Self {
        let is_sampled = bits::scatter(head.0) >> 8 & (policy::sampling(geometry.pages) - 1) == 0;
        Self(self.0 | WATCHED.of(is_sampled.into()))
    }

    /// A large block is a slab of one slot.
    #[inline(always)]
    pub fn large(pages: u32) -> Self {
        Self(SLOTS.of(1) | LARGE.mask() | PAGES.of(pages))
    }

    /// Slots that were freed, given back by their cursor, or moved to the cells. Adding to the word adds to this.
    #[inline(always)]
    pub fn freed(self) -> u32 {
        FREED.get(self.0)
    }

    #[inline(always)]
    pub fn after_freeing(self, slots: u32) -> Self {
        debug_assert!(self.freed() + slots <= self.slots());
        Self(self.0 + u64::from(slots))
    }

    /// The slots freed since an `earlier` state, if nothing else has changed.
    #[inline(always)]
    pub fn freed_since(self, earlier: Self) -> Option<u32> {
        let is_same_slab = (self.0 ^ earlier.0) & !FREED.mask() == 0;
        (self.freed().checked_sub(earlier.freed())).filter(|_| is_same_slab)
    }

    #[inline(always)]
    pub fn slots(self) -> u32 {
        SLOTS.get(self.0)
    }

    #[inline(always)]
    pub fn is_dissolving(self) -> bool {
        DISSOLVING.is_set(self.0)
    }

    #[inline(always)]
    pub fn is_large(self) -> bool {
        LARGE.is_set(self.0)
    }

    #[inline(always)]
    pub fn is_quarantined(self) -> bool {
        self.is_large() && QUARANTINED.is_set(self.0)
    }

    #[inline(always)]
    pub fn class(self) -> Class {
        Class(CLASS.get(self.0))
    }

    #[inline(always)]
    pub fn shard(self) -> u32 {
        SHARD.get(self.0)
    }

    /// Unless it is dissolving, such a slab belongs to the thread that freed its last slot.
    #[inline(always)]
    pub fn is_spent(self) -> bool {
        self.freed() == self.slots()
    }

    #[inline(always)]
    pub fn counted_as_idle(self) -> Self {
        Self(self.0 ^ WATCHED.mask() | IDLE.mask())
    }

    /// Whether it is half free, and is to be counted as idle once its cursor has moved on.
    #[inline(always)]
    pub fn may_be_idle(self) -> bool {
        let is_half_free = 2 * self.freed() >= self.slots() && !self.is_spent();
        WATCHED.is_set(self.0) && is_half_free && !self.is_dissolving()
    }

    /// Whether the heap's count of idle room includes it.
    #[inline(always)]
    pub fn is_idle(self) -> bool {
        IDLE.is_set(self.0) && !self.is_spent() && !self.is_dissolving()
    }

    #[inline(always)]
    pub fn idle(self, geometry: Geometry) -> Idle {
        if self.is_idle() {
            return Idle::in_half_free_slabs(
                policy::sampling(geometry.pages) * self.pages(geometry),
            );
        }
        Idle(0)
    }

    /// Whether freeing that many more slots concerns anything but this word.
    #[inline(always)]
    pub fn is_moved_by(self, freed: u32) -> bool {
        (self.freed() == 0)
            | (self.freed() + freed == self.slots())
            | (WATCHED.is_set(self.0) && self.is_idle_check_due(freed))
    }

    /// Whether the call that frees so many more slots should check if the slab is idle: when it
    /// becomes half free, and then whenever the slots that are left fall below a power of two
    /// [scattered frees: 10% slower if every call does].
    #[inline(always)]
    pub fn is_idle_check_due(self, freed: u32) -> bool {
        let (half, before) = (self.slots() / 2, self.slots() - self.freed());
        let after = before - freed;
        (after <= half) & ((before > half) | (before ^ after > after))
    }

    #[inline(always)]
    pub fn pages(self, geometry: Geometry) -> u32 {
        if self.is_large() {
            PAGES.get(self.0)
        } else {
            geometry.pages_for(self.slots() * geometry.stride(self.class()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::State;
    use crate::layout::Class;

    #[test]
    fn idle_checks_start_at_half_free_and_are_few() {
        for slots in (2..200).chain([2047, 2048, 4096]) {
            let slab = State::new(Class(0), slots, 0, 0);
            let checks =
                || (1..slots).filter(|freed| slab.after_freeing(freed - 1).is_idle_check_due(1));
            assert_eq!(checks().next(), Some(slots.div_ceil(2)));
            assert!(
                checks().count() as u32 <= slots.ilog2() + 1,
                "{slots} slots"
            );
            for from in (0..slots - 1).step_by(7) {
                let step = (slots - 1 - from).min(32);
                let passed = checks().any(|check| (from + 1..=from + step).contains(&check));
                assert_eq!(slab.after_freeing(from).is_idle_check_due(step), passed);
            }
        }
    }
}
