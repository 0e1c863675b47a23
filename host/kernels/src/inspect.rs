//! Kernels that read a heap's metadata, and copy to and from its blocks.

use core::arch::asm;
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::slice;

use warpheap_device::internal::{Census, Descriptor, GRAIN, Merge, Metadata, Readable, channel};

use crate::thread_index;

/// A word that kernels of other streams may be changing.
#[repr(transparent)]
pub struct Shared(UnsafeCell<u64>);

impl Readable for Shared {
    fn read(&self) -> u64 {
        let word;
        // SAFETY: an atomic load of a word of device memory.
        unsafe {
            asm!("ld.relaxed.gpu.global.u64 {}, [{}];", out(reg64) word, in(reg64) self.0.get(),
                options(nostack, readonly));
        }
        word
    }
}

/// # Safety
/// The descriptor is that of a heap which outlives the kernel.
pub unsafe fn metadata<'a>(heap: &Descriptor) -> Option<Metadata<'a, Shared>> {
    let words = heap.geometry.metadata_bytes() as usize / size_of::<u64>();
    // SAFETY: the caller's contract.
    Metadata::new(heap.geometry, unsafe {
        slice::from_raw_parts(heap.metadata as *const Shared, words)
    })
}

/// # Safety
/// `words` is a zeroed census of the heap, and there is a thread for each of its items.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn warpheap_census(heap: Descriptor, words: *mut u64) {
    macro_rules! reduce {
        ($operation:literal, $at:expr, $value:expr) => {
            // SAFETY: the index is that of a word of the census.
            unsafe {
                asm!(concat!("red.relaxed.gpu.global.", $operation, " [{}], {};"),
                    in(reg64) words.add($at as usize), in(reg64) $value, options(nostack))
            }
        };
    }
    let mut post = |at: u32, merge| match merge {
        Merge::Add(value) => reduce!("add.u64", at, value),
        Merge::Or(value) => reduce!("or.b64", at, value),
        Merge::Max(value) => reduce!("max.u64", at, value),
    };
    // SAFETY: the caller's contract.
    if let Some(metadata) = unsafe { metadata(&heap) } {
        Census::count(metadata, thread_index() as u32, &mut post);
        if thread_index() == 0 && heap.grows() {
            // SAFETY: a growing heap has a channel.
            let mapped = unsafe {
                (metadata.channel() as *const u64)
                    .add(channel::MAPPED)
                    .read_volatile()
            };
            Census::count_mapped(mapped, &mut post);
        }
    }
}

/// Nulls each address from which its size reaches outside one live block.
///
/// # Safety
/// The heap outlives the kernel, and `addresses` and `sizes` each have `count` elements.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn warpheap_check_bounds(
    heap: Descriptor,
    addresses: *mut u64,
    sizes: *const u64,
    count: usize,
) {
    let index = thread_index();
    if index >= count {
        return;
    }
    // SAFETY: the caller's contract. Each element has one thread.
    let (metadata, address, size) = unsafe {
        (
            metadata(&heap),
            &mut *addresses.add(index),
            *sizes.add(index),
        )
    };
    let offset = address.wrapping_sub(heap.first_page);
    let rest = metadata.and_then(|metadata| metadata.rest_of_block(offset));
    if rest.is_none_or(|rest| rest < size) {
        *address = 0;
    }
}

/// Copies between `packed`, which holds each block from its start on, and the blocks that are not
/// null. A thread copies a grain, so that neighbours share a transfer over the bus.
///
/// # Safety
/// `table` is `count` addresses, as many sizes and as many rising starts, in grains from 0.
/// `packed` holds every block, and each address is followed by its size in usable bytes.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn warpheap_transfer(
    table: *const usize,
    count: usize,
    packed: *mut u8,
    into_heap: u64,
) {
    type Grain = MaybeUninit<u128>;
    const BYTES: usize = GRAIN as usize;

    let grain = thread_index();
    // SAFETY: the caller's contract. Only bytes within a block's size are copied.
    unsafe {
        let starts = slice::from_raw_parts(table.add(2 * count), count);
        let index = starts.partition_point(|&start| start <= grain) - 1;
        let (address, size) = (*table.add(index), *table.add(count + index));
        let offset = (grain - starts.get_unchecked(index)) * BYTES;
        if address == 0 || offset >= size {
            return;
        }
        let (in_heap, in_packed) = ((address + offset) as *mut u8, packed.add(grain * BYTES));
        let bytes = (size - offset).min(BYTES);
        let is_whole = bytes == BYTES && address.is_multiple_of(BYTES);
        let mut carried = Grain::zeroed();
        if into_heap != 0 {
            carried = in_packed.cast::<Grain>().read();
            if is_whole {
                in_heap.cast::<Grain>().write(carried);
            } else {
                in_heap.copy_from_nonoverlapping(carried.as_ptr().cast(), bytes);
            }
        } else {
            if is_whole {
                carried = in_heap.cast::<Grain>().read();
            } else {
                in_heap.copy_to_nonoverlapping(carried.as_mut_ptr().cast(), bytes);
            }
            in_packed.cast::<Grain>().write(carried);
        }
    }
}
