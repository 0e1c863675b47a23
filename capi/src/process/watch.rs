//! Tells the user what the program itself does not ask: the line at exit, and the recording.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{mem, panic, process, thread};

use parking_lot::Mutex;
use warpheap_host::{Error, Heap, StreamHandle};
use warpheap_report::Recorder;

use super::settings;
use crate::driver::Handle;
use crate::status::{Failure, say, unasked};

/// A program that crashes never exits, so its recording is saved this often as it runs.
const SAVING_INTERVAL: Duration = Duration::from_secs(1);
/// Within the recorder's limit, at four bytes to a character.
const LABEL_CHARACTERS: usize = 250;

/// One device's heaps, one after another.
#[derive(Default)]
struct Watch {
    heap: Weak<Heap>,
    is_automatic: bool,
    /// The first failure that nobody was told of, from the heaps that have ended.
    untold: Option<Error>,
    /// A report that stopped a kernel stays in the mailbox, though the program has been told.
    told: Option<Error>,
    recorder: Option<Recorder>,
    saved_at: Option<Instant>,
}

static WATCHES: Mutex<BTreeMap<u32, Watch>> = Mutex::new(BTreeMap::new());
/// The process that has the heaps. A forked child has only a copy of their handles.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// A program that makes its own heap is left to ask for itself, unless the environment does.
pub fn begin(heap: &Arc<Heap>, is_automatic: bool) {
    let Ok(settings) = settings::get() else {
        return;
    };
    if !is_automatic && !settings.is_checked && !settings.records() {
        return;
    }
    if OWNER.swap(process::id(), Ordering::Relaxed) == 0 {
        // SAFETY: the hub is never unloaded. CUDA's own handlers are older, so they run later.
        unsafe { libc::atexit(at_exit) };
    }
    let mut watches = WATCHES.lock();
    let watch = watches.entry(heap.device()).or_default();
    (watch.heap, watch.is_automatic) = (Arc::downgrade(heap), is_automatic);
    if settings.records() {
        unasked(|| watch.record("start".into(), StreamHandle::DEFAULT));
    }
}

/// # Safety
/// `stream` is one of the device's.
pub unsafe fn record(device: u32, label: String, stream: Handle) -> Result<(), Failure> {
    let mut watches = WATCHES.lock();
    let Some(watch) = watches.get_mut(&device) else {
        return Ok(());
    };
    let label = label.chars().take(LABEL_CHARACTERS).collect();
    // SAFETY: the caller's contract.
    watch.record(label, unsafe { StreamHandle::from_raw(stream) })?;
    if watch
        .saved_at
        .is_none_or(|at| at.elapsed() > SAVING_INTERVAL)
    {
        let saved = watch.save(device);
        watch.saved_at = Some(Instant::now());
        saved?;
    }
    Ok(())
}

/// Passes on the result of asking the heap.
pub fn telling(heap: &Heap, result: Result<(), Error>) -> Result<(), Failure> {
    if let Err(error) = &result
        && let Some(watch) = WATCHES.lock().get_mut(&heap.device())
    {
        let is_alike = |report: &Error| mem::discriminant(report) == mem::discriminant(error);
        watch.told = heap.untold().filter(is_alike);
    }
    Ok(result?)
}

/// Takes what the device's heap knows, before it goes.
pub fn end(device: u32) {
    if let Some(watch) = WATCHES.lock().get_mut(&device) {
        watch.end(device);
    }
}

extern "C" fn at_exit() {
    if OWNER.load(Ordering::Relaxed) != process::id() {
        return;
    }
    unasked(|| {
        for (&device, watch) in WATCHES.lock().iter_mut() {
            watch.end(device);
            if let Some(error) = watch.untold.take() {
                let mut message = Failure::from(error).message;
                if watch.is_automatic {
                    message = message
                        .replace("the size given to warpheap_init", "WARPHEAP_SIZE")
                        .replace("give the heap a size", "set WARPHEAP_SIZE");
                }
                say(&format!("on device {device}, and never checked: {message}"));
            }
            if let Some(Ok(recording)) = watch.recorder.as_mut().map(Recorder::recording) {
                say(recording.report().headline());
            }
        }
        Ok(())
    });
}

impl Watch {
    fn record(&mut self, label: String, stream: StreamHandle) -> Result<(), Failure> {
        let Some(heap) = self.heap.upgrade() else {
            return Ok(());
        };
        let recorder = self.recorder.get_or_insert_default();
        match recorder.record(&heap, stream, &*label) {
            // A recording is of heaps of one size, so it starts again.
            Err(warpheap_report::Error::OtherHeap) => Ok(self
                .recorder
                .insert(Recorder::new())
                .record(&heap, stream, label)?),
            result => Ok(result?),
        }
    }

    /// It waits for the device only if the environment asks for checks or a recording.
    fn end(&mut self, device: u32) {
        let (Some(heap), Ok(settings)) = (self.heap.upgrade(), settings::get()) else {
            return;
        };
        let mut untold = None;
        if settings.is_checked || settings.records() {
            untold = heap.synchronize().err();
        }
        if settings.records() {
            unasked(|| self.record("end".into(), StreamHandle::DEFAULT));
            unasked(|| self.save(device));
        }
        if settings.is_checked && untold.is_none() {
            untold = heap.verify().err();
        }
        // The program has had the driver's own errors from the driver.
        let is_news = |error: &Error| !matches!(error, Error::ContextReset | Error::Cuda { .. });
        let (told, report) = (self.told.take(), heap.untold());
        if told.is_none() || told != report {
            self.untold = self.untold.take().or(untold.filter(is_news)).or(report);
        }
        mem::take(&mut self.heap);
    }

    fn save(&mut self, device: u32) -> Result<(), Failure> {
        let (settings, Some(recorder)) = (settings::get()?, &mut self.recorder) else {
            return Ok(());
        };
        // A kernel that stopped fails the snapshots after it, once, and the recording says why.
        _ = recorder.recording();
        let recording = recorder.recording()?;
        let write = || {
            if let Some(path) = &settings.recording {
                recording.save(for_device(path, device))?;
            }
            if let Some(path) = &settings.page {
                recording.report().save_html(for_device(path, device))?;
            }
            Ok(())
        };
        // Writing needs thread-local storage, which a thread that is in `exit` has lost.
        thread::scope(|scope| scope.spawn(write).join())
            .unwrap_or_else(|it| panic::resume_unwind(it))
    }
}

/// `run.json` for device 0, and `run.1.json` for device 1.
fn for_device(path: &Path, device: u32) -> PathBuf {
    match (device, path.extension()) {
        (0, _) => path.into(),
        (_, None) => path.with_added_extension(device.to_string()),
        (_, Some(ending)) => path
            .with_extension(device.to_string())
            .with_added_extension(ending),
    }
}
