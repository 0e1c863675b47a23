//! What a survey found, and the requests that may be refused on it.

use core::sync::atomic::Ordering::Acquire;

use super::Survey;
use crate::bits::Field;
use crate::geometry::{Class, Tally, global};
use crate::pages::Pages;
use crate::platform::Platform;

const TOO_LONG: Field = Field::first(23);
/// The rest of the word counts released pages, wrapping. `Pages::leave` ends a verdict long before.
const RELEASED_SHIFT: u32 = 23;

/// What the last survey found. Zero if there was none, or it is forgotten.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Verdict(pub u64);

impl Verdict {
    #[inline(always)]
    pub(super) fn new(longest_run: u32, released: u64) -> Self {
        Self(TOO_LONG.of(longest_run + 1) | released << RELEASED_SHIFT)
    }

    /// `u32::MAX` if there is no verdict.
    #[inline(always)]
    pub fn longest_run(self) -> u32 {
        TOO_LONG.get(self.0).wrapping_sub(1)
    }

    /// How far a count of released pages, read after the verdict, is ahead of the survey's.
    #[inline(always)]
    pub fn released_since(self, released: u64) -> u64 {
        released.wrapping_sub(self.0 >> RELEASED_SHIFT) & u64::MAX >> RELEASED_SHIFT
    }
}

/// What a call remembers between its tries: whether the verdict can speak for it.
///
/// One that is out of date when the call first meets it cannot. Any later one can, if its survey
/// began after that moment.
#[derive(Clone, Copy, Default)]
pub struct Patience {
    /// The low bits of the released count at that moment.
    released: Option<u32>,
}

/// Why a request may be refused, or not.
#[derive(PartialEq, Eq)]
pub enum Finding {
    Refused,
    /// The class has free slots, in a listed slab or about to be.
    SpareSlots,
    /// There may be a long enough run.
    Unknown,
}

impl<P: Platform> Survey<P> {
    #[inline(always)]
    pub fn verdict(self) -> Verdict {
        // Pairs with the release in `conclude`.
        Verdict(self.0.load(global::VERDICT, Acquire))
    }

    /// Judges a request that needs `pages` in a row, or a slot of `class`.
    ///
    /// No slab of the class can have been made since the survey, except of pages released since.
    /// So its spare tally is whole, short only by frees in progress.
    #[inline(always)]
    pub fn judge(
        self,
        verdict: Verdict,
        pages: u32,
        class: Option<Class>,
        patience: &mut Patience,
    ) -> Finding {
        if verdict.0 == 0 {
            return Finding::Unknown;
        }
        // Acquire pairs with the fence in `keep_tallies`: a retired slab shows here or below.
        if class.is_some_and(|class| {
            self.0
                .load(self.geometry().tally(class, Tally::Spare), Acquire) as i64
                > 0
        }) {
            return Finding::SpareSlots;
        }
        if verdict.longest_run() >= pages {
            return Finding::Unknown;
        }
        let released = Pages(self.0).released();
        let since = verdict.released_since(released);
        let during_call =
            (released as u32).wrapping_sub(*patience.released.get_or_insert(released as u32));
        // A released page completes at most two blocks' worth of run, so this is under 5%.
        let negligible =
            class.is_none() || since * 48 * u64::from(pages) <= self.geometry().pages.into();
        if since <= during_call.into() && negligible {
            Finding::Refused
        } else {
            Finding::Unknown
        }
    }
}
