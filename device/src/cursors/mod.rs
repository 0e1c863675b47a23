//! Cursors: for each class and shard, a batch of new slabs that one atomic add takes slots from.
//!
//! ```text
//! cold ──demand──▶ open ──dry, and no batch is wise──▶ closed
//!  ▲               ▲  └──dry: a new batch──┐             │ now and then
//!  │               └───────────────────────┴─────────────┤
//!  └─────────────────────────────────────────────────────┘ in a new launch
//! ```
//! Callers of a cold cursor use one that all shards share, and callers of a closed one use other
//! shards' tickets, or get their blocks in mixed pages. A cursor has at most one refiller at a time.

mod batch;
mod refill;
mod word;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub use word::Cursor;

use crate::layout::{Class, Geometry, Page, Tree, Word, bits};
use crate::pages::Run;
use crate::platform::team::Solo;
use crate::platform::{Platform, Update};
use crate::policy;
use crate::slabs::{Slabs, State};
use crate::summary::{Key, Summary};

/// What the holder of tickets that got it no slot must do.
#[derive(PartialEq, Eq)]
pub enum Role {
    /// Publish a new cursor: others are waiting for it.
    Refill,
    /// Wait for another thread to do that.
    Wait,
    /// Draw from the class's shared cursor, since this one is cold.
    Share,
    /// Look for tickets in other shards, or for room in mixed pages.
    Leave,
}

/// The ticket at which a shard's cold cursor opens.
#[inline(always)]
pub fn opening_ticket(geometry: Geometry, shard: u32) -> u32 {
    if shard == geometry.shards {
        0
    } else {
        policy::opening_ticket(geometry.page_grains())
    }
}

/// One cursor's place.
#[derive(Clone, Copy)]
pub struct Shard<P> {
    pub platform: P,
    pub class: Class,
    pub index: u32,
}

impl<P: Platform> Shard<P> {
    /// The cursor that a slab was made for.
    #[inline(always)]
    pub fn of(platform: P, slab: State) -> Self {
        Self {
            platform,
            class: slab.class(),
            index: slab.shard(),
        }
    }

    #[inline(always)]
    fn geometry(self) -> Geometry {
        self.platform.descriptor().geometry
    }

    #[inline(always)]
    fn word(self) -> Word {
        debug_assert!(
            self.class.0 < self.geometry().classes && self.index <= self.geometry().shards
        );
        self.geometry().cursor(self.class, self.index)
    }

    #[inline(always)]
    pub fn stride(self) -> u32 {
        self.geometry().stride(self.class)
    }

    #[inline(always)]
    pub fn shared(self) -> Self {
        Self {
            index: self.geometry().shards,
            ..self
        }
    }

    #[inline(always)]
    fn is_shared(self) -> bool {
        self.index == self.geometry().shards
    }

    #[inline(always)]
    fn opening(self) -> u32 {
        opening_ticket(self.geometry(), self.index)
    }

    #[inline(always)]
    fn peek(self) -> Cursor {
        Cursor(self.platform.load(self.word(), Relaxed))
    }

    /// Another of the class's cursors that has tickets, among a few from a random one on.
    #[inline(always)]
    pub fn open_sibling(self) -> Option<Self> {
        if !Summary::of(self.platform, Tree::Cursors).admits(self.class.0, Key::ANY) {
            return None;
        }
        let first = bits::scatter(self.platform.seed());
        let nth = |nth: u32| Self {
            index: first.wrapping_add(nth) & (self.geometry().shards - 1),
            ..self
        };
        let mut seen = 0;
        while seen < policy::SIBLINGS.min(self.geometry().shards) {
            // Four loads in flight cost one round trip.
            let [a, b, c, d] =
                [0, 1, 2, 3].map(|ahead| u32::from(nth(seen + ahead).peek().unclaimed() != 0));
            match a | b << 1 | c << 2 | d << 3 {
                0 => seen += 4,
                open => return Some(nth(seen + open.trailing_zeros())),
            }
        }
        None
    }

    /// Whether the next ticket is of the slab at `head`.
    #[inline(always)]
    pub fn is_drawing_from(self, head: Page) -> bool {
        let (geometry, stride, cursor) = (self.geometry(), self.stride(), self.peek());
        let slab = self
            .platform
            .small_quotient(cursor.ticket(), cursor.slots());
        cursor.unclaimed() != 0 && cursor.locate(geometry, stride, 0, slab).0 == head
    }

    /// Takes tickets, and returns the cursor as it was.
    #[inline(always)]
    pub fn draw(self, tickets: u32) -> Cursor {
        // Acquire pairs with the release in `publish`.
        Cursor(self.platform.fetch(
            self.word(),
            Update::Add(Cursor(0).after(tickets).0),
            Acquire,
        ))
    }

    /// What follows for the holder of `tickets` from `drawn` on, none of which reserved a slot.
    #[inline(always)]
    pub fn role(self, drawn: Cursor, tickets: u32) -> Role {
        if drawn.is_closed() {
            // The flag means nothing in a cursor that has opened meanwhile.
            let elected = drawn.is_due(tickets, self.platform.launch_id()) && {
                let old = self
                    .platform
                    .fetch(self.word(), Update::Or(Cursor::REOPENING), Relaxed);
                Cursor(old).is_closed() && old & Cursor::REOPENING == 0
            };
            return match () {
                () if elected => Role::Refill,
                () if drawn.remembers(self.platform.launch_id()) => Role::Leave,
                () => Role::Wait,
            };
        }
        match drawn
            .refill_ticket(self.opening())
            .checked_sub(drawn.ticket())
        {
            None => Role::Wait,
            Some(ahead) if ahead < tickets => Role::Refill,
            Some(_) => Role::Share,
        }
    }

    /// Whether the cursor is dry and some thread owes a new one. Waiters draw again only once this
    /// is false, which bounds the ticket.
    #[inline(always)]
    pub fn is_being_refilled(self) -> bool {
        let cursor = self.peek();
        cursor.unclaimed() == 0 && cursor.is_owed_a_refill(self.opening())
            || cursor.is_reopening_for(self.platform.launch_id())
    }

    /// Takes the tickets that are left, if need be `only_with` some slab, and gives their slots
    /// back. Returns whether a refill is under way. A swap fails only when a ticket was drawn.
    #[inline(always)]
    pub fn drain(self, only_with: Option<Page>) -> bool {
        let (geometry, mut cursor) = (self.geometry(), self.peek());
        let has_slab = |cursor: Cursor, head| cursor.has_slab(geometry, self.stride(), head);
        let is_wanted = |cursor: Cursor| match (only_with, cursor.unclaimed()) {
            (Some(head), unclaimed) => unclaimed != 0 && has_slab(cursor, head),
            // A dry cursor is closed too, so that it tells the tree when it has tickets again.
            (None, 0) => cursor.limit() != 0 && !cursor.is_owed_a_refill(self.opening()),
            (None, _) => true,
        };
        while is_wanted(cursor) {
            // If a refiller is on its way, it is the one to close the cursor.
            let drained = match cursor.is_owed_a_refill(self.opening()) {
                true => cursor.after(cursor.unclaimed() + 1),
                false => Cursor::closed_in(self.platform.launch_id()),
            };
            let seen =
                Cursor(
                    self.platform
                        .compare_swap(self.word(), cursor.0, drained.0, Acquire),
                );
            if seen == cursor {
                self.give_back(cursor);
                break;
            }
            cursor = seen;
        }
        cursor.is_owed_a_refill(self.opening())
    }

    /// Frees the unclaimed slots of a cursor that the caller has replaced, with an acquire.
    #[inline(never)]
    fn give_back(self, old: Cursor) {
        let (geometry, slabs) = (self.geometry(), Slabs(self.platform));
        let pages = geometry.pages_for(old.slots() * self.stride());
        let mut leftovers = old.leftovers(geometry, self.stride());
        let mut first = leftovers.next();
        if let Some((head, slots)) = first.filter(|&(_, slots)| slots < old.slots()) {
            self.platform.fence(Release);
            slabs.settle(Solo, head, slabs.add_freed(head, slots), slots);
            first = leftovers.next();
        }
        if let Some((first, _)) = first {
            slabs.discard(
                Run {
                    first,
                    pages: pages * (1 + leftovers.len() as u32),
                },
                pages,
            );
        }
    }
}
