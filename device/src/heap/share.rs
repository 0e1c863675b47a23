//! Slots from the slabs that a class's callers share, when their cursor is not open.

use core::sync::atomic::Ordering::{Relaxed, Release};

use crate::bits;
use crate::cursors::Cursor;
use crate::geometry::{Class, Geometry, Page, Tally};
use crate::pages::{Grid, Outlook, Pages, Run, Wish};
use crate::platform::{Platform, Update};
use crate::slabs::{List, Pick, Slabs, State};
use crate::survey::{Finding, Patience, Survey, Verdict};

/// What a leader tells its group: a grant in the form of a cursor, or why there is none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Outcome(pub u64);

impl Outcome {
    // A cursor with no slabs grants nothing, whatever its first page.
    pub const AGAIN: Self = Self(0);
    pub const REFUSED: Self = Self(1);
    /// A survey needs hands.
    pub const HELP: Self = Self(2);

    /// Tickets from the shard's cursor, of which the last may lie past its limit.
    #[inline(always)]
    pub fn drawn(cursor: Cursor) -> Self {
        Self(cursor.0 | Cursor::FLAG)
    }

    /// Slots that the leader got in another way, if there are any.
    #[inline(always)]
    pub fn granted(cursor: Cursor) -> Self {
        Self(cursor.0 & !Cursor::FLAG)
    }

    #[inline(always)]
    pub fn grant(self) -> Cursor {
        Cursor(self.0 & !Cursor::FLAG)
    }

    #[inline(always)]
    pub fn is_drawn(self) -> bool {
        self.0 & Cursor::FLAG != 0
    }
}

/// The leader of a group of `lanes` that want a slot each.
#[derive(Clone, Copy)]
pub struct Sharer<P> {
    pub platform: P,
    pub class: Class,
    pub lanes: u32,
}

impl<P: Platform> Sharer<P> {
    #[inline(always)]
    fn geometry(self) -> Geometry {
        self.platform.descriptor().geometry
    }

    /// Takes from a listed slab, or makes one, or finds that the request must be refused.
    /// `drawn` is the cursor that had nothing.
    #[inline(always)]
    pub fn try_once(self, pass: u32, drawn: Cursor, patience: &mut Patience) -> Outcome {
        let pick = match self.take_listed(drawn.ticket() << 8 ^ pass) {
            // The guess is right in a slab that nothing has been freed to.
            Ok((head, before)) => {
                return Outcome::granted(Cursor::new(
                    head,
                    1,
                    before.slots(),
                    before.slots() - before.free(),
                ));
            }
            Err(pick) => pick,
        };
        let (verdict, finding) = self.judge(patience);
        match (finding, pick) {
            (Finding::Refused, _) => Outcome::REFUSED,
            (Finding::SpareSlots, Pick::Empty) => {
                List(self.platform, self.class).repair(self.platform.seed() / 32 + pass);
                Outcome::AGAIN
            }
            (Finding::Unknown, Pick::Empty) => self.make_slab(verdict, drawn.is_shut()),
            // Another thread took the slots first, or is about to mend the list.
            _ => Outcome::AGAIN,
        }
    }

    /// Takes slots from a listed slab, and returns its state before. `salt` must differ from call
    /// to call, or a warp would always drain the same slabs.
    #[inline(always)]
    pub fn take_listed(self, salt: u32) -> Result<(Page, State), Pick> {
        let random = bits::scatter(bits::scatter(self.platform.seed()).wrapping_add(salt));
        let pick = List(self.platform, self.class).pick(random);
        let Pick::Slab(head) = pick else {
            return Err(pick);
        };
        Ok((
            head,
            Slabs(self.platform)
                .take(head, self.class, 1, self.lanes)
                .ok_or(pick)?,
        ))
    }

    #[inline(always)]
    pub fn judge(self, patience: &mut Patience) -> (Verdict, Finding) {
        let (survey, geometry) = (Survey(self.platform), self.geometry());
        let (verdict, fewest_pages) = (
            survey.verdict(),
            geometry.pages_for(geometry.stride(self.class)),
        );
        (
            verdict,
            survey.judge(verdict, fewest_pages, Some(self.class), patience),
        )
    }

    /// Few threads may do this at once, or a crowd would get a slab each. One may, unless
    /// the class is known to be `in_demand`.
    #[inline(never)]
    fn make_slab(self, verdict: Verdict, in_demand: bool) -> Outcome {
        let (geometry, pages) = (self.geometry(), Pages(self.platform));
        let outlook = pages.outlook();
        if outlook.closed {
            return Outcome::HELP;
        }
        let unit = geometry.shape(geometry.stride(self.class)).pages;
        let locks = if in_demand {
            (outlook.free / 16 / unit.max(1)).clamp(1, 32)
        } else {
            1
        };
        let lock = bits::bit(bits::within(bits::scatter(self.platform.seed()), locks));
        let makers = geometry.tally(self.class, Tally::Makers);
        if self.platform.fetch(makers, Update::Or(lock), Relaxed) & lock != 0 {
            return Outcome::AGAIN;
        }
        // The lock's last holder may just have listed a slab.
        let mut outcome = Outcome::AGAIN;
        if List(self.platform, self.class).is_empty() {
            outcome = self.claim_slab(unit, outlook);
        }
        self.platform.post(makers, Update::And(!lock));
        if outcome == Outcome::HELP {
            Survey(self.platform).start(verdict);
        }
        outcome
    }

    /// Makes a slab of `unit` pages, or failing that of the fewest that hold a block.
    #[inline(always)]
    fn claim_slab(self, unit: u32, outlook: Outlook) -> Outcome {
        let (geometry, pages, slabs) =
            (self.geometry(), Pages(self.platform), Slabs(self.platform));
        let stride = geometry.stride(self.class);
        pages.align_for_slabs(outlook, unit);
        let Some(gate) = pages.enter(unit) else {
            return Outcome::HELP;
        };
        let mut run = pages.claim(gate, Wish { unit, most: unit }, unit, outlook.free);
        let fewest = geometry.pages_for(stride);
        if run.pages == 0 && fewest < unit && !Grid::of(gate, unit).is_strict {
            run = pages.search(
                Wish {
                    unit: fewest,
                    most: unit,
                },
                Grid::NONE,
                outlook.free,
                self.platform.seed(),
            );
        }
        let shape = geometry.shape_within(stride, run.pages);
        pages.unclaim(run.first.0 + shape.pages..run.first.0 + run.pages);
        if shape.slots != 0 {
            let state = State::new(self.class, shape.slots, gate.is_tight(), outlook.stamp);
            slabs.create(
                Run {
                    first: run.first,
                    pages: shape.pages,
                },
                shape.pages,
                stride,
                state,
            );
            if shape.slots > self.lanes {
                self.platform.fence(Release);
                slabs.credit(run.first, shape.slots - self.lanes);
            }
        }
        pages.leave(shape.pages);
        match shape.slots {
            0 => Outcome::HELP,
            slots => Outcome::granted(Cursor::new(run.first, 1, slots, 0)),
        }
    }
}
