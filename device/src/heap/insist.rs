//! Allocation's slow path, for lanes whose first tickets got them nothing.
//!
//! It goes in passes. In each, the leader of every group makes one try, which never waits for
//! another lane of the warp.

use super::Heap;
use super::allocate::{NO_CLASS, Request};
use super::promise::Promise;
use super::share::{Outcome, Sharer};
use crate::cursors::{Cursor, Duty, Shard};
use crate::platform::team::{Team, Warp};
use crate::platform::{LaneMask, Platform};
use crate::survey::{Patience, Survey};

/// A lane's tie to its cursor.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// It holds a ticket that promised nothing, and may bring a duty.
    Drawn,
    /// Another thread is refilling.
    Waiting,
    Clear,
}

impl<P: Platform> Heap<P> {
    /// Gets a promise for each lane that has none, unless its request is refused. `drawn` stands
    /// at the lane's own ticket.
    #[inline(always)]
    pub(super) fn insist(
        self,
        team: Warp<P>,
        request: Request,
        shard: Shard<P>,
        drawn: Cursor,
        had: Promise,
        is_mixed: bool,
    ) -> Promise {
        // A lane that inherits a duty must see the cursor as the lane that drew from it left it.
        team.sync();
        let class = shard.class;
        let wants_slot = had.is_none() & (class != NO_CLASS);
        let (for_slots, for_pages) = (team.ballot(wants_slot), team.ballot(class == NO_CLASS));
        let mut promise = had;
        if wants_slot {
            promise = self.insist_on_slot(for_slots, shard, drawn, is_mixed);
        } else if class == NO_CLASS {
            promise = self.insist_on_pages(for_pages, request);
        }
        // A checked heap tries again first.
        let has_failed = promise.is_none() & !self.is_checked() & !request.is_tentative();
        let refused = team.ballot(has_failed);
        if has_failed {
            self.refuse(Warp(self.0, refused), request);
        }
        promise
    }

    #[inline(always)]
    fn insist_on_slot(
        self,
        mut pending: LaneMask,
        shard: Shard<P>,
        mut drawn: Cursor,
        is_mixed: bool,
    ) -> Promise {
        let mut standing = Standing::Drawn;
        let mut patience = Patience::default();
        let (mut pass, mut surveys) = (0, 0);
        loop {
            let team = Warp(self.0, pending);
            let group = team.matching(shard.class.0);
            let (rank, lanes) = (team.rank(group), group.count());
            let mut outcome = Outcome::AGAIN;
            if rank == 0 {
                outcome = try_once(
                    shard,
                    lanes,
                    is_mixed,
                    pass,
                    &mut standing,
                    &mut drawn,
                    &mut patience,
                );
            }
            let outcome = Outcome(team.shuffle_wide(outcome.0, group.lowest()));
            // The same, for the leader's draw in this pass.
            team.sync();
            if team.any(outcome == Outcome::HELP) {
                Survey(self.0).help(team);
                surveys += 1;
            }
            let granted = outcome.grant();
            let promise = Promise::of_ticket(self.0, granted, shard.stride(), rank, lanes);
            let done = !promise.is_none() | (outcome == Outcome::REFUSED);
            let idle = !team.any(granted.unclaimed() != 0);
            pending = team.ballot(!done);
            if done {
                return promise;
            }
            if granted.unclaimed() != 0 {
                // The tickets past the grant pass to the new leader, with any duty that they bring.
                standing = if outcome.is_drawn() {
                    Standing::Drawn
                } else {
                    Standing::Clear
                };
                drawn = granted.after(granted.unclaimed());
            } else if idle {
                self.0.back_off(surveys);
            }
            pass += 1;
        }
    }
}

/// A leader's one try for a group of `lanes`.
#[inline(always)]
fn try_once<P: Platform>(
    shard: Shard<P>,
    lanes: u32,
    is_mixed: bool,
    pass: u32,
    standing: &mut Standing,
    drawn: &mut Cursor,
    patience: &mut Patience,
) -> Outcome {
    if *standing == Standing::Waiting && shard.is_being_refilled() {
        return Outcome::AGAIN;
    }
    if core::mem::replace(standing, Standing::Clear) != Standing::Drawn {
        *drawn = shard.draw(lanes);
        if drawn.starts_margin(lanes) {
            shard.refill(*drawn, lanes, is_mixed);
        }
        if drawn.unclaimed() != 0 {
            return Outcome::drawn(*drawn);
        }
    }
    match shard.duty(*drawn, lanes) {
        Duty::Wait => {
            *standing = Standing::Waiting;
            Outcome::AGAIN
        }
        Duty::Refill => Outcome::granted(shard.refill(*drawn, lanes, is_mixed)),
        Duty::Share => {
            let sharer = Sharer {
                platform: shard.platform,
                class: shard.class,
                lanes,
            };
            sharer.try_once(pass, *drawn, patience)
        }
    }
}
