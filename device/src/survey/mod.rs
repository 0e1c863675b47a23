//! The search that comes before any null.
//!
//! With the gate closed, the threads that wait for pages drain every cursor and watch every slab.
//! The last of them measures the longest free run. That verdict, the spare tallies and the count of
//! released pages then let a request be refused in a few loads.

mod verdict;

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

pub use verdict::{Finding, Patience, Verdict};

use crate::bits::{self, minus};
use crate::cursors::{HAD_BATCH, Shard};
use crate::geometry::{Class, Geometry, Page, Tally, global};
use crate::pages::Pages;
use crate::platform::team::{Team, Warp};
use crate::platform::{Platform, Update};
use crate::slabs::Slabs;

#[derive(Clone, Copy)]
pub struct Survey<P>(pub P);

impl<P: Platform> Survey<P> {
    #[inline(always)]
    fn geometry(self) -> Geometry {
        self.0.descriptor().geometry
    }

    /// Starts a survey, unless one is under way or `known` is no longer the last verdict. The
    /// caller's team must then [`help`](Self::help).
    #[inline(never)]
    pub fn start(self, known: Verdict) {
        let pages = Pages(self.0);
        if self.verdict() != known || pages.gate().is_closed() {
            return;
        }
        let Some(gate) = pages.close() else { return };
        if gate.is_tight() {
            return self.conclude();
        }
        let jobs = self.geometry().classes + self.geometry().leaves;
        self.0.store(global::JOBS_UNDONE, jobs.into(), Relaxed);
        // Pairs with the acquire in `take_jobs`.
        self.0.store(global::JOBS_LEFT, jobs.into(), Release);
    }

    /// Does jobs of the survey until none is left to take. It takes ever more at a time, so that a
    /// lone thread spends its time on the jobs, and a crowd shares them out.
    #[inline(never)]
    pub fn help(self, team: Warp<P>) {
        let leader = team.lanes().lowest();
        let mut share = 1;
        loop {
            let end = team.shuffle(
                if team.lane() == leader {
                    self.take_jobs(share)
                } else {
                    0
                },
                leader,
            );
            if end == 0 {
                return;
            }
            team.sync();
            let jobs = end.saturating_sub(share)..end;
            let taken = u64::from(jobs.end - jobs.start);
            jobs.for_each(|job| self.work(job, team.rank(team.lanes()), team.lanes().count()));
            // Acquires each retirement that `watch` saw end, since another thread may conclude.
            self.0.fence(AcqRel);
            team.sync();
            // Gathers every helper's work for whoever does the last job.
            if team.lane() == leader
                && self
                    .0
                    .fetch(global::JOBS_UNDONE, Update::Add(minus(taken)), AcqRel)
                    == taken
            {
                self.conclude();
            }
            share = (2 * share).min(64);
        }
    }

    /// Takes up to `share` jobs, numbered downwards from the result.
    #[inline(always)]
    fn take_jobs(self, share: u32) -> u32 {
        if self.0.load(global::JOBS_LEFT, Relaxed) as i64 <= 0 {
            return 0;
        }
        (self
            .0
            .fetch(global::JOBS_LEFT, Update::Add(minus(share.into())), Acquire) as i64)
            .max(0) as u32
    }

    /// One lane's part of a job: the slabs of a word of pages, or the cursors of a class.
    #[inline(always)]
    fn work(self, job: u32, rank: u32, lanes: u32) {
        let geometry = self.geometry();
        let mut item = rank;
        if job < geometry.leaves {
            // A retiring slab may have freed its pages in this word, and not yet those in the next.
            let (own, next) = (
                Pages(self.0).taken_bits(job),
                Pages(self.0).taken_bits(job + 1),
            );
            let taken = if next & 1 == 0 { own } else { u64::MAX };
            while item < 64 && taken != 0 && job * 64 + item < geometry.pages {
                if taken & bits::bit(item) != 0 {
                    Slabs(self.0).watch(Page(job * 64 + item));
                }
                item += lanes;
            }
            return;
        }
        let class = Class(job - geometry.leaves);
        let had_batch = self.0.load(geometry.tally(class, Tally::Makers), Relaxed) & HAD_BATCH != 0;
        while had_batch && item < geometry.shards {
            Shard {
                platform: self.0,
                class,
                index: item,
            }
            .drain();
            item += lanes;
        }
    }

    /// Nothing is claimed meanwhile, so a run that the scan misses was not there when it began.
    #[inline(never)]
    fn conclude(self) {
        let pages = Pages(self.0);
        let released = pages.released();
        // Pairs with the second fence in `Pages::release`, through the count or a slab's state.
        self.0.fence(AcqRel);
        let longest = pages.measure_longest_run();
        self.0.store(
            global::TURNOVER_AT_SURVEY,
            pages.claimed() + released,
            Relaxed,
        );
        self.0
            .store(global::VERDICT, Verdict::new(longest, released).0, Release);
        pages.reopen();
    }
}
