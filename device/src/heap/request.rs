//! A request, and what it needs of each kind of room.

use crate::layout::{Class, GRAIN, Geometry};
use crate::platform::deal::Want;

/// The class of every lane whose request no slab serves.
pub const NO_CLASS: Class = Class(511);

/// A block is aligned to any power of two up to this that divides its size.
const NATURAL_ALIGN: usize = 4096;

/// In place of an alignment. It is not a power of two, so no caller can mean it.
const OPTIONAL: usize = 3;

/// A request, as the caller made it.
#[derive(Clone, Copy)]
pub struct Request {
    pub size: usize,
    pub align: usize,
}

/// The ways to serve a request without a slab. It has none if no state of the heap could serve it.
#[derive(Clone, Copy)]
pub struct Need {
    /// In a hole.
    pub grains: Want,
    /// In free pages: as a large block, or as a mixed one if it `is_mixed`.
    pub pages: Want,
    pub is_mixed: bool,
}

impl Need {
    #[inline(always)]
    pub fn only_if(self, condition: bool) -> Self {
        Self {
            grains: self.grains.only_if(condition),
            pages: self.pages.only_if(condition),
            ..self
        }
    }

    /// The same, but a block of over a page has its pages to itself, which is quicker.
    #[inline(always)]
    pub fn in_whole_pages_if(self, condition: bool) -> Self {
        Self {
            is_mixed: self.is_mixed & !(condition & (self.pages.length > 1)),
            ..self
        }
    }

    /// Whether it needs pages, and no more than these.
    #[inline(always)]
    pub fn fits(self, pages: u32) -> bool {
        self.pages.length.wrapping_sub(1) < pages
    }
}

impl Request {
    /// A request for an alignment of 16, whose refusal is no failure and is not reported.
    #[inline(always)]
    pub fn optional(size: usize) -> Self {
        Self {
            size,
            align: OPTIONAL,
        }
    }

    #[inline(always)]
    pub fn is_optional(self) -> bool {
        self.align == OPTIONAL
    }

    /// The last byte's offset, once the size is a multiple of the alignment, and not zero.
    #[inline(always)]
    pub fn last_byte(self) -> usize {
        self.size.saturating_sub(1) | self.align.wrapping_sub(1) | (GRAIN as usize - 1)
    }

    /// The alignment that the block gets: at least a grain's.
    #[inline(always)]
    pub fn full_align(self) -> usize {
        let natural = (self.size & self.size.wrapping_neg()).min(NATURAL_ALIGN);
        natural.max(self.align).max(GRAIN as usize)
    }

    /// The class whose slabs serve requests of up to `limit` like this one, and its stride. The
    /// stride means nothing for [`NO_CLASS`].
    #[inline(always)]
    pub fn class(self, geometry: Geometry, limit: u32) -> (Class, u32) {
        let last_byte = self.last_byte();
        let (class, stride) = geometry.classify((last_byte as u32).wrapping_add(1));
        let has_slabs = (last_byte < limit as usize) & !geometry.is_whole_pages(stride);
        (if has_slabs { class } else { NO_CLASS }, stride)
    }

    #[inline(always)]
    pub fn need(self, geometry: Geometry) -> Need {
        let (shift, slack) = (geometry.page_shift, self.full_align() - 1);
        let (class, stride) = self.class(geometry, geometry.class_limit());
        let fits_holes =
            self.last_byte() < geometry.class_limit() as usize && self.align >> shift <= 1;
        // A block of whole pages has that size wherever it lies.
        let last_byte = match (fits_holes, class) {
            (true, NO_CLASS) => stride as usize - 1,
            (true, _) => self.last_byte(),
            (false, _) => self.size.saturating_sub(1),
        };
        let page_slack = self.align.wrapping_sub(1) >> shift;
        let is_possible = last_byte >> shift < geometry.pages as usize && page_slack < 1 << 24;
        let grains = Want {
            length: (last_byte as u32 / GRAIN).wrapping_add(1),
            slack: (slack as u32 / GRAIN).min(geometry.page_grains() - 1),
        };
        let pages = Want {
            length: ((last_byte >> shift) as u32).wrapping_add(1),
            slack: page_slack as u32,
        };
        Need {
            grains: grains.only_if(is_possible & fits_holes),
            pages: pages.only_if(is_possible),
            is_mixed: class != NO_CLASS,
        }
    }

    /// The bytes of the block that would serve it outside a slab, for a size that some heap could.
    #[inline(always)]
    pub fn usable_bytes(self, geometry: Geometry) -> u64 {
        match self.need(geometry).grains.length {
            0 => (self.size.saturating_sub(1) as u64 | (geometry.page_bytes() - 1)).wrapping_add(1),
            grains => (grains * GRAIN).into(),
        }
    }
}
