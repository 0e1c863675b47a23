//! A heap in host memory, for simulated launches.

use std::cell::Cell;
use std::io;
use std::ops::Range;

use memmap2::{MmapOptions, MmapRaw};
use warpheap_device::Options;
use warpheap_device::internal::{Descriptor, Geometry, Mailbox, format, global};
use warpheap_host::Snapshot;
use warpheap_host::internal::{Origin, new_epoch, snapshot};

use crate::failure::Failure;
use crate::launch::{Report, run_numbered};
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
    pages: MmapRaw,
    mailbox: MmapRaw,
    /// A launch's number steers the allocator, so each heap counts its own, and a seed replays.
    /// As a cell, it also keeps the metadata's cells from being shared between threads.
    launches: Cell<u32>,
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
        let heap = Self::with_layout(geometry, &[], options).expect("mapping the simulated heap");
        heap.known_as(bytes)
    }

    /// Sets the size that snapshots give, which the layout alone only comes close to.
    #[doc(hidden)]
    pub fn known_as(self, bytes: u64) -> Self {
        Self { bytes, ..self }
    }

    /// `gaps` are pages that are not the heap's.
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
            pages: map(geometry.span() + geometry.page_bytes() + REPEATABLE_ALIGN as u64)?,
            mailbox: map(size_of::<Mailbox>() as u64)?,
            launches: Cell::new(0),
        };
        heap.format();
        Ok(heap)
    }

    /// Runs `kernel` on every thread of `shape`.
    ///
    /// # Panics
    /// With the seed and the cause, if the launch fails.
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
        self.launches.update(|launches| launches.wrapping_add(1));
        run_numbered(
            self.launches.get(),
            self.words(),
            self.descriptor(),
            shape.into(),
            schedule.into(),
            &kernel,
        )
    }

    /// Empties the heap and its mailbox.
    pub fn reset(&mut self) {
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
        snapshot(self.origin(), self.words())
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
        let first = self
            .pages
            .as_mut_ptr()
            .expose_provenance()
            .next_multiple_of(REPEATABLE_ALIGN)
            + page_bytes;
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

    /// What the device has reported, which is then cleared.
    #[doc(hidden)]
    pub fn take_mailbox(&self) -> Mailbox {
        for latch in [global::REFUSAL_LATCH, global::MISUSE_LATCH] {
            self.words()[latch.0 as usize].set(0);
        }
        // SAFETY: the map is aligned and large enough, and all zeroes is an empty mailbox.
        unsafe {
            self.mailbox
                .as_mut_ptr()
                .cast::<Mailbox>()
                .replace(std::mem::zeroed())
        }
    }

    #[doc(hidden)]
    pub fn descriptor(&self) -> Descriptor {
        let address = |map: &MmapRaw| map.as_mut_ptr().expose_provenance() as u64;
        let first_page = self.addresses().start as u64;
        Descriptor::new(
            self.geometry,
            address(&self.metadata),
            first_page,
            address(&self.mailbox),
            self.options,
        )
    }

    /// The metadata itself.
    #[doc(hidden)]
    pub fn words(&self) -> &[Cell<u64>] {
        // SAFETY: the map is aligned, initialised, and reached only through these cells.
        unsafe {
            std::slice::from_raw_parts(self.metadata.as_mut_ptr().cast(), self.metadata.len() / 8)
        }
    }

    fn format(&self) {
        let mut prefix = vec![0; self.geometry.prefix_words()];
        format(self.geometry, &self.gaps, &mut prefix);
        self.words()
            .iter()
            .zip(prefix)
            .for_each(|(word, value)| word.set(value));
    }
}
