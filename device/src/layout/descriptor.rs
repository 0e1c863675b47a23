//! What a kernel knows of its heap.

use super::Geometry;

bitflags::bitflags! {
    /// Choices made when a heap is created.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct Options: u32 {
        /// End the launch at the first misuse, once it is reported, and do not carry on.
        const TRAP_ON_MISUSE = 1;
        /// Catch overruns and writes after free, and record who made each block. It is much slower,
        /// and each block takes at least 48 bytes more.
        const CHECKED = 2;
        /// Count every block in and out, to learn the most that the program holds at once. It is
        /// slower: use it to choose a heap's size.
        const COUNTED = 4;
    }
}

/// Beside the options, which are the user's to choose.
const GROWS: Options = Options::from_bits_retain(1 << 31);

/// A heap's addresses and dimensions. All zero in a module with no heap attached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Descriptor {
    pub metadata: u64,
    pub first_page: u64,
    pub mailbox: u64,
    /// Pointers this far past the first page leave the fast path. Zero in a checked or counted heap.
    pub fast_span: u64,
    /// Larger requests leave the fast path. Zero in a checked or counted heap.
    pub class_limit: u32,
    pub options: Options,
    pub geometry: Geometry,
}

impl Descriptor {
    /// `first_page` must be a multiple of the page size. `mailbox` may be 0, for no reports.
    pub fn new(
        geometry: Geometry,
        metadata: u64,
        first_page: u64,
        mailbox: u64,
        options: Options,
    ) -> Self {
        let is_fast = !options.intersects(Options::CHECKED | Options::COUNTED);
        Self {
            metadata,
            first_page,
            mailbox,
            fast_span: if is_fast { geometry.span() } else { 0 },
            class_limit: if is_fast { geometry.class_limit() } else { 0 },
            options,
            geometry,
        }
    }

    /// The same heap, with a host that fills its gaps on request.
    pub fn growing(mut self) -> Self {
        self.options |= GROWS;
        self
    }

    #[inline(always)]
    pub fn grows(self) -> bool {
        self.options.contains(GROWS)
    }

    #[inline(always)]
    pub fn is_attached(self) -> bool {
        self.geometry.pages != 0
    }

    /// Neither checked nor counted.
    #[inline(always)]
    pub(crate) fn is_plain(self) -> bool {
        self.class_limit != 0
    }

    #[inline(always)]
    pub fn is_checked(self) -> bool {
        self.options.contains(Options::CHECKED)
    }

    #[inline(always)]
    pub fn is_counted(self) -> bool {
        self.options.contains(Options::COUNTED)
    }
}
