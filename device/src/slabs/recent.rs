//! For each warp, a hint at the slab that it last freed to.
//!
//! A warp that frees and then allocates finds room there with no search, in memory that is cached.

use core::sync::atomic::Ordering::Relaxed;

use super::Slabs;
use crate::bits::Field;
use crate::geometry::{Class, Page};
use crate::platform::{Platform, Word};

const HEAD: Field = Field::first(32);
/// One more than the class, so that zero is no hint.
const CLASS: Field = HEAD.then(32);

impl<P: Platform> Slabs<P> {
    #[inline(always)]
    fn recent_word(self) -> Word {
        self.geometry().recent_slab(self.0.seed() / 32)
    }

    #[inline(always)]
    pub fn note_recent(self, head: Page, class: Class) {
        let hint = HEAD.of(head.0) | CLASS.of(class.0 + 1);
        self.0.store(self.recent_word(), hint, Relaxed);
    }

    #[inline(always)]
    pub fn forget_recent(self) {
        self.0.store(self.recent_word(), 0, Relaxed);
    }

    /// The page may have no such slab by now, which [`Slabs::take`] sees.
    #[inline(always)]
    pub fn recent(self, class: Class) -> Option<Page> {
        let hint = self.0.load(self.recent_word(), Relaxed);
        (CLASS.get(hint) == class.0 + 1).then_some(Page(HEAD.get(hint)))
    }
}
