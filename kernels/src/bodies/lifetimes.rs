//! The yardstick's kernels in which blocks outlive their neighbours, or threads do not move in step.
//!
//! # Safety
//! Each needs a [`Job`] with a tally. The table of [`make_missing`] and [`keep_some`] has
//! [`SIZED_SLOT_WORDS`] words a slot, and only they have written it. No size is below 4 bytes.

use core::ptr::null_mut;

use crate::job::below;
use crate::stamp::SparseStamp;
use crate::tally::Tally;
use crate::{Job, Machine, mix};

/// A block's address and its size, since a slot gets a new size each time that it is filled.
pub const SIZED_SLOT_WORDS: u32 = 2;

/// About 20 µs and 1 µs on an H100.
const HOLD_CYCLES: u32 = 40_000;
const RETRY_CYCLES: u32 = 2_000;

/// The thread's slot, if it has one.
#[inline]
fn sized_slot(machine: impl Machine, job: &Job) -> Option<*mut [u64; 2]> {
    (machine.index() < job.slots).then(|| job.slot(SIZED_SLOT_WORDS * machine.index()).cast())
}

/// Allocates and stamps a block for each empty slot, of a size that the job's dice pick.
#[inline]
pub unsafe fn make_missing(machine: impl Machine, job: &Job) {
    // SAFETY: each slot has one thread, and the new block is this thread's.
    unsafe {
        let Some(slot) = sized_slot(machine, job).filter(|&slot| (*slot)[0] == 0) else {
            return;
        };
        let size = job.size(job.dice.wrapping_add(machine.index()));
        let block = machine.allocate(size);
        if block.is_null() {
            return Tally::FAILED.submit(machine, job);
        }
        SparseStamp::new(block, size, mix(size)).write();
        *slot = [block as u64, size.into()];
        let made = Tally {
            bytes: size.into(),
            ..Tally::default()
        };
        made.submit(machine, job);
    }
}

/// Checks and frees each block, but for a random [`Job::kept_per_mille`] in a thousand.
#[inline]
pub unsafe fn keep_some(machine: impl Machine, job: &Job) {
    let Some(slot) = sized_slot(machine, job) else {
        return;
    };
    let is_kept = below(1000, mix(job.dice.wrapping_add(machine.index()))) < job.kept_per_mille;
    // SAFETY: each slot has one thread, and holds a block that `make_missing` stamped, or zero.
    unsafe {
        let (block, size) = ((*slot)[0] as *mut u8, (*slot)[1] as u32);
        if block.is_null() || is_kept {
            return;
        }
        let is_whole = SparseStamp::new(block, size, mix(size)).is_whole();
        machine.free(block, size);
        (*slot)[0] = 0;
        let freed = Tally {
            freed_bytes: size.into(),
            corrupt: u64::from(!is_whole),
            ..Tally::default()
        };
        freed.submit(machine, job);
    }
}

/// The start of a block of [`ragged`]. The block's last word is the tag too.
#[repr(C)]
struct Node {
    /// Untyped, since rust-cuda's compiler overflows its stack on a type that points to itself.
    next: *mut u8,
    size: u32,
    tag: u32,
}

/// Each thread makes a list of 1 to 32 nodes, drops its newest now and then, and frees the rest.
/// No size is below 16 bytes.
#[inline]
pub unsafe fn ragged(machine: impl Machine, job: &Job) {
    let tag = machine.index();
    if tag >= job.threads {
        return;
    }
    let last_word =
        |node: *mut Node, size: u32| node.cast::<u32>().wrapping_add(size as usize / 4 - 1);
    let pop = |node: *mut Node| {
        // SAFETY: it is called once for each node of this thread's list.
        unsafe {
            let size = (*node).size;
            if (*node).tag != tag || last_word(node, size).read_volatile() != tag {
                Tally::CORRUPT.submit(machine, job);
            }
            let next = (*node).next.cast::<Node>();
            machine.free(node.cast(), size);
            next
        }
    };
    let mut head = null_mut::<Node>();
    for nth in 0..((mix(tag) % 32) >> (mix(!tag) % 3)) + 1 {
        let key = tag.wrapping_mul(64).wrapping_add(nth);
        let size = job.size(key);
        let node = machine.allocate(size).cast::<Node>();
        // SAFETY: the job has a tally, and a block has room for a node.
        unsafe {
            if node.is_null() {
                Tally::FAILED.submit(machine, job);
            } else {
                let next = core::mem::replace(&mut head, node).cast();
                node.write(Node { next, size, tag });
                last_word(node, size).write_volatile(tag);
            }
        }
        if !head.is_null() && mix(!key).is_multiple_of(4) {
            head = pop(head);
        }
    }
    while !head.is_null() {
        head = pop(head);
    }
}

/// Each thread asks until it is served, and holds its block for a while. It ends only if the empty
/// heap can serve every size.
#[inline]
pub unsafe fn crowd(machine: impl Machine, job: &Job) {
    let (tag, size) = (machine.index(), job.size(machine.index()));
    // One loop, as in the yardstick, so that no lane keeps a block while its neighbours go on asking.
    let mut is_served = tag >= job.threads;
    while !is_served {
        let block = machine.allocate(size);
        let stamp = SparseStamp::new(block, size, tag);
        is_served = !block.is_null();
        // SAFETY: the block is this thread's, and the job has a tally.
        unsafe {
            if is_served {
                stamp.write();
            }
            machine.wait(if is_served { HOLD_CYCLES } else { RETRY_CYCLES });
            if is_served {
                if !stamp.is_whole() {
                    Tally::CORRUPT.submit(machine, job);
                }
                machine.free(block, size);
            }
        }
    }
}
