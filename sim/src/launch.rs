//! Runs the blocks of a launch, a few at a time, with a coroutine for each lane.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use warpheap_device::internal::Descriptor;

use crate::failure::{Cause, Failure};
use crate::schedule::Schedule;
use crate::scheduler::{Scheduler, Seat};
use crate::shape::Shape;
use crate::thread::{Lane, Thread};
use crate::warp::LANES;

/// Mapped lazily. Printing a panic's backtrace needs most of it.
const STACK_BYTES: usize = 256 << 10;

thread_local! {
    static SPARE_STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

/// What a finished launch did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// A hash of the order in which lanes ran and of every word that they saw.
    pub digest: u64,
    /// The points at which the scheduler could switch.
    pub steps: u64,
    /// The operations, by kind.
    pub counts: Counts,
}

/// Operations of a launch. Each lane's accesses count, and a warp operation counts once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Atomic loads of metadata.
    pub loads: u64,
    /// Atomic stores to metadata.
    pub stores: u64,
    /// Read-modify-writes of metadata.
    pub updates: u64,
    /// Memory fences.
    pub fences: u64,
    /// Ballots, matches, shuffles and syncs.
    pub warp_operations: u64,
    /// Sets of lanes that entered a heap call together.
    pub groups: u64,
    /// Turns of waiting loops.
    pub pauses: u64,
    /// Times that the scheduler held a lane back.
    pub stalls: u64,
}

/// What the lanes of a launch share.
pub(crate) struct Launch<'a> {
    pub scheduler: RefCell<Scheduler>,
    pub metadata: &'a [Cell<u64>],
    pub shape: Shape,
    pub descriptor: Descriptor,
    pub id: u32,
}

/// Runs `kernel` on bare words of metadata, with no heap.
#[doc(hidden)]
pub fn run(
    metadata: &[Cell<u64>],
    descriptor: Descriptor,
    shape: Shape,
    schedule: Schedule,
    kernel: &dyn Fn(Thread<'_>),
) -> Result<Report, Failure> {
    run_numbered(1, metadata, descriptor, shape, schedule, kernel)
}

pub(crate) fn run_numbered(
    id: u32,
    metadata: &[Cell<u64>],
    descriptor: Descriptor,
    shape: Shape,
    schedule: Schedule,
    kernel: &dyn Fn(Thread<'_>),
) -> Result<Report, Failure> {
    let block_warps = (shape.block_threads() as usize).div_ceil(LANES);
    let room = u64::from(schedule.resident_threads) / shape.block_threads();
    let resident_blocks = room.max(1).min(shape.blocks()) as usize;
    let scheduler = RefCell::new(Scheduler::new(schedule, resident_blocks * block_warps));
    let launch = Launch {
        id,
        descriptor,
        scheduler,
        metadata,
        shape,
    };
    let mut grid = Grid {
        launch: &launch,
        kernel,
        lanes: (0..resident_blocks * block_warps * LANES)
            .map(|_| None)
            .collect(),
        unfinished: vec![0; resident_blocks],
        block_warps,
        next_thread: 0,
    };
    let outcome = grid.run();
    let report = launch.scheduler.borrow().report;
    outcome.map(|()| report).map_err(|cause| Failure {
        seed: schedule.seed,
        step: report.steps,
        cause,
    })
}

struct Grid<'a> {
    launch: &'a Launch<'a>,
    kernel: &'a dyn Fn(Thread<'_>),
    /// By seat.
    lanes: Vec<Option<Coroutine<(), (), ()>>>,
    /// Threads still running, for each place that a block can be resident in.
    unfinished: Vec<usize>,
    block_warps: usize,
    next_thread: u64,
}

impl Grid<'_> {
    fn run(&mut self) -> Result<(), Cause> {
        (0..self.unfinished.len()).for_each(|place| self.start_block(place));
        let scheduler = &self.launch.scheduler;
        loop {
            let Some(seat) = scheduler.borrow_mut().pick()? else {
                return Ok(());
            };
            let lane = self.lanes[seat]
                .as_mut()
                .expect("a ready lane has not ended");
            match catch_unwind(AssertUnwindSafe(|| lane.resume(()))) {
                Ok(CoroutineResult::Yield(())) => {}
                Ok(CoroutineResult::Return(())) => self.end_lane(seat),
                Err(payload) => {
                    let first = scheduler.borrow().warps[seat / LANES].first_thread;
                    let thread = first + (seat % LANES) as u64;
                    return Err(Cause::Panic {
                        thread,
                        message: message_of(&*payload),
                    });
                }
            }
        }
    }

    fn start_block(&mut self, place: usize) {
        let shape = self.launch.shape;
        let threads = shape
            .block_threads()
            .min(shape.threads() - self.next_thread) as usize;
        self.unfinished[place] = threads;
        for (offset, first) in (0..threads).step_by(LANES).enumerate() {
            let warp = place * self.block_warps + offset;
            let lanes = LANES.min(threads - first);
            let mask = u32::MAX >> (LANES - lanes);
            self.launch
                .scheduler
                .borrow_mut()
                .start_warp(warp, self.next_thread, mask);
            (0..lanes).for_each(|lane| self.start_lane(warp * LANES + lane));
        }
    }

    fn start_lane(&mut self, seat: Seat) {
        let (launch, kernel, index) = (self.launch, self.kernel, self.next_thread);
        self.next_thread += 1;
        let stack = SPARE_STACKS.with_borrow_mut(Vec::pop).unwrap_or_else(|| {
            DefaultStack::new(STACK_BYTES).expect("no memory for a lane's stack")
        });
        // SAFETY: the body borrows only what `self` does, and is never resumed after `self` drops.
        self.lanes[seat] = Some(unsafe {
            Coroutine::with_stack_unchecked(stack, move |yielder, ()| {
                kernel(Thread(&Lane {
                    launch,
                    yielder,
                    seat,
                    index,
                    work: Cell::default(),
                }));
            })
        });
    }

    fn end_lane(&mut self, seat: Seat) {
        let stack = self.lanes[seat].take().map(Coroutine::into_stack);
        SPARE_STACKS.with_borrow_mut(|spare| spare.extend(stack));
        self.launch.scheduler.borrow_mut().end(seat);
        let place = seat / LANES / self.block_warps;
        self.unfinished[place] -= 1;
        if self.unfinished[place] == 0 {
            self.start_block(place);
        }
    }
}

impl Drop for Grid<'_> {
    /// A failed launch abandons its lanes as a trap would: their destructors might call the heap.
    fn drop(&mut self) {
        for mut lane in self.lanes.drain(..).flatten() {
            if lane.started() {
                // SAFETY: this only skips destructors, and a kernel, unlike host code, has
                // no scoped threads or pinned values whose soundness rests on them.
                unsafe { lane.force_reset() };
                SPARE_STACKS.with_borrow_mut(|spare| spare.push(lane.into_stack()));
            }
        }
    }
}

fn message_of(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied())
        .unwrap_or("(no message)")
        .into()
}
