//! What allocation's fast path hands to its slow path.

use crate::bits::Field;
use crate::cursors::Cursor;
use crate::geometry::Page;
use crate::platform::LaneMask;

/// Empty if every lane has its block. Otherwise the lanes, which all finish, and so leave,
/// together: nothing would rejoin a warp that split here.
const UNFINISHED: Field = Field::first(32);
const SHARD: Field = UNFINISHED.then(8);
const RECENT: Field = SHARD.then(22);
const KIND: Field = RECENT.then(2);

/// The lane has no promise. `warpheap.cuh` knows the second, in which a recent slab may have room.
const DRAWN: u32 = 0;
const MAY_RETAKE: u32 = 1;
const RIGHT_GUESS: u32 = 2;
const WRONG_GUESS: u32 = 3;

/// How far the fast path got. Rust passes two words in registers, and three through memory.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Attempt {
    /// The block; or the cursor that the lane's group drew from; or its slab and that slab's slots.
    result: u64,
    progress: u64,
}

impl Attempt {
    #[inline(always)]
    pub(super) fn finished(address: u64) -> Self {
        Self {
            result: address,
            progress: KIND.of(RIGHT_GUESS),
        }
    }

    #[inline(always)]
    pub(super) fn of_draw(drawn: Cursor, shard: u32) -> Self {
        Self {
            result: drawn.0,
            progress: KIND.of(DRAWN) | SHARD.of(shard),
        }
    }

    #[inline(always)]
    pub(super) fn of_wrong_guess(head: Page, slots: u32) -> Self {
        Self {
            result: u64::from(slots) << 32 | u64::from(head.0),
            progress: KIND.of(WRONG_GUESS),
        }
    }

    /// The same draw, with a slab that the whole warp should try first.
    #[inline(always)]
    pub(super) fn with_recent(self, head: Page) -> Self {
        Self {
            progress: self.progress | KIND.of(MAY_RETAKE) | RECENT.of(head.0),
            ..self
        }
    }

    #[inline(always)]
    pub(super) fn may_retake(self) -> bool {
        KIND.get(self.progress) == MAY_RETAKE
    }

    #[inline(always)]
    pub(super) fn recent(self) -> Page {
        Page(RECENT.get(self.progress))
    }

    /// The same, for `lanes` to finish.
    #[inline(always)]
    pub(super) fn among(self, lanes: LaneMask) -> Self {
        Self {
            progress: self.progress & !UNFINISHED.mask() | UNFINISHED.of(lanes.0),
            ..self
        }
    }

    #[inline(always)]
    pub(super) fn unfinished(self) -> LaneMask {
        LaneMask(UNFINISHED.get(self.progress))
    }

    /// Only for a lane that has neither a draw nor a wrong guess.
    #[inline(always)]
    pub(super) fn block(self) -> *mut u8 {
        self.result as *mut u8
    }

    /// The cursor and the shard that the lane's group drew from, if it has no promise.
    #[inline(always)]
    pub(super) fn draw(self) -> (Cursor, u32) {
        (Cursor(self.result), SHARD.get(self.progress))
    }

    /// The cursor drawn from, unless the lane has a promise.
    #[inline(always)]
    pub(super) fn drawn(self) -> Option<Cursor> {
        (KIND.get(self.progress) < RIGHT_GUESS).then_some(Cursor(self.result))
    }

    /// The slab in which the lane must look for its slot, and its slots: zero if it need not.
    #[inline(always)]
    pub(super) fn wrong_guess(self) -> (Page, u32) {
        let slots = if KIND.get(self.progress) == WRONG_GUESS {
            (self.result >> 32) as u32
        } else {
            0
        };
        (Page(self.result as u32), slots)
    }
}
