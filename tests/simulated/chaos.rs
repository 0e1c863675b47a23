//! A random mix of every call, heap and size, in which no call may make too many accesses.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ptr::null_mut;

use warpheap_device::Options;
use warpheap_device::internal::{MAX_HEAP_BYTES, Metadata, Page, global};
use warpheap_kernels::mix;
use warpheap_kernels::stamp::Stamp;
use warpheap_sim::{Shape, SimHeap, Thread};

use crate::oracle::{Dice, MIB, Shadow, verified_stats};
use crate::warps::seeds;

/// What one lane may do in one call, among any number of callers.
const MOST_ACCESSES: u64 = 100_000;
/// What a call may do on average, so that not every caller can do the worst.
const MOST_MEAN_ACCESSES: u64 = 2000;
/// What a call may add for each word of the page bitmap that its own blocks cover.
const ACCESSES_AN_OWN_WORD: u64 = 16;
/// Taking pages leaves their hints too high, and the first searches lower them. All of a heap's
/// calls together may add this much for each word of its bitmap.
const ACCESSES_A_STALE_HINT: u64 = 128;

/// Larger blocks are neither zeroed nor moved, which would map their memory.
const MOST_COPIED: usize = 128 << 10;
const DENSE_BYTES: usize = 64;
const ROUNDS: u32 = 8;

/// How some blocks of threads behave. A launch has four, as if from four streams.
struct Stream {
    least: usize,
    doublings: usize,
    lanes: u32,
    /// Whether a warp's lanes make the same calls.
    is_uniform: bool,
}

impl Stream {
    fn random(dice: &Dice, room: usize) -> Self {
        let some_lanes = (dice.below(1 << 32) & dice.below(1 << 32)) as u32 | 1;
        Self {
            least: dice.size((room.ilog2() as usize - 3).min([9, 14, 18, 30][dice.below(4)])),
            doublings: dice.below(2) * dice.below(8),
            lanes: [u32::MAX, some_lanes][dice.below(2)],
            is_uniform: dice.below(2) == 0,
        }
    }

    fn size(&self, random: u32) -> usize {
        let base = self.least << (random as usize % (self.doublings + 1));
        base + (mix(random) as usize % base) * self.doublings.min(1)
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Cost {
    calls: u64,
    accesses: u64,
    most: u64,
}

struct Chaos {
    heap: SimHeap,
    shadow: Shadow,
    dice: Dice,
    /// The bytes that the ballast leaves.
    room: usize,
    /// Threads swap blocks in and out of these.
    places: Vec<Cell<Option<Stamp>>>,
    refused: Cell<u64>,
    /// What is left for calls beyond [`MOST_ACCESSES`].
    allowance: Cell<u64>,
    costs: RefCell<BTreeMap<&'static str, Cost>>,
}

impl Chaos {
    fn new(heap_bytes: u64, options: Options, seed: u64) -> Self {
        let (heap, dice) = (SimHeap::with_options(heap_bytes, options), Dice::new(seed));
        Self {
            shadow: Shadow::of(&heap),
            room: heap.addresses().len(),
            places: vec![Cell::new(None); 64 << dice.below(7)],
            refused: Cell::new(0),
            allowance: Cell::new(ACCESSES_A_STALE_HINT * u64::from(heap.geometry().bitmap_words())),
            costs: RefCell::default(),
            heap,
            dice,
        }
    }

    /// Fills the heap with blocks of `size` that nobody touches, and frees `gaps` of them at random.
    fn add_ballast(&mut self, size: usize, gaps: usize) {
        let ballast = RefCell::new(Vec::new());
        self.heap.launch(1, 0, |thread| {
            let call = || self.shadow.allocate(thread, size);
            while let Some(block) = self.metered(thread, "allocate", size, call) {
                ballast.borrow_mut().push(block);
            }
        });
        self.refused.update(|refused| refused + 1);
        let freed: Vec<_> = (0..gaps).filter_map(|_| self.dice.take(&ballast)).collect();
        self.shadow.free_each(&self.heap, 0, &freed);
        self.room = size * gaps;
        // That much is free, but seldom in a row, so each of these lanes has to search.
        self.heap.launch(256, 0, |thread| {
            self.free(thread, self.allocate(thread, self.room - size / 2, 1));
        });
    }

    /// Makes a call whose blocks have `bytes` in all.
    fn metered<T>(
        &self,
        thread: Thread,
        name: &'static str,
        bytes: usize,
        call: impl FnOnce() -> T,
    ) -> T {
        thread.take_work();
        let (result, work) = (call(), thread.take_work());
        let words = bytes as u64 / self.heap.geometry().page_bytes() / 64;
        let accesses = work.accesses.saturating_sub(ACCESSES_AN_OWN_WORD * words);
        let excess = accesses.saturating_sub(MOST_ACCESSES);
        let allowance = self.allowance.get().checked_sub(excess);
        self.allowance
            .set(allowance.unwrap_or_else(|| panic!("{name} of {bytes} B: {work:?}")));
        let mut costs = self.costs.borrow_mut();
        let cost = costs.entry(name).or_default();
        cost.calls += 1;
        cost.accesses += accesses - excess;
        cost.most = cost.most.max(accesses);
        result
    }

    /// Stamps all that may be used of a new block.
    fn adopt(&self, thread: Thread, block: *mut u8, size: usize, align: usize) -> Option<Stamp> {
        if block.is_null() {
            self.refused.update(|refused| refused + 1);
            return None;
        }
        // SAFETY: the block is this thread's.
        let usable = || unsafe { thread.heap().usable_size(block) };
        let stamp = Stamp {
            block,
            size: self.metered(thread, "usable_size", 0, usable),
            tag: self.dice.below(1 << 32) as u32,
            dense_bytes: DENSE_BYTES,
        };
        assert!(stamp.size >= size, "{stamp:?} for {size} B");
        self.shadow.insert(block, stamp.size, align);
        // SAFETY: the shadow has shown the block to be in the heap and this thread's alone.
        unsafe { stamp.write() };
        Some(stamp)
    }

    fn disown(&self, stamp: Stamp) {
        // SAFETY: the block is live.
        assert!(unsafe { stamp.is_whole() }, "{stamp:?} was overwritten");
        self.shadow.remove(stamp.block);
    }

    fn allocate(&self, thread: Thread, size: usize, align: usize) -> Option<Stamp> {
        let call = || thread.heap().allocate(size, align);
        let block = self.metered(thread, "allocate", size, call);
        self.adopt(thread, block, size, align)
    }

    fn allocate_zeroed(&self, thread: Thread, size: usize) -> Option<Stamp> {
        let call = || thread.heap().allocate_zeroed(size, 16);
        let block = self.metered(thread, "allocate", size, call);
        if !block.is_null() {
            // SAFETY: the block is this thread's, and has that size.
            let bytes = unsafe { std::slice::from_raw_parts(block, size) };
            assert!(bytes == vec![0; size], "{block:?} is not zero");
        }
        self.adopt(thread, block, size, 16)
    }

    fn reallocate(&self, thread: Thread, old: Stamp, size: usize, align: usize) -> Option<Stamp> {
        // SAFETY: the block is this thread's.
        let contents =
            unsafe { std::slice::from_raw_parts(old.block, old.size.min(size)) }.to_vec();
        self.disown(old);
        // SAFETY: the same.
        let call = || unsafe { thread.heap().reallocate(old.block, size, align) };
        let block = self.metered(thread, "reallocate", old.size + size, call);
        if block.is_null() {
            self.refused.update(|refused| refused + 1);
            self.shadow.insert(old.block, old.size, 1);
            return Some(old);
        }
        // SAFETY: the new block is this thread's, and is no shorter.
        let kept = unsafe { std::slice::from_raw_parts(block, contents.len()) };
        assert!(kept == contents, "{old:?} lost its contents");
        self.adopt(thread, block, size, align)
    }

    fn free(&self, thread: Thread, stamp: Option<Stamp>) {
        stamp.into_iter().for_each(|stamp| self.disown(stamp));
        let (block, bytes) = stamp.map_or((null_mut(), 0), |it| (it.block, it.size));
        // SAFETY: the block is null, or live and this thread's.
        self.metered(thread, "free", bytes, || unsafe {
            thread.heap().free(block);
        });
    }

    fn any_call(&self, thread: Thread, stream: &Stream, choice: u32) {
        let (size, align) = (stream.size(mix(choice)), 16 << ((choice >> 8) % 14));
        let place = &self.places[self.dice.below(self.places.len())];
        let made = match choice % 8 {
            0 => self.allocate_zeroed(thread, size.min(MOST_COPIED / 8)),
            1 => self.allocate(thread, size, align),
            2 | 3 => place.take().and_then(|old| {
                let near = old.size * (1 + (choice >> 16) as usize % 8) / 4;
                let size = [size, near][choice as usize % 2];
                let is_cheap = old.size.min(size) <= MOST_COPIED;
                let align = if choice >> 29 == 0 { align } else { 16 };
                self.reallocate(thread, old, if is_cheap { size } else { 100 }, align)
            }),
            4 => None,
            _ => self.allocate(thread, size, 1),
        };
        self.free(thread, place.replace(made));
    }

    fn launch(&self, seed: u64) {
        let streams = [(); 4].map(|()| Stream::random(&self.dice, self.room));
        let width = [64, 1 + self.dice.below(100)][self.dice.below(2)];
        let shape = Shape::new([4 + self.dice.below(5) as u32, 1, 1], [width as u32, 1, 1]);
        self.heap.launch(shape, seed, |thread| {
            let (block, within) = (thread.index() / width, thread.index() % width);
            let stream = &streams[block % streams.len()];
            let actor = thread.index() - if stream.is_uniform { within % 32 } else { 0 };
            for round in 0..ROUNDS * (stream.lanes >> (within % 32) & 1) {
                let key = mix(seed as u32) ^ (actor as u32 * ROUNDS + round);
                self.any_call(thread, stream, mix(key));
            }
        });
    }

    fn assert_sound(&self) {
        let stats = verified_stats(&self.heap);
        assert_eq!(
            (stats.live_blocks, stats.failed_requests),
            (self.shadow.blocks().len() as u64, self.refused.get())
        );
        if self.heap.descriptor().is_counted() {
            let demand = self.heap.words()[global::DEMAND.0 as usize].get();
            let in_classes = stats.classes.iter().map(|class| match class.block_bytes {
                Some(bytes) => bytes * class.live_blocks,
                None => class.live_bytes,
            });
            // A refused request stays in the count.
            assert!(demand == in_classes.sum::<u64>() || self.refused.get() != 0);
        }
        assert_eq!(self.heap.take_mailbox().misuse.sent, 0);
    }

    /// Checks and frees every block but the ballast.
    fn empty(&self, seed: u64) {
        self.heap.launch(self.places.len() as u32, seed, |thread| {
            self.free(thread, self.places[thread.index()].take());
        });
    }

    fn assert_cheap_on_average(&self) {
        for (name, cost) in self.costs.borrow().iter() {
            let mean = cost.accesses / cost.calls;
            println!(
                "  {name}: {mean} accesses on average, and at most {}",
                cost.most
            );
            assert!(mean <= MOST_MEAN_ACCESSES, "{name}: {cost:?}");
        }
    }

    /// Whether live blocks lie in slabs, in mixed pages, and in runs of their own, above `offset`.
    fn kinds_above(&self, offset: usize) -> [bool; 3] {
        let (geometry, mut kinds) = (self.heap.geometry(), [false; 3]);
        let metadata = Metadata::new(geometry, self.heap.words()).unwrap();
        let page_bytes = geometry.page_bytes() as usize;
        for stamp in self.places.iter().filter_map(Cell::get) {
            let start = stamp.block.addr() - self.heap.addresses().start;
            let (page, grain) = (Page((start / page_bytes) as u32), start % page_bytes / 16);
            let cells = geometry.cells(page, grain as u32);
            let is_mixed = self.heap.words()[cells.0 as usize].get() != 0;
            let is_large = stamp.size > geometry.class_limit() as usize;
            for (kind, is) in
                kinds
                    .iter_mut()
                    .zip([metadata.slab(page).is_some(), is_mixed, is_large])
            {
                *kind |= is && start >= offset;
            }
        }
        kinds
    }
}

#[test]
fn no_call_makes_too_many_accesses() {
    for seed in seeds(64) {
        let dice = Dice::new(!seed);
        let heap_bytes = (64 << 10 << (seed % 16)) * (100 + dice.below(100) as u64) / 100;
        let options = match dice.below(8) {
            0 => Options::CHECKED,
            1 => Options::COUNTED,
            2 if dice.below(2) == 0 => Options::CHECKED | Options::COUNTED,
            _ => Options::empty(),
        };
        let mut chaos = Chaos::new(heap_bytes, options, seed);
        if dice.below(2) == 0 {
            chaos.add_ballast(
                (chaos.room >> (3 + dice.below(6))).max(4096),
                1 + dice.below(4),
            );
        }
        println!("seed {seed}: {} of {heap_bytes} B, {options:?}", chaos.room);
        for phase in 0..3 {
            chaos.launch(4 * seed + phase);
            chaos.assert_sound();
        }
        chaos.empty(seed);
        chaos.assert_sound();
        chaos.assert_cheap_on_average();
    }
}

#[test]
fn every_kind_of_block_lies_at_the_top_of_the_largest_heap() {
    let mut chaos = Chaos::new(MAX_HEAP_BYTES, Options::empty(), 0);
    // A fuller heap would make no slabs.
    let (top, mut kinds) = (chaos.room / 16 * 15, [false; 3]);
    chaos.heap.launch(1, 0, |thread| {
        chaos.shadow.allocate(thread, top).expect("a new heap");
    });
    for seed in 0..24 {
        if seed == 12 {
            chaos.add_ballast(16 * MIB as usize, 4);
        }
        chaos.launch(seed);
        let found = chaos.kinds_above(top);
        kinds = [0, 1, 2].map(|kind| kinds[kind] | found[kind]);
    }
    chaos.assert_cheap_on_average();
    assert_eq!(kinds, [true; 3], "slabs, mixed pages and large blocks");
    chaos.assert_sound();
}
