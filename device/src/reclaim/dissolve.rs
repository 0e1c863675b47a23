//! Turning a slab into mixed pages, so that its freed slots serve any size. No block moves.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::Reclaim;
use crate::cursors::Shard;
use crate::layout::{GRAIN, Page, Slot, bits};
use crate::mixed::{Extent, Mixed};
use crate::pages::{Pages, Run};
use crate::platform::{Platform, Update};
use crate::slabs::{Entry, Slabs, State};

impl<P: Platform> Reclaim<P> {
    /// Returns false if the slab is retiring instead. The caller holds the lock of its leaf.
    ///
    /// It waits for calls that have drawn one of the slab's tickets, or cleared one of its live
    /// bits. Those wait for nobody.
    #[inline(always)]
    pub(super) fn dissolve(self, head: Page) -> bool {
        let Some(state) = self.start_dissolving(head) else {
            return false;
        };
        let (platform, geometry) = (self.0, self.0.descriptor().geometry);
        Shard::of(platform, state).drain(Some(head));
        let (mut moved, mut tries) = (0, 0);
        loop {
            moved += self.move_live_slots(head, state);
            if moved + Slabs(platform).state(head).freed() == state.slots() {
                break;
            }
            platform.back_off(tries);
            tries += 1;
        }
        // Acquires the freed slots' contents, through their count, and releases the marks.
        platform.fence(AcqRel);
        self.hand_over_pages(head, state.pages(geometry), geometry.stride(state.class()));
        true
    }

    /// Keeps the slab from retiring. A swap fails only if a slot was freed, and they run out.
    #[inline(always)]
    fn start_dissolving(self, head: Page) -> Option<State> {
        let (geometry, mut state) = (self.0.descriptor().geometry, Slabs(self.0).state(head));
        while state.freed() != 0 && !state.is_spent() {
            let dissolving = State(state.0 | State::DISSOLVING);
            // Acquire pairs with the fence in a free, which comes after the slab was made.
            let seen = self
                .0
                .compare_swap(geometry.state(head), state.0, dissolving.0, Acquire);
            if seen == state.0 {
                Pages(self.0).count_idle(head, state.idle(geometry), dissolving.idle(geometry));
                return Some(state);
            }
            state = State(seen);
        }
        None
    }

    /// Marks a block in the cells for each live bit, and takes the bit. Returns how many it took.
    /// A free that finds its bit gone waits for the page to be mixed.
    #[inline(always)]
    fn move_live_slots(self, head: Page, state: State) -> u32 {
        let geometry = self.0.descriptor().geometry;
        let grains = geometry.stride(state.class()) / GRAIN;
        let (mut slot, mut moved) = (0, 0);
        while slot < state.slots() {
            let distance = geometry.pages_in(slot * grains);
            let word = geometry.live_bits(Page(head.0 + distance), Slot(slot));
            let live = self.0.load(word, Relaxed);
            if live != 0 {
                // In this order a snapshot finds each block in one place or the other.
                self.toggle_blocks(head, grains, slot / 64, live, true);
                // Release pairs with the acquire in `block_at`: a free that misses its bit sees why.
                let taken = self.0.fetch(word, Update::And(!live), Release) & live;
                self.toggle_blocks(head, grains, slot / 64, live & !taken, false);
                moved += bits::count(taken);
            }
            let next_page = (distance + 1) * geometry.page_grains();
            slot = ((slot | 63) + 1).min(self.0.small_quotient(next_page + grains - 1, grains));
        }
        moved
    }

    /// Marks or unmarks the blocks of some `slots` in a `word` of live bits.
    #[inline(never)]
    fn toggle_blocks(self, head: Page, grains: u32, word: u32, mut slots: u64, is_marking: bool) {
        while slots != 0 {
            let start = (64 * word + bits::lowest(slots)) * grains;
            Mixed(self.0).toggle_unpublished(
                Extent {
                    page: head,
                    start,
                    grains,
                },
                is_marking,
            );
            slots &= slots - 1;
        }
    }

    /// Once a page is mixed its blocks can be freed, and with them the later pages that they
    /// reach. So those go first.
    #[inline(always)]
    fn hand_over_pages(self, head: Page, pages: u32, stride: u32) {
        let (mixed, slabs, mut in_use) = (Mixed(self.0), Slabs(self.0), 0);
        let geometry = self.0.descriptor().geometry;
        for distance in 1..pages {
            let page = Page(head.0 + distance);
            if slabs.entry(page).used() != 0 {
                in_use |= bits::bit(distance);
                continue;
            }
            self.0.post(geometry.entry(page), Update::And(0));
            if mixed.cells(page, 0).used() == 0 {
                Pages(self.0).release(Run {
                    first: page,
                    pages: 1,
                });
            }
        }
        self.0.store(geometry.state(head), 0, Relaxed);
        in_use |= 1;
        while in_use != 0 {
            let distance = bits::highest(in_use);
            self.0.fence(Release);
            mixed.adopt(Page(head.0 + distance), Entry::new(stride, distance));
            in_use ^= bits::bit(distance);
        }
    }
}
