//! What one page holds, for a census.

use core::ops::Range;

use super::{Found, Metadata, Readable};
use crate::layout::{Class, GRAIN, Page, Slot, bits};
use crate::slabs::Entry;

/// Live blocks of one class that start in a page.
pub(super) struct Blocks {
    pub class: Class,
    pub count: u32,
    /// The grains by which they fall short of the class, as blocks in mixed pages may.
    pub short: u32,
}

impl Blocks {
    pub fn whole(class: Class, count: u32) -> Self {
        Self {
            class,
            count,
            short: 0,
        }
    }
}

/// The part of a page that live blocks cover.
#[derive(Clone, Copy)]
pub(super) struct Contents {
    pub live_grains: u32,
    /// The class of the first of them, which the page's idle room is put down to.
    pub first: Class,
    pub lowest: Class,
    pub highest: Class,
    /// The largest request that one of its holes would serve, in grains.
    pub largest_hole: u32,
}

impl<W: Readable> Metadata<'_, W> {
    /// `Class(geometry.classes())` stands for the blocks above every class.
    pub(super) fn class_of(self, grains: u64) -> Class {
        let is_above = grains > (self.geometry.class_limit() / GRAIN).into();
        if is_above {
            Class(self.geometry.classes)
        } else {
            self.geometry.classify(grains.max(1) as u32 * GRAIN).0
        }
    }

    /// The grains of a block that lie in `page`, counted from its start.
    fn part_in(self, page: Page, block: &Found) -> Range<u32> {
        let within = |grain: u64| {
            grain
                .saturating_sub(self.first_grain(page))
                .min(self.geometry.page_grains().into()) as u32
        };
        within(block.grains.start)..within(block.grains.end)
    }

    /// Reads a word for each 64 slots, unless the slab is being dissolved.
    pub(super) fn slab_contents(
        self,
        page: Page,
        entry: Entry,
        count: &mut impl FnMut(Blocks),
    ) -> Contents {
        let (slots, class) = (self.slots_in(entry), self.class_of(entry.grains().into()));
        let words = slots.start / 64..slots.end.div_ceil(64);
        let live_bits =
            |word| bits::count(self.word(self.geometry.live_bits(page, Slot(64 * word))));
        let mut live: u32 = words.map(live_bits).sum();
        if self.entry(page).used() != 0 {
            live = slots
                .clone()
                .filter(|&slot| self.block_in_slot(page, entry, slot).is_some())
                .count() as u32;
        }
        count(Blocks::whole(class, live));
        let part = |slot| {
            self.block_in_slot(page, entry, slot)
                .map(|it| self.part_in(page, &it).len() as u32)
        };
        let from_before = slots.start.checked_sub(1).and_then(part).unwrap_or(0);
        let last = slots.clone().next_back().and_then(part);
        let beyond = last.map_or(0, |within| entry.grains() - within);
        let live_grains = (live
            .saturating_mul(entry.grains())
            .saturating_add(from_before))
        .saturating_sub(beyond);
        // The last slot to start here may be none of the slab's.
        let has_free_slot = live + u32::from(last.is_none()) < slots.len() as u32;
        Contents {
            live_grains: live_grains.min(self.geometry.page_grains()),
            first: class,
            lowest: class,
            highest: class,
            largest_hole: if has_free_slot { entry.grains() } else { 0 },
        }
    }

    /// For a mixed page, or one that a mixed block covers. It takes a step for each block.
    pub(super) fn mixed_contents(
        self,
        page: Page,
        entry: Entry,
        count: &mut impl FnMut(Blocks),
    ) -> Contents {
        let none = Class(0);
        let mut contents = Contents {
            live_grains: 0,
            first: none,
            lowest: Class(u32::MAX),
            highest: none,
            largest_hole: 0,
        };
        let (mut streak, mut end) = (Blocks::whole(none, 0), 0);
        let goes_on = self.cells(page, 0).continuations() & 1 != 0;
        let from_before = goes_on.then(|| self.mixed_block_over(page, 0)).flatten();
        let own = entry.is_mixed().then(|| self.mixed_blocks(page));
        for block in from_before.into_iter().chain(own.into_iter().flatten()) {
            if block.is_quarantined {
                continue;
            }
            let (part, class) = (
                self.part_in(page, &block),
                self.class_of(block.grains.end - block.grains.start),
            );
            if contents.live_grains == 0 {
                contents.first = class;
            }
            contents.live_grains =
                (contents.live_grains + part.len() as u32).min(self.geometry.page_grains());
            (contents.lowest, contents.highest) =
                (contents.lowest.min(class), contents.highest.max(class));
            contents.largest_hole = self.largest_request(end..part.start, contents.largest_hole);
            end = part.end;
            if class != streak.class {
                count(core::mem::replace(&mut streak, Blocks::whole(class, 0)));
            }
            if block.grains.start >= self.first_grain(page) {
                let grains = (block.grains.end - block.grains.start) as u32;
                streak.count += 1;
                streak.short += (self.geometry.stride(class) / GRAIN).saturating_sub(grains);
            }
        }
        count(streak);
        contents.largest_hole =
            self.largest_request(end..self.geometry.page_grains(), contents.largest_hole);
        contents
    }

    /// The largest class that fits a hole with the alignment that its size brings, if above `known`.
    fn largest_request(self, hole: Range<u32>, known: u32) -> u32 {
        if hole.len() as u32 <= known {
            return known;
        }
        let classes = (0..self.class_of(hole.len() as u64).0 + 1).rev();
        let mut sizes = classes.map(|class| self.geometry.stride(Class(class)) / GRAIN);
        let fits = |&grains: &u32| {
            hole.start
                .next_multiple_of(1 << grains.trailing_zeros().min(8))
                + grains
                <= hole.end
        };
        sizes.find(fits).unwrap_or(0).max(known)
    }
}
