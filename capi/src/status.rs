//! Turns errors and panics into a `warpheap_status` and a line of text.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_int};
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;
use warpheap_host::Error;

use crate::api::records::Refusal;

/// The failures of `warpheap_status`.
#[derive(Clone, Copy)]
pub enum Status {
    Argument = 1,
    NoHeap = 2,
    HeapExists = 3,
    Size = 4,
    OutOfMemory = 5,
    Misuse = 6,
    Corrupt = 7,
    Cuda = 8,
    Other = 9,
    File = 10,
    Leak = 11,
    InUse = 12,
}

#[derive(Clone)]
pub struct Failure {
    pub status: Status,
    pub message: String,
    refusal: Refusal,
}

impl Failure {
    pub fn new(status: Status, message: String) -> Self {
        Self {
            status,
            message,
            refusal: Refusal::NONE,
        }
    }

    pub fn argument(message: String) -> Self {
        Self::new(Status::Argument, message)
    }

    pub fn null(what: &str) -> Self {
        Self::argument(format!("the pointer to {what} is null"))
    }
}

const NOT_LINKED: &str = "the module does not have this release of warpheap in it: link it with \
    this package's lib/warpheap/malloc.fatbin or lib/warpheap/device.fatbin";

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::NotLive { .. }
            | Error::BatchTooLarge { .. }
            | Error::StreamCapturing
            | Error::NotLinked
            | Error::LayoutMismatch => Status::Argument,
            Error::HeapExists { .. } => Status::HeapExists,
            Error::SizeOutOfRange { .. }
            | Error::DeviceFull { .. }
            | Error::LimitClamped { .. }
            | Error::LimitLocked { .. }
            | Error::LimitRefused { .. }
            | Error::CudaHeapInUse { .. } => Status::Size,
            Error::OutOfMemory(_) => Status::OutOfMemory,
            Error::Misuse { .. } => Status::Misuse,
            Error::Corrupt { .. } => Status::Corrupt,
            Error::InUse => Status::InUse,
            Error::ContextReset => Status::NoHeap,
            Error::Cuda { .. }
            | Error::NoDriver { .. }
            | Error::NoSuchDevice { .. }
            | Error::WrongContext { .. } => Status::Cuda,
            _ => Status::Other,
        };
        // The way out, by the names that a C++ program has for it.
        let message = match error {
            Error::NotLinked => NOT_LINKED.into(),
            _ => error.to_string(),
        };
        let message = message
            .replace("Backing::Buffer", "WARPHEAP_BACKING_BUFFER")
            .replace("Heap::builder or ", "")
            .replace("make a new heap", "call warpheap_init again")
            .replace("drop it", "call warpheap_shutdown");
        let refusal = match &error {
            Error::OutOfMemory(refusal) => Refusal::from(&**refusal),
            _ => Refusal::NONE,
        };
        Self {
            status,
            message,
            refusal,
        }
    }
}

impl From<warpheap_report::Error> for Failure {
    fn from(error: warpheap_report::Error) -> Self {
        match error {
            warpheap_report::Error::Heap(error) => error.into(),
            warpheap_report::Error::Write { .. } => Self::new(Status::File, error.to_string()),
            _ => Self::argument(error.to_string()),
        }
    }
}

thread_local! {
    static LAST_MESSAGE: RefCell<CString> = RefCell::default();
    pub static LAST_REFUSAL: Cell<Refusal> = const { Cell::new(Refusal::NONE) };
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is in a call of the library, whose own launches need no heap made for them.
pub fn is_inside() -> bool {
    IS_INSIDE.get()
}

fn inside(body: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
    let was_inside = IS_INSIDE.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(body));
    IS_INSIDE.set(was_inside);
    outcome.unwrap_or_else(|_| {
        let message = "warpheap panicked, which is a bug: standard error has the details";
        Err(Failure::new(Status::Other, message.into()))
    })
}

/// Puts a line on standard error, unless it has been said before.
pub fn say(line: &str) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if SAID.lock().insert(line.into()) {
        // One write, and no panic if the program has closed the stream.
        let _ = io::stderr().write_all(format!("warpheap: {line}\n").as_bytes());
    }
}

/// Runs work that the program did not call for, and so has nobody to return a failure to.
pub fn unasked(body: impl FnOnce() -> Result<(), Failure>) {
    if let Err(failure) = inside(body) {
        say(&failure.message);
    }
}

/// Runs the body of a C function.
pub fn boundary(body: impl FnOnce() -> Result<(), Failure>) -> c_int {
    let Err(failure) = inside(body) else {
        return 0;
    };
    let message = CString::new(failure.message.replace('\0', "")).unwrap_or_default();
    // A destructor of the caller's may run after this thread's storage has gone.
    let _ = LAST_MESSAGE.try_with(|last| last.replace(message));
    LAST_REFUSAL.set(failure.refusal);
    failure.status as c_int
}

pub fn last_message() -> *const c_char {
    let last = LAST_MESSAGE.try_with(|last| last.borrow().as_ptr());
    last.unwrap_or(c"".as_ptr())
}
