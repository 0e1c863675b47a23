//! The two commonest ways out of the fast path in a nearly full heap: a slot from a listed slab,
//! and a refusal. They are the slow path's steps, in a function that calls nothing, because saving
//! the slow path's registers costs more memory traffic than the work itself.

use super::allocate::Request;
use super::share::Sharer;
use super::{Attempt, Heap};
use crate::bits::Field;
use crate::cursors::Cursor;
use crate::geometry::{Class, Page};
use crate::mailbox::is_refusal_reported;
use crate::platform::team::{Team, Warp};
use crate::platform::{LaneMask, Platform};
use crate::slabs::{Pick, Slabs};
use crate::survey::{Finding, Patience};

/// What a leader tells its group: a slab's head and slots, and how many of them it took.
const HEAD: Field = Field::first(32);
const SLOTS: Field = HEAD.then(13);
const TAKEN: Field = SLOTS.then(6);
/// Or, with none taken, why not.
const MISSED: u64 = 0;
const NOTHING_LISTED: u64 = 1;
const REFUSED: u64 = 2;

/// Picks that may come to nothing before the slow path takes over.
const PATIENCE: u32 = 6;

impl<P: Platform> Heap<P> {
    /// Whether every lane drew from a shut cursor, or has a promise already.
    #[inline(always)]
    pub(super) fn has_shortcut(self, request: Request, attempt: Attempt) -> bool {
        let team = Warp(self.0, attempt.unfinished());
        // A tentative request's refusal must not be counted.
        let is_barred = |drawn: Cursor| !drawn.is_drawn_shut() | request.is_tentative();
        !team.any(attempt.drawn().is_some_and(is_barred))
    }

    /// Finishes the lanes that it can. The others get an attempt of their own.
    #[inline(never)]
    pub(super) fn take_shortcut(self, class: Class, attempt: Attempt) -> Attempt {
        let team = Warp(self.0, attempt.unfinished());
        let (mut head, mut slots) = attempt.wrong_guess();
        let drawn = attempt.drawn();
        let (mut misses, mut refused) = (PATIENCE, false);
        let group = team.matching(class.0);
        if drawn.is_some_and(|drawn| !drawn.is_overdue(group.count())) {
            misses = 0;
        }
        let mut salt = drawn.map_or(0, Cursor::ticket) << 8;
        // Groups are cut at multiples of this power of two of lanes.
        let mut split = 5;
        while team.any(misses < PATIENCE) {
            let key = class.0 | split << 9 | team.lane() >> split << 12;
            let group = team.matching(if misses < PATIENCE { key } else { u32::MAX });
            let mut news = MISSED;
            if (misses < PATIENCE) & (team.rank(group) == 0) {
                news = self.look_in_list(
                    Sharer {
                        platform: self.0,
                        class,
                        lanes: group.count(),
                    },
                    salt,
                );
            }
            let news = team.shuffle_wide(news, group.lowest());
            if misses < PATIENCE {
                if team.rank(group) < TAKEN.get(news) {
                    (head, slots, misses) = (Page(HEAD.get(news)), SLOTS.get(news), PATIENCE);
                } else if TAKEN.is_set(news) {
                    // Small slabs with few free slots each: look for several at once.
                    split = split.min((TAKEN.get(news).max(SLOTS.get(news) / 16) | 1).ilog2());
                } else {
                    (misses, refused) = (
                        if news == MISSED { misses + 1 } else { PATIENCE },
                        news == REFUSED,
                    );
                }
            }
            salt += 1;
        }
        // Carries each leader's acquire to its group.
        team.sync();
        let slot = Slabs(self.0).find_slots::<3>(team, head, slots);
        let left = team.ballot(drawn.is_some() & (slots == 0) & !refused);
        match () {
            () if slots != 0 => Attempt::finished(self.address(
                head,
                slot,
                self.0.descriptor().geometry.stride(class),
            )),
            () if refused => Attempt::finished(0),
            () => attempt.among(if drawn.is_some() { left } else { LaneMask(0) }),
        }
    }

    #[inline(always)]
    fn look_in_list(self, sharer: Sharer<P>, salt: u32) -> u64 {
        match sharer.take_listed(salt) {
            Ok((head, before)) => {
                HEAD.of(head.0)
                    | SLOTS.of(before.slots())
                    | TAKEN.of(before.free().min(sharer.lanes))
            }
            Err(Pick::Empty) => {
                let (_, finding) = sharer.judge(&mut Patience::default());
                if finding != Finding::Refused || !is_refusal_reported(self.0) {
                    return NOTHING_LISTED;
                }
                self.count_refusals(sharer.class, sharer.lanes);
                REFUSED
            }
            Err(_) => MISSED,
        }
    }
}
