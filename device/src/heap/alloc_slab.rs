//! Slots from a cursor that is running dry, or may be opening.

use super::alloc_fast::is_varied;
use super::{AllocResult, Allocator, Request};
use crate::cursors::{Cursor, Role, Shard};
use crate::platform::team::{Team, Warp};
use crate::platform::{LaneMask, Platform};
use crate::policy;

/// Where the slots on offer to a group come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// Tickets, which may bring a role.
    Draw,
    /// A batch that the leader must make, as the cursor is dry or soon will be.
    Refill,
    EarlyRefill,
    /// The start of that batch.
    Batch,
    /// There are none until another thread has refilled the cursor.
    Wait,
    /// There are none until the leader draws again.
    Redraw,
    /// The leader has closed the cursor, and has yet to look at other shards.
    Closed,
    /// The group needs no more, or has found no cursor with any.
    Nothing,
}

impl<P: Platform> Allocator<P> {
    /// Repeats the fast path for as long as the whole team has only to wait for other threads'
    /// refills. Most of a burst's unfinished calls end here.
    #[inline(always)]
    pub fn await_refills(self, request: Request, mut result: AllocResult) -> AllocResult {
        let (team, limit) = (
            Warp(self.0, result.unfinished()),
            self.0.descriptor().class_limit,
        );
        while result.only_waits() {
            let shard = Shard {
                platform: self.0,
                class: request.class(self.geometry(), limit).0,
                index: result.draw().1,
            };
            let (mut is_waiting, mut polls) = (true, 0);
            while team.any(is_waiting) {
                pause_for_refill(team, &mut polls);
                is_waiting = is_waiting && shard.is_being_refilled();
            }
            result = self.alloc_fast_with(team, team.lanes(), request, limit);
        }
        result
    }

    /// The lane's slot, or zero if its cursor has none. One lane acts for each class. Only a lane
    /// that drew no ticket, or drew from a closed cursor, may decline to `take_part`.
    ///
    /// Each ticket's slot is made live before the team waits for anything, since a thread that
    /// dissolves the slab waits for that.
    #[inline(never)]
    pub(super) fn alloc_in_slab(
        self,
        team: Warp<P>,
        request: Request,
        result: AllocResult,
        takes_part: bool,
    ) -> u64 {
        let (class, stride) = request.class(self.geometry(), self.geometry().class_limit());
        let group = team.matching(class.0);
        let (rank, is_varied) = (team.rank(group), is_varied(team, team.rank(group)));
        let (mut offer, index) = result.draw();
        let mut shard = Shard {
            platform: self.0,
            class,
            index,
        };
        let mut wanted = if takes_part { group.count() } else { 0 };
        let (mut source, mut served, mut block) = (Source::Draw, 0, 0);
        while team.any(wanted != 0) {
            let granted = offer.unclaimed().min(wanted);
            let has_ticket = rank.wrapping_sub(served) < granted;
            if team.any(has_ticket) {
                let holders = team.ballot(has_ticket) & group;
                let (holders, cursor, place) = match has_ticket {
                    true => (holders, offer, rank - served),
                    false => (LaneMask(0), Cursor::NONE, 0),
                };
                let address = self.make_live(team, holders, cursor, place, stride);
                block = if has_ticket { address } else { block };
            }
            let acts = (rank == 0) & (wanted != 0);
            if acts {
                (source, offer) = next_offer(&mut shard, source, offer, wanted);
            }
            let refills_for = match source {
                Source::Refill => wanted - granted,
                Source::EarlyRefill => wanted,
                _ => 0,
            };
            if team.any(refills_for != 0) {
                let made = shard.refill(team, offer, refills_for, is_varied);
                (source, offer) = match (source, made) {
                    _ if refills_for == 0 => (source, offer),
                    (Source::Refill, Cursor::NONE) => (Source::Closed, Cursor::NONE),
                    (Source::Refill, batch) if !batch.is_cold() => (Source::Batch, batch),
                    _ => (Source::Wait, Cursor::NONE),
                };
            }
            offer = Cursor(team.shuffle_wide(offer.0, group.lowest()));
            (served, wanted) = (served + granted, wanted - granted);
            if !(team.ballot(source == Source::Nothing) & group).is_empty() {
                wanted = 0;
            }
            let is_waiting = acts & (wanted != 0) & (source == Source::Wait);
            if team.ballot(acts & (wanted != 0)) == team.ballot(is_waiting)
                && await_a_refill(team, shard, is_waiting)
            {
                source = Source::Redraw;
            }
        }
        block
    }
}

/// Returns once the cursor of some lane that `is_waiting` is ready, and whether the caller's is.
///
/// It is a loop of its own, since a crowd that runs many instructions holds up the refiller.
#[inline(always)]
fn await_a_refill<P: Platform>(team: Warp<P>, shard: Shard<P>, is_waiting: bool) -> bool {
    let (mut is_ready, mut polls) = (false, 0);
    while team.any(is_waiting) && !team.any(is_ready) {
        pause_for_refill(team, &mut polls);
        is_ready = is_waiting && !shard.is_being_refilled();
    }
    is_ready
}

/// A sleep lets go of the warp's other lanes. Where they are to wait, only a long wait sleeps, as it
/// must in case the refiller is among them.
#[inline(always)]
fn pause_for_refill<P: Platform>(team: Warp<P>, polls: &mut u32) {
    if P::RECONVERGES && team.lanes() != LaneMask::ALL && *polls < policy::POLLS_AWAKE {
        *polls += 1;
    } else {
        team.0.sleep(policy::REFILL_NANOSECONDS);
    }
}

/// What follows an `offer` to a group that `wanted` so many slots. For a refill, the cursor is the
/// one whose ticket brought that role.
#[inline(always)]
fn next_offer<P: Platform>(
    shard: &mut Shard<P>,
    source: Source,
    offer: Cursor,
    wanted: u32,
) -> (Source, Cursor) {
    let granted = offer.unclaimed().min(wanted);
    let (rest, left) = (offer.after(granted), wanted - granted);
    if source == Source::Draw && offer.starts_margin(wanted) {
        return (Source::EarlyRefill, offer);
    }
    if left == 0 {
        return (Source::Nothing, Cursor::NONE);
    }
    let role = match source {
        Source::Draw => Some(shard.role(rest, left)),
        Source::Closed => Some(Role::Leave),
        Source::Wait if shard.is_being_refilled() => Some(Role::Wait),
        _ => None,
    };
    match role {
        Some(Role::Leave) => match shard.open_sibling() {
            Some(sibling) => *shard = sibling,
            None => return (Source::Nothing, Cursor::NONE),
        },
        Some(Role::Wait) => return (Source::Wait, Cursor::NONE),
        Some(Role::Refill) => return (Source::Refill, rest),
        Some(Role::Share) => *shard = shard.shared(),
        None => {}
    }
    (Source::Draw, shard.draw(left))
}
