//! A simulated thread: the [`Platform`] that device code runs on.

use std::cell::{Cell, RefMut};
use std::panic::Location;
use std::sync::atomic::Ordering;

use corosensei::Yielder;
use warpheap_device::internal::{Descriptor, Heap, LaneMask, Platform, ThreadId, Update, Word};

use crate::current::Current;
use crate::launch::{Counts, Launch, Stop};
use crate::scheduler::{Scheduler, Seat};
use crate::warp::{Arrival, LANES, Operation};
use crate::work::Work;

/// One thread of a simulated launch.
#[derive(Clone, Copy)]
pub struct Thread<'a>(pub(crate) &'a Lane<'a>);

pub(crate) struct Lane<'a> {
    pub launch: &'a Launch<'a>,
    pub yielder: &'a Yielder<(), ()>,
    pub seat: Seat,
    pub index: u64,
    pub work: Cell<Work>,
}

impl<'a> Thread<'a> {
    /// The heap of this launch. Its `allocate`, `allocate_zeroed`, `reallocate`, `usable_size` and
    /// `free` are stable, and its other methods change with any release.
    pub fn heap(self) -> Heap<Self> {
        Heap::new(self)
    }

    /// This thread's place among all of the launch, x fastest and block by block.
    pub fn index(self) -> usize {
        self.0.index as usize
    }

    /// Lets other threads run, perhaps for long. Call it before touching data that threads share.
    #[track_caller]
    pub fn interleave(self) {
        let give_way = self.scheduler().access(self.0.seat, Location::caller());
        if give_way {
            self.suspend();
        }
    }

    /// What this thread has done since it last asked.
    #[doc(hidden)]
    pub fn take_work(self) -> Work {
        self.0.work.take()
    }

    /// Ends the launch with no unwinding, as a trap does.
    pub(crate) fn stop(self, stop: Stop) -> ! {
        self.0.launch.stop.set(Some(stop));
        self.suspend();
        unreachable!("a stopped launch resumes no lane")
    }

    fn suspend(self) {
        let current = Current::get();
        self.0.yielder.suspend(());
        current.set();
    }

    /// Keeps a long task of the simulator's own from being taken for a hang.
    pub(crate) fn note_progress(self) {
        self.scheduler().note_progress();
    }

    fn scheduler(self) -> RefMut<'a, Scheduler> {
        self.0.launch.scheduler.borrow_mut()
    }

    fn await_result(self) -> u32 {
        self.suspend();
        self.scheduler().warps[self.0.seat / LANES].results[self.0.seat % LANES]
    }

    #[track_caller]
    fn meet(self, operation: Operation, lanes: LaneMask, value: u32, from: u32) -> u32 {
        let (mask, lane) = (lanes.0, self.lane());
        let names = |lane: u32| lane < 32 && mask >> lane & 1 == 1;
        assert!(
            names(lane),
            "lane {lane} is not in its own mask {mask:#010x} for {operation:?}"
        );
        assert!(
            names(from),
            "lane {lane} shuffles from lane {from}, outside {mask:#010x}"
        );
        let arrival = Arrival {
            operation,
            mask,
            value,
            from,
        };
        self.scheduler()
            .arrive(self.0.seat, Location::caller(), arrival);
        self.await_result()
    }

    /// Nothing runs between this call's return and the caller's use of the word.
    #[track_caller]
    fn access(self, word: Word, counter: fn(&mut Counts) -> &mut u64) -> &'a Cell<u64> {
        self.interleave();
        let metadata = self.0.launch.metadata;
        let Some(cell) = metadata.get(word.0 as usize) else {
            panic!(
                "{word:?} is outside the metadata's {} words",
                metadata.len()
            );
        };
        let is_mapped = self.0.launch.host.is_none_or(|host| host.has_word(word));
        assert!(is_mapped, "{word:?} is not mapped");
        self.0.work.update(Work::after_access);
        let mut scheduler = self.scheduler();
        *counter(&mut scheduler.report.counts) += 1;
        scheduler.record(cell.get() ^ u64::from(word.0));
        cell
    }
}

fn apply(cell: &Cell<u64>, update: Update) -> u64 {
    cell.replace(update.apply(cell.get()))
}

// Memory is sequentially consistent here, so orderings are ignored. `track_caller` tells one call
// of `active_lanes` from another, and lets a failure say where each lane is.
impl Platform for Thread<'_> {
    fn descriptor(self) -> Descriptor {
        self.0.launch.descriptor
    }

    fn lane(self) -> u32 {
        (self.0.seat % LANES) as u32
    }

    #[track_caller]
    fn active_lanes(self) -> LaneMask {
        self.scheduler().gather(self.0.seat, Location::caller());
        LaneMask(self.await_result())
    }

    #[track_caller]
    fn ballot(self, lanes: LaneMask, vote: bool) -> LaneMask {
        LaneMask(self.meet(Operation::Ballot, lanes, vote.into(), self.lane()))
    }

    #[track_caller]
    fn matching(self, lanes: LaneMask, key: u32) -> LaneMask {
        LaneMask(self.meet(Operation::Match, lanes, key, self.lane()))
    }

    #[track_caller]
    fn shuffle(self, lanes: LaneMask, value: u32, from: u32) -> u32 {
        self.meet(Operation::Shuffle, lanes, value, from)
    }

    #[track_caller]
    fn max(self, lanes: LaneMask, value: u32) -> u32 {
        self.meet(Operation::Max, lanes, value, self.lane())
    }

    #[track_caller]
    fn sum(self, lanes: LaneMask, value: u32) -> u32 {
        self.meet(Operation::Sum, lanes, value, self.lane())
    }

    #[track_caller]
    fn sync(self, lanes: LaneMask) {
        self.meet(Operation::Sync, lanes, 0, self.lane());
    }

    #[track_caller]
    fn load(self, word: Word, _: Ordering) -> u64 {
        self.access(word, |counts| &mut counts.loads).get()
    }

    #[track_caller]
    fn store(self, word: Word, value: u64, _: Ordering) {
        self.access(word, |counts| &mut counts.stores).set(value);
    }

    #[track_caller]
    fn fetch(self, word: Word, update: Update, _: Ordering) -> u64 {
        apply(self.access(word, |counts| &mut counts.updates), update)
    }

    #[track_caller]
    fn post(self, word: Word, update: Update) {
        apply(self.access(word, |counts| &mut counts.updates), update);
    }

    #[track_caller]
    fn compare_swap(self, word: Word, expected: u64, new: u64, _: Ordering) -> u64 {
        let cell = self.access(word, |counts| &mut counts.updates);
        if cell.get() == expected {
            cell.replace(new)
        } else {
            cell.get()
        }
    }

    fn fence(self, _: Ordering) {
        self.scheduler().report.counts.fences += 1;
    }

    fn trap(self) -> ! {
        self.stop(Stop::Trap)
    }

    #[track_caller]
    unsafe fn load_from_host(self, address: u64) -> u64 {
        self.interleave();
        let launch = self.0.launch;
        launch.host.inspect(|host| host.tick(launch.metadata));
        // SAFETY: the caller's contract.
        unsafe { (address as *const u64).read_volatile() }
    }

    #[track_caller]
    fn pause(self) {
        self.0.work.update(Work::after_pause);
        self.scheduler().pause(self.0.seat, Location::caller());
        self.suspend();
    }

    fn warp_hint(self) -> u32 {
        self.scheduler().warp_hint(self.0.seat)
    }

    fn thread_id(self) -> ThreadId {
        self.0.launch.shape.id_of(self.0.index)
    }

    fn launch_scale(self) -> u32 {
        (self.0.launch.shape.threads() / LANES as u64)
            .max(1)
            .ilog2()
    }

    fn launch_id(self) -> u32 {
        self.0.launch.id
    }

    #[track_caller]
    fn small_quotient(self, dividend: u32, divisor: u32) -> u32 {
        assert!(
            dividend < 1 << 20,
            "small_quotient of {dividend} is out of range"
        );
        dividend.checked_div(divisor).unwrap_or(u32::MAX)
    }
}
