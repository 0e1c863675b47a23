//! What the holder of the lock does: it asks the host, and waits for the answer or looks for one.

use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, Release};

use super::channel::{self, Answer, Ask};
use super::{Growth, State};
use crate::layout::global;
use crate::mailbox::Denial;
use crate::pages::{FreeRuns, PageRequest, Pages};
use crate::platform::Platform;
use crate::platform::team::{Team, Warp};
use crate::policy;

impl<P: Platform> Growth<P> {
    /// Waits for a `run` of pages, or if that is zero waits for nothing. Unlocks at the end.
    #[inline(always)]
    pub(super) fn take_turn(self, team: Warp<P>, seen: u32, run: u32) {
        let leads = team.lane() == team.leader();
        let mut state = State(self.0.load_if(leads, global::GROWTH));
        // An earlier turn's ask comes first, and its answer may do.
        let mut has_own_ask = false;
        loop {
            if team
                .by_leader(|| (state.has_asked() && self.await_answer(&mut state, run != 0)).into())
                != 0
            {
                self.adopt(team);
            }
            let asks = team.by_leader(|| {
                let is_due = !has_own_ask && !state.has_asked() && Pages(self.0).owned() == seen;
                (is_due && self.ask_to_grow(&mut state, run)).into()
            });
            if asks == 0 || run == 0 {
                break;
            }
            has_own_ask = true;
        }
        if leads {
            let denied = if state.has_asked() { 0 } else { run };
            self.unlock(if run != 0 {
                state.after_waiting(denied)
            } else {
                state
            });
        }
    }

    /// Returns false if no gaps could make such a run.
    #[inline(always)]
    fn ask_to_grow(self, state: &mut State, run: u32) -> bool {
        let needed = match run {
            0..=policy::SHORT_RUN_PAGES => Some(0..0),
            _ => self.place_for(run),
        };
        let Some(needed) = needed else {
            *state = state.denied(Some(Denial::Ceiling));
            return false;
        };
        let stats = Pages(self.0).stats();
        let step = policy::growth_step(stats.free, stats.used, self.geometry().page_shift);
        self.ask(state, Ask::Grow { needed, step });
        true
    }

    /// The lowest `run` of pages that are each free or a gap. It loads two words for each 64 pages
    /// below the last that is mapped.
    #[inline(always)]
    fn place_for(self, run: u32) -> Option<Range<u32>> {
        let (geometry, pages) = (self.geometry(), Pages(self.0));
        let end = pages.end();
        let in_use = |index: u32| match index < end.div_ceil(64) {
            true => pages.taken_bits(index) & !self.0.load(geometry.gap_bits(index), Relaxed),
            // Ends the scan.
            false => u64::MAX,
        };
        let mut runs = FreeRuns::new(in_use, 0..end, u32::MAX);
        let room = runs.find(|room| room.end - room.start >= run || room.end >= end);
        let first = room.map_or(end, |room| room.start);
        (run <= geometry.pages - first).then_some(first..first + run)
    }

    #[inline(always)]
    fn channel(self, index: usize) -> u64 {
        self.0.load(global::CHANNEL, Relaxed) + 8 * index as u64
    }

    #[inline(always)]
    fn read(self, index: usize) -> u64 {
        // SAFETY: the host formats a growing heap with the address of its channel.
        unsafe { self.0.load_from_host(self.channel(index)) }
    }

    #[inline(always)]
    fn write(self, index: usize, value: u64) {
        // SAFETY: as in `read`, and the lock admits one writer.
        unsafe { self.0.store_for_host(self.channel(index), value) }
    }

    #[inline(always)]
    fn ask(self, state: &mut State, ask: Ask) {
        *state = state.after_asking();
        let [pages, step] = ask.to_words();
        self.write(channel::ASK, pages);
        self.write(channel::ASK + 1, step);
        self.write(channel::WANTED, self.0.load(global::WANTED, Relaxed));
        // Pairs with the host's acquire of the serial number.
        self.0.fence_for_host();
        self.write(channel::ASKED, state.serial());
    }

    /// Returns whether the open ask has its answer. Once a host has been silent for all of a
    /// kernel's patience, nobody waits for it again until it answers.
    #[inline(always)]
    fn await_answer(self, state: &mut State, is_waiting: bool) -> bool {
        let (start, mut polls) = (self.0.microseconds(), 0);
        let patience = match is_waiting && state.denial() != Some(Denial::Unanswered) {
            true => self.read(channel::PATIENCE) as u32,
            false => 0,
        };
        while self.read(channel::ANSWERED) != state.serial() {
            // A poll takes over a microsecond, which bounds the wait where there is no clock.
            if self.0.microseconds().wrapping_sub(start).max(polls) >= patience {
                if is_waiting {
                    *state = state.denied(Some(Denial::Unanswered));
                }
                return false;
            }
            self.write(channel::WANTED, self.0.load(global::WANTED, Relaxed));
            polls += 1;
            self.0.back_off(polls);
        }
        // Pairs with the host's release of the serial number.
        self.0.fence_for_host();
        *state = state.after_answer(self.answer().denial);
        true
    }

    #[inline(always)]
    pub(super) fn answer(self) -> Answer {
        Answer::from_words([0, 1, 2, 3].map(|nth| self.read(channel::ANSWER + nth)))
    }

    #[inline(always)]
    fn unlock(self, state: State) {
        if state.denial().is_some() {
            let code = Denial::code(state.denial());
            self.0.store(global::LAST_DENIAL, code.into(), Relaxed);
        }
        // A heap that the host cannot feed must be thrifty.
        let credit = match state.denial() {
            Some(Denial::DeviceFull | Denial::Unanswered) => 0,
            _ => policy::credit_pages(self.geometry().page_shift),
        };
        self.0.store(global::CREDIT, credit.into(), Relaxed);
        // Pairs with the acquire in `try_lock`.
        self.0
            .store(global::GROWTH, state.0 & !State::LOCKED, Release);
    }

    /// Makes gaps of each of the host's `pieces` whose pages are all free, and has the host unmap
    /// it. One thread calls it, while others may use the heap. It stops if the host is silent.
    #[inline(always)]
    pub fn give_back(self, mut pieces: impl Iterator<Item = Range<u32>>) {
        let (alone, pages) = (Warp::alone(self.0), Pages(self.0));
        loop {
            while !self.try_lock() {
                self.0.back_off(u32::MAX);
            }
            let mut state = self.state();
            if state.has_asked() && self.await_answer(&mut state, true) {
                self.adopt(alone);
            }
            let piece = pieces.next().filter(|_| !state.has_asked());
            if let Some(piece) = piece.clone() {
                let length = piece.end - piece.start;
                if pages.free_from(piece.start, length) >= length {
                    pages.begin_claim(0);
                    if pages
                        .claim_at(piece.start, PageRequest::exactly(length))
                        .pages
                        != 0
                    {
                        self.make_gaps(piece.clone());
                        self.ask(&mut state, Ask::Unmap(piece));
                    }
                    pages.end_claim(0);
                }
            }
            self.unlock(state);
            if piece.is_none() {
                return;
            }
        }
    }
}
