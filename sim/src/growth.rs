//! A simulated heap that grows. Its host keeps the books that a GPU's does, and takes its turns
//! when kernels poll it, so a seed still replays.

use std::cell::{Cell, RefCell, RefMut};
use std::ops::Range;

use warpheap_device::Options;
use warpheap_device::internal::{Denial, Geometry, Supply, Word, global, trim};
use warpheap_host::internal::{Channel, Ledger, Mapper};

use crate::current::on_host;
use crate::{Failure, SimHeap};

/// Far fewer than a GPU's 32 or more, so that a small test grows many times.
const GRANULE_PAGES: u64 = 4;
/// The polls that a kernel makes before it gives up on the host.
const PATIENCE: u32 = 200;
/// What new metadata holds, as a GPU's may hold anything.
const DIRT: u64 = 0xdb6d_b6db_6db6_db6d;

/// A device whose addresses are the metadata's from 0, and then the pages'.
#[doc(hidden)]
pub struct SimDevice {
    granule: u64,
    is_mapped: Vec<bool>,
    /// Pieces that are yet to be filled with dirt.
    new: Vec<Range<u64>>,
    pub free_bytes: u64,
    /// How many more pieces are mapped before the driver starts to fail.
    pub maps_before_failure: u64,
}

impl SimDevice {
    fn set(&mut self, piece: &Range<u64>, is_mapped: bool) {
        let granules = (piece.start / self.granule) as usize..(piece.end / self.granule) as usize;
        let granules = &mut self.is_mapped[granules];
        assert!(!granules.contains(&is_mapped), "{piece:?} overlaps");
        granules.fill(is_mapped);
    }
}

impl Mapper for SimDevice {
    fn granule(&self) -> u64 {
        self.granule
    }

    fn map(&mut self, piece: Range<u64>) -> Result<(), Denial> {
        let left = self.free_bytes.checked_sub(piece.end - piece.start);
        let left = left.ok_or(Denial::DeviceFull)?;
        let maps = self.maps_before_failure.checked_sub(1);
        (self.maps_before_failure, self.free_bytes) = (maps.ok_or(Denial::Unanswered)?, left);
        self.set(&piece, true);
        self.new.push(piece);
        Ok(())
    }

    fn open(&mut self, _: Range<u64>) -> Result<(), Denial> {
        Ok(())
    }

    fn unmap(&mut self, piece: Range<u64>) -> bool {
        self.set(&piece, false);
        self.free_bytes = self.free_bytes.saturating_add(piece.end - piece.start);
        true
    }

    fn available(&mut self) -> u64 {
        self.free_bytes
    }
}

#[doc(hidden)]
pub struct SimHost {
    channel: Channel,
    ledger: RefCell<Ledger<SimDevice>>,
    first_page: u64,
    /// The loads by kernels that pass before an ask is answered, or `None` for a silent host.
    pub delay: Cell<Option<u32>>,
    waited: Cell<u32>,
}

impl SimHost {
    fn new(geometry: Geometry) -> Box<Self> {
        let granule = GRANULE_PAGES * geometry.page_bytes();
        let first_page = geometry
            .metadata_bytes()
            .next_multiple_of(geometry.page_bytes());
        let device = SimDevice {
            granule,
            is_mapped: vec![false; (first_page + geometry.span()).div_ceil(granule) as usize],
            new: Vec::new(),
            free_bytes: u64::MAX,
            maps_before_failure: u64::MAX,
        };
        let mut ledger = Ledger::new(device, geometry, 0, first_page);
        ledger.map_first_pages().expect("the device has no limit");
        ledger.mapper.new.clear();
        Box::new(Self {
            channel: Channel::default(),
            ledger: RefCell::new(ledger),
            first_page,
            delay: Cell::new(Some(8)),
            waited: Cell::new(0),
        })
    }

    pub fn ledger(&self) -> RefMut<'_, Ledger<SimDevice>> {
        self.ledger.borrow_mut()
    }

    fn is_mapped(&self, address: u64) -> bool {
        let device = &self.ledger.borrow().mapper;
        device.is_mapped[(address / device.granule) as usize]
    }

    /// For a byte at `offset` from the first page.
    pub fn has_page_at(&self, offset: usize) -> bool {
        self.is_mapped(self.first_page + offset as u64)
    }

    pub(crate) fn has_word(&self, word: Word) -> bool {
        self.is_mapped(8 * u64::from(word.0))
    }

    /// Forgets any ask, and returns the gaps and the channel's address.
    pub(crate) fn restart(&self) -> (Vec<Range<u32>>, u64) {
        let mut ledger = self.ledger();
        self.channel.restart(PATIENCE, &mut ledger);
        (
            ledger.gaps(),
            (&raw const self.channel).expose_provenance() as u64,
        )
    }

    /// Lets a little time pass.
    pub(crate) fn tick(&self, metadata: &[Cell<u64>]) {
        if self.channel.has_ask() {
            let waited = self.waited.replace(self.waited.get().saturating_add(1));
            if self.delay.get().is_some_and(|delay| waited >= delay) {
                self.catch_up(metadata);
            }
        }
    }

    /// Answers at once, unless it is silent.
    pub(crate) fn catch_up(&self, metadata: &[Cell<u64>]) {
        if self.delay.get().is_none() {
            return;
        }
        self.waited.set(0);
        on_host(|| {
            let ledger = &mut *self.ledger();
            self.channel.serve(ledger);
            for piece in ledger.mapper.new.drain(..) {
                let words = piece.start as usize / 8..piece.end as usize / 8;
                let words = metadata.get(words).unwrap_or_default();
                words.iter().for_each(|word| word.set(DIRT));
            }
        });
    }
}

impl SimHeap {
    /// An empty heap that starts small and grows up to `ceiling` bytes, in the middle of a launch
    /// too, as `Heap::growing` does on a GPU.
    ///
    /// # Panics
    /// As [`SimHeap::new`].
    pub fn growing(ceiling: u64, options: Options) -> Self {
        Self::with_options(ceiling, options).into_growing()
    }

    /// For a heap that has not been used.
    #[doc(hidden)]
    pub fn into_growing(mut self) -> Self {
        self.host = Some(SimHost::new(self.geometry()));
        self.format();
        self
    }

    /// Gives back each piece of a growing heap that holds no live block, and returns their bytes,
    /// as `Heap::trim` does on a GPU.
    pub fn trim(&self) -> Result<u64, Failure> {
        let Some(host) = self.host() else {
            return Ok(0);
        };
        self.settle()?;
        host.catch_up(self.words());
        let (before, geometry) = (host.ledger().unmapped_bytes(), self.geometry());
        let pieces = host.ledger().start_trim();
        // A few threads take all the cursors in turn, since each simulated one needs a stack.
        self.run_for_host(32, &|thread| {
            let cursors = thread.index() as u32..geometry.classes() * (geometry.shards() + 1);
            for nth in cursors.step_by(32) {
                thread.note_progress();
                trim::drain_cursor(thread, nth);
            }
        })?;
        self.run_for_host(1, &|thread| {
            let pieces = pieces.iter().cloned();
            trim::give_back(thread, pieces.inspect(|_| thread.note_progress()));
        })?;
        host.ledger().unmap_spare_metadata();
        Ok(host.ledger().unmapped_bytes() - before)
    }

    /// `None` for a heap of a fixed size.
    #[doc(hidden)]
    pub fn host(&self) -> Option<&SimHost> {
        self.host.as_deref()
    }

    pub(crate) fn mapped_bytes(&self) -> Option<u64> {
        Some(self.host()?.ledger().mapped_bytes())
    }

    pub(crate) fn supply(&self) -> Option<Supply> {
        let [gaps, denial] = [global::GAPS, global::LAST_DENIAL]
            .map(|word| self.words()[word.0 as usize].get() as u32);
        self.host().map(|_| Supply { gaps, denial })
    }
}
