//! Snapshots, leak checks, the recorder and sizing.

use std::cell::{Cell, OnceCell};
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;

use warpheap_host::{Error, Pending, Snapshot, StreamHandle};
use warpheap_report::Recorder;

use crate::heaps;
use crate::records::{Record, Stats};
use crate::status::{Failure, Status, boundary};
use crate::transfers::array;

/// `warpheap_snapshot`. A caller may pass the same one twice.
struct Queued {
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

/// Stores a result. The place need not hold a value yet.
pub unsafe fn answer<T>(
    place: *mut T,
    name: &str,
    make: impl FnOnce() -> Result<T, Failure>,
) -> Result<(), Failure> {
    if place.is_null() {
        return Err(Failure::null(name));
    }
    let value = make()?;
    // SAFETY: the caller's promise.
    unsafe { place.write(value) };
    Ok(())
}

unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a CStr, Failure> {
    if start.is_null() {
        return Err(Failure::null(name));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(start) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_snapshot_async(
    snapshot: *mut Box<Queued>,
    stream: *mut c_void,
) -> c_int {
    // SAFETY: the caller's promise.
    boundary(|| unsafe {
        answer(snapshot, "the snapshot", || {
            let pending = heaps::current()?.snapshot_async(StreamHandle::from_raw(stream))?;
            Ok(Box::new(Queued {
                pending: Cell::new(Some(pending)),
                result: OnceCell::new(),
            }))
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_snapshot_get_stats(
    snapshot: Option<&Queued>,
    stats: *mut Stats,
) -> c_int {
    boundary(|| {
        // SAFETY: the caller's promise.
        unsafe { Stats::checked(stats)?.write(arrived(snapshot)?.stats().into()) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_snapshot_get_sizing(
    snapshot: Option<&Queued>,
    peak_bytes: *mut u64,
    recommended_bytes: *mut u64,
) -> c_int {
    // SAFETY: the caller's promise.
    boundary(|| unsafe {
        let snapshot = arrived(snapshot)?;
        let recommended = || Ok(snapshot.recommended_heap_size().unwrap_or(0));
        answer(peak_bytes, "peak_bytes", || Ok(snapshot.peak_bytes()))?;
        answer(recommended_bytes, "recommended_bytes", recommended)
    })
}

#[unsafe(no_mangle)]
extern "C" fn warpheap_snapshot_check_leaks(
    earlier: Option<&Queued>,
    later: Option<&Queued>,
) -> c_int {
    boundary(|| match arrived(later)?.since(arrived(earlier)?) {
        difference if difference.has_growth() => {
            Err(leak(&format!("blocks were left behind:\n{difference}")))
        }
        _ => Ok(()),
    })
}

#[unsafe(no_mangle)]
extern "C" fn warpheap_snapshot_destroy(_: Option<Box<Queued>>) {}

/// `work` runs between two boundaries, so that a C++ exception passes through to the caller.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn warpheap_check_leaks_in(
    work: Option<unsafe extern "C-unwind" fn(*mut c_void)>,
    context: *mut c_void,
) -> c_int {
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
    boundary(move || match heap.holdings()?.leaks_since(&before) {
        leaks if leaks.is_empty() => Ok(()),
        leaks => Err(leak(&leaks.to_string())),
    })
}

/// Puts a heading and its list on one line.
fn leak(lines: &str) -> Failure {
    let lines = lines.replace("Options::CHECKED", "WARPHEAP_CHECKED");
    let line = lines.lines().map(str::trim).collect::<Vec<_>>().join("; ");
    Failure::new(Status::Leak, line.replacen(":;", ":", 1))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_recorder_create(
    recorder: *mut Box<Recorder>,
    capacity: usize,
) -> c_int {
    let make = || match capacity {
        0 => Ok(Box::default()),
        _ => Ok(Box::new(Recorder::with_capacity(capacity)?)),
    };
    // SAFETY: the caller's promise.
    boundary(|| unsafe { answer(recorder, "the recorder", make) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_record(
    recorder: Option<&mut Recorder>,
    label: *const c_char,
    stream: *mut c_void,
) -> c_int {
    boundary(|| {
        let recorder = recorder.ok_or_else(|| Failure::null("the recorder"))?;
        // SAFETY: the caller's promise.
        let (label, stream) =
            unsafe { (text(label, "the label")?, StreamHandle::from_raw(stream)) };
        Ok(recorder.record(&*heaps::current()?, stream, label.to_string_lossy())?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_recorder_save(
    recorder: Option<&mut Recorder>,
    path: *const c_char,
) -> c_int {
    boundary(|| {
        let recorder = recorder.ok_or_else(|| Failure::null("the recorder"))?;
        // SAFETY: the caller's promise.
        let path = unsafe { text(path, "the path") }?;
        Ok(recorder.save(OsStr::from_bytes(path.to_bytes()))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn warpheap_recorder_destroy(_: Option<Box<Recorder>>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn warpheap_estimate(
    sizes: *const u64,
    counts: *const u64,
    kinds: usize,
    bytes: *mut u64,
) -> c_int {
    // SAFETY: the caller's promise.
    boundary(|| unsafe {
        let (sizes, counts) = (
            array(sizes, kinds, "sizes")?,
            array(counts, kinds, "counts")?,
        );
        let blocks = sizes.iter().copied().zip(counts.iter().copied());
        answer(bytes, "bytes", || {
            Ok(warpheap_host::estimate_heap_size(blocks)?)
        })
    })
}
