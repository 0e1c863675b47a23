//! The words of host memory through which kernels ask for pages, and the host answers.
//!
//! Each side writes a message and then its serial number. One ask is open at a time.

use core::ops::Range;

use crate::mailbox::Denial;

/// The serial number of the latest ask, and the ask.
pub const ASKED: usize = 0;
pub const ASK: usize = 1;
/// The bytes that threads wait for. It is kept up to date while an ask is open.
pub const WANTED: usize = ASK + Ask::WORDS;
/// The serial number of the latest ask that has an answer, and the answer.
pub const ANSWERED: usize = 8;
pub const ANSWER: usize = ANSWERED + 1;
/// The microseconds that a kernel waits for an answer.
pub const PATIENCE: usize = ANSWER + Answer::WORDS;
/// The bytes of device memory that the heap has, for snapshots.
pub const MAPPED: usize = PATIENCE + 1;
pub const WORDS: usize = 16;

#[inline(always)]
pub(super) fn pack(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[inline(always)]
pub(super) fn unpack(word: u64) -> Range<u32> {
    word as u32..(word >> 32) as u32
}

/// What kernels ask of the host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ask {
    /// Map gaps: those among the pages that are `needed`, and in all a `step` of pages, or what
    /// threads wait for if that is more. Any gap will do if `needed` is empty.
    Grow { needed: Range<u32>, step: u32 },
    /// These pages are gaps from now on. They are whole pieces of the host's.
    Unmap(Range<u32>),
}

impl Ask {
    pub const WORDS: usize = 2;
    const UNMAP: u64 = u64::MAX;

    #[inline(always)]
    pub fn to_words(&self) -> [u64; Self::WORDS] {
        match self {
            Self::Grow { needed, step } => [pack(needed.start, needed.end), u64::from(*step)],
            Self::Unmap(pages) => [pack(pages.start, pages.end), Self::UNMAP],
        }
    }

    pub fn from_words([pages, step]: [u64; Self::WORDS]) -> Self {
        match step {
            Self::UNMAP => Self::Unmap(unpack(pages)),
            _ => Self::Grow {
                needed: unpack(pages),
                step: step as u32,
            },
        }
    }
}

/// What the host has done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// Gaps that are now mapped.
    pub pages: Range<u32>,
    /// Words of their metadata that are newly mapped, and may hold anything. Each range starts and
    /// ends at a multiple of 32.
    pub dirty: [Range<u32>; 2],
    /// The page after the last that is mapped.
    pub end: u32,
    /// Why it mapped nothing.
    pub denial: Option<Denial>,
}

impl Answer {
    pub const WORDS: usize = 4;

    pub fn to_words(&self) -> [u64; Self::WORDS] {
        let [pages, live, cells] =
            [&self.pages, &self.dirty[0], &self.dirty[1]].map(|it| pack(it.start, it.end));
        [
            pages,
            live,
            cells,
            pack(self.end, Denial::code(self.denial)),
        ]
    }

    #[inline(always)]
    pub fn from_words([pages, live, cells, verdict]: [u64; Self::WORDS]) -> Self {
        Self {
            pages: unpack(pages),
            dirty: [unpack(live), unpack(cells)],
            end: verdict as u32,
            denial: Denial::from_code((verdict >> 32) as u32),
        }
    }
}
