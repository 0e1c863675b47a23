//! Slabs: slots of one class in a run of pages.
//!
//! A slot is free, promised or live. The state counts the free ones, and a bit marks each live one.
//! A promise is of some slot, not of a given one, and keeps the slab from retiring.

mod header;
mod list;
mod recent;
mod search;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub use header::{Entry, State};
pub use list::{List, Pick};

use crate::bits::minus;
use crate::geometry::{Class, Geometry, Page, Tally};
use crate::pages::{Pages, Run};
use crate::platform::{Platform, Update};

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

    #[inline(always)]
    pub fn state(self, head: Page) -> State {
        State(self.0.load(self.geometry().state(head), Relaxed))
    }

    /// About how many pages the class has in slabs that are at least half free.
    #[inline(always)]
    pub fn half_free_pages(self, class: Class) -> u32 {
        (self
            .0
            .load(self.geometry().tally(class, Tally::HalfFree), Relaxed) as i32)
            .max(0) as u32
    }

    /// Cuts claimed pages into slabs of `pages` each, with every slot promised to the caller, and
    /// counts them. Their live bits are clear already. Others may learn of them only by a release.
    #[inline(always)]
    pub fn create(self, run: Run, pages: u32, stride: u32, state: State) -> u32 {
        let (mut head, mut slabs) = (run.first, 0);
        while head.0 < run.first.0 + run.pages {
            self.0.store(
                self.geometry().state(head),
                state.placed(self.geometry(), head).0,
                Relaxed,
            );
            self.set_entries(
                Run { first: head, pages },
                Entry::new(stride, 0).0,
                Entry::NEXT_PAGE,
            );
            (head, slabs) = (Page(head.0 + pages), slabs + 1);
        }
        slabs
    }

    /// Stores `entry`, `entry + step` and so on for the pages of a run.
    #[inline(always)]
    fn set_entries(self, mut run: Run, mut entry: u64, step: u64) {
        while run.pages != 0 {
            let pages = run.pages.min(self.geometry().pages_in_column(run.first));
            self.0
                .store_column(self.geometry().entry(run.first), pages, entry, step);
            run = Run {
                first: Page(run.first.0 + pages),
                pages: run.pages - pages,
            };
            entry += u64::from(pages) * step;
        }
    }

    /// As [`Slabs::create`], for a large block, of which only the first page has an entry.
    #[inline(always)]
    pub fn create_large(self, run: Run) {
        self.0
            .store(self.geometry().entry(run.first), Entry::LARGE.0, Relaxed);
        self.0.store(
            self.geometry().state(run.first),
            State::large(run.pages).0,
            Relaxed,
        );
    }

    /// Turns `least` to `wanted` free slots into promises, and returns the state before.
    ///
    /// It fails only if the slab has too little room, or other threads changed its count twice.
    #[inline(always)]
    pub fn take(self, head: Page, class: Class, least: u32, wanted: u32) -> Option<State> {
        let mut before = self.state(head);
        for _ in 0..2 {
            if before.class() != class || !before.has_room() || before.free() < least {
                break;
            }
            let after = before.with_free(before.free().saturating_sub(wanted));
            // Acquire pairs with the fence before `credit`: the slab was made, and its pages freed.
            let seen = self
                .0
                .compare_swap(self.geometry().state(head), before.0, after.0, Acquire);
            if seen == before.0 {
                self.keep_tallies(head, before, after);
                return Some(before);
            }
            before = State(seen);
        }
        None
    }

    /// Counts as free some slots whose bits the caller cleared, or whose promises it gives up.
    /// A release fence must come first.
    #[inline(never)]
    pub fn credit(self, head: Page, slots: u32) {
        self.settle(head, self.add_free(head, slots), slots);
    }

    /// The first half of [`Slabs::credit`], which returns the state before.
    #[inline(always)]
    pub fn add_free(self, head: Page, slots: u32) -> State {
        State(self.0.fetch(
            self.geometry().state(head),
            Update::Add(slots.into()),
            Relaxed,
        ))
    }

    /// The second half, which does nothing unless [`State::is_moved_by`] that many slots.
    #[inline(always)]
    pub fn settle(self, head: Page, before: State, slots: u32) {
        let after = before.with_free(before.free() + slots);
        if after.is_retired() {
            self.retire(head, after);
        }
        self.keep_tallies(head, before, after);
    }

    /// Brings the list and the tallies into line with one change of a count. All of it commutes.
    #[inline(always)]
    pub fn keep_tallies(self, head: Page, before: State, after: State) {
        let class = before.class();
        if before.is_watched() {
            let mut change = u64::from(after.free()).wrapping_sub(before.free().into());
            if after.is_retired() {
                // The pages count as released before the slots stop being spare: see `Survey::judge`.
                self.0.fence(Release);
                change = minus(before.free().into());
            }
            self.0.post(
                self.geometry().tally(class, Tally::Spare),
                Update::Add(change),
            );
        }
        if before.is_sampled() {
            let [was, is] = [before, after].map(|state| state.half_free_pages(self.geometry()));
            if was != is {
                let change = u64::from(is).wrapping_sub(was.into());
                self.0.post(
                    self.geometry().tally(class, Tally::HalfFree),
                    Update::Add(change),
                );
            }
        }
        match (before.has_room(), after.has_room()) {
            (false, true) => List(self.0, class).insert(head, before.slots()),
            (true, false) => List(self.0, class).remove(head),
            _ => {}
        }
    }

    #[inline(always)]
    fn retire(self, head: Page, state: State) {
        let run = Run {
            first: head,
            pages: state.pages(self.geometry()),
        };
        let entries = if state.is_large() { 1 } else { run.pages };
        self.set_entries(
            Run {
                first: head,
                pages: entries,
            },
            0,
            0,
        );
        let word = self.geometry().state(head);
        if state.is_large() {
            self.0.store(word, 0, Relaxed);
        }
        Pages(self.0).release(run);
        if !state.is_large() {
            // Tells `watch` that the pages are back, unless they have a new slab already.
            // A watcher may just have set its flag. Trying both saves waiting for the first.
            self.0.compare_swap(word, state.0, 0, Relaxed);
            self.0
                .compare_swap(word, state.0 | State::WATCHED, 0, Relaxed);
        }
    }

    /// Undoes [`Slabs::create`] for slabs of `pages` each, whose every slot is promised to the
    /// caller. Only inside the gate, or for the survey that closed it.
    #[inline(always)]
    pub fn discard(self, run: Run, pages: u32) {
        let mut head = run.first.0;
        while head < run.first.0 + run.pages {
            self.0.store(self.geometry().state(Page(head)), 0, Relaxed);
            head += pages;
        }
        self.set_entries(run, 0, 0);
        Pages(self.0).release(run);
    }

    /// Enters the slab at `head`, if there is one, in its class's spare tally from now on. Only
    /// while the gate is closed. Waits for a retirement under way, which waits for nobody.
    #[inline(always)]
    pub fn watch(self, head: Page) {
        let word = self.geometry().state(head);
        let mut state = self.state(head);
        if state.is_large() || state.is_watched() {
            return;
        }
        if !state.is_retired() {
            state = State(self.0.fetch(word, Update::Or(State::WATCHED), Relaxed));
            if state.has_room() {
                let spare = self.geometry().tally(state.class(), Tally::Spare);
                self.0.post(spare, Update::Add(state.free().into()));
            }
        }
        while state.slots() != 0 && state.is_retired() {
            self.0.pause();
            state = self.state(head);
        }
    }
}
