//! Runs the blocks of a launch, a few at a time, with a coroutine for each lane.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use warpheap_device::internal::{Descriptor, set_place_source};

use crate::current::{self, Current};
use crate::failure::{Cause, Failure};
use crate::growth::SimHost;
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
    pub host: Option<&'a SimHost>,
    pub shape: Shape,
    pub descriptor: Descriptor,
    pub id: u32,
    pub stop: Cell<Option<Stop>>,
    /// Whether the global allocator has asked the heap for a block.
    pub has_lent: Cell<bool>,
}

/// Why a lane ended its launch.
pub(crate) enum Stop {
    Panic(String),
    /// The allocator trapped, which it does at misuse.
    Trap,
    /// A collection was refused memory that it cannot do without.
    Refused,
}

/// How a launch ended.
pub(crate) struct Outcome {
    pub report: Report,
    pub cause: Option<Cause>,
    pub has_lent: bool,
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
    let launch = Launch::new(1, metadata, descriptor, shape, schedule);
    let Outcome { report, cause, .. } = launch.run(kernel, &|_| None);
    let (seed, step) = (schedule.seed, report.steps);
    cause.map_or(Ok(report), |cause| Err(Failure { seed, step, cause }))
}

/// The error that the mailbox has for a stop.
pub(crate) type Explain<'a> = &'a dyn Fn(&Stop) -> Option<warpheap_host::Error>;

impl<'a> Launch<'a> {
    pub fn new(
        id: u32,
        metadata: &'a [Cell<u64>],
        descriptor: Descriptor,
        shape: Shape,
        schedule: Schedule,
    ) -> Self {
        let room = u64::from(schedule.resident_threads) / shape.block_threads();
        let resident_blocks = room.max(1).min(shape.blocks()) as usize;
        let warps = resident_blocks * block_warps(shape);
        Self {
            scheduler: RefCell::new(Scheduler::new(schedule, warps)),
            metadata,
            host: None,
            shape,
            descriptor,
            id,
            stop: Cell::new(None),
            has_lent: Cell::new(false),
        }
    }

    pub fn run(&self, kernel: &dyn Fn(Thread<'_>), explain: Explain) -> Outcome {
        set_place_source(current::place);
        let (warps, block_warps) = (self.scheduler.borrow().warps.len(), block_warps(self.shape));
        let mut grid = Grid {
            launch: self,
            kernel,
            lanes: (0..warps * LANES).map(|_| None).collect(),
            unfinished: vec![0; warps / block_warps],
            block_warps,
            next_thread: 0,
        };
        let cause = Current::NONE.during(|| grid.run(explain)).err();
        Outcome {
            report: self.scheduler.borrow().report,
            cause,
            has_lent: self.has_lent.get(),
        }
    }
}

fn block_warps(shape: Shape) -> usize {
    (shape.block_threads() as usize).div_ceil(LANES)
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
    fn run(&mut self, explain: Explain) -> Result<(), Cause> {
        (0..self.unfinished.len()).for_each(|place| self.start_block(place));
        let scheduler = &self.launch.scheduler;
        loop {
            let Some(seat) = scheduler.borrow_mut().pick()? else {
                return Ok(());
            };
            let lane = self.lanes[seat]
                .as_mut()
                .expect("a ready lane has not ended");
            let resumed = catch_unwind(AssertUnwindSafe(|| lane.resume(())));
            Current::NONE.set();
            let stop = match resumed {
                Ok(CoroutineResult::Yield(())) => self.launch.stop.take(),
                Ok(CoroutineResult::Return(())) => {
                    self.end_lane(seat);
                    None
                }
                Err(payload) => Some(Stop::Panic(message_of(&*payload))),
            };
            if let Some(stop) = stop {
                return Err(explain(&stop).map_or_else(|| self.blame(seat, stop), Cause::Heap));
            }
        }
    }

    fn blame(&self, seat: Seat, stop: Stop) -> Cause {
        let first = self.launch.scheduler.borrow().warps[seat / LANES].first_thread;
        Cause::Panic {
            thread: first + (seat % LANES) as u64,
            message: match stop {
                Stop::Panic(message) => message,
                Stop::Trap => "the kernel trapped".into(),
                Stop::Refused => "an allocation failed".into(),
            },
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
                let lane = Lane {
                    launch,
                    yielder,
                    seat,
                    index,
                    work: Cell::default(),
                };
                Current::of(&lane).set();
                kernel(Thread(&lane));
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

pub(crate) fn message_of(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied())
        .unwrap_or("(no message)")
        .into()
}
