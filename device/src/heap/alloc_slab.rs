//! Slots from a cursor that is running dry, or may be opening.

use super::alloc_fast::is_varied;
use super::{AllocResult, Allocator, NO_CLASS, Request};
use crate::cursors::{Cursor, Role, Shard};
use crate::platform::team::{Team, Warp};
use crate::platform::{LaneMask, Platform};

/// Where the slots on offer to a group come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// Tickets, which may bring a role.
    Draw,
    /// The start of a batch that the leader has just made.
    Refill,
    /// There are none until another thread has refilled the cursor.
    Wait,
    /// The cursor has none for this group.
    Nothing,
}

impl<P: Platform> Allocator<P> {
    /// The lane's slot, or zero if its cursor has none. One lane acts for each class.
    ///
    /// Each ticket's slot is made live before the team waits for anything, since a thread that
    /// dissolves the slab waits for that.
    #[inline(always)]
    pub(super) fn alloc_in_slab(self, team: Warp<P>, request: Request, result: AllocResult) -> u64 {
        let (class, stride) = request.class(self.geometry(), self.geometry().class_limit());
        let group = team.matching(class.0);
        let (rank, is_varied) = (team.rank(group), is_varied(team, team.rank(group)));
        let (mut offer, index) = result.draw();
        let mut shard = Shard {
            platform: self.0,
            class,
            index,
        };
        let has_drawn = (class != NO_CLASS) & !self.0.descriptor().is_checked();
        let mut wanted = if has_drawn { group.count() } else { 0 };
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
            if (rank == 0) & (wanted != 0) {
                (source, offer) = next_offer(&mut shard, source, offer, wanted, is_varied);
            }
            offer = Cursor(team.shuffle_wide(offer.0, group.lowest()));
            (served, wanted) = (served + granted, wanted - granted);
            if !(team.ballot(source == Source::Nothing) & group).is_empty() {
                wanted = 0;
            }
        }
        block
    }
}

/// What follows an `offer` to a group that `wanted` so many slots.
#[inline(always)]
fn next_offer<P: Platform>(
    shard: &mut Shard<P>,
    source: Source,
    offer: Cursor,
    wanted: u32,
    is_varied: bool,
) -> (Source, Cursor) {
    let granted = offer.unclaimed().min(wanted);
    let (rest, left) = (offer.after(granted), wanted - granted);
    if source == Source::Draw {
        let is_early = offer.starts_margin(wanted);
        let role = match () {
            () if is_early => Role::Refill,
            () if left == 0 => Role::Leave,
            () => shard.role(rest, left),
        };
        match role {
            Role::Leave => return (Source::Nothing, Cursor::NONE),
            Role::Wait => return (Source::Wait, Cursor::NONE),
            Role::Share => {
                *shard = shard.shared();
                return (Source::Draw, shard.draw(left));
            }
            Role::Refill => {}
        }
        let (drawn, lanes) = if is_early {
            (offer, wanted)
        } else {
            (rest, left)
        };
        return match shard.refill(drawn, lanes, is_varied) {
            _ if is_early => (Source::Wait, Cursor::NONE),
            Cursor::NONE => (Source::Nothing, Cursor::NONE),
            cold if cold.is_cold() => (Source::Wait, Cursor::NONE),
            batch => (Source::Refill, batch),
        };
    }
    if left == 0 {
        return (Source::Nothing, Cursor::NONE);
    }
    if source == Source::Wait && shard.is_being_refilled() {
        shard.platform.pause();
        return (Source::Wait, Cursor::NONE);
    }
    (Source::Draw, shard.draw(left))
}
