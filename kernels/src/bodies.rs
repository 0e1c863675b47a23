//! The kernels.
//!
//! # Safety
//! Every kernel needs a [`Job`] whose addresses are valid, and whose table holds only zeroes and
//! blocks that were allocated under the same sizes and seed. Only [`exchange`] may share its table
//! with another launch.

mod lifetimes;

use core::ptr::null_mut;

pub use lifetimes::{SIZED_SLOT_WORDS, crowd, keep_some, make_missing, ragged};

use crate::copying_vec::CopyingVec;
use crate::job::below;
use crate::stamp::{SparseStamp, Stamp};
use crate::tally::Tally;
use crate::{ALIGN, Job, Machine, WordVec, mix};

/// The blocks that each thread of [`churn`] keeps alive.
pub const CHURN_BLOCKS: u32 = 4;

/// One thread's work, and its counts.
struct Worker<'a, M> {
    machine: M,
    job: &'a Job,
    tally: Tally,
}

impl<'a, M: Machine> Worker<'a, M> {
    /// Runs `work` if the thread is one of the job's.
    #[inline]
    unsafe fn run(machine: M, job: &'a Job, work: impl FnOnce(&mut Self)) {
        if machine.index() < job.threads {
            let mut worker = Self {
                machine,
                job,
                tally: Tally::default(),
            };
            work(&mut worker);
            // SAFETY: the job has a tally.
            unsafe { worker.tally.submit(machine, job) };
        }
    }

    /// Shares the slots out among the threads.
    #[inline]
    unsafe fn run_on_slots(machine: M, job: &'a Job, mut work: impl FnMut(&mut Self, u32)) {
        let each_slot = |worker: &mut Self| {
            let mut slot = machine.index();
            while slot < job.slots {
                work(worker, slot);
                slot = slot.saturating_add(job.threads);
            }
        };
        // SAFETY: the caller's contract.
        unsafe { Self::run(machine, job, each_slot) }
    }

    #[inline]
    fn stamp_of(&self, block: *mut u8, key: u32) -> Stamp {
        let (size, dense_bytes) = (self.job.size(key) as usize, self.job.stamp_bytes as usize);
        Stamp {
            block,
            size,
            tag: self.job.tag(key),
            dense_bytes,
        }
    }

    /// Counts the answer to a request, and stamps the block if there is one.
    #[inline]
    unsafe fn accept(&mut self, block: *mut u8, key: u32) {
        if block.is_null() {
            self.tally.failed += 1;
            return;
        }
        self.tally.allocations += 1;
        self.tally.bytes += u64::from(self.job.size(key));
        if block.addr().is_multiple_of(ALIGN) {
            // SAFETY: the block was allocated for `key`.
            unsafe { self.stamp_of(block, key).write() };
        }
    }

    #[inline]
    unsafe fn check(&mut self, block: *mut u8, key: u32) {
        // SAFETY: the block was allocated for `key`.
        let whole =
            block.addr().is_multiple_of(ALIGN) && unsafe { self.stamp_of(block, key).is_whole() };
        self.tally.corrupt += u64::from(!whole);
    }

    #[inline]
    fn acquire(&mut self, key: u32) -> *mut u8 {
        let block = self.machine.allocate(self.job.size(key));
        // SAFETY: it was just allocated for `key`.
        unsafe { self.accept(block, key) };
        block
    }

    /// Checks and frees a block that was acquired for `key`, unless it is null.
    #[inline]
    unsafe fn release(&mut self, block: *mut u8, key: u32) {
        if !block.is_null() {
            // SAFETY: the block is live and the caller's.
            unsafe {
                self.check(block, key);
                self.machine.free(block, self.job.size(key));
            }
            self.tally.frees += 1;
            self.tally.freed_bytes += u64::from(self.job.size(key));
        }
    }
}

/// Allocates and stamps a block for each empty slot.
#[inline]
pub unsafe fn fill_slots(machine: impl Machine, job: &Job) {
    // SAFETY: each slot has one thread.
    unsafe {
        Worker::run_on_slots(machine, job, |worker, slot| {
            if *job.slot(slot) == 0 {
                *job.slot(slot) = worker.acquire(slot) as u64;
            }
        });
    }
}

/// Checks and frees the blocks of a share of the slots. They are taken from the far end, so that
/// a block's own thread is seldom the one to free it.
#[inline]
pub unsafe fn empty_slots(machine: impl Machine, job: &Job) {
    // SAFETY: each slot has one thread.
    unsafe {
        Worker::run_on_slots(machine, job, |worker, nth| {
            let slot = job.slots - 1 - nth;
            if job.in_share(slot) {
                worker.release(job.slot(slot).replace(0) as *mut u8, slot);
            }
        });
    }
}

/// The one slot of a thread in a timed kernel.
#[inline]
fn timed_slot(machine: impl Machine, job: &Job) -> Option<u32> {
    let nth = machine.index() >> job.spacing_log2;
    let slot = if job.scatter == 1 {
        nth
    } else {
        nth.wrapping_mul(job.scatter) & job.slots.wrapping_sub(1)
    };
    (nth << job.spacing_log2 == machine.index() && nth < job.slots).then_some(slot)
}

/// Overwrites each slot with a new block, and does nothing else, so that it can be timed.
#[inline]
pub unsafe fn allocate_only(machine: impl Machine, job: &Job) {
    if let Some(slot) = timed_slot(machine, job) {
        // SAFETY: each slot has one thread.
        unsafe { *job.slot(slot) = machine.allocate(job.size(slot)) as u64 };
    }
}

/// As [`allocate_only`], for the empty slots alone.
#[inline]
pub unsafe fn allocate_missing(machine: impl Machine, job: &Job) {
    // SAFETY: each slot has one thread.
    unsafe {
        if let Some(slot) = timed_slot(machine, job)
            && *job.slot(slot) == 0
        {
            *job.slot(slot) = machine.allocate(job.size(slot)) as u64;
        }
    }
}

/// Counts and stamps what [`allocate_only`] got.
#[inline]
pub unsafe fn stamp_only(machine: impl Machine, job: &Job) {
    // SAFETY: each slot has one thread.
    unsafe {
        Worker::run_on_slots(machine, job, |worker, slot| {
            worker.accept(*job.slot(slot) as *mut u8, slot)
        })
    }
}

/// Checks the block of each slot.
#[inline]
pub unsafe fn check_only(machine: impl Machine, job: &Job) {
    // SAFETY: each slot has one thread.
    unsafe {
        Worker::run_on_slots(machine, job, |worker, slot| {
            if *job.slot(slot) != 0 {
                worker.check(*job.slot(slot) as *mut u8, slot);
            }
        });
    }
}

/// Frees each slot's block and leaves its address there, for [`allocate_only`] to overwrite.
#[inline]
pub unsafe fn free_only(machine: impl Machine, job: &Job) {
    // SAFETY: each slot has one thread.
    unsafe {
        if let Some(slot) = timed_slot(machine, job)
            && *job.slot(slot) != 0
        {
            machine.free(*job.slot(slot) as *mut u8, job.size(slot));
        }
    }
}

/// Each thread keeps [`CHURN_BLOCKS`] blocks, and replaces the oldest in each round.
#[inline]
pub unsafe fn churn(machine: impl Machine, job: &Job) {
    let turns = job.rounds + CHURN_BLOCKS;
    // An odd step keeps the threads' keys apart even when they wrap.
    let first_key = machine.index().wrapping_mul(turns | 1);
    // SAFETY: a block is released under the key that it was acquired with.
    unsafe {
        Worker::run(machine, job, |worker| {
            let mut live = [null_mut(); CHURN_BLOCKS as usize];
            for turn in 0..turns {
                let key = first_key.wrapping_add(turn);
                worker.release(live[0], key.wrapping_sub(CHURN_BLOCKS));
                let newest = if turn < job.rounds {
                    worker.acquire(key)
                } else {
                    null_mut()
                };
                live = [live[1], live[2], live[3], newest];
            }
        });
    }
}

/// As [`churn`], with the yardstick's stamp of three words, so that it can be timed. Its tally counts
/// the threads that met a null or a corrupt block.
#[inline]
pub unsafe fn churn_only(machine: impl Machine, job: &Job) {
    if machine.index() >= job.threads {
        return;
    }
    let turns = job.rounds + CHURN_BLOCKS;
    let mut tag = job.tag(machine.index().wrapping_mul(turns | 1));
    let last_tag = tag.wrapping_add(turns);
    let mut live = [null_mut::<u8>(); CHURN_BLOCKS as usize];
    // One word, where the tally's addresses would take four registers all through the loop.
    let (failed, corrupt, mut faults) = (1, 2, 0_u32);
    while tag != last_tag {
        tag = tag.wrapping_add(1);
        if !live[0].is_null() {
            let tag = tag.wrapping_sub(CHURN_BLOCKS);
            let size = job.sizes.pick(tag);
            // SAFETY: the block is live, and was allocated and stamped for that tag.
            unsafe {
                if !SparseStamp::new(live[0], size, tag).is_whole() {
                    faults |= corrupt;
                }
                machine.free(live[0], size);
            }
        }
        live = [live[1], live[2], live[3], null_mut()];
        if last_tag.wrapping_sub(tag) >= CHURN_BLOCKS {
            live[3] = machine.allocate(job.sizes.pick(tag));
            // SAFETY: a block has at least one word.
            unsafe {
                if live[3].is_null() {
                    faults |= failed;
                } else {
                    SparseStamp::new(live[3], job.sizes.pick(tag), tag).write();
                }
            }
        }
    }
    for (fault, tally) in [(failed, Tally::FAILED), (corrupt, Tally::CORRUPT)] {
        if faults & fault != 0 {
            // SAFETY: the job has a tally.
            unsafe { tally.submit_to(machine, job, 0) };
        }
    }
}

/// Each thread pushes words onto a vector until it holds one of the job's sizes, then checks it.
#[inline]
pub unsafe fn grow(machine: impl Machine, job: &Job) {
    // SAFETY: the caller's contract.
    unsafe { push_and_check(machine, job, machine.vec()) }
}

/// As [`grow`], but the vector never reallocates: it allocates, copies and frees.
#[inline]
pub unsafe fn grow_by_copying(machine: impl Machine, job: &Job) {
    // SAFETY: the caller's contract.
    unsafe { push_and_check(machine, job, CopyingVec::new(machine)) }
}

#[inline]
unsafe fn push_and_check(machine: impl Machine, job: &Job, mut vec: impl WordVec) {
    let first = mix(job.tag(machine.index()));
    let work = |worker: &mut Worker<_>| {
        let (tally, mut growths, mut words) = (&mut worker.tally, 0_u32, 0_u32);
        for nth in 0..job.size(machine.index()).div_ceil(4) {
            let capacity = vec.capacity();
            if !vec.try_push(first.wrapping_add(nth)) {
                tally.failed += 1;
                break;
            }
            if vec.capacity() != capacity {
                (growths, words) = (growths + 1, words + vec.capacity() as u32);
            }
        }
        (tally.allocations, tally.frees) = (growths.into(), growths.into());
        tally.bytes = 4 * u64::from(words);
        tally.freed_bytes = tally.bytes;
        let mut wrong = 0;
        for (nth, word) in vec.iter().enumerate() {
            // SAFETY: a reference is valid to read.
            wrong |= unsafe { core::ptr::read_volatile(word) } ^ first.wrapping_add(nth as u32);
        }
        tally.corrupt += u64::from(wrong != 0);
    };
    // SAFETY: the caller's contract.
    unsafe { Worker::run(machine, job, work) }
}

/// In each round a thread swaps a random slot's block for a new one, or, outside the job's share
/// of rounds, for none. It frees what it took out, which another thread or stream put there.
#[inline]
pub unsafe fn exchange(machine: impl Machine, job: &Job) {
    let first_key = mix(machine.index() ^ job.dice);
    // SAFETY: the swap hands a block, with its stamp, to exactly one thread.
    unsafe {
        Worker::run(machine, job, |worker| {
            for round in 0..job.rounds {
                let key = first_key.wrapping_add(round);
                let slot = below(job.slots, mix(key));
                let new = if job.in_share(key) {
                    worker.acquire(slot)
                } else {
                    null_mut()
                };
                worker.release(machine.swap(job.slot(slot), new as u64) as *mut u8, slot);
            }
        });
    }
}
