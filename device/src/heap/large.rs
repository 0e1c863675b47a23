//! Blocks that are runs of pages.

use core::sync::atomic::Ordering::Relaxed;

use super::Heap;
use super::allocate::Request;
use super::promise::Promise;
use crate::geometry::{Page, global};
use crate::pages::{Gate, Grid, Pages, ROVER_TURNS, Run, Wish};
use crate::platform::team::{Team, Warp};
use crate::platform::{LaneMask, Platform};
use crate::slabs::Slabs;
use crate::survey::{Finding, Patience, Survey, Verdict};

/// What a leader tells its group, if not the count of free pages.
const REFUSED: u32 = u32::MAX;
const CLOSED: u32 = u32::MAX - 1;
/// A survey should come first.
const CLUTTERED: u32 = u32::MAX - 2;

impl<P: Platform> Heap<P> {
    /// Gets a run for each lane of `lanes`, unless its request is refused.
    ///
    /// Lanes that want the same length pass the gate as one, and claim their runs side by side.
    #[inline(never)]
    pub(super) fn insist_on_pages(self, lanes: LaneMask, request: Request) -> Promise {
        let descriptor = self.0.descriptor();
        let shift = descriptor.geometry.page_shift;
        let last_page = request.size.saturating_sub(1) >> shift;
        // An alignment above the page's needs a run with room to slide in.
        let slack = (request.align - 1) >> shift;
        let possible = last_page.saturating_add(slack) < descriptor.geometry.pages as usize;
        let mut pending = self.0.ballot(lanes, possible);
        if !possible {
            return Promise::NONE;
        }
        let (needed, slack) = (last_page as u32 + 1, slack as u32);
        let (pages, survey) = (Pages(self.0), Survey(self.0));
        let mut patience = Patience::default();
        let (mut turn, mut surveys) = (0, 0);
        loop {
            let team = Warp(self.0, pending);
            let group = team.matching(needed | slack.count_ones() << 24);
            let (rank, leader) = (team.rank(group), group.lowest());
            let (mut verdict, mut gate, mut free) = (Verdict(0), Gate(0), 0);
            if rank == 0 {
                verdict = survey.verdict();
                (gate, free) =
                    self.enter_for(needed + slack, group.count(), turn, verdict, &mut patience);
            }
            let (gate, free) = (
                Gate(team.shuffle_wide(gate.0, leader)),
                team.shuffle(free, leader),
            );
            let rover = gate.rover();
            // Puts the lanes' claims after their leader's entry, and before its leaving.
            team.sync();
            let (inside, wish) = (
                free < CLUTTERED,
                Wish {
                    unit: needed + slack,
                    most: needed + slack,
                },
            );
            let searches = turn >= ROVER_TURNS || rover >= descriptor.geometry.pages;
            let mut run = Run::NONE;
            if inside && searches {
                run = pages.search(
                    wish,
                    Grid::of(gate, wish.unit),
                    free,
                    self.0.seed().wrapping_add(rover),
                );
            } else if inside {
                run = pages.claim_at(rover + rank * wish.most, wish);
            }
            if run.pages != 0 {
                run = self.make_block(run, needed, slack);
            }
            team.sync();
            let served = team.ballot(run.pages != 0) & group;
            let failed = inside & searches & (served != group) | (free == CLUTTERED);
            if (run.pages > 1) & served.above(team.lane()).is_empty() {
                self.0
                    .store(global::LAST_LARGE, run.first.0.into(), Relaxed);
            }
            if inside && rank == 0 {
                pages.leave(served.count() * needed);
            }
            // Every lane is out of the gate before any waits for it to empty.
            if team.any(failed | (free == CLOSED)) {
                if failed && rank == 0 {
                    survey.start(verdict);
                }
                survey.help(team);
                self.0.back_off(surveys);
                surveys += 1;
            }
            let done = (run.pages != 0) | (free == REFUSED);
            pending = team.ballot(!done);
            if done {
                return if run.pages != 0 {
                    Promise::of_large(run.first)
                } else {
                    Promise::NONE
                };
            }
            turn += u32::from(free != CLOSED);
        }
    }

    /// Enters the gate for `lanes` runs of `length`. Returns the gate and the free pages.
    #[inline(always)]
    fn enter_for(
        self,
        length: u32,
        lanes: u32,
        turn: u32,
        verdict: Verdict,
        patience: &mut Patience,
    ) -> (Gate, u32) {
        if Survey(self.0).judge(verdict, length, None, patience) == Finding::Refused {
            return (Gate(0), REFUSED);
        }
        let pages = Pages(self.0);
        let outlook = pages.outlook();
        if outlook.closed {
            return (Gate(0), CLOSED);
        }
        let is_large = |page| Slabs(self.0).state(page).is_large();
        if pages.align_for_blocks(outlook, length, is_large) && turn == 0 {
            return (Gate(0), CLUTTERED);
        }
        let runs = lanes.min(outlook.free / length.max(1));
        let gate = pages.enter(runs * length);
        gate.map_or((Gate(0), CLOSED), |gate| (gate, outlook.free))
    }

    /// Keeps the `needed` pages of `run` that start at a multiple of `slack + 1` pages in memory.
    #[inline(always)]
    fn make_block(self, run: Run, needed: u32, slack: u32) -> Run {
        let descriptor = self.0.descriptor();
        let origin = (descriptor.first_page >> descriptor.geometry.page_shift) as u32;
        let first = run.first.0 + (origin.wrapping_add(run.first.0).wrapping_neg() & slack);
        Pages(self.0).unclaim(run.first.0..first);
        Pages(self.0).unclaim(first + needed..run.first.0 + run.pages);
        let block = Run {
            first: Page(first),
            pages: needed,
        };
        Slabs(self.0).create_large(block);
        block
    }
}
