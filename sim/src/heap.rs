//! A heap in host memory, for simulated launches.

use std::cell::{Cell, RefCell};
use std::io;
use std::ops::Range;

use memmap2::{MmapOptions, MmapRaw};
use warpheap_device::Options;
use warpheap_device::internal::{Descriptor, Geometry, Mailbox, format, format_growing};
use warpheap_host::Snapshot;
use warpheap_host::internal::{Origin, new_epoch, snapshot_with};

use crate::current::on_host;
use crate::failure::{Cause, Failure};
use crate::growth::SimHost;
use crate::launch::{Launch, Report, Stop};
use crate::regions::Region;
use crate::reports::{History, Moment};
use crate::schedule::Schedule;
use crate::shape::Shape;
use crate::thread::Thread;

/// The first page lies one page past a multiple of this, wherever the system maps it, so that
/// requests with up to this alignment are placed alike in every run.
const REPEATABLE_ALIGN: usize = 2 << 20;

/// A heap for simulated launches. Its memory is mapped lazily, so it may be far larger than the
/// machine's, as long as kernels touch little of it.
pub struct SimHeap {
    geometry: Geometry,
    gaps: Vec<Range<u32>>,
    options: Options,
    bytes: u64,
    epoch: u64,
    metadata: MmapRaw,
    pages: Region,
    mailbox: MmapRaw,
    /// Only a heap that grows has one. Kernels hold its address.
    pub(crate) host: Option<Box<SimHost>>,
    /// A launch's number steers the allocator, so each heap counts its own, and a seed replays.
    /// As a cell, it also keeps the metadata's cells from being shared between threads.
    launches: Cell<u32>,
    pub(crate) history: RefCell<History>,
    /// Whether reports stay in the mailbox, for a caller that takes them itself.
    keeps_reports: bool,
    /// Whether a `Vec` or `Box` was ever given a block of these pages.
    has_lent: Cell<bool>,
    is_running: Cell<bool>,
    /// The changes that launches have made to the metadata.
    pub(crate) updates: Cell<u64>,
}

fn map(bytes: u64) -> io::Result<MmapRaw> {
    Ok(MmapOptions::new()
        .len(bytes as usize)
        .no_reserve_swap()
        .map_anon()?
        .into())
}

impl SimHeap {
    /// An empty heap of `bytes`, its metadata included.
    ///
    /// # Panics
    /// If no heap has that size, or the address space cannot be had.
    pub fn new(bytes: u64) -> Self {
        Self::with_options(bytes, Options::empty())
    }

    /// As [`SimHeap::new`], with options.
    pub fn with_options(bytes: u64, options: Options) -> Self {
        let geometry =
            Geometry::for_heap(bytes).unwrap_or_else(|| panic!("no heap has {bytes} bytes"));
        let mut heap =
            Self::with_layout(geometry, &[], options).expect("mapping the simulated heap");
        heap.keeps_reports = false;
        heap.known_as(bytes)
    }

    /// Sets the size that snapshots give, which the layout alone only comes close to.
    #[doc(hidden)]
    pub fn known_as(mut self, bytes: u64) -> Self {
        self.bytes = bytes;
        self
    }

    /// `gaps` are pages that are not the heap's. Misuse fails no launch: see `take_mailbox`.
    #[doc(hidden)]
    pub fn with_layout(
        geometry: Geometry,
        gaps: &[Range<u32>],
        options: Options,
    ) -> io::Result<Self> {
        let heap = Self {
            geometry,
            gaps: gaps.to_vec(),
            options,
            bytes: geometry.metadata_bytes() + u64::from(geometry.pages()) * geometry.page_bytes(),
            epoch: new_epoch(),
            metadata: map(geometry.metadata_bytes())?,
            pages: Region::new(map(geometry.span()
                + geometry.page_bytes()
                + REPEATABLE_ALIGN as u64)?),
            mailbox: map(size_of::<Mailbox>() as u64)?,
            host: None,
            launches: Cell::new(0),
            history: RefCell::default(),
            keeps_reports: true,
            has_lent: Cell::new(false),
            is_running: Cell::new(false),
            updates: Cell::new(0),
        };
        heap.format();
        Ok(heap)
    }

    /// Runs `kernel` on every thread of `shape`.
    ///
    /// # Panics
    /// With the seed and the cause, if a thread panics, misuses a block, or is refused memory for a
    /// collection, or if the launch can never end.
    #[track_caller]
    pub fn launch(
        &self,
        shape: impl Into<Shape>,
        schedule: impl Into<Schedule>,
        kernel: impl Fn(Thread<'_>),
    ) -> Report {
        match self.try_launch(shape, schedule, kernel) {
            Ok(report) => report,
            Err(failure) => panic!("{failure}"),
        }
    }

    /// As [`SimHeap::launch`], but returns a failure. The heap is then as the threads left it.
    pub fn try_launch(
        &self,
        shape: impl Into<Shape>,
        schedule: impl Into<Schedule>,
        kernel: impl Fn(Thread<'_>),
    ) -> Result<Report, Failure> {
        on_host(|| {
            self.free_dropped()?;
            self.launches.update(|launches| launches.wrapping_add(1));
            self.run(shape.into(), schedule.into(), &kernel)
        })
    }

    pub(crate) fn run(
        &self,
        shape: Shape,
        schedule: Schedule,
        kernel: &dyn Fn(Thread<'_>),
    ) -> Result<Report, Failure> {
        let (id, words) = (self.launches.get(), self.words());
        self.is_running.set(true);
        let mut launch = Launch::new(id, words, self.descriptor(), shape, schedule);
        launch.host = self.host();
        let outcome = launch.run(kernel, &|stop| match stop {
            _ if self.keeps_reports => None,
            Stop::Trap => self.misuse(),
            Stop::Refused => self.refusal(),
            Stop::Panic(_) => None,
        });
        self.is_running.set(false);
        self.host().inspect(|host| host.catch_up(words));
        let (report, seed) = (outcome.report, schedule.seed);
        let step = report.steps;
        let moment = Moment { seed, step };
        self.has_lent.update(|earlier| earlier | outcome.has_lent);
        self.updates.update(|sum| sum + report.counts.updates);
        let mut failure = outcome.cause.map(|cause| moment.failure(cause));
        {
            let history = &mut *self.history.borrow_mut();
            history.latest = moment;
            history.stop = history.stop.take().or(failure.clone());
        }
        if !self.keeps_reports {
            failure = failure.or(self.misuse().map(|it| moment.failure(Cause::Heap(it))));
            self.collect(moment);
        }
        failure.map_or(Ok(report), Err)
    }

    /// Frees the blocks of collections that the test dropped between launches.
    fn free_dropped(&self) -> Result<(), Failure> {
        if self.is_running.get() || self.history.borrow().stop.is_some() {
            return Ok(());
        }
        let blocks = self.pages.take_dropped();
        if blocks.is_empty() {
            return Ok(());
        }
        let freed = self.run_for_host(blocks.len() as u32, &|thread| {
            let block = std::ptr::with_exposed_provenance_mut(blocks[thread.index()]);
            // SAFETY: its owner has dropped it.
            unsafe { thread.heap().free(block) }
        });
        freed.inspect_err(|failure| self.history.borrow_mut().stop = Some(failure.clone()))
    }

    /// Brings the heap to rest, or says why it cannot be.
    pub(crate) fn settle(&self) -> Result<(), Failure> {
        self.free_dropped()?;
        self.history.borrow().stop.clone().map_or(Ok(()), Err)
    }

    /// Whether a collection may still point into the pages.
    fn may_be_in_use(&self) -> bool {
        self.has_lent.get() && (self.settle().is_err() || self.snapshot().stats().live_blocks != 0)
    }

    /// Frees every block, and forgets all failures. A `Vec` that the test still holds stays whole,
    /// since the heap then moves to other addresses.
    pub fn reset(&mut self) {
        if self.may_be_in_use() {
            let fresh = map(self.pages.bytes() as u64).expect("mapping the simulated heap");
            std::mem::replace(&mut self.pages, Region::new(fresh)).may_be_in_use = true;
        }
        self.pages.take_dropped();
        self.has_lent.set(false);
        self.history.take();
        // Writing only the words in use leaves the rest unmapped.
        self.words()
            .iter()
            .filter(|word| word.get() != 0)
            .for_each(|word| word.set(0));
        self.format();
        self.take_mailbox();
        self.epoch = new_epoch();
    }

    /// What is in the heap. A thread may ask in the middle of a launch.
    pub fn snapshot(&self) -> Snapshot {
        on_host(|| {
            // A failure is kept for `check`.
            let _ = self.free_dropped();
            snapshot_with(self.origin(), self.words(), self.mapped_bytes())
        })
    }

    pub(crate) fn origin(&self) -> Origin {
        Origin {
            geometry: self.geometry,
            heap_bytes: self.bytes,
            options: self.options,
            epoch: self.epoch,
        }
    }

    /// The addresses that blocks come from.
    pub fn addresses(&self) -> Range<usize> {
        let page_bytes = self.geometry.page_bytes() as usize;
        let first = self.pages.start().next_multiple_of(REPEATABLE_ALIGN) + page_bytes;
        first..first + self.geometry.pages() as usize * page_bytes
    }

    #[doc(hidden)]
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// A copy of the metadata.
    #[doc(hidden)]
    pub fn metadata(&self) -> Vec<u64> {
        self.words().iter().map(Cell::get).collect()
    }

    #[doc(hidden)]
    pub fn descriptor(&self) -> Descriptor {
        let address = |map: &MmapRaw| map.as_mut_ptr().expose_provenance() as u64;
        let first_page = self.addresses().start as u64;
        let descriptor = Descriptor::new(
            self.geometry,
            address(&self.metadata),
            first_page,
            address(&self.mailbox),
            self.options,
        );
        self.host().map_or(descriptor, |_| descriptor.growing())
    }

    /// The metadata itself.
    #[doc(hidden)]
    pub fn words(&self) -> &[Cell<u64>] {
        // SAFETY: the map is aligned, initialised, and reached only through these cells.
        unsafe {
            std::slice::from_raw_parts(self.metadata.as_mut_ptr().cast(), self.metadata.len() / 8)
        }
    }

    pub(crate) fn format(&self) {
        let mut prefix = vec![0; self.geometry.prefix_words()];
        match self.host().map(SimHost::restart) {
            Some((gaps, channel)) => format_growing(self.geometry, &gaps, channel, &mut prefix),
            None => format(self.geometry, &self.gaps, &mut prefix),
        }
        self.words()
            .iter()
            .zip(prefix)
            .for_each(|(word, value)| word.set(value));
    }
}

impl Drop for SimHeap {
    fn drop(&mut self) {
        self.pages.may_be_in_use = if std::thread::panicking() {
            self.has_lent.get()
        } else {
            self.may_be_in_use()
        };
    }
}
