//! What the heap remembers of the running launch. All of it only steers policy.
//!
//! Launches are numbered in order. A note of a later launch counts for an earlier one too, so that
//! launches which run together do not wipe out each other's notes.

use core::sync::atomic::Ordering::Relaxed;

use super::{PageStats, Pages};
use crate::layout::bits::Field;
use crate::layout::{Word, global};
use crate::platform::{Platform, Update};
use crate::policy;

const DETAIL: Field = Field::first(32);
/// One more than the launch's number. On top, so that the greater note is the later.
const LAUNCH: Field = DETAIL.then(32);

/// In place of the size that was refused, if there were several.
const MANY_SIZES: u32 = u32::MAX;

/// What the launch has been refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refused {
    Nothing,
    ThisSize,
    AnotherSize,
}

impl<P: Platform> Pages<P> {
    /// The detail of the note in `word`, if that is of this launch.
    #[inline(always)]
    pub(super) fn recall(self, word: Word) -> Option<u32> {
        let note = self.0.load(word, Relaxed);
        (LAUNCH.get(note) > self.0.launch_id()).then_some(DETAIL.get(note))
    }

    #[inline(always)]
    fn note(self, word: Word, detail: u32) {
        let launch = LAUNCH
            .get(self.0.load(word, Relaxed))
            .max(self.0.launch_id().wrapping_add(1));
        self.0
            .post(word, Update::Max(LAUNCH.of(launch) | DETAIL.of(detail)));
    }

    /// Notes that the launch has freed a block.
    #[inline(always)]
    pub fn note_free(self) {
        if self.recall(global::LAST_FREEING).is_none() {
            self.note(global::LAST_FREEING, 0);
        }
    }

    /// Notes that the launch has seen few slabs idle, if `stats` show that.
    #[inline(always)]
    pub fn note_if_tidy(self, stats: PageStats) {
        let lately = policy::grace_pages(stats.used, stats.pages()) / 4;
        if stats.claimed_since_tidy.is_none_or(|pages| pages > lately) && stats.is_tidy() {
            let note = LAUNCH.of(self.0.launch_id().wrapping_add(1)) | DETAIL.of(stats.claimed);
            // Not a maximum, since the count wraps.
            self.0.store(global::LAST_TIDY, note, Relaxed);
        }
    }

    #[inline(always)]
    pub fn refused(self, size: u32) -> Refused {
        match self.recall(global::LAST_EXHAUSTED) {
            None => Refused::Nothing,
            Some(refused) if refused == size => Refused::ThisSize,
            Some(_) => Refused::AnotherSize,
        }
    }

    /// Notes that the launch was refused a request of `size`.
    #[inline(always)]
    pub fn note_refusal(self, size: u32) {
        match self.recall(global::LAST_EXHAUSTED) {
            None => self.note(global::LAST_EXHAUSTED, size),
            Some(refused) if refused == size || refused == MANY_SIZES => {}
            Some(_) => self.note(global::LAST_EXHAUSTED, MANY_SIZES),
        }
    }
}
