//! Random sequences of calls against a shadow model.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ptr::null_mut;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use warpheap_kernels::stamp::Stamp;
use warpheap_sim::{SimHeap, Thread};

use crate::oracle::{MIB, Shadow, room, verified_stats};

#[derive(Clone, Copy, Debug)]
struct Request {
    size: usize,
    align: usize,
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Allocate(Request),
    AllocateZeroed(Request),
    Reallocate(Index, Request),
    Free(Index),
}

/// One launch, in which each thread does the same to a block of its own.
#[derive(Clone, Copy, Debug)]
struct Step {
    action: Action,
    threads: u32,
}

fn request() -> impl Strategy<Value = Request> {
    let near_power = (4..18_u32, -1..=1_isize)
        .prop_map(|(log2, off)| (1_usize << log2).wrapping_add_signed(off));
    let size = prop_oneof![4 => 0..=128_usize, 3 => 0..=5000_usize, 2 => near_power, 1 => 0..=400_000_usize];
    let align_log2 = prop_oneof![5 => 0..=4_u32, 1 => 0..=17_u32];
    (size, align_log2).prop_map(|(size, log2)| Request {
        size,
        align: 1 << log2,
    })
}

fn step() -> impl Strategy<Value = Step> {
    let action = prop_oneof![
        3 => request().prop_map(Action::Allocate),
        1 => request().prop_map(Action::AllocateZeroed),
        2 => (any::<Index>(), request()).prop_map(|(which, request)| Action::Reallocate(which, request)),
        4 => any::<Index>().prop_map(Action::Free),
    ];
    (action, prop_oneof![2 => Just(1), 1 => 1..=70_u32])
        .prop_map(|(action, threads)| Step { action, threads })
}

struct Model {
    heap: SimHeap,
    shadow: Shadow,
    /// Each is stamped over its whole usable size.
    live: RefCell<Vec<Stamp>>,
    failed: Cell<u64>,
    next_tag: Cell<u32>,
}

impl Model {
    fn adopt(&self, thread: Thread, block: *mut u8, request: Request) {
        if block.is_null() {
            return self.failed.update(|failed| failed + 1);
        }
        // SAFETY: the block is this thread's.
        let size = unsafe { thread.heap().usable_size(block) };
        assert!(size >= request.size.max(1));
        self.shadow.insert(block, size, request.align);
        let stamp = Stamp {
            block,
            size,
            tag: self.next_tag.replace(self.next_tag.get() + 1),
            dense_bytes: size,
        };
        // SAFETY: the shadow has shown the block to be in the heap and this thread's alone.
        unsafe { stamp.write() };
        self.live.borrow_mut().push(stamp);
    }

    fn take(&self, which: Index) -> Option<Stamp> {
        let mut live = self.live.borrow_mut();
        let length = live.len();
        let stamp = (length != 0).then(|| live.remove(which.index(length)))?;
        // SAFETY: the block is live.
        assert!(unsafe { stamp.is_whole() }, "{stamp:?} was overwritten");
        self.shadow.remove(stamp.block);
        Some(stamp)
    }

    fn act(&self, thread: Thread, action: Action) {
        let heap = thread.heap();
        match action {
            Action::Allocate(request) => {
                self.adopt(thread, heap.allocate(request.size, request.align), request)
            }
            Action::AllocateZeroed(request) => {
                let block = heap.allocate_zeroed(request.size, request.align);
                // SAFETY: the block has that many bytes.
                let is_zero = |byte| unsafe { *block.add(byte) } == 0;
                assert!(block.is_null() || (0..request.size).all(is_zero));
                self.adopt(thread, block, request);
            }
            // SAFETY: the block is null, or live and now this thread's.
            Action::Free(which) => unsafe {
                heap.free(self.take(which).map_or(null_mut(), |stamp| stamp.block))
            },
            Action::Reallocate(which, request) => {
                self.reallocate(thread, self.take(which), request)
            }
        }
    }

    fn reallocate(&self, thread: Thread, old: Option<Stamp>, request: Request) {
        let old_block = old.map_or(null_mut(), |old| old.block);
        // SAFETY: the block is null, or live and this thread's.
        let block = unsafe {
            thread
                .heap()
                .reallocate(old_block, request.size, request.align)
        };
        if let Some(old) = old {
            let is_aligned = old.block.addr() % request.align == 0;
            let fits = (old.size / 2..=old.size).contains(&request.size) && is_aligned;
            assert!(block == old.block || !fits, "{old:?} for {request:?}");
            let kept = if block.is_null() {
                old
            } else {
                Stamp {
                    block,
                    size: old.size.min(request.size),
                    ..old
                }
            };
            // SAFETY: either block is live, with that many bytes.
            assert!(unsafe { kept.is_whole() }, "{old:?} lost its contents");
            if block.is_null() {
                self.adopt(
                    thread,
                    old.block,
                    Request {
                        size: old.size,
                        align: 1,
                    },
                );
            }
        }
        self.adopt(thread, block, request);
    }

    fn step(&self, seed: u64, Step { action, threads }: Step) {
        let failed_before = self.failed.get();
        self.heap
            .launch(threads, seed, |thread| self.act(thread, action));
        // Threads that only allocate make no room, so a null among them shows that none is left.
        if let (Action::Allocate(request), _)
        | (Action::AllocateZeroed(request), _)
        | (Action::Reallocate(_, request), 1) = (action, threads)
            && self.failed.get() != failed_before
        {
            assert_eq!(
                room(&self.heap, request.size, request.align),
                0,
                "{request:?} was refused"
            );
        }
        self.compare_statistics();
    }

    fn compare_statistics(&self) {
        let (stats, live) = (verified_stats(&self.heap), self.live.borrow());
        assert_eq!(stats.live_blocks, live.len() as u64);
        assert_eq!(
            stats.live_bytes,
            live.iter().map(|stamp| stamp.size as u64).sum::<u64>()
        );
        assert_eq!(stats.failed_requests, self.failed.get());
        assert_eq!(
            stats.live_bytes + stats.idle_bytes + stats.free_bytes,
            stats.capacity_bytes
        );
        assert!((0.0..=1.0).contains(&stats.fragmentation));

        let mut by_class = BTreeMap::new();
        for size in live.iter().map(|stamp| stamp.size as u64) {
            let has_class = size <= self.heap.geometry().class_limit().into();
            let geometry = self.heap.geometry();
            let stride = || geometry.classify(size as u32).1.into();
            *by_class.entry(has_class.then(stride)).or_insert(0) += 1;
        }
        let classes = stats.classes.iter().filter(|class| class.live_blocks != 0);
        assert_eq!(
            classes
                .map(|class| (class.block_bytes, class.live_blocks))
                .collect::<BTreeMap<_, _>>(),
            by_class
        );
    }

    /// The largest block that the statistics promise can be had, and none two pages larger.
    fn probe_largest_block(&self, seed: u64) {
        let size = verified_stats(&self.heap).largest_free_block as usize;
        let (blocks, page) = (
            self.live.borrow().len(),
            self.heap.geometry().page_bytes() as usize,
        );
        for (size, served) in [(size + 2 * page, 0), (size, usize::from(size != 0))] {
            let action = Action::Allocate(Request { size, align: 1 });
            self.step(seed, Step { action, threads: 1 });
            assert_eq!(
                self.live.borrow().len(),
                blocks + served,
                "a request for {size} bytes"
            );
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        max_shrink_iters: 2000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_heap_agrees_with_its_model(
        heap_bytes in select(&[64 << 10, 300_001, MIB, 10_000_019][..]),
        steps in prop::collection::vec(step(), 1..80),
        seed: u64,
    ) {
        let heap = SimHeap::new(heap_bytes);
        let model = Model { shadow: Shadow::of(&heap), heap, live: RefCell::default(), failed: Cell::new(0), next_tag: Cell::new(0) };
        for (step, nth) in steps.into_iter().zip(0..) {
            model.step(seed.wrapping_add(nth), step);
        }
        model.probe_largest_block(seed);

        // SAFETY: the blocks are live.
        assert!(model.live.take().iter().all(|stamp| unsafe { stamp.is_whole() }));
        model.shadow.free_each(&model.heap, seed, &model.shadow.blocks());
        let stats = verified_stats(&model.heap);
        assert_eq!(stats.largest_free_block, stats.capacity_bytes);
        assert_eq!(model.heap.take_mailbox().misuse.sent, 0);
        model.probe_largest_block(seed);
    }
}
