//! How much of a heap is served once some blocks have outlived their neighbours. The workloads are
//! the yardstick's, on smaller heaps.

use std::cell::{Cell, RefCell};

use warpheap_kernels::mix;
use warpheap_sim::{Schedule, SimHeap};

use crate::oracle::{MIB, Shadow, verified_stats};

/// One size, or a power-of-two range at random and then a size inside it.
#[derive(Clone, Copy)]
struct Sizes(u32, u32);

impl Sizes {
    fn octaves(self) -> u32 {
        self.1.ilog2() - self.0.ilog2()
    }

    fn pick(self, key: u32) -> usize {
        let random = mix(key.wrapping_add(1));
        let base = self.0 << ((random & 0xff) % self.octaves().max(1));
        (if self.0 == self.1 {
            base
        } else {
            base + (random >> 8) % base
        } & !3) as usize
    }

    fn mean(self) -> f64 {
        match self.octaves() {
            0 => self.0.into(),
            octaves => 1.5 * f64::from(self.1 - self.0) / f64::from(octaves),
        }
    }
}

/// A heap, and places that each hold a block and its size, or nothing.
struct Life {
    heap: SimHeap,
    bytes: u64,
    shadow: Shadow,
    places: RefCell<Vec<Option<(*mut u8, usize)>>>,
    launches: Cell<u32>,
}

impl Life {
    fn new(mebibytes: u64) -> Self {
        let heap = SimHeap::new(mebibytes * MIB);
        Self {
            shadow: Shadow::of(&heap),
            heap,
            bytes: mebibytes * MIB,
            places: RefCell::default(),
            launches: Cell::new(0),
        }
    }

    /// Runs a thread for each place from `first` on, with a random number.
    fn launch(&self, first: usize, body: impl Fn(warpheap_sim::Thread, usize, u32)) {
        let launch = self.launches.replace(self.launches.get() + 1);
        let threads = self.places.borrow().len() - first;
        self.heap
            .launch(threads as u32, Schedule::calm(launch.into()), |thread| {
                body(
                    thread,
                    first + thread.index(),
                    mix(launch).wrapping_add(thread.index() as u32),
                );
            });
    }

    /// Fills the empty places from `first` on, and tells whether every request was served.
    fn fill(&self, first: usize, sizes: Sizes) -> bool {
        let is_served = Cell::new(true);
        self.launch(first, |thread, place, random| {
            if self.places.borrow()[place].is_none() {
                let size = sizes.pick(random);
                let block = self.shadow.allocate(thread, size);
                is_served.set(is_served.get() && block.is_some());
                self.places.borrow_mut()[place] = block.map(|block| (block, size));
            }
        });
        is_served.get()
    }

    /// Frees the blocks from `first` on, but for so many in a thousand.
    fn keep(&self, first: usize, kept: u32) {
        self.launch(first, |thread, place, random| {
            let freed = self.places.borrow_mut()[place].take_if(|_| mix(!random) % 1000 >= kept);
            freed
                .into_iter()
                .for_each(|(block, _)| self.shadow.free(thread, block));
        });
    }

    /// Asks for a share of the heap. Returns the first new place, and whether all were served.
    fn ask(&self, share: f64, sizes: Sizes) -> (usize, bool) {
        let first = self.places.borrow().len();
        let more = 1 + (self.bytes as f64 * share / sizes.mean()) as usize;
        self.places.borrow_mut().resize(first + more, None);
        (first, self.fill(first, sizes))
    }

    fn step(&self, share: f64, sizes: Sizes, kept: u32) -> bool {
        let (first, is_served) = self.ask(share, sizes);
        if is_served {
            self.keep(first, kept);
        }
        is_served
    }

    #[track_caller]
    fn assert_serves(&self, percent: f64) {
        verified_stats(&self.heap);
        let live: usize = self
            .places
            .borrow()
            .iter()
            .flatten()
            .map(|(_, size)| size)
            .sum();
        let served = 100.0 * live as f64 / self.bytes as f64;
        println!("{served:.1}% of {} MiB", self.bytes / MIB);
        assert!(served >= percent, "only {served:.1}% was served");
    }
}

#[test]
fn survivors_leave_the_top_of_the_heap_free() {
    let life = Life::new(32);
    for _ in 0..150 {
        assert!(life.step(0.01, Sizes(16, 4096), 20));
    }
    life.ask(1.25, Sizes(128 << 10, 128 << 10));
    // A heap this small has much in its cursors.
    life.assert_serves(75.0);
}

/// The updates of metadata for each block, when whole warps keep replacing one.
fn cost_of_churn(life: &Life) -> f64 {
    const THREADS: u32 = 256;
    const ROUNDS: u32 = 200;
    let report = life.heap.launch(THREADS, Schedule::calm(0), |thread| {
        for _ in 0..ROUNDS {
            let block = life.shadow.allocate(thread, 64).unwrap();
            life.shadow.free(thread, block);
        }
    });
    report.counts.updates as f64 / f64::from(THREADS * ROUNDS)
}

#[test]
fn a_launch_that_frees_as_it_goes_gets_back_to_slabs_on_an_aged_heap() {
    let life = Life::new(8);
    for _ in 0..10 {
        assert!(life.step(0.01, Sizes(16, 4096), 50));
    }
    let (new, aged) = (cost_of_churn(&Life::new(8)), cost_of_churn(&life));
    assert!(aged < 3.0 * new, "{aged} updates a block, against {new}");
}

#[test]
fn room_freed_by_one_size_serves_another() {
    for (kept, sizes, percent) in [(10, Sizes(9480, 9480), 65.0), (100, Sizes(256, 4096), 75.0)] {
        let life = Life::new(8);
        life.keep(life.ask(1.25, Sizes(256, 256)).0, kept);
        life.ask(1.25, sizes);
        life.assert_serves(percent);
    }
}

#[test]
fn sizes_that_change_reuse_each_other_s_holes() {
    let life = Life::new(16);
    let lows = (0..).map(|phase| 256 << (mix(phase + 7) % 6));
    lows.take_while(|&low| life.step(0.25, Sizes(low, 2 * low), 100))
        .for_each(drop);
    life.assert_serves(50.0);
}

#[test]
fn wide_mixes_of_sizes_pack_tightly() {
    for (mebibytes, renewals, sizes, percent) in [
        (512, 0, Sizes(16, 1 << 20), 92.0),
        (2048, 2, Sizes(4096, 16 << 20), 88.0),
        (256, 1, Sizes(1024, 256 << 10), 85.0),
    ] {
        let life = Life::new(mebibytes);
        let renew = |_| {
            life.keep(0, 500);
            life.fill(0, sizes)
        };
        while life.ask(0.02, sizes).1 && (0..renewals).all(renew) {}
        life.assert_serves(percent);
    }
}

#[test]
fn a_warp_that_churns_in_a_full_heap_reuses_what_it_freed() {
    let heap = SimHeap::new(MIB);
    let shadow = Shadow::of(&heap);
    let blocks = shadow.fill(&heap, 256, 0, || 64);
    heap.launch(32, Schedule::calm(0), |thread| {
        let mut block = blocks[500 * thread.index() % blocks.len()];
        for _ in 0..20 {
            shadow.free(thread, block);
            block = shadow.allocate(thread, 64).unwrap();
        }
    });
    assert_eq!(verified_stats(&heap).live_blocks, blocks.len() as u64);
}
