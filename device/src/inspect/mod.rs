//! Reading the metadata: a copy on the host, or the original in a kernel.
//!
//! Nothing here panics on a copy of the right length, even one torn by a running kernel.

mod blocks;
mod census;
mod contents;
mod verify;
mod verify_summaries;

use core::ops::Range;

pub use blocks::Found;
pub use census::{Census, ClassCount, Merge, PageGroup};
pub use verify::Violation;

use crate::cursors::Cursor;
use crate::layout::{Class, Geometry, Page, Slot, Word, bits, global};
use crate::mailbox::Supply;
use crate::mixed::Cells;
use crate::pages::FreeRuns;
use crate::slabs::{Entry, State};

/// A slab that is not a large block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slab {
    pub head: Page,
    pub pages: u32,
    pub class: Class,
    pub stride: u32,
    pub slots: u32,
    pub live: u32,
    pub freed: u32,
}

impl Slab {
    /// Slots whose tickets wait in a cursor.
    pub fn reserved(self) -> u32 {
        self.slots.saturating_sub(self.live + self.freed)
    }
}

/// A word of metadata, which may change between two reads.
pub trait Readable {
    fn read(&self) -> u64;
}

impl Readable for u64 {
    fn read(&self) -> u64 {
        *self
    }
}

impl Readable for core::cell::Cell<u64> {
    fn read(&self) -> u64 {
        self.get()
    }
}

/// A heap's metadata, or a copy of it.
pub struct Metadata<'a, W = u64> {
    geometry: Geometry,
    words: &'a [W],
}

impl<W> Clone for Metadata<'_, W> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<W> Copy for Metadata<'_, W> {}

impl<'a, W: Readable> Metadata<'a, W> {
    /// `None` if `words` is too short for the geometry.
    pub fn new(geometry: Geometry, words: &'a [W]) -> Option<Self> {
        (8 * words.len() as u64 >= geometry.metadata_bytes()).then_some(Self { geometry, words })
    }

    pub fn geometry(self) -> Geometry {
        self.geometry
    }

    fn word(self, word: Word) -> u64 {
        self.words.get(word.0 as usize).map_or(u64::MAX, W::read)
    }

    fn state(self, head: Page) -> State {
        State(self.word(self.geometry.state(head)))
    }

    fn entry(self, page: Page) -> Entry {
        Entry(self.word(self.geometry.entry(page)))
    }

    fn cells(self, page: Page, grain: u32) -> Cells {
        Cells(self.word(self.geometry.cells(page, grain)))
    }

    fn is_taken(self, page: Page) -> bool {
        self.word(global::bitmap(page.0 / 64)) & bits::bit(page.0) != 0
    }

    /// A gap's live bits and cells may have no memory, and must not be read.
    pub fn is_gap(self, page: Page) -> bool {
        self.word(self.geometry.gap_bits(page.0 / 64)) & bits::bit(page.0) != 0
    }

    pub fn supply(self) -> Supply {
        Supply {
            gaps: self.gaps(),
            denial: self.word(global::LAST_DENIAL) as u32,
        }
    }

    /// The address of a growing heap's channel to the host, or zero.
    pub fn channel(self) -> u64 {
        self.word(global::CHANNEL)
    }

    /// The slab that starts at `head`.
    pub fn slab(self, head: Page) -> Option<Slab> {
        let geometry = self.geometry;
        let state = (head.0 < geometry.pages).then(|| self.state(head))?;
        let is_sound =
            state.class().0 < geometry.classes && state.slots() <= geometry.page_grains();
        if state.is_large() || !is_sound || state.freed() >= state.slots() {
            return None;
        }
        let stride = geometry.stride(state.class());
        let pages =
            (u64::from(stride) * u64::from(state.slots())).div_ceil(geometry.page_bytes()) as u32;
        let live_in = |distance| {
            let slots = self.slots_in(Entry::new(stride, distance));
            let word =
                move |word| self.word(geometry.live_bits(Page(head.0 + distance), Slot(64 * word)));
            (slots.start / 64..slots.end.div_ceil(64))
                .map(word)
                .map(bits::count)
                .sum::<u32>()
        };
        (pages < 64 && pages <= geometry.pages - head.0).then(|| Slab {
            head,
            pages,
            class: state.class(),
            stride,
            slots: state.slots(),
            live: (0..pages).map(live_in).sum(),
            freed: state.freed(),
        })
    }

    /// Every slab, in address order.
    pub fn slabs(self) -> impl Iterator<Item = Slab> {
        (0..self.geometry.pages).filter_map(move |page| self.slab(Page(page)))
    }

    /// The runs of pages that are not taken.
    pub fn free_runs(self) -> impl Iterator<Item = Range<u32>> {
        let pages = self.geometry.pages;
        FreeRuns::new(
            move |index| self.word(global::bitmap(index)),
            0..pages,
            u32::MAX,
        )
        .map(move |run| run.start..run.end.min(pages))
    }

    /// Pages in the heap's range that are not the heap's.
    pub fn gaps(self) -> u32 {
        self.word(global::GAPS) as u32
    }

    /// Requests refused. `Class(geometry.classes())` counts those above every class.
    pub fn failures(self, class: Class) -> u64 {
        (0..self.geometry.failure_stripes())
            .map(|stripe| self.word(self.geometry.failures(class, stripe)))
            .fold(0, u64::wrapping_add)
    }

    /// Calls ignored as misuse.
    pub fn misuses(self) -> u64 {
        self.word(global::MISUSES)
    }

    /// Each with its class and shard.
    fn cursors(self) -> impl Iterator<Item = (Class, u32, Cursor)> {
        let geometry = self.geometry;
        (0..geometry.classes).map(Class).flat_map(move |class| {
            (0..geometry.shards + 1).map(move |shard| {
                (
                    class,
                    shard,
                    Cursor(self.word(geometry.cursor(class, shard))),
                )
            })
        })
    }
}
