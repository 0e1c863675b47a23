//! Keeping runs of one length at multiples of that length.
//!
//! Once everything is freed, cursors still hold some empty slabs. A fill that was packed around
//! them would leave a gap at each. On a grid it leaves whole cells, which serve once a survey has
//! taken those slabs back. The rover keeps to a grid for as long as all claims are alike.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use super::{Gate, Outlook, Pages, Wish};
use crate::geometry::{Page, global};
use crate::platform::Platform;

/// Where in a free run a claim may lie.
#[derive(Clone, Copy)]
pub struct Grid {
    /// The pages in a cell: one if there is no grid.
    cell: u32,
    /// Whether only cells will do. A survey must then come before any other place.
    pub is_strict: bool,
}

impl Grid {
    pub const NONE: Self = Self {
        cell: 1,
        is_strict: false,
    };

    /// For a claim of multiples of `cell` pages, which found the gate so as it entered.
    #[inline(always)]
    pub fn of(gate: Gate, cell: u32) -> Self {
        let is_kept = cell > 1 && gate.rover().is_multiple_of(cell);
        Self {
            cell: if is_kept { cell } else { 1 },
            is_strict: is_kept && !gate.is_tight(),
        }
    }

    /// Where to put a wish in a free run that holds at least its unit.
    #[inline(always)]
    pub(super) fn place(self, run: Range<u32>, wish: Wish) -> Option<u32> {
        if self.cell <= 1 {
            return Some(buddy_place(run, wish));
        }
        let first = run.start + (self.cell - 1) - (run.start + self.cell - 1) % self.cell;
        let last = run.end - wish.unit;
        // A search may start in the middle of a run, so only the end is sure to have a neighbour.
        (first <= last || !self.is_strict).then_some(first.min(last))
    }
}

/// At a buddy boundary, if the run holds as many from there.
#[inline(always)]
fn buddy_place(run: Range<u32>, wish: Wish) -> u32 {
    let length = run.end - run.start;
    let pages = wish.trim(length);
    let skipped = run.start.wrapping_neg() & (pages.next_power_of_two() - 1);
    if skipped <= length % pages.max(1) {
        run.start + skipped
    } else {
        run.start
    }
}

impl<P: Platform> Pages<P> {
    /// Starts a grid for slabs, at most once between releases, so that a mixed fill has no gaps.
    #[inline(always)]
    pub fn align_for_slabs(self, outlook: Outlook, cell: u32) {
        if outlook.gate.is_idle_off_grid(cell)
            && self.0.load(global::RELEASED_AT_GRID, Relaxed) != outlook.released.into()
        {
            self.align_rover(outlook.gate, cell);
            self.0
                .store(global::RELEASED_AT_GRID, outlook.released.into(), Relaxed);
        }
    }

    /// Starts a grid for large blocks, unless the last one is live: blocks of mixed lengths pack
    /// best side by side. For a cell so long that a gap before it would matter, it returns true
    /// instead, and a survey should take back the empty slabs.
    #[inline(always)]
    pub fn align_for_blocks(
        self,
        outlook: Outlook,
        cell: u32,
        is_large: impl Fn(Page) -> bool,
    ) -> bool {
        let is_first = outlook.gate.is_idle_off_grid(cell)
            && !is_large(Page(self.0.load(global::LAST_LARGE, Relaxed) as u32));
        let is_short = cell <= self.geometry().pages / 64;
        if is_first && is_short {
            self.align_rover(outlook.gate, cell);
        }
        is_first && !is_short && !outlook.tight
    }
}
