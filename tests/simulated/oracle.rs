//! What the tests know of a heap without asking the allocator.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;

use warpheap_device::internal::{Metadata, Slab};
use warpheap_host::{Stats, internal as host};
use warpheap_sim::{Schedule, SimHeap, Thread};

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// Checks every invariant of a quiet heap, and returns its statistics.
#[track_caller]
pub fn verified_stats(heap: &SimHeap) -> Stats {
    // A copy would not fit in memory, for the largest heaps.
    // SAFETY: a cell has its value's layout, and no lane runs before this returns.
    let words = unsafe { &*(std::ptr::from_ref(heap.words()) as *const [u64]) };
    host::verify(heap.geometry(), words).unwrap();
    host::stats(heap.geometry(), words)
}

/// The requests of this kind that the heap has promised to find room for: those that fit between
/// its blocks, less the rounding that docs/guarantees.md allows. Cursors and hints play no part.
pub fn room(heap: &SimHeap, size: usize, align: usize) -> u64 {
    let geometry = heap.geometry();
    let metadata = Metadata::new(geometry, heap.words()).unwrap();
    let (page, limit) = (geometry.page_bytes(), u64::from(geometry.class_limit()));
    let (size, align) = (size.max(1) as u64, align as u64);
    let rounded = size.next_multiple_of(align);
    let has_class = rounded <= limit && align <= page;
    let bytes = if has_class {
        geometry.classify(rounded as u32).1.into()
    } else {
        size
    };
    let slack = (1 << size.trailing_zeros().min(12))
        .max(align)
        .saturating_sub(16);
    // A hint keeps ten bits of a length.
    let blurred = |length: u64| length + length / 1024 * 2;
    let fitting = |free: Range<u64>| {
        let pages = (free.end / page).saturating_sub(free.start.div_ceil(page));
        let in_pages = pages / blurred(bytes.div_ceil(page) + (align - 1) / page);
        let in_holes = (free.end - free.start) / 16 / blurred((bytes + slack) / 16);
        if has_class && bytes <= page {
            in_holes.max(in_pages)
        } else {
            in_pages
        }
    };
    // A slab with every slot live keeps its tail.
    let full_slabs = metadata.slabs().filter(|slab| slab.live == slab.slots);
    let tail = |slab: Slab| {
        let start = u64::from(slab.head.0) * page;
        start + u64::from(slab.slots * slab.stride)..start + u64::from(slab.pages) * page
    };
    let mut taken: Vec<_> = metadata
        .blocks()
        .map(|it| it.bytes())
        .chain(full_slabs.map(tail))
        .collect();
    taken.sort_by_key(|bytes| (bytes.start, bytes.end));
    let (mut room, mut end) = (0, 0);
    for bytes in taken {
        room += fitting(end.min(bytes.start)..bytes.start);
        end = bytes.end;
    }
    room + fitting(end..geometry.span())
}

/// The live blocks. Lanes share it, and it fails the launch as soon as a byte has two owners.
pub struct Shadow {
    addresses: Range<usize>,
    /// From each block's start to its end.
    blocks: RefCell<BTreeMap<usize, usize>>,
}

impl Shadow {
    pub fn of(heap: &SimHeap) -> Self {
        Self {
            addresses: heap.addresses(),
            blocks: RefCell::default(),
        }
    }

    pub fn insert(&self, block: *mut u8, size: usize, align: usize) {
        let (start, end) = (block as usize, block as usize + size.max(1));
        assert!(
            start % align.max(16) == 0,
            "{block:?} is not aligned to {align}"
        );
        assert!(
            self.addresses.start <= start && end <= self.addresses.end,
            "{block:?} is outside the heap"
        );
        let mut blocks = self.blocks.borrow_mut();
        let last_before = blocks.range(..end).next_back();
        assert!(
            last_before.is_none_or(|(_, &other_end)| other_end <= start),
            "{block:?} has two owners"
        );
        blocks.insert(start, end);
    }

    pub fn remove(&self, block: *mut u8) {
        self.blocks
            .borrow_mut()
            .remove(&(block as usize))
            .expect("the block is live");
    }

    pub fn allocate(&self, thread: Thread, size: usize) -> Option<*mut u8> {
        let block = Some(thread.heap().allocate(size, 1)).filter(|block| !block.is_null())?;
        self.insert(block, size, 1);
        Some(block)
    }

    pub fn free(&self, thread: Thread, block: *mut u8) {
        self.remove(block);
        // SAFETY: the block was live, and only one caller can remove it.
        unsafe { thread.heap().free(block) };
    }

    pub fn blocks(&self) -> Vec<*mut u8> {
        self.blocks
            .borrow()
            .keys()
            .map(|&start| start as *mut u8)
            .collect()
    }

    /// Has `threads` threads allocate until each is refused, and returns the blocks that they got.
    pub fn fill(
        &self,
        heap: &SimHeap,
        threads: u32,
        seed: u64,
        size: impl Fn() -> usize,
    ) -> Vec<*mut u8> {
        let blocks = RefCell::new(Vec::new());
        heap.launch(threads, seed, |thread| {
            while let Some(block) = self.allocate(thread, size()) {
                blocks.borrow_mut().push(block);
            }
        });
        blocks.into_inner()
    }

    pub fn free_each(&self, heap: &SimHeap, schedule: impl Into<Schedule>, blocks: &[*mut u8]) {
        heap.launch(blocks.len() as u32, schedule, |thread| {
            if let Some(&block) = blocks.get(thread.index()) {
                self.free(thread, block);
            }
        });
    }
}

/// Random numbers that lanes share.
pub struct Dice(RefCell<fastrand::Rng>);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(RefCell::new(fastrand::Rng::with_seed(seed)))
    }

    pub fn below(&self, limit: usize) -> usize {
        self.0.borrow_mut().usize(..limit)
    }

    /// From 1 byte to two to the power `most_log2`, with each doubling about as likely.
    pub fn size(&self, most_log2: usize) -> usize {
        1 + self.below(16 << self.below(most_log2 - 3))
    }

    pub fn take<T>(&self, pool: &RefCell<Vec<T>>) -> Option<T> {
        let mut pool = pool.borrow_mut();
        let length = pool.len();
        (length != 0).then(|| pool.swap_remove(self.below(length)))
    }
}
