//! The two words that describe a slab.

use crate::bits::{self, Field};
use crate::geometry::{Class, GRAIN, Geometry, Page};

const GRAINS: Field = Field::first(17);
const DISTANCE: Field = GRAINS.then(6);
const HELD: Field = DISTANCE.then(13);

/// What a page knows of its slab. Zero in a free page, and inside a large block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry(pub u64);

impl Entry {
    /// A stride that no other offset in the page is a multiple of.
    pub const LARGE: Self = Self(GRAINS.mask());

    /// What to add to an entry for the slab's next page.
    pub const NEXT_PAGE: u64 = DISTANCE.of(1);

    /// What to add to the entry of a slab's first page for each of its blocks in quarantine.
    pub const ONE_HELD: u64 = HELD.of(1);

    #[inline(always)]
    pub fn held(self) -> u32 {
        HELD.get(self.0)
    }

    #[inline(always)]
    pub fn without_held(self) -> Self {
        Self(self.0 & !HELD.mask())
    }

    /// For the page that is `distance` after the slab's first.
    #[inline(always)]
    pub fn new(stride: u32, distance: u32) -> Self {
        Self(GRAINS.of(stride / GRAIN) | DISTANCE.of(distance))
    }

    /// The stride, in grains.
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
}

const FREE: Field = Field::first(13);
const SLOTS: Field = FREE.then(13);
const WATCHED: Field = SLOTS.then(1);
const SAMPLED: Field = WATCHED.then(1);
const LARGE: Field = SAMPLED.then(1);
const CLASS: Field = LARGE.then(9);
/// A large block's pages, or a stamp that tells a slab from earlier ones in its place.
const DETAIL: Field = CLASS.then(26);

/// A slab's class and count. It says all that a taker must know, so ABA does no harm to a CAS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State(pub u64);

impl State {
    pub const WATCHED: u64 = WATCHED.mask();

    /// A slab with every slot promised.
    #[inline(always)]
    pub fn new(class: Class, slots: u32, watched: bool, stamp: u32) -> Self {
        Self(SLOTS.of(slots) | WATCHED.of(watched.into()) | CLASS.of(class.0) | DETAIL.of(stamp))
    }

    /// The same, for the slab at `head`, which may fall into the sample.
    #[inline(always)]
    pub fn placed(self, geometry: Geometry, head: Page) -> Self {
        let is_sampled = bits::scatter(head.0) >> 8 & (geometry.sampling() - 1) == 0;
        Self(self.0 | SAMPLED.of(is_sampled.into()))
    }

    /// A large block is a slab of one slot.
    #[inline(always)]
    pub fn large(pages: u32) -> Self {
        Self(SLOTS.of(1) | LARGE.mask() | DETAIL.of(pages))
    }

    /// Slots neither live nor promised. Adding to the word adds to this.
    #[inline(always)]
    pub fn free(self) -> u32 {
        FREE.get(self.0)
    }

    #[inline(always)]
    pub fn with_free(self, free: u32) -> Self {
        Self(self.0 & !FREE.mask() | FREE.of(free))
    }

    /// Zero if no slab starts here.
    #[inline(always)]
    pub fn slots(self) -> u32 {
        SLOTS.get(self.0)
    }

    /// Whether changes to the count also go into the class's spare tally.
    #[inline(always)]
    pub fn is_watched(self) -> bool {
        WATCHED.is_set(self.0)
    }

    /// Whether it goes into the class's half-free tally.
    #[inline(always)]
    pub fn is_sampled(self) -> bool {
        SAMPLED.is_set(self.0)
    }

    #[inline(always)]
    pub fn is_large(self) -> bool {
        LARGE.is_set(self.0)
    }

    #[inline(always)]
    pub fn class(self) -> Class {
        Class(CLASS.get(self.0))
    }

    /// A wholly free slab belongs to the thread that made it so, which is giving its pages back.
    #[inline(always)]
    pub fn is_retired(self) -> bool {
        self.free() == self.slots()
    }

    /// Whether slots may be taken from it, which is when it belongs on its class's list.
    #[inline(always)]
    pub fn has_room(self) -> bool {
        self.free() != 0 && !self.is_retired()
    }

    /// What it adds to its class's half-free tally.
    #[inline(always)]
    pub fn half_free_pages(self, geometry: Geometry) -> u32 {
        let counts = self.is_sampled() && 2 * self.free() >= self.slots() && !self.is_retired();
        if counts {
            geometry.sampling() * self.pages(geometry)
        } else {
            0
        }
    }

    /// Whether that many more free slots concern anything but this word.
    #[inline(always)]
    pub fn is_moved_by(self, freed: u32) -> bool {
        let (from, to, slots) = (self.free(), self.free() + freed, self.slots());
        (from == 0)
            | (to == slots)
            | ((2 * from < slots) & (2 * to >= slots) & self.is_sampled())
            | self.is_watched()
    }

    #[inline(always)]
    pub fn pages(self, geometry: Geometry) -> u32 {
        if self.is_large() {
            DETAIL.get(self.0)
        } else {
            geometry.pages_for(self.slots() * geometry.stride(self.class()))
        }
    }
}
