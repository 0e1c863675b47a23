//! Reserved addresses, into which a thread maps device memory as kernels ask for it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{mem, process};

use parking_lot::{Mutex, MutexGuard};
use warpheap_device::internal::Denial;

use super::{Backing, Memory, Request};
use crate::Error;
use crate::cuda::driver::{self, Context, RegisteredPage, Reservation, status};
use crate::cuda::limits;
use crate::cuda::store::Store;
use crate::growth::{Channel, Ledger, Mapper};
use crate::placement::Placement;
use crate::report::Limit;

/// How long a kernel waits for the thread. Mapping all of a large device takes far less, and so
/// does a stall on a busy host.
const PATIENCE: Duration = Duration::from_secs(3);

/// A kernel cannot wake a thread, so the thread polls. It spins this long after an ask, since asks
/// come in bursts. Then it naps for a share of the time that it has been idle, up to a limit.
const SPIN: Duration = Duration::from_millis(1);
const NAPS_AN_IDLE_TIME: u32 = 16;
const LONGEST_NAP: Duration = Duration::from_millis(4);

pub(in crate::cuda) struct DeviceMapper {
    reservation: Reservation,
    granule: u64,
    /// The driver's latest failure.
    error: Option<Error>,
}

impl DeviceMapper {
    fn note(&mut self, result: Result<(), Error>) -> Result<(), Denial> {
        result.map_err(|error| match self.error.insert(error) {
            Error::Cuda { status, .. } if *status == status::OUT_OF_MEMORY => Denial::DeviceFull,
            _ => Denial::Unanswered,
        })
    }
}

impl Mapper for DeviceMapper {
    fn granule(&self) -> u64 {
        self.granule
    }

    fn map(&mut self, piece: Range<u64>) -> Result<(), Denial> {
        self.note(self.reservation.map(piece))
    }

    fn open(&mut self, pieces: Range<u64>) -> Result<(), Denial> {
        self.note(self.reservation.open(pieces))
    }

    fn unmap(&mut self, piece: Range<u64>) -> bool {
        // SAFETY: the ledger unmaps only whole pieces that kernels have given up or never had.
        self.note(unsafe { self.reservation.unmap(piece) }).is_ok()
    }

    fn available(&mut self) -> u64 {
        driver::free_memory().unwrap_or(u64::MAX)
    }
}

/// What a heap shares with its thread.
pub(in crate::cuda) struct Grower {
    /// Never held while waiting for a kernel, which may be waiting for the thread.
    ledger: Mutex<Ledger<DeviceMapper>>,
    page: RegisteredPage,
    context: Arc<Context>,
    is_ending: AtomicBool,
}

impl Grower {
    fn channel(&self) -> &Channel {
        // SAFETY: the page is larger, is aligned, and is reached only as these atomics.
        unsafe { &*self.page.on_host().cast() }
    }

    pub fn channel_address(&self) -> u64 {
        self.page.on_device()
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger<DeviceMapper>> {
        self.ledger.lock()
    }

    /// Forgets any ask, for a heap that is being formatted. Nothing is mapped until the result is
    /// dropped.
    pub fn restart(&self) -> MutexGuard<'_, Ledger<DeviceMapper>> {
        let mut ledger = self.ledger();
        (self.channel()).restart(PATIENCE.as_micros() as u32, &mut ledger);
        ledger
    }

    /// Answers the open ask, if there is one.
    pub fn serve(&self) {
        // If the context is gone, so is the kernel that asked.
        let _entered = self.context.enter();
        self.channel().serve(&mut self.ledger());
    }

    /// As [`Ledger::unmap_spare_metadata`]. Returns its bytes.
    pub fn unmap_spare_metadata(&self) -> u64 {
        let mut ledger = self.ledger();
        let before = ledger.mapped_bytes();
        ledger.unmap_spare_metadata();
        self.channel().publish_mapped(ledger.mapped_bytes());
        before - ledger.mapped_bytes()
    }

    fn run(&self) {
        let mut last_ask = Instant::now();
        while !self.is_ending.load(Relaxed) {
            if self.channel().has_ask() {
                self.serve();
                last_ask = Instant::now();
            }
            match last_ask.elapsed() {
                idle if idle < SPIN => thread::yield_now(),
                idle => thread::park_timeout((idle / NAPS_AN_IDLE_TIME).min(LONGEST_NAP)),
            }
        }
    }

    fn unmap_all(&self) -> Result<(), Error> {
        let mut ledger = self.ledger();
        match ledger.unmap_all() {
            true => Ok(()),
            false => Err(ledger.mapper.error.take().expect("a failure is noted")),
        }
    }
}

struct Growing {
    grower: Arc<Grower>,
    /// `None` once it has ended.
    thread: Option<JoinHandle<()>>,
    /// A forked child has the handle, and no thread.
    process: u32,
}

/// The size that a heap may grow to: no more than the device has, and whole granules if it has one.
pub(in crate::cuda) fn ceiling(device: u32, wanted: u64) -> Result<(u64, Limit), Error> {
    let (granule, total) = (driver::granule(device)?, driver::total_memory()?);
    let limit = if wanted < total {
        Limit::Ceiling
    } else {
        Limit::Device
    };
    let whole = wanted.min(total) / granule * granule;
    Ok((if whole == 0 { wanted } else { whole }, limit))
}

pub(in crate::cuda) fn reserve(request: &Request, context: &Arc<Context>) -> Result<Store, Error> {
    limits::grow_cuda_heap(request.left_to_cuda)?;
    let granule = driver::granule(request.device)?;
    let reservation = Reservation::new(
        request.device,
        request.bytes.next_multiple_of(granule),
        granule,
    )?;
    let start = reservation.start();
    let (metadata, placement) = Placement::inside(request.geometry, start..start + request.bytes)
        .expect("alignment costs less than the smallest heap");
    let mapper = DeviceMapper {
        reservation,
        granule,
        error: None,
    };
    let ledger = Ledger::new(mapper, placement.geometry, metadata, placement.first_page);
    let mut memory = Growing {
        grower: Arc::new(Grower {
            ledger: Mutex::new(ledger),
            page: RegisteredPage::new()?,
            context: Arc::clone(context),
            is_ending: AtomicBool::new(false),
        }),
        thread: None,
        process: process::id(),
    };
    let grower = Arc::clone(&memory.grower);
    let mut ledger = grower.ledger();
    if let Err(denial) = ledger.map_first_pages() {
        let error = ledger.mapper.error.take().expect("a failure is noted");
        ledger.unmap_all();
        return Err(match denial {
            Denial::DeviceFull => request.device_full(ledger.first_bytes())?,
            _ => error,
        });
    }
    // A device that lacks the room now may have it by the time that kernels ask.
    let _ = ledger.map_ahead(request.mapped_ahead);
    drop(ledger);
    let builder = thread::Builder::new().name("warpheap-grow".into());
    memory.thread = Some(builder.spawn(move || grower.run()).map_err(Error::system)?);
    Ok(Store {
        placement,
        metadata,
        memory: Box::new(memory),
    })
}

impl Growing {
    fn end_thread(&mut self) {
        self.grower.is_ending.store(true, Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }

    fn free(&mut self) -> Result<(), Error> {
        self.end_thread();
        self.grower.page.unregister();
        self.grower.unmap_all()
    }
}

impl Drop for Growing {
    fn drop(&mut self) {
        if !self.grower.is_ending.load(Relaxed) {
            let _ = self.free();
        }
    }
}

impl Memory for Growing {
    fn backing(&self) -> Option<Backing> {
        Some(Backing::Growing)
    }

    fn grower(&self) -> Option<&Arc<Grower>> {
        Some(&self.grower)
    }

    fn release(mut self: Box<Self>) -> Result<(), Error> {
        self.free()
    }

    fn abandon(mut self: Box<Self>) {
        if process::id() != self.process {
            return mem::forget(self);
        }
        self.end_thread();
        // A reset frees all but this memory. Without one, a module may still point at it.
        if self.grower.context.was_reset() {
            let _ = self.grower.unmap_all();
        } else {
            mem::forget(self);
        }
    }
}
