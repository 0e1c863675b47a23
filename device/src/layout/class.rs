//! Size classes, and the slab that suits each.

use super::Geometry;
use crate::policy::{self, CLASS_PAGES};

/// Every block's size and address are multiples of this.
pub const GRAIN: u32 = 16;

/// A range of sizes that share slots of one stride.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Class(pub u32);

/// The extent of a slab.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub pages: u32,
    pub slots: u32,
}

impl Geometry {
    /// The class of a request of 1 to [`Geometry::class_limit`] bytes, and its stride.
    ///
    /// Sizes are floating-point numbers of grains, with `class_bits` of fraction. So any power of
    /// two that divides the size divides the stride, which is how blocks get their alignment.
    #[inline(always)]
    pub fn classify(self, bytes: u32) -> (Class, u32) {
        let grains = bytes.wrapping_sub(1) / GRAIN;
        let exponent = 31 - (grains >> self.class_bits | 1).leading_zeros();
        let fraction = grains >> exponent;
        (
            Class((exponent << self.class_bits) + fraction),
            ((fraction + 1) << exponent).wrapping_mul(GRAIN),
        )
    }

    /// The size of a class's slots.
    #[inline(always)]
    pub fn stride(self, class: Class) -> u32 {
        let exponent = (class.0 >> self.class_bits).saturating_sub(1);
        ((class.0 - (exponent << self.class_bits) + 1) << exponent) * GRAIN
    }

    /// The number of classes. `Class(classes())` stands for all larger requests.
    pub fn classes(self) -> u32 {
        self.classes
    }

    /// The largest request that has a class.
    pub fn class_limit(self) -> u32 {
        CLASS_PAGES << self.page_shift
    }

    /// Whether blocks of this stride are runs of pages, with no need of a slab.
    #[inline(always)]
    pub fn is_whole_pages(self, stride: u32) -> bool {
        stride & !(u32::MAX << self.page_shift) == 0
    }

    /// The pages that hold `bytes`.
    #[inline(always)]
    pub fn pages_for(self, bytes: u32) -> u32 {
        bytes.wrapping_add(!(u32::MAX << self.page_shift)) >> self.page_shift
    }

    /// The fewest pages, never more than 63, whose tail is small beside a class's own rounding.
    #[inline(always)]
    pub fn shape(self, stride: u32) -> Shape {
        self.shape_within(stride, self.tail_shift(stride))
    }

    #[inline(always)]
    pub(crate) fn tail_shift(self, stride: u32) -> u32 {
        policy::tail_shift(self.class_bits, stride >> self.page_shift == 1)
    }

    /// The fewest pages of which the tail is at most 2^-`tail_shift`.
    #[inline(always)]
    pub(crate) fn shape_within(self, stride: u32, tail_shift: u32) -> Shape {
        let page = 1 << self.page_shift;
        let step = page % stride.max(1);
        let (mut pages, mut tail) = (1, step);
        while tail << tail_shift > pages * page {
            pages += 1;
            tail += step;
            if tail >= stride {
                tail -= stride;
            }
        }
        let slots = (pages << self.page_shift) / stride.max(1);
        debug_assert!(pages < 64 && slots <= self.page_grains());
        Shape {
            pages: self.pages_for(slots * stride),
            slots,
        }
    }
}
