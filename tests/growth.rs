//! A heap that grows, in the simulator, with hosts that are quick, slow, silent or failing.
//!
//! New metadata is dirty there, and a launch fails if it touches metadata that is not mapped.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use warpheap_device::internal::trim;
use warpheap_host::{Cause, Error, Options, Stats};
use warpheap_sim::{Schedule, SimHeap, Thread};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A heap, and the start and size of each block that it has served.
struct Rig {
    heap: SimHeap,
    blocks: RefCell<BTreeMap<usize, usize>>,
}

impl Rig {
    fn new(ceiling: usize) -> Self {
        Self::with(ceiling, Options::empty())
    }

    fn with(ceiling: usize, options: Options) -> Self {
        let (heap, blocks) = (
            SimHeap::growing(ceiling as u64, options),
            RefCell::default(),
        );
        Self { heap, blocks }
    }

    fn set_delay(&self, delay: Option<u32>) {
        self.heap.host().unwrap().delay.set(delay);
    }

    fn set_free_bytes(&self, bytes: usize) {
        self.heap.host().unwrap().ledger().mapper.free_bytes = bytes as u64;
    }

    fn assert_mapped(&self, start: usize, size: usize) {
        let (host, offset) = (
            self.heap.host().unwrap(),
            start - self.heap.addresses().start,
        );
        let mut bytes = (offset..offset + size)
            .step_by(4 * KIB)
            .chain([offset + size - 1]);
        assert!(
            bytes.all(|it| host.has_page_at(it)),
            "{size} bytes at {offset:#x} have no memory"
        );
    }

    fn allocate(&self, thread: Thread, size: usize) -> Option<usize> {
        let start = Some(thread.heap().allocate(size, 16) as usize).filter(|&it| it != 0)?;
        self.assert_mapped(start, size);
        let mut blocks = self.blocks.borrow_mut();
        let earlier = blocks.range(..start + size).next_back();
        assert!(
            earlier.is_none_or(|(at, bytes)| at + bytes <= start),
            "blocks overlap"
        );
        blocks.insert(start, size);
        Some(start)
    }

    fn free(&self, thread: Thread, block: usize) {
        let size = self.blocks.borrow_mut().remove(&block).unwrap();
        self.assert_mapped(block, size);
        // SAFETY: the block is live, and was in nobody else's hands.
        unsafe { thread.heap().free(block as *mut u8) }
    }

    /// Returns the number of nulls.
    fn burst(&self, threads: u32, seed: u64, size: impl Fn(usize) -> usize) -> u32 {
        let nulls = Cell::new(0);
        self.heap.launch(
            threads,
            Schedule::seeded(seed).resident_threads(512),
            |thread| {
                if self.allocate(thread, size(thread.index())).is_none() {
                    nulls.update(|count| count + 1);
                }
            },
        );
        nulls.get()
    }

    /// Frees the blocks whose rank by address is `chosen`.
    fn free_those(&self, chosen: impl Fn(usize) -> bool) {
        let all: Vec<_> = self.blocks.borrow().keys().copied().collect();
        self.heap
            .launch(all.len().max(1) as u32, Schedule::calm(1), |thread| {
                if let Some(&block) = all.get(thread.index()).filter(|_| chosen(thread.index())) {
                    self.free(thread, block);
                }
            });
    }

    fn stats(&self) -> Stats {
        self.heap.verify().unwrap();
        let stats = self.heap.snapshot().stats().clone();
        let blocks = self.blocks.borrow();
        blocks
            .iter()
            .for_each(|(&start, &size)| self.assert_mapped(start, size));
        assert_eq!(stats.live_blocks, blocks.len() as u64);
        assert_eq!(
            stats.live_bytes + stats.idle_bytes + stats.free_bytes,
            stats.capacity_bytes
        );
        stats
    }

    fn mapped(&self) -> usize {
        self.stats().mapped_bytes.unwrap() as usize
    }

    fn cause(&self) -> Cause {
        match self.heap.check().unwrap_err().cause {
            warpheap_sim::Cause::Heap(Error::OutOfMemory(refusal)) => refusal.cause,
            other => panic!("{other}"),
        }
    }
}

/// From 16 bytes to `2^most`, evenly over the doublings.
fn varied(index: usize, most: usize) -> usize {
    let mut random = fastrand::Rng::with_seed(index as u64);
    let low = 1 << random.usize(4..most);
    random.usize(low..2 * low)
}

#[test]
fn one_launch_grows_it_with_no_null_however_slow_the_host() {
    for (seed, delay) in [0, 3, 20, 150].into_iter().enumerate() {
        for size in [Some(1024), Some(70_000), None] {
            let rig = Rig::new(256 * MIB);
            rig.set_delay(Some(delay));
            let first = rig.mapped();
            assert!(first < 2 * MIB, "{first}");
            let nulls = rig.burst(1500, seed as u64, |index| size.unwrap_or(varied(index, 18)));
            assert_eq!(nulls, 0, "{size:?} with a delay of {delay}");
            assert!(rig.mapped() > first + MIB);

            rig.free_those(|_| true);
            let grown = rig.mapped();
            assert_eq!(rig.heap.trim().unwrap() as usize, grown - first);
            assert_eq!(rig.mapped(), first);
        }
    }
}

#[test]
fn it_takes_little_more_than_is_live() {
    let rig = Rig::new(8192 * MIB);
    for wave in 0..4 {
        assert_eq!(rig.burst(256, wave, |_| MIB), 0);
        let live = rig.stats().live_bytes as usize;
        assert!(rig.mapped() <= live + live * 15 / 100 + 100 * MIB, "{wave}");
    }
}

#[test]
fn it_grows_before_anyone_has_to_wait() {
    let rig = Rig::new(256 * MIB);
    // This host answers only between launches, so a thread that waited would get null.
    rig.set_delay(Some(u32::MAX));
    for launch in 0..300 {
        assert_eq!(rig.burst(1, launch, |_| 32 * KIB), 0, "launch {launch}");
    }
}

#[test]
fn it_reuses_what_it_has() {
    let rig = Rig::new(2048 * MIB);
    for (round, size) in [MIB, 200 * KIB, 5 * MIB, 300_000, 150_000, MIB]
        .into_iter()
        .enumerate()
    {
        assert_eq!(
            rig.burst((200 * MIB / size) as u32, round as u64, |_| size),
            0
        );
        rig.free_those(|_| true);
    }
    assert!(rig.mapped() <= (230 + 128) * MIB, "{}", rig.mapped());
}

#[test]
fn at_the_ceiling_it_holds_what_a_fixed_heap_does() {
    for size in [48 * KIB, 4096] {
        let (rig, threads) = (Rig::new(8 * MIB), (10 * MIB / size) as u32);
        let nulls = rig.burst(threads, 1, |_| size);
        assert_eq!(rig.cause(), Cause::Ceiling);
        let stats = rig.stats();
        let fixed = SimHeap::new(8 * MIB as u64)
            .snapshot()
            .stats()
            .capacity_bytes;
        assert_eq!(stats.capacity_bytes, fixed);
        assert!(
            nulls != 0 && stats.live_bytes >= fixed / 100 * 95,
            "{stats:?}"
        );
    }
}

#[test]
fn a_full_device_gives_nulls_until_it_has_room_again() {
    for seed in 0..4 {
        let rig = Rig::new(256 * MIB);
        rig.set_free_bytes(6 * MIB);
        assert_ne!(rig.burst(400, seed, |_| 32 * KIB), 0);
        assert_eq!(rig.cause(), Cause::DeviceFull);
        assert!(rig.stats().live_bytes as usize > 5 * MIB);
        rig.set_free_bytes(64 * MIB);
        assert_eq!(rig.burst(400, seed, |_| 32 * KIB), 0);
        rig.stats();
    }
}

#[test]
fn a_silent_host_is_waited_for_once_and_is_heard_when_it_wakes() {
    for seed in 0..4 {
        let rig = Rig::new(256 * MIB);
        rig.set_delay(None);
        assert_ne!(rig.burst(200, seed, |_| 32 * KIB), 0);
        assert_eq!(rig.cause(), Cause::HostUnresponsive);
        let again = rig.heap.launch(1, seed, |thread| {
            assert_eq!(rig.allocate(thread, MIB), None)
        });
        assert!(again.counts.pauses < 20, "{again:?}");
        rig.stats();
        rig.set_delay(Some(50));
        rig.heap.launch(1, seed, |_| {});
        assert_eq!(rig.burst(200, seed, |_| 32 * KIB), 0);
        rig.stats();
    }
}

#[test]
fn a_driver_that_fails_at_any_piece_loses_nothing() {
    for maps in 0..6 {
        let rig = Rig::new(256 * MIB);
        let set_maps = |maps| rig.heap.host().unwrap().ledger().mapper.maps_before_failure = maps;
        let first = rig.mapped();
        set_maps(maps);
        assert_ne!(rig.burst(100, maps, |_| 512 * KIB), 0);
        assert_eq!(rig.cause(), Cause::HostUnresponsive);
        set_maps(u64::MAX);
        assert_eq!(rig.burst(100, maps, |_| 512 * KIB), 0);
        rig.free_those(|_| true);
        rig.heap.trim().unwrap();
        assert_eq!(rig.mapped(), first);
    }
}

/// More than the largest piece, so that it takes two asks.
const LONG: usize = 40 * MIB;

#[test]
fn a_long_block_is_served_or_takes_nothing_whichever_piece_fails() {
    let nulls = [0, 1, 2, 3, 4, 5, 6, 8, 12, 100].map(|maps| {
        let rig = Rig::new(1024 * MIB);
        let set_maps = |maps| rig.heap.host().unwrap().ledger().mapper.maps_before_failure = maps;
        let first = rig.mapped();
        set_maps(maps);
        let nulls = rig.burst(1, maps, |_| LONG);
        assert_eq!(rig.mapped() == first, nulls == 1, "after {maps} pieces");
        set_maps(u64::MAX);
        assert_eq!(rig.burst(3, maps, |_| LONG), 0);
        rig.free_those(|_| true);
        rig.heap.trim().unwrap();
        assert_eq!(rig.mapped(), first);
        nulls
    });
    assert!(matches!(nulls, [1, .., 1, _, 0]), "{nulls:?}");
}

#[test]
fn a_long_run_that_kernels_have_not_been_told_of_can_be_used_trimmed_or_reset() {
    let steps: [fn(&mut Rig); 3] = [
        |_| {},
        |rig| assert!(rig.heap.trim().unwrap() as usize >= LONG - MIB),
        |rig| rig.heap.reset(),
    ];
    for step in steps {
        let mut rig = Rig::new(1024 * MIB);
        let (first, capacity) = (rig.mapped(), rig.stats().capacity_bytes);
        // The kernel gives up on its first ask, which is answered after the launch.
        rig.set_delay(Some(u32::MAX));
        assert_eq!(rig.burst(1, 0, |_| LONG), 1);
        rig.heap.launch(1, 0, |_| {});
        assert!(rig.mapped() >= first + LONG - MIB);
        assert_eq!(rig.stats().capacity_bytes, capacity);

        rig.set_delay(Some(8));
        step(&mut rig);
        assert_eq!(rig.burst(1, 1, |_| LONG), 0);
        assert_eq!(rig.burst(500, 2, |index| varied(index, 18)), 0);
        rig.stats();
        rig.free_those(|_| true);
        rig.heap.trim().unwrap();
        assert_eq!(rig.mapped(), first);
    }
}

#[test]
fn one_block_can_take_all_that_the_device_has() {
    let rig = Rig::new(1024 * MIB);
    rig.set_free_bytes(620 * MIB);
    assert_eq!(rig.burst(1, 0, |_| 300 * MIB), 0);
    rig.free_those(|_| true);
    // The second must extend the first one's pages.
    assert_eq!(rig.burst(1, 0, |_| 600 * MIB), 0);
    rig.stats();
}

#[test]
fn a_hopeless_request_takes_nothing_and_spoils_no_other() {
    for seed in 0..4 {
        let rig = Rig::new(1024 * MIB);
        rig.set_free_bytes(200 * MIB);
        let nulls = rig.burst(
            128,
            seed,
            |index| if index % 8 == 0 { 900 * MIB } else { 64 * KIB },
        );
        assert_eq!((nulls, rig.cause()), (16, Cause::DeviceFull));
        assert!(rig.mapped() < 64 * MIB);
        assert_eq!(rig.burst(1, seed, |_| 2048 * MIB), 1);
        assert_eq!(rig.cause(), Cause::TooLarge);
    }
}

#[test]
fn the_middle_is_trimmed_and_grows_back() {
    let rig = Rig::new(256 * MIB);
    assert_eq!(rig.burst(200, 0, |_| MIB), 0);
    let grown = rig.mapped();
    rig.free_those(|rank| ![0, 100, 199].contains(&rank));
    rig.heap.trim().unwrap();
    assert!(rig.mapped() < grown / 4, "{} of {grown}", rig.mapped());
    // There is no room for these above the last survivor.
    assert_eq!(rig.burst(2, 1, |_| 80 * MIB), 0);
    assert_eq!(rig.burst(400, 2, |index| varied(index, 18)), 0);
    rig.stats();
}

#[test]
fn a_reset_keeps_the_memory_and_a_trim_then_gives_it_back() {
    let mut rig = Rig::new(64 * MIB);
    let first = rig.mapped();
    assert_eq!(rig.burst(500, 0, |index| varied(index, 16)), 0);
    let grown = rig.mapped();
    rig.heap.reset();
    rig.blocks.take();
    assert_eq!(rig.mapped(), grown);
    rig.heap.trim().unwrap();
    assert_eq!(rig.mapped(), first);
}

#[test]
fn threads_allocate_and_free_while_it_is_trimmed() {
    for seed in 0..24 {
        let options = [Options::empty(), Options::COUNTED, Options::CHECKED][seed as usize % 3];
        let rig = Rig::with(32 * MIB, options);
        rig.set_delay(Some(seed as u32 * 2));
        for round in 0..3 {
            let pieces = rig.heap.host().unwrap().ledger().start_trim();
            rig.heap.launch(97, seed * 3 + round, |thread| {
                let index = thread.index();
                if index == 96 {
                    return trim::give_back(thread, pieces.iter().cloned());
                }
                for step in 0..4 {
                    let size = varied(index + 100 * step + 1000 * (seed + round) as usize, 18);
                    let block = rig.allocate(thread, size).unwrap();
                    if (index + step) % 9 != 0 {
                        rig.free(thread, block);
                    }
                }
            });
            rig.heap.host().unwrap().ledger().unmap_spare_metadata();
            rig.free_those(|rank| rank % 4 != 0);
            rig.stats();
        }
    }
}

/// Takes 4% more of the heap and replaces half of its blocks twice, until a request is refused.
fn percent_full_at_the_first_null(heap: SimHeap, bytes: usize, seed: u64) -> usize {
    let (blocks, random) = (
        RefCell::new(Vec::new()),
        RefCell::new(fastrand::Rng::with_seed(seed)),
    );
    let size = || {
        let low = 1 << random.borrow_mut().usize(14..22);
        random.borrow_mut().usize(low..2 * low)
    };
    loop {
        let count = blocks.borrow().len() + bytes / 25 / (768 * KIB);
        blocks.borrow_mut().resize(count, (0, 0));
        for round in 0..3 {
            heap.launch(count as u32, Schedule::calm(seed), |thread| {
                if round != 0 && random.borrow_mut().bool() {
                    let (block, _) = std::mem::take(&mut blocks.borrow_mut()[thread.index()]);
                    // SAFETY: the block is this thread's.
                    unsafe { thread.heap().free(block as *mut u8) }
                }
            });
            heap.launch(count as u32, Schedule::calm(seed), |thread| {
                if blocks.borrow()[thread.index()].0 == 0 {
                    let size = size();
                    let block = thread.heap().allocate(size, 16) as usize;
                    blocks.borrow_mut()[thread.index()] = (block, size * usize::from(block != 0));
                }
            });
            if heap.check().is_err() {
                return 100 * blocks.borrow().iter().map(|it| it.1).sum::<usize>() / bytes;
            }
        }
    }
}

#[test]
fn under_a_ceiling_it_ages_as_a_fixed_heap_does() {
    const BYTES: usize = 256 * MIB;
    const SEEDS: u64 = 3;
    let fullness = |new: fn() -> SimHeap| -> Vec<_> {
        (0..SEEDS)
            .map(|seed| percent_full_at_the_first_null(new(), BYTES, seed))
            .collect()
    };
    let fixed = fullness(|| SimHeap::new(BYTES as u64));
    let growing = fullness(|| SimHeap::growing(BYTES as u64, Options::empty()));
    let [fixed, growing] = [fixed, growing].map(|it| it.iter().sum::<usize>() / SEEDS as usize);
    assert!(growing + 3 >= fixed, "{growing}% against {fixed}%");
}
