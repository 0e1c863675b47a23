//! A cursor's one word.

use crate::bits::Field;
use crate::geometry::{Geometry, Page, Slot};

const FIRST: Field = Field::first(22);
const SLABS: Field = FIRST.then(4);
/// In sixteenths of the limit.
const MARGIN: Field = SLABS.then(3);
const SHUT: Field = MARGIN.then(1);
const REOPENING: Field = SHUT.then(1);
const SLOTS: Field = REOPENING.then(13);
/// On top, so that a shut cursor's can wrap. Otherwise it stays below the limit, which has 16
/// bits, plus one for each resident thread.
const TICKET: Field = SLOTS.then(20);

/// How often a shut cursor thinks again, and how often while the listed slabs serve its callers.
/// Thinking is on the slow path, whose code would then crowd the shortcut's out of the SM's cache.
const SHUT_TICKETS: u32 = 1024;
const SERVED_TICKETS: u32 = 16 * SHUT_TICKETS;

/// Slabs in a row, and the next of their slots to hand out. Zero is on trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor(pub u64);

impl Cursor {
    pub const NONE: Self = Self(SHUT.mask());
    pub const MOST_SLABS: u32 = SLABS.get(u64::MAX);
    pub(super) const MARGIN: u64 = MARGIN.mask();
    pub(super) const REOPENING: u64 = REOPENING.mask();
    /// A bit that means nothing in an open cursor, and may carry a message beside one.
    pub const FLAG: u64 = SHUT.mask();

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

    /// Each ticket below this promises a slot.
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
    pub fn is_shut(self) -> bool {
        SHUT.is_set(self.0)
    }

    /// Whether a group drew from a shut cursor. One that draws nothing has [`Cursor::NONE`].
    #[inline(always)]
    pub fn is_drawn_shut(self) -> bool {
        self.is_shut() & (self != Self::NONE)
    }

    /// Whether a shut cursor should think again at one of the next `tickets`.
    #[inline(always)]
    pub fn is_due(self, tickets: u32) -> bool {
        self.ticket() % SHUT_TICKETS + tickets >= SHUT_TICKETS
    }

    /// Whether it should do so even if the listed slabs can serve those `tickets`.
    #[inline(always)]
    pub fn is_overdue(self, tickets: u32) -> bool {
        self.ticket() % SERVED_TICKETS + tickets >= SERVED_TICKETS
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

    /// Whether the next ticket only promises a slot, and brings no duty.
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        (self.ticket() < self.limit()) & (self.ticket() != self.limit() - self.margin())
    }

    /// The ticket whose holder refills. A cursor on trial must first see half a page's worth of
    /// requests, or a warp's, so that a rare size does not pin a slab in every shard.
    #[inline(always)]
    pub(super) fn refill_ticket(self, geometry: Geometry, stride: u32) -> u32 {
        match self.limit() {
            0 => (1 << (geometry.page_shift - 1) >> (stride | 1).ilog2()).clamp(1, 31),
            limit => limit - self.margin(),
        }
    }

    /// Whether some thread has drawn the refill's ticket, and not yet done its duty.
    #[inline(always)]
    pub fn is_owed_a_refill(self, geometry: Geometry, stride: u32) -> bool {
        !self.is_shut() && self.ticket() > self.refill_ticket(geometry, stride)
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
