//! The word through which threads take turns to deal with the host.

use crate::layout::bits::Field;
use crate::mailbox::Denial;

const LOCKED: Field = Field::first(1);
/// An ask is open, or its answer has yet to be read.
const ASKED: Field = LOCKED.then(1);
const DENIAL: Field = ASKED.then(2);
/// The shortest run that the denial holds for.
const DENIED_PAGES: Field = DENIAL.then(26);
const SERIAL: Field = DENIED_PAGES.then(8);
/// Counts the turns that waited for their answer, wrapping.
const TURN: Field = SERIAL.then(26);

/// Only the holder of the lock changes it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct State(pub u64);

impl State {
    pub const LOCKED: u64 = LOCKED.mask();

    #[inline(always)]
    fn with(self, field: Field, value: u32) -> Self {
        Self(field.replace(self.0, value & field.most()))
    }

    #[inline(always)]
    pub fn is_locked(self) -> bool {
        LOCKED.is_set(self.0)
    }

    #[inline(always)]
    pub fn has_asked(self) -> bool {
        ASKED.is_set(self.0)
    }

    #[inline(always)]
    pub fn serial(self) -> u64 {
        SERIAL.get(self.0).into()
    }

    /// Why the last try to grow failed, if it did.
    #[inline(always)]
    pub fn denial(self) -> Option<Denial> {
        Denial::from_code(DENIAL.get(self.0))
    }

    /// Whether a turn that has ended since `earlier` was denied a run of at most `pages`.
    #[inline(always)]
    pub fn denies(self, pages: u32, earlier: Self) -> bool {
        (TURN.get(self.0) != TURN.get(earlier.0))
            & DENIAL.is_set(self.0)
            & (DENIED_PAGES.get(self.0) <= pages)
    }

    #[inline(always)]
    pub fn after_asking(self) -> Self {
        let fresh = self.denied(None).with(ASKED, 1);
        fresh.with(SERIAL, SERIAL.get(self.0) + 1)
    }

    /// The denial holds for nobody until [`State::after_waiting`].
    #[inline(always)]
    pub fn after_answer(self, denial: Option<Denial>) -> Self {
        self.with(ASKED, 0).denied(denial)
    }

    #[inline(always)]
    pub fn denied(self, denial: Option<Denial>) -> Self {
        self.with(DENIAL, Denial::code(denial))
            .with(DENIED_PAGES, u32::MAX)
    }

    /// Ends the turn of a thread that waited for a run of `pages`.
    #[inline(always)]
    pub fn after_waiting(self, pages: u32) -> Self {
        self.with(DENIED_PAGES, pages)
            .with(TURN, TURN.get(self.0) + 1)
    }
}
