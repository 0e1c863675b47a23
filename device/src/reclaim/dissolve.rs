//! Turning a slab into mixed pages, so that its freed slots serve any size. No block moves.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::Reclaim;
use crate::cursors::Shard;
use crate::layout::{CELLS_A_WORD, GRAIN, Page, Slot, bits};
use crate::mixed::{Cells, Extent, Mixed};
use crate::pages::{Pages, Run};
use crate::platform::team::{Team, Warp};
use crate::platform::{Platform, Update};
use crate::slabs::{Entry, Slabs, State};

impl<P: Platform> Reclaim<P> {
    /// Dissolves the slab that each lane has `found`, and returns whether that is retiring instead.
    /// The team holds the lock of their leaf.
    ///
    /// It waits for calls that have drawn one of a slab's tickets, or cleared one of its live bits.
    /// Those wait for nobody.
    #[inline(always)]
    pub(super) fn dissolve(self, team: Warp<P>, found: Option<Page>) -> bool {
        let (platform, geometry) = (self.0, self.0.descriptor().geometry);
        let own = found.and_then(|head| Some((head, self.start_dissolving(head)?)));
        if let Some((head, state)) = own {
            Shard::of(platform, state).drain(Some(head));
        }
        // Those with more than one word of live bits.
        let long = own.filter(|(_, state)| state.slots() > 64);
        self.move_together(team, long);
        let Some((head, state)) = own else {
            return found.is_some();
        };
        let mut tries = 0;
        while !Slabs(platform).state(head).is_spent() {
            if tries != 0 {
                platform.back_off(tries);
            }
            tries += 1;
            self.move_live_slots(head, state, 0, 1);
        }
        // Acquires the freed slots' contents, through their count, and releases the marks.
        platform.fence(AcqRel);
        self.hand_over_pages(head, state.pages(geometry), geometry.stride(state.class()));
        false
    }

    /// Shares out the lanes among the slabs that they `own`. A slab can have thousands of blocks,
    /// and every search of a full heap waits for it.
    #[inline(always)]
    fn move_together(self, team: Warp<P>, own: Option<(Page, State)>) {
        let owners = team.ballot(own.is_some());
        if owners.is_empty() {
            return;
        }
        let sharers = self.0.small_quotient(team.lanes().count(), owners.count());
        let nth = self.0.small_quotient(team.rank(team.lanes()), sharers);
        let owner = owners.nth(nth.min(owners.count() - 1));
        let (head, state) = own.unwrap_or((Page(0), State(0)));
        let head = Page(team.shuffle(head.0, owner));
        let state = State(team.shuffle_wide(state.0, owner));
        // Passes the owners' acquires on, and then every lane's marks to their releases.
        team.sync();
        if nth < owners.count() {
            let share = team.rank(team.lanes()) - nth * sharers;
            self.move_live_slots(head, state, share, sharers);
        }
        team.sync();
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

    /// Marks a block in the cells for each live bit, takes the bit, and counts its slot as done
    /// with. A free that finds its bit gone waits for the page to be mixed.
    ///
    /// Of the slab's slots it has 64 in each `sharers` times as many, from the `share`th 64 on.
    #[inline(never)]
    fn move_live_slots(self, head: Page, state: State, share: u32, sharers: u32) {
        let geometry = self.0.descriptor().geometry;
        let grains = geometry.stride(state.class()) / GRAIN;
        let (mut slot, mut moved) = (64 * share, 0);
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
            slot = match self.0.small_quotient(next_page + grains - 1, grains) {
                first_there if first_there / 64 == slot / 64 => first_there,
                _ => (slot / 64 + sharers) * 64,
            };
        }
        if moved != 0 {
            self.0.post(geometry.state(head), Update::Add(moved.into()));
        }
    }

    /// Marks or unmarks the blocks of some `slots` in a `word` of live bits.
    #[inline(never)]
    fn toggle_blocks(self, head: Page, grains: u32, word: u32, mut slots: u64, is_marking: bool) {
        if grains <= CELLS_A_WORD {
            return self.toggle_short_blocks(head, grains, word, slots, is_marking);
        }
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

    /// The same, with one update for all that share a word of cells.
    #[inline(always)]
    fn toggle_short_blocks(
        self,
        head: Page,
        grains: u32,
        word: u32,
        mut slots: u64,
        is_marking: bool,
    ) {
        let start_of = |slots: u64| (64 * word + bits::lowest(slots)) * grains;
        // The cells from `first` on, of which those past one word are carried to the next.
        let (mut first, mut starts, mut used) = (0, 0_u32, 0_u64);
        while slots != 0 || used != 0 {
            if used == 0 {
                first = start_of(slots) / CELLS_A_WORD * CELLS_A_WORD;
            }
            while slots != 0 && start_of(slots) < first + CELLS_A_WORD {
                let cell = start_of(slots) - first;
                starts |= 1 << cell;
                used |= u64::from(bits::few_ones(grains)) << cell;
                slots &= slots - 1;
            }
            let cells = Cells::of_blocks(starts, used as u32);
            Mixed(self.0).toggle_unpublished_word(head, first, cells, is_marking);
            (first, starts, used) = (first + CELLS_A_WORD, 0, used >> CELLS_A_WORD);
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
