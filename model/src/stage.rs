//! The heap before a race and after it, on the simulator.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;

use warpheap_device::Options;
use warpheap_device::internal::{Descriptor, Geometry, Metadata, Slab, Word, global};
use warpheap_sim::{Schedule, SimHeap};

use crate::blocks::{Block, UNIT};
use crate::host::{Manner, Piece};
use crate::lane::Lane;
use crate::race::{Bounds, Race};

/// The bytes in a page, which has two words of cells.
///
/// A slab of one page holds eight slots of 128 bytes, four of 256 or two of 512. One of three pages
/// holds four of 768.
pub const PAGE: usize = 1024;

/// Far more requests than it takes to open a cursor.
const MOST_TRIES: u32 = 100;

/// All that tells one moment of a heap from another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct State {
    pub live: BTreeSet<Block>,
    pub words: Vec<u64>,
    /// The pages' bytes, which only a checked heap writes.
    pub bytes: Vec<u8>,
}

/// The bytes of a stage's pages.
#[derive(Clone, Copy)]
pub(crate) struct Bytes {
    start: usize,
    length: usize,
}

impl Bytes {
    pub fn copy(self) -> Vec<u8> {
        // SAFETY: a stage outlives its races, and all their threads take turns.
        unsafe { std::slice::from_raw_parts(self.start as *const u8, self.length) }.to_vec()
    }

    pub fn restore(self, copy: &[u8]) {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.start as *mut u8, self.length) }
            .copy_from_slice(copy);
    }
}

/// A tiny heap that one thread uses.
pub struct Stage {
    heap: SimHeap,
    live: BTreeSet<Block>,
    /// In a heap that grows during its races, and only then.
    pub(crate) piece: Option<Piece>,
}

impl Stage {
    pub fn new(pages: u32) -> Self {
        Self::within(0..pages, 1)
    }

    /// A heap whose earlier pages are a gap, with that many cursors for each class.
    pub fn within(pages: Range<u32>, shards: u32) -> Self {
        Self::with_options(pages, shards, Options::empty())
    }

    /// A heap in checked mode.
    pub fn checked(pages: u32) -> Self {
        Self::with_options(0..pages, 1, Options::CHECKED)
    }

    /// A heap whose last `pages` are a gap with dirty metadata, which the host fills in a race.
    pub fn growing(pages: Range<u32>, manner: Manner) -> Self {
        let mut stage = Self::with_gap(pages.end, pages.clone(), 1, Options::empty());
        let piece = stage.piece.insert(Piece {
            pages,
            is_mapped: false,
            manner,
        });
        let set = |word: Word, value| stage.heap.words()[word.0 as usize].set(value);
        set(global::TAIL, piece.pages.len() as u64);
        set(piece.dirty_word(stage.heap.geometry()), u64::MAX);
        stage
    }

    /// The same, once those pages are mapped.
    pub fn grown(pages: Range<u32>, manner: Manner) -> Self {
        let mut stage = Self::new(pages.end);
        stage.piece = Some(Piece {
            pages,
            is_mapped: true,
            manner,
        });
        stage
    }

    /// A request that fills a page of a checked heap.
    pub const CHECKED_PAGE: usize = PAGE - 48;

    fn with_options(pages: Range<u32>, shards: u32, options: Options) -> Self {
        Self::with_gap(pages.end, 0..pages.start, shards, options)
    }

    fn with_gap(pages: u32, gap: Range<u32>, shards: u32, options: Options) -> Self {
        let geometry = Geometry::custom(PAGE.ilog2(), pages, 2, shards);
        Self {
            heap: SimHeap::with_layout(geometry, &[gap], options).expect("a few pages"),
            live: BTreeSet::new(),
            piece: None,
        }
    }

    fn inspect<T>(&self, look: impl FnOnce(Metadata<'_>) -> T) -> T {
        let image = self.heap.metadata();
        look(Metadata::new(self.heap.geometry(), &image).expect("a whole copy"))
    }

    /// The blocks that one thread gets, until it has the `most` or is refused.
    fn allocate_up_to(&mut self, most: usize, size: usize) -> Vec<Block> {
        let blocks = RefCell::new(Vec::new());
        self.heap.launch(1, Schedule::calm(0), |thread| {
            let next = || Block::new(thread.heap().allocate(size, 1), size);
            blocks.replace(std::iter::from_fn(next).take(most).collect());
        });
        self.live.extend(blocks.borrow().iter());
        blocks.take()
    }

    #[track_caller]
    pub fn allocate<const N: usize>(&mut self, size: usize) -> [Block; N] {
        let blocks = self.allocate_up_to(N, size);
        blocks.try_into().expect("the stage has room")
    }

    /// Blocks side by side in mixed pages.
    #[track_caller]
    pub fn mixed<const N: usize>(&mut self, size: usize) -> [Block; N] {
        let blocks: [Block; N] = self.allocate(size);
        for (nth, &block) in blocks.iter().enumerate() {
            assert_eq!(self.slab_of(block), None);
            assert_eq!(block.address, blocks[0].address + nth * size);
        }
        blocks
    }

    /// Opens a cursor, and returns the first slots of its first slab.
    #[track_caller]
    pub fn slab<const N: usize>(&mut self, size: usize) -> [Block; N] {
        self.draw_to_the_opening(size);
        let blocks: [Block; N] = self.allocate(size);
        let heads = blocks.map(|block| self.slab_of(block).map(|slab| slab.head));
        assert_eq!(heads, [heads[0]; N], "the slab is too short");
        blocks
    }

    fn slab_of(&self, block: Block) -> Option<Slab> {
        let page = self.page_of(block);
        let has_page = |slab: &Slab| (slab.head.0..slab.head.0 + slab.pages).contains(&page);
        self.inspect(|metadata| metadata.slabs().find(has_page))
    }

    fn page_of(&self, block: Block) -> u32 {
        ((block.address - self.heap.addresses().start) / PAGE) as u32
    }

    /// Gives back the last pages of a large block.
    pub fn shrink(&mut self, old: Block, size: usize) -> Block {
        let (pointer, new) = (old.address as *mut u8, Block { size, ..old });
        assert!(self.live.remove(&old) && self.live.insert(new));
        self.heap.launch(1, Schedule::calm(0), |thread| {
            // SAFETY: the block is live.
            let shrunk = unsafe { thread.heap().reallocate(pointer, size, 1) };
            assert_eq!(shrunk, pointer);
        });
        new
    }

    pub fn free(&mut self, block: Block) {
        self.free_all(&[block]);
    }

    pub fn free_all(&mut self, blocks: &[Block]) {
        for block in blocks {
            assert!(self.live.remove(block), "{block:?} is not live");
        }
        self.heap.launch(1, Schedule::calm(0), |thread| {
            for block in blocks {
                // SAFETY: the block is live.
                unsafe { thread.heap().free(block.address as *mut u8) }
            }
        });
    }

    /// Has a request refused. That dissolves and drains all that can be, and lowers the hints that
    /// promised it room.
    #[track_caller]
    pub fn refuse(&mut self, size: usize) {
        assert_eq!(self.allocate_up_to(1, size), []);
    }

    /// Slots that wait in cursors.
    fn tickets(&self) -> u32 {
        self.inspect(|metadata| metadata.slabs().map(Slab::reserved).sum())
    }

    /// Opens a cursor, and draws from it until just `left` tickets remain.
    pub fn draw_down(&mut self, size: usize, left: u32) {
        self.slab::<1>(size);
        assert!(self.tickets() >= left, "the batch is too short");
        while self.tickets() > left {
            self.allocate::<1>(size);
        }
    }

    /// Brings a cold cursor to the ticket that opens it.
    pub fn draw_to_the_opening(&mut self, size: usize) {
        for _ in 0..MOST_TRIES {
            let before = self.state();
            let [block] = self.allocate(size);
            if self.slab_of(block).is_some() {
                return self.restore(&before);
            }
            self.free(block);
        }
        panic!("the cursor did not open");
    }

    /// Has a full heap refuse more requests than it takes to open a cursor.
    pub fn close_the_cursor(&mut self, size: usize) {
        (0..MOST_TRIES).for_each(|_| self.refuse(size));
    }

    /// Brings the cursor to the ticket whose holder refills it while others may still draw.
    ///
    /// A cursor gets such a margin only after requests have met a refill, so this races some.
    pub fn draw_to_an_early_refill(&mut self, size: usize) {
        self.draw_down(size, 0);
        let allocate = move |lane: &Lane<'_>| _ = lane.allocate(size);
        let race = self.race().thread(allocate).thread(allocate);
        for outcome in race.run(Bounds::GLANCE) {
            self.restore(&outcome.state);
            while self.tickets() > 1 {
                let (before, tickets) = (self.state(), self.tickets());
                self.allocate::<1>(size);
                if self.tickets() >= tickets {
                    return self.restore(&before);
                }
            }
        }
        panic!("no cursor refilled early");
    }

    pub fn race(&mut self) -> Race<'_> {
        Race::new(self)
    }

    pub(crate) fn clear_latches(&mut self) {
        self.heap.take_mailbox();
    }

    pub(crate) fn bytes(&self) -> Bytes {
        let Range { start, end } = self.heap.addresses();
        let is_written = self.descriptor().is_checked();
        let length = if is_written { end - start } else { 0 };
        Bytes { start, length }
    }

    pub(crate) fn state(&self) -> State {
        State {
            live: self.live.clone(),
            words: self.heap.metadata(),
            bytes: self.bytes().copy(),
        }
    }

    pub(crate) fn descriptor(&self) -> Descriptor {
        self.heap.descriptor()
    }

    pub(crate) fn restore(&mut self, state: &State) {
        for (word, &value) in self.heap.words().iter().zip(&state.words) {
            word.set(value);
        }
        self.bytes().restore(&state.bytes);
        self.live = state.live.clone();
    }

    /// Checks every invariant, that all the room left can be had, and that freeing all blocks gives
    /// back the whole heap.
    pub(crate) fn check_and_empty(&mut self, misuses: u64) {
        let first_page = self.heap.addresses().start as u64;
        let starts: Vec<_> = self.inspect(|metadata| {
            assert_eq!(metadata.verify(), Ok(()));
            assert_eq!(metadata.misuses(), misuses, "pointers taken for bad ones");
            let live = metadata.blocks().filter(|block| !block.is_quarantined);
            live.map(|block| first_page + block.bytes().start).collect()
        });
        let owned = self.live.iter().map(|block| block.address as u64);
        assert_eq!(starts, owned.collect::<Vec<_>>(), "the live blocks");
        // All that the heap holds when it is empty, in one run.
        let mut capacity = self.inspect(|it| (it.geometry().pages() - it.gaps()) as usize * PAGE);
        if self.descriptor().is_checked() {
            capacity -= PAGE - Self::CHECKED_PAGE;
        } else {
            self.allocate_up_to(usize::MAX, UNIT);
            let served: usize = self.live.iter().map(|block| block.size).sum();
            assert_eq!(served, capacity, "a quiet heap refused with room left");
        }
        self.free_all(&Vec::from_iter(self.live.clone()));
        let everything = self.allocate_up_to(1, capacity);
        assert_eq!(everything.len(), 1, "the heap has lost pages");
    }
}
