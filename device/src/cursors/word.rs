//! A cursor's one word.

use crate::layout::bits::Field;
use crate::layout::{Geometry, Page, Slot};
use crate::policy::{FEWEST_CLOSED_TICKETS, MOST_CLOSED_TICKETS, OPENING_TICKET};

const FIRST: Field = Field::first(22);
const SLABS: Field = FIRST.then(4);
/// In sixteenths of the limit.
const MARGIN: Field = SLABS.then(3);
const CLOSED: Field = MARGIN.then(1);
const REOPENING: Field = CLOSED.then(1);
const SLOTS: Field = REOPENING.then(13);
/// On top, so that a closed cursor's can wrap. Otherwise it stays below the limit, which has 16
/// bits, plus one for each resident thread.
const TICKET: Field = SLOTS.then(20);

/// Slabs in a row, and the next of their slots to hand out. Zero is cold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor(pub u64);

impl Cursor {
    pub const NONE: Self = Self(CLOSED.mask());
    pub const MOST_SLABS: u32 = SLABS.get(u64::MAX);
    pub(super) const MARGIN: u64 = MARGIN.mask();
    pub(super) const REOPENING: u64 = REOPENING.mask();

    #[inline(always)]
    pub fn new(first: Page, slabs: u32, slots: u32, ticket: u32) -> Self {
        Self(FIRST.of(first.0) | SLABS.of(slabs) | SLOTS.of(slots) | TICKET.of(ticket))
    }

    /// Slots in each slab.
    #[inline(always)]
    pub fn slots(self) -> u32 {
        SLOTS.get(self.0)
    }

    #[inline(always)]
    pub fn ticket(self) -> u32 {
        TICKET.get(self.0)
    }

    /// Each ticket below this reserves a slot.
    #[inline(always)]
    pub fn limit(self) -> u32 {
        SLABS.get(self.0) * self.slots()
    }

    #[inline(always)]
    pub fn unclaimed(self) -> u32 {
        self.limit().saturating_sub(self.ticket())
    }

    /// How many tickets before the limit the refill starts, so that nobody need wait for it.
    #[inline(always)]
    pub fn margin(self) -> u32 {
        self.limit() * MARGIN.get(self.0) / 16
    }

    /// Whether the ticket that brings a refill is surely gone, whether the cursor is cold or open.
    #[inline(always)]
    pub fn is_long_dry(self) -> bool {
        !self.is_closed() & (self.ticket() > self.limit() + OPENING_TICKET)
    }

    /// The same cursor with that many sixteenths as its margin, or as near as may be.
    #[inline(always)]
    pub(super) fn with_margin(self, sixteenths: u32) -> Self {
        let wide = Self(self.0 | MARGIN.of(sixteenths.min(MARGIN.get(u64::MAX))));
        // The ticket that starts the refill must still be there to draw.
        if wide.margin() <= self.unclaimed() {
            wide
        } else {
            self
        }
    }

    #[inline(always)]
    pub fn is_closed(self) -> bool {
        CLOSED.is_set(self.0)
    }

    /// A cold cursor that remembers a launch.
    #[inline(always)]
    pub fn cold_in(launch: u32) -> Self {
        Self(FIRST.of((launch << 1 | 1) & FIRST.most()))
    }

    /// A closed one that does.
    #[inline(always)]
    pub fn closed_in(launch: u32) -> Self {
        Self(Self::NONE.0 | Self::cold_in(launch).0)
    }

    #[inline(always)]
    pub fn remembers(self, launch: u32) -> bool {
        // A later one counts too, or launches that run together would make each other wait.
        let ahead = FIRST
            .get(self.0)
            .wrapping_sub(FIRST.get(Self::cold_in(launch).0))
            & FIRST.most();
        self.0 & 1 != 0 && ahead <= FIRST.most() / 2
    }

    /// Whether it was closed in an earlier launch, and some thread is thinking again.
    #[inline(always)]
    pub fn is_reopening_for(self, launch: u32) -> bool {
        self.is_closed() && REOPENING.is_set(self.0) && !self.remembers(launch)
    }

    /// Whether it has yet to be opened or closed.
    #[inline(always)]
    pub fn is_cold(self) -> bool {
        self.limit() == 0 && !self.is_closed()
    }

    /// Whether a closed cursor should think again at one of the next `tickets`: in each new launch,
    /// and then whenever their number has doubled.
    #[inline(always)]
    pub fn is_due(self, tickets: u32, launch: u32) -> bool {
        let period =
            (1 << (self.ticket() | FEWEST_CLOSED_TICKETS).ilog2()).min(MOST_CLOSED_TICKETS);
        !self.remembers(launch) || self.ticket() ^ (self.ticket() + tickets) >= period
    }

    /// What replaces the cursor when the holder of its next `tickets` leaves it closed.
    #[inline(always)]
    pub fn closed_after(self, tickets: u32, launch: u32) -> Self {
        let is_counting = self.is_closed() && self.remembers(launch);
        let count = if is_counting {
            self.ticket() + tickets
        } else {
            0
        };
        Self::closed_in(launch).after(count.min(MOST_CLOSED_TICKETS))
    }

    /// The same cursor, `tickets` later.
    #[inline(always)]
    pub fn after(self, tickets: u32) -> Self {
        Self(self.0.wrapping_add(TICKET.of(tickets)))
    }

    /// Whether the next `tickets` include the one at the start of a margin.
    #[inline(always)]
    pub fn starts_margin(self, tickets: u32) -> bool {
        self.margin() != 0 && (self.limit() - self.margin()).wrapping_sub(self.ticket()) < tickets
    }

    /// Whether the next ticket only reserves a slot, and brings no refill.
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        (self.ticket() < self.limit()) & (self.ticket() != self.limit() - self.margin())
    }

    /// The ticket whose holder refills, which in a cold cursor is the `opening` one.
    #[inline(always)]
    pub(super) fn refill_ticket(self, opening: u32) -> u32 {
        match self.limit() {
            0 => opening,
            limit => limit - self.margin(),
        }
    }

    /// Whether some thread has drawn the refill's ticket, and not yet refilled.
    #[inline(always)]
    pub fn is_owed_a_refill(self, opening: u32) -> bool {
        !self.is_closed() && self.ticket() > self.refill_ticket(opening)
    }

    /// The slab of a ticket, which is the `slab`th, and the slot that it names there.
    #[inline(always)]
    pub fn locate(self, geometry: Geometry, stride: u32, ticket: u32, slab: u32) -> (Page, Slot) {
        let pages = geometry.pages_for(self.slots().wrapping_mul(stride));
        (
            Page(FIRST.get(self.0).wrapping_add(slab.wrapping_mul(pages))),
            Slot(ticket.wrapping_sub(slab.wrapping_mul(self.slots()))),
        )
    }

    /// Whether the batch has the slab at `head`.
    #[inline(always)]
    pub fn has_slab(self, geometry: Geometry, stride: u32, head: Page) -> bool {
        let (end, _) = self.locate(geometry, stride, 0, SLABS.get(self.0));
        (FIRST.get(self.0)..end.0).contains(&head.0)
    }

    /// The slots not yet handed out, slab by slab.
    #[inline(always)]
    pub fn leftovers(
        self,
        geometry: Geometry,
        stride: u32,
    ) -> impl ExactSizeIterator<Item = (Page, u32)> {
        let first = self.ticket() / self.slots().max(1);
        (first..SLABS.get(self.0)).map(move |slab| {
            let ticket = self.ticket().max(slab * self.slots());
            let (head, slot) = self.locate(geometry, stride, ticket, slab);
            (head, self.slots() - slot.0)
        })
    }
}
