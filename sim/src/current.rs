//! Which simulated thread is running, for the calls that are not handed a [`Thread`].

use std::cell::Cell;
use std::ptr;

use warpheap_device::internal::Place;

use crate::thread::{Lane, Thread};

#[derive(Clone, Copy)]
pub(crate) struct Current {
    /// Null unless that lane's own stack is running.
    lane: *const Lane<'static>,
    is_on_host: bool,
}

thread_local! {
    // With no destructor, so that a global allocator may read it at any time.
    static CURRENT: Cell<Current> = const { Cell::new(Current::NONE) };
}

impl Current {
    pub const NONE: Self = Self {
        lane: ptr::null(),
        is_on_host: false,
    };

    pub fn get() -> Self {
        CURRENT.get()
    }

    pub fn of(lane: &Lane) -> Self {
        Self {
            lane: ptr::from_ref(lane).cast(),
            is_on_host: false,
        }
    }

    pub fn set(self) {
        CURRENT.set(self);
    }

    /// Runs `work` as this, and puts back what was current, after a panic too.
    pub fn during<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Current);
        impl Drop for Restore {
            fn drop(&mut self) {
                self.0.set();
            }
        }
        let _restore = Restore(CURRENT.replace(self));
        work()
    }
}

fn with_thread<T>(work: impl FnOnce(Thread) -> T) -> Option<T> {
    // SAFETY: a lane is current only while its stack runs, and this call is on that stack.
    unsafe { CURRENT.get().lane.as_ref() }.map(|lane| work(Thread(lane)))
}

/// Runs `work` if the caller is a kernel's own code. A panic's message and backtrace are not.
pub(crate) fn in_kernel<T>(work: impl FnOnce(Thread) -> T) -> Option<T> {
    let is_kernel = !CURRENT.get().is_on_host && !std::thread::panicking();
    is_kernel.then(|| with_thread(work)).flatten()
}

pub(crate) fn place() -> Option<Place> {
    with_thread(|thread| Place {
        index: thread.index(),
        count: thread.0.launch.shape.threads() as usize,
    })
}

/// Inside a launch, runs the test's own code: what it allocates comes from the CPU's heap, and
/// lets no other thread run.
///
/// Under [`install!`](crate::install), use it to print, and to add to a collection of the test's.
///
/// ```
/// # use std::cell::RefCell;
/// # warpheap_sim::install!();
/// # let heap = warpheap_sim::SimHeap::new(1 << 20);
/// let lengths = RefCell::new(Vec::new());
/// heap.launch(64, 0, |thread| {
///     let name = thread.index().to_string();
///     warpheap_sim::on_host(|| lengths.borrow_mut().push(name.len()));
/// });
/// ```
pub fn on_host<T>(work: impl FnOnce() -> T) -> T {
    let on_host = Current {
        is_on_host: true,
        ..CURRENT.get()
    };
    on_host.during(work)
}
