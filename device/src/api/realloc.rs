//! The calls that know a block's extent or touch its bytes.

use core::ptr::{null, null_mut};

use super::{Heap, bulk, is_power_of_two};
use crate::debug::{Checked, Counted, MarkedSlot};
use crate::heap::{Allocator, Block, Request};
use crate::layout::GRAIN;
use crate::platform::team::{Team, Warp};
use crate::platform::{LaneMask, Platform};
use crate::policy::MOST_DOUBLED;

impl<P: Platform> Heap<P> {
    /// As [`Heap::allocate`], with every byte zero.
    #[inline(always)]
    pub fn allocate_zeroed(self, size: usize, align: usize) -> *mut u8 {
        if !is_power_of_two(align) {
            return self.refuse_alignment(size, align);
        }
        let team = Warp(self.0, self.0.active_lanes());
        let block = self.allocate_outlined(size, align);
        // SAFETY: the block is new, and has that size.
        unsafe { self.fill(team, block, null(), size, size) };
        block
    }

    /// Copies or zeroes the first `bytes` of a new block of `size`, unless it is null.
    #[inline(always)]
    unsafe fn fill(
        self,
        team: Warp<P>,
        block: *mut u8,
        from: *const u8,
        bytes: usize,
        size: usize,
    ) {
        let grains = if block.is_null() {
            0
        } else {
            bytes.div_ceil(GRAIN as usize)
        };
        // SAFETY: a block is whole, aligned grains.
        unsafe { bulk::fill(team, block.cast(), from.cast(), grains) };
        if self.0.descriptor().is_checked() && !block.is_null() {
            // SAFETY: the caller's contract.
            unsafe { MarkedSlot::mend_guard(block, size.max(1)) };
        }
    }

    /// The bytes of `block` that may be used: at least as many as were asked for. Zero for null,
    /// and for a pointer that is no live block, which is reported.
    ///
    /// # Safety
    ///
    /// No other thread may free `block` meanwhile.
    #[inline(always)]
    pub unsafe fn usable_size(self, block: *const u8) -> usize {
        self.find(block).1
    }

    #[inline(always)]
    fn find(self, pointer: *const u8) -> (Block, usize) {
        if pointer.is_null() {
            return (Block::None, 0);
        }
        let (descriptor, block) = (self.0.descriptor(), Allocator(self.0).block_at(pointer));
        match block.bytes(descriptor.geometry) {
            bytes if bytes != 0 && descriptor.is_checked() => (
                block,
                Checked(self.0).usable_size(pointer.cast_mut(), bytes),
            ),
            bytes => (block, bytes),
        }
    }

    /// Gives `block` a new size and alignment: in place, if it has or can get the room and would
    /// use half of it. A null `block` is allocated. On failure it returns null, and `block` stays
    /// whole.
    ///
    /// # Safety
    ///
    /// As for [`Heap::free`].
    #[inline(always)]
    pub unsafe fn reallocate(self, block: *mut u8, size: usize, align: usize) -> *mut u8 {
        if !is_power_of_two(align) {
            return self.refuse_alignment(size, align);
        }
        let (team, request) = (Warp(self.0, self.0.active_lanes()), Request { size, align });
        let (found, mut usable) = self.find(block);
        let is_bad = (usable == 0) & !block.is_null();
        let is_aligned = block as usize & (align - 1) == 0;
        let may_resize =
            matches!(found, Block::Mixed(_) | Block::Large(_)) && !self.0.descriptor().is_checked();
        if is_aligned && may_resize {
            usable = self.resize(found, request);
        }
        let fits = is_aligned & (usable >= size.max(1));
        let is_roomy = size.max(GRAIN as usize) < usable / 2 && align <= GRAIN as usize;
        let moves = !is_bad & (!fits | is_roomy);
        let movers = Warp(self.0, team.ballot(moves));
        let mut result = if fits { block } else { null_mut() };
        if moves {
            let moved = self.allocate_for_move(usable, request, fits);
            // SAFETY: the old block is the caller's, the new one has that size, and both reach as
            // far as the copy.
            unsafe {
                self.fill(movers, moved, block, usable.min(size), size);
                if !moved.is_null() {
                    self.free_outlined(block);
                    result = moved;
                }
            }
        }
        team.sync();
        result
    }

    #[inline(always)]
    fn resize(self, block: Block, request: Request) -> usize {
        let descriptor = self.0.descriptor();
        let (before, after) = (
            block.bytes(descriptor.geometry),
            Allocator(self.0).resize_in_place(block, request),
        );
        if descriptor.is_counted() && after != before {
            let alone = LaneMask::only(self.0.lane());
            Counted(self.0).count(alone, before as u64, false);
            Counted(self.0).count(alone, after as u64, true);
        }
        after
    }

    /// A new block for one of `usable` bytes. It is no failure if one that `fits` cannot move.
    ///
    /// A small block that doubles gets room to double again in place, if there is that much.
    #[inline(always)]
    fn allocate_for_move(self, usable: usize, request: Request, fits: bool) -> *mut u8 {
        let doubles = usable != 0
            && (2 * usable..=MOST_DOUBLED).contains(&request.size)
            && request.align <= GRAIN as usize
            && !self.0.descriptor().is_checked();
        let first = match () {
            () if fits => Request::optional(request.size),
            () if doubles => Request::optional(2 * request.size),
            () => request,
        };
        match self.allocate_outlined(first.size, first.align) {
            block if block.is_null() & doubles => {
                self.allocate_outlined(request.size, request.align)
            }
            block => block,
        }
    }
}
