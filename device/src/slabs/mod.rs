//! Slabs: slots of one class in a run of pages.
//!
//! A slot is used once: it is reserved for a cursor, then live, then freed. A bit marks each live
//! one, and the state counts the freed ones. The last free gives the pages back. A slab that some
//! blocks outlive is dissolved instead, by `reclaim`.

mod header;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub use header::{Entry, State};

use crate::layout::{Geometry, PAGES_A_SLAB_LEAF, Page, Slot, Tree};
use crate::pages::{Idle, Pages, Run};
use crate::platform::team::{Team, Warp};
use crate::platform::{Platform, Update};
use crate::summary::Summary;

#[derive(Clone, Copy)]
pub struct Slabs<P>(pub P);

impl<P: Platform> Slabs<P> {
    #[inline(always)]
    fn geometry(self) -> Geometry {
        self.0.descriptor().geometry
    }

    #[inline(always)]
    pub fn entry(self, page: Page) -> Entry {
        Entry(self.0.load(self.geometry().entry(page), Relaxed))
    }

    /// Pairs with the fence before a page is made mixed.
    #[inline(always)]
    pub fn acquire_entry(self, page: Page) -> Entry {
        Entry(self.0.load(self.geometry().entry(page), Acquire))
    }

    #[inline(always)]
    pub fn state(self, head: Page) -> State {
        State(self.0.load(self.geometry().state(head), Relaxed))
    }

    #[inline(always)]
    pub fn set_state(self, head: Page, state: State) {
        self.0.store(self.geometry().state(head), state.0, Relaxed);
    }

    /// Cuts each lane's claimed pages into slabs of `pages` each. Their live bits are clear already.
    /// Others may learn of them only by a release.
    ///
    /// If only one lane has a run, the team shares out its slabs.
    #[inline(always)]
    pub fn create(self, team: Warp<P>, run: Run, pages: u32, stride: u32, state: State) {
        let makers = team.ballot(run.pages != 0);
        let (maker, first_slab, step) = match makers.count() {
            0 => return,
            1 => (makers.highest(), team.rank(team.1), team.1.count()),
            _ => (team.lane(), 0, 1),
        };
        let [first, end, pages, stride] =
            [run.first.0, run.end(), pages, stride].map(|own| team.shuffle(own, maker));
        let state = State(team.shuffle_wide(state.0, maker));
        // Passes the maker's acquire on, and then every lane's writes to its release.
        team.sync();
        let mut head = Page(first + first_slab * pages);
        while head.0 < end {
            self.set_state(head, state.placed(self.geometry(), head));
            let slab = Run { first: head, pages };
            self.set_entries(slab, Entry::new(stride, 0).0, Entry::NEXT_PAGE);
            head.0 += step * pages;
        }
        team.sync();
    }

    /// Stores `entry`, `entry + step` and so on for the pages of a run.
    #[inline(always)]
    fn set_entries(self, mut run: Run, mut entry: u64, step: u64) {
        while run.pages != 0 {
            let pages = run.pages.min(self.geometry().pages_in_column(run.first));
            self.0
                .store_column(self.geometry().entry(run.first), pages, entry, step);
            run = Run::of(run.first.0 + pages..run.end());
            entry += u64::from(pages) * step;
        }
    }

    /// Makes claimed pages one live block, of which only the first page has an entry.
    #[inline(always)]
    pub fn create_large(self, run: Run) {
        let geometry = self.geometry();
        self.0
            .store(geometry.entry(run.first), Entry::LARGE.0, Relaxed);
        self.set_state(run.first, State::large(run.pages));
        self.0
            .post(geometry.live_bits(run.first, Slot(0)), Update::Or(1));
    }

    /// Counts as freed some slots whose bits the caller cleared, or whose tickets it holds, and
    /// returns the state before. A release fence must come first.
    #[inline(always)]
    pub fn add_freed(self, head: Page, slots: u32) -> State {
        State(self.0.fetch(
            self.geometry().state(head),
            Update::Add(slots.into()),
            Relaxed,
        ))
    }

    /// What follows [`Slabs::add_freed`], for each lane of a team. It does nothing unless
    /// [`State::is_moved_by`] the `slots`, which are zero in a lane with nothing to settle.
    #[inline(always)]
    pub fn settle(self, team: impl Team, head: Page, before: State, slots: u32) {
        let (geometry, after) = (self.geometry(), before.after_freeing(slots));
        let takes_part = (slots != 0) & !before.is_dissolving();
        let (retires, mut run) = (takes_part & after.is_spent(), Run::NONE);
        if retires {
            if before.is_idle() {
                Pages(self.0).count_idle(head, before.idle(geometry), Idle(0));
            }
            run = self.unmake(head, after);
        } else if takes_part & (before.freed() == 0) {
            let leaf = head.0 / PAGES_A_SLAB_LEAF;
            Summary::of(self.0, Tree::Slabs).raise_inlined(leaf, leaf);
        }
        // Only large blocks: the lane that retires a slab must itself acquire the other frees to it.
        let may_join = retires & after.is_large();
        if team.ballot(may_join).count() > 1 {
            run = run.joined(team, may_join);
        }
        if run.pages != 0 {
            Pages(self.0).release_inlined(run);
        }
        if retires & !after.is_large() {
            // Tells `reclaim` that the pages are back, unless they have a new slab already.
            self.0
                .compare_swap(geometry.state(head), after.0, 0, Release);
        }
    }

    /// For a slab that [`State::may_be_idle`]. It stops once a later free is due to check.
    #[inline(always)]
    pub fn count_as_idle(self, head: Page, first_seen: State) {
        let (geometry, mut state) = (self.geometry(), first_seen);
        loop {
            let idle = state.counted_as_idle();
            let seen = (self.0).compare_swap(geometry.state(head), state.0, idle.0, Relaxed);
            if seen == state.0 {
                return Pages(self.0).count_idle(head, state.idle(geometry), idle.idle(geometry));
            }
            match State(seen).freed_since(state) {
                Some(freed) if !state.is_idle_check_due(freed) => state = State(seen),
                _ => return,
            }
        }
    }

    /// Clears the entries of a spent slab or large block, and returns its pages.
    #[inline(always)]
    fn unmake(self, head: Page, state: State) -> Run {
        let run = Run::of(head.0..head.0 + state.pages(self.geometry()));
        let entries = if state.is_large() { 1 } else { run.pages };
        self.set_entries(Run::of(head.0..head.0 + entries), 0, 0);
        if state.is_large() {
            self.set_state(head, State(0));
        }
        run
    }

    /// Undoes [`Slabs::create`] for slabs of `pages` each, whose every ticket the caller holds.
    #[inline(always)]
    pub fn discard(self, run: Run, pages: u32) {
        let mut head = run.first.0;
        while head < run.end() {
            self.set_state(Page(head), State(0));
            head += pages;
        }
        self.set_entries(run, 0, 0);
        Pages(self.0).release(run);
    }
}
