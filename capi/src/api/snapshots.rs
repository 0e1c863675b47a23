//! Snapshots, leak checks, the recorder and sizing.

use std::cell::{Cell, OnceCell};
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;

use warpheap_host::internal::Holdings;
use warpheap_host::{Error, Heap, Pending, Snapshot, StreamHandle};
use warpheap_report::Recorder;

use super::records::{Record, Stats};
use super::{answer, array};
use crate::driver::Handle;
use crate::process::heaps;
use crate::status::{Failure, Status, boundary};

/// `warpheap_snapshot`. A caller may pass the same one twice.
pub struct Queued {
    pending: Cell<Option<Pending<Snapshot>>>,
    result: OnceCell<Result<Snapshot, Error>>,
}

fn arrived(queued: Option<&Queued>) -> Result<&Snapshot, Failure> {
    let queued = queued.ok_or_else(|| Failure::null("the snapshot"))?;
    let wait = || queued.pending.take().expect("it is waited for once").wait();
    Ok(queued
        .result
        .get_or_init(wait)
        .as_ref()
        .map_err(Error::clone)?)
}

pub(super) unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a CStr, Failure> {
    if start.is_null() {
        return Err(Failure::null(name));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(start) })
}

pub unsafe fn snapshot_async(snapshot: *mut Box<Queued>, stream: Handle) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    unsafe {
        answer(snapshot, "the snapshot", || {
            let pending = heaps::current()?.snapshot_async(StreamHandle::from_raw(stream))?;
            Ok(Box::new(Queued {
                pending: Cell::new(Some(pending)),
                result: OnceCell::new(),
            }))
        })
    }
}

pub unsafe fn get_stats(snapshot: Option<&Queued>, stats: *mut Stats) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    unsafe { Stats::checked(stats)?.write(arrived(snapshot)?.stats().into()) };
    Ok(())
}

pub unsafe fn get_sizing(
    snapshot: Option<&Queued>,
    peak_bytes: *mut u64,
    recommended_bytes: *mut u64,
) -> Result<(), Failure> {
    let snapshot = arrived(snapshot)?;
    let recommended = || Ok(snapshot.recommended_heap_size().unwrap_or(0));
    // SAFETY: the caller's promise.
    unsafe {
        answer(peak_bytes, "peak_bytes", || Ok(snapshot.peak_bytes()))?;
        answer(recommended_bytes, "recommended_bytes", recommended)
    }
}

pub fn check_leaks(earlier: Option<&Queued>, later: Option<&Queued>) -> Result<(), Failure> {
    match arrived(later)?.since(arrived(earlier)?) {
        difference if difference.has_growth() => {
            Err(leak(&format!("blocks were left behind:\n{difference}")))
        }
        _ => Ok(()),
    }
}

pub type Work = unsafe extern "C-unwind" fn(*mut c_void);

/// `work` runs between two boundaries, so that a C++ exception passes through to the caller.
pub unsafe fn check_leaks_in(work: Option<Work>, context: *mut c_void) -> c_int {
    let mut begun = None;
    let status = boundary(|| {
        let work = work.ok_or_else(|| Failure::null("work"))?;
        let heap = heaps::current()?;
        begun = Some((work, heap.holdings()?, heap));
        Ok(())
    });
    let Some((work, before, heap)) = begun else {
        return status;
    };
    // SAFETY: the caller's promise.
    unsafe { work(context) };
    boundary(move || require_no_leaks(&heap, &before))
}

pub(super) fn require_no_leaks(heap: &Heap, before: &Holdings) -> Result<(), Failure> {
    match heap.holdings()?.leaks_since(before) {
        leaks if leaks.is_empty() => Ok(()),
        leaks => Err(leak(&leaks.to_string())),
    }
}

/// Puts a heading and its list on one line.
fn leak(lines: &str) -> Failure {
    let lines = lines.replace("Options::CHECKED", "WARPHEAP_CHECKED");
    let line = lines.lines().map(str::trim).collect::<Vec<_>>().join("; ");
    Failure::new(Status::Leak, line.replacen(":;", ":", 1))
}

pub unsafe fn create_recorder(
    recorder: *mut Box<Recorder>,
    capacity: usize,
) -> Result<(), Failure> {
    let make = || match capacity {
        0 => Ok(Box::default()),
        _ => Ok(Box::new(Recorder::with_capacity(capacity)?)),
    };
    // SAFETY: the caller's promise.
    unsafe { answer(recorder, "the recorder", make) }
}

pub unsafe fn record(
    recorder: Option<&mut Recorder>,
    label: *const c_char,
    stream: Handle,
) -> Result<(), Failure> {
    let recorder = recorder.ok_or_else(|| Failure::null("the recorder"))?;
    // SAFETY: the caller's promise.
    let (label, stream) = unsafe { (text(label, "the label")?, StreamHandle::from_raw(stream)) };
    Ok(recorder.record(&*heaps::current()?, stream, label.to_string_lossy())?)
}

pub unsafe fn save(recorder: Option<&mut Recorder>, path: *const c_char) -> Result<(), Failure> {
    let recorder = recorder.ok_or_else(|| Failure::null("the recorder"))?;
    // SAFETY: the caller's promise.
    let path = unsafe { text(path, "the path") }?;
    Ok(recorder.save(OsStr::from_bytes(path.to_bytes()))?)
}

pub unsafe fn estimate(
    sizes: *const u64,
    counts: *const u64,
    kinds: usize,
    bytes: *mut u64,
) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    unsafe {
        let (sizes, counts) = (
            array(sizes, kinds, "sizes")?,
            array(counts, kinds, "counts")?,
        );
        let blocks = sizes.iter().copied().zip(counts.iter().copied());
        answer(bytes, "bytes", || {
            Ok(warpheap_host::estimate_heap_size(blocks)?)
        })
    }
}
