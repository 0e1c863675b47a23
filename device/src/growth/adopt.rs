//! Turning gaps into free pages, and back.
//!
//! New metadata may hold anything, and the host cannot clear it: its own kernels would wait for
//! the very kernel that waits for them. So the teams that wait share that work, by ticket.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Growth;
use super::channel::{pack, unpack};
use crate::layout::bits::{self, minus};
use crate::layout::{Word, global};
use crate::pages::Pages;
use crate::platform::team::{Team, Warp};
use crate::platform::{CLEARED_AT_ONCE, Platform, Update};
use crate::policy;

const NO_TICKET: u32 = u32::MAX;

/// The words that each ticket clears of a range, as a power of two.
#[inline(always)]
fn ticket_shift(words: &Range<u32>) -> u32 {
    policy::clearing_shift(words.end - words.start)
}

#[inline(always)]
fn tickets_for(words: &Range<u32>) -> u32 {
    let shift = ticket_shift(words);
    (words.end - words.start + (1 << shift) - 1) >> shift
}

impl<P: Platform> Growth<P> {
    /// Acts on the answer that the leader, which holds the lock, has seen.
    #[inline(never)]
    pub(super) fn adopt(self, team: Warp<P>) {
        let leads = team.lane() == team.leader();
        let (mut pages, mut end, mut tickets) = (0..0, 0, 0);
        if leads {
            let answer = self.answer();
            let [live, cells] = answer.dirty;
            (pages, end) = (answer.pages, answer.end);
            tickets = tickets_for(&live) + tickets_for(&cells);
            self.0
                .store(global::dirty(0), pack(live.start, live.end), Relaxed);
            self.0
                .store(global::dirty(1), pack(cells.start, cells.end), Relaxed);
            self.0.store(global::CLEARED, 0, Relaxed);
            // Pairs with the acquire of a ticket.
            self.0
                .fetch(global::CLEARING, Update::Swap(pack(0, tickets)), Release);
        }
        // Acquire pairs with the fence after each ticket's work, whose holder waits for nobody.
        while team.by_leader(|| tickets - self.0.load(global::CLEARED, Acquire) as u32) != 0 {
            if !self.help_to_clear(team) {
                self.0.pause();
            }
        }
        if leads {
            self.fill_gaps(pages, end);
        }
    }

    /// Does a ticket's worth of clearing, if there is any left.
    #[inline(never)]
    pub(super) fn help_to_clear(self, team: Warp<P>) -> bool {
        let ticket = team.by_leader(|| {
            // The load keeps a crowd from running the count over into the limit.
            let mut left = unpack(self.0.load(global::CLEARING, Relaxed));
            if !left.is_empty() {
                left = unpack(self.0.fetch(global::CLEARING, Update::Add(1), Acquire));
            }
            if left.is_empty() {
                NO_TICKET
            } else {
                left.start
            }
        });
        if ticket == NO_TICKET {
            return false;
        }
        // Passes the leader's acquire on.
        team.sync();
        let [live, cells] = [0, 1].map(|nth| unpack(self.0.load(global::dirty(nth), Relaxed)));
        let (words, ticket) = match ticket.checked_sub(tickets_for(&live)) {
            None => (live, ticket),
            Some(later) => (cells, later),
        };
        let shift = ticket_shift(&words);
        let start = words.start + (ticket << shift);
        let (mut word, end) = (
            start + CLEARED_AT_ONCE * team.rank(team.lanes()),
            (start + (1 << shift)).min(words.end),
        );
        let step = CLEARED_AT_ONCE * team.lanes().count();
        // Unrolled, since `ptxas` starts each turn with 32 moves, and a lone lane must spend its
        // time on stores.
        while word + 11 * step < end {
            self.clear_four(word, step);
            self.clear_four(word + 4 * step, step);
            self.clear_four(word + 8 * step, step);
            word += 12 * step;
        }
        while word < end {
            self.0.clear(Word(word));
            word += step;
        }
        team.sync();
        if team.lane() == team.leader() {
            self.0.fence(Release);
            self.0.post(global::CLEARED, Update::Add(1));
        }
        true
    }

    #[inline(always)]
    fn clear_four(self, first: u32, step: u32) {
        (0..4).for_each(|nth| self.0.clear(Word(first + nth * step)));
    }

    /// `end` is the page after the last that is mapped.
    #[inline(always)]
    fn fill_gaps(self, new: Range<u32>, end: u32) {
        let (geometry, pages) = (self.geometry(), Pages(self.0));
        if !new.is_empty() {
            // Releases the cleared metadata to snapshots, and to `claim_at`.
            self.0.fence(Release);
            self.toggle_gap_bits(new.clone());
            self.0.fence(Release);
            pages.undo_claim(new.clone(), new.end);
            pages.lead_rover_to(new.start, pages.end());
        }
        self.0
            .store(global::TAIL, (geometry.pages - end).into(), Relaxed);
        // A thread that counts these pages as free must find them.
        self.0.fence(Release);
        let fewer = minus((new.end - new.start).into());
        self.0.post(global::GAPS, Update::Add(fewer));
    }

    /// For pages that the caller has claimed, in a claim that has yet to end.
    #[inline(always)]
    pub(super) fn make_gaps(self, pages: Range<u32>) {
        let more = Update::Add((pages.end - pages.start).into());
        self.toggle_gap_bits(pages);
        self.0.post(global::GAPS, more);
    }

    #[inline(always)]
    fn toggle_gap_bits(self, mut pages: Range<u32>) {
        while !pages.is_empty() {
            let count = (pages.end - pages.start).min(64 - pages.start % 64);
            let change = Update::Xor(bits::ones(count) << (pages.start % 64));
            self.0
                .post(self.geometry().gap_bits(pages.start / 64), change);
            pages.start += count;
        }
    }
}
