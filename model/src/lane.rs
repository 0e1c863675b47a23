//! A GPU thread as a loom thread: the [`Platform`] that the device code runs on.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::Ordering::{self, AcqRel, Relaxed, Release};

use loom::thread::yield_now;
use warpheap_device::internal::{
    Descriptor, Heap, LaneMask, Platform, ThreadId, Update, Word, trim,
};

use crate::blocks::Block;
use crate::host::Host;
use crate::memory::Polls;
use crate::race::Execution;
use crate::reports::Kind;
use crate::stage::PAGE;
use crate::warp::{Operation, Warp};

/// A yield makes loom run another thread, which would hide the executions in which none runs
/// while a request makes its last looks and is refused.
const IGNORED_PAUSES: u32 = 2;

/// One thread of a race.
pub struct Lane<'a> {
    execution: &'a Execution,
    warp: usize,
    lanes: LaneMask,
    lane: u32,
    /// The words that an acquiring fence would acquire through.
    read: RefCell<Vec<Word>>,
    polls: RefCell<Polls>,
    calls: Cell<usize>,
    pauses: Cell<u32>,
}

impl<'a> Lane<'a> {
    pub(crate) fn new(execution: &'a Execution, warp: usize, lanes: LaneMask, lane: u32) -> Self {
        Self {
            execution,
            warp,
            lanes,
            lane,
            read: RefCell::default(),
            polls: RefCell::default(),
            calls: Cell::new(0),
            pauses: Cell::new(0),
        }
    }

    /// 0, or 1 for the second lane of a warp.
    pub fn index(&self) -> usize {
        self.lane as usize
    }

    /// Allocates a block and writes to all of it.
    pub fn allocate(&self, size: usize) -> Option<Block> {
        self.receive(Heap::new(self).allocate(size, 1), size)
    }

    /// Resizes a block, which stays the caller's if that is refused.
    pub fn reallocate(&self, old: Block, size: usize) -> Option<Block> {
        self.execution.blocks.give_up(old);
        // SAFETY: `give_up` has checked that the block is live.
        let new = unsafe { Heap::new(self).reallocate(old.address as *mut u8, size, 1) };
        if new.is_null() {
            self.execution.blocks.receive(old);
        }
        self.receive(new, size)
    }

    fn receive(&self, pointer: *mut u8, size: usize) -> Option<Block> {
        let block = Block::new(pointer, size);
        match block {
            Some(block) => {
                self.execution.assert_mapped(block);
                self.execution.blocks.receive(block);
            }
            None => self.assert_reported(Kind::Refusal),
        }
        let call = (
            self.warp,
            self.lane,
            self.calls.replace(self.calls.get() + 1),
        );
        self.execution.results.borrow_mut().insert(call, block);
        block
    }

    /// Writes to all of a block and frees it.
    pub fn free(&self, block: Block) {
        self.execution.blocks.give_up(block);
        // SAFETY: `give_up` has checked that the block is live.
        unsafe { Heap::new(self).free(block.address as *mut u8) };
    }

    /// Allocates a block that must not be refused, and frees it.
    pub fn borrow(&self, size: usize) {
        self.free(self.allocate(size).expect("a refusal with room to spare"));
    }

    /// Has the host unmap its piece, if all its pages are free.
    pub fn give_back(&self, piece: Range<u32>) {
        trim::give_back(self, std::iter::once(piece));
    }

    fn host(&self) -> &'a Host {
        self.execution.host.as_ref().expect("the heap grows")
    }

    /// Frees a pointer into the middle of a block.
    pub fn free_inside(&self, block: Block) {
        self.execution.misuses.update(|misuses| misuses + 1);
        // SAFETY: no block starts there.
        unsafe { Heap::new(self).free((block.address + 1) as *mut u8) };
        self.assert_reported(Kind::Misuse);
    }

    fn assert_reported(&self, kind: Kind) {
        if self.execution.descriptor.mailbox != 0 {
            self.execution.reports.assert_sent(kind);
        }
    }

    fn own_warp(&self) -> &'a Warp {
        &self.execution.warps[self.warp]
    }

    fn note_read(&self, word: Word) {
        let mut read = self.read.borrow_mut();
        if !read.contains(&word) {
            read.push(word);
        }
    }

    fn has_partner(&self, lanes: LaneMask) -> bool {
        let is_sound = lanes.0 >> self.lane & 1 == 1 && lanes.0 & !self.lanes.0 == 0;
        assert!(is_sound, "lane {} passed {lanes:?}", self.lane);
        lanes.0 == 0b11
    }

    /// Each lane's value, if it is in `lanes`.
    fn gather(&self, lanes: LaneMask, operation: Operation, value: u32) -> [Option<u32>; 2] {
        let mut values = [None; 2];
        values[self.index()] = Some(value);
        if self.has_partner(lanes) {
            values[1 - self.index()] = Some(self.own_warp().exchange(self.lane, operation, value));
        }
        values
    }
}

fn lanes_with(wanted: u32, [low, high]: [Option<u32>; 2]) -> LaneMask {
    LaneMask(u32::from(low == Some(wanted)) | u32::from(high == Some(wanted)) << 1)
}

impl Platform for &Lane<'_> {
    fn descriptor(self) -> Descriptor {
        self.execution.descriptor
    }

    fn lane(self) -> u32 {
        self.lane
    }

    /// The lanes of a warp make every call together.
    fn active_lanes(self) -> LaneMask {
        self.lanes
    }

    fn ballot(self, lanes: LaneMask, vote: bool) -> LaneMask {
        lanes_with(1, self.gather(lanes, Operation::Ballot, vote.into()))
    }

    fn matching(self, lanes: LaneMask, key: u32) -> LaneMask {
        lanes_with(key, self.gather(lanes, Operation::Match, key))
    }

    fn shuffle(self, lanes: LaneMask, value: u32, from: u32) -> u32 {
        let values = self.gather(lanes, Operation::Shuffle, value);
        let value = values.get(from as usize).copied().flatten();
        value.expect("a shuffle from outside the mask")
    }

    fn sync(self, lanes: LaneMask) {
        if self.has_partner(lanes) {
            self.own_warp().sync(self.lane);
        }
    }

    fn load(self, word: Word, order: Ordering) -> u64 {
        self.note_read(word);
        let memory = &self.execution.memory;
        memory.load(word, order, &mut self.polls.borrow_mut())
    }

    fn store(self, word: Word, value: u64, order: Ordering) {
        self.execution.memory.store(word, value, order);
    }

    fn fetch(self, word: Word, update: Update, order: Ordering) -> u64 {
        self.note_read(word);
        (self.execution.memory).update(word, order, |old| update.apply(old))
    }

    fn post(self, word: Word, update: Update) {
        (self.execution.memory).update(word, Relaxed, |old| update.apply(old));
    }

    /// As in PTX, one that fails writes back what it read.
    fn compare_swap(self, word: Word, expected: u64, new: u64, order: Ordering) -> u64 {
        self.note_read(word);
        (self.execution.memory).update(word, order, |old| if old == expected { new } else { old })
    }

    /// A checked free poisons its block next, so this stands for those writes too.
    unsafe fn compare_swap_in_block(self, word: *mut u64, expected: u64, new: u64) -> u64 {
        let address = word as usize / PAGE * PAGE;
        self.execution.blocks.write(Block { address, size: 1 });
        // SAFETY: the word lies in the stage's pages, and threads take turns.
        unsafe { word.replace(if *word == expected { new } else { *word }) }
    }

    fn fence(self, order: Ordering) {
        if order == AcqRel {
            for word in self.read.take() {
                self.execution.memory.acquire(word);
            }
        }
        loom::sync::atomic::fence(Release);
    }

    fn fence_for_host(self) {
        self.execution.reports.fence();
        self.fence(Release);
    }

    unsafe fn load_from_host(self, address: u64) -> u64 {
        self.host().load(address)
    }

    unsafe fn store_for_host(self, address: u64, value: u64) {
        self.host().store(address, value);
    }

    /// One word stands for them all.
    fn clear(self, first: Word) {
        self.store(first, 0, Relaxed);
    }

    /// Sleeps until a word changes, or no other warp has work.
    fn pause(self) {
        if self.pauses.replace(self.pauses.get() + 1) < IGNORED_PAUSES {
            return;
        }
        let (execution, pausing) = (self.execution, &self.own_warp().pausing_lanes);
        let changes = execution.memory.changes();
        pausing.update(|lanes| lanes + 1);
        yield_now();
        while execution.memory.changes() == changes && execution.warps.iter().any(Warp::is_busy) {
            yield_now();
        }
        pausing.update(|lanes| lanes - 1);
    }

    /// The last warp has the stage's shard.
    fn warp_hint(self) -> u32 {
        (self.execution.warps.len() - 1 - self.warp) as u32
    }

    fn thread_id(self) -> ThreadId {
        ThreadId {
            block: [self.warp as u32, 0, 0],
            thread: [self.lane, 0, 0],
        }
    }
}
