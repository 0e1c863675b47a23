//! The global allocator that gives a kernel's collections to the simulated heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::backtrace::Backtrace;
use std::panic::{AssertUnwindSafe, catch_unwind};

use warpheap_device::internal::Heap;

use crate::current::{in_kernel, on_host};
use crate::launch::{Stop, message_of};
use crate::regions;
use crate::thread::Thread;

/// Makes `Vec`, `Box` and every other collection come from the simulated heap inside a launch, and
/// from the system's allocator elsewhere. Call it once in each test program.
///
/// ```
/// warpheap_sim::install!();
///
/// let heap = warpheap_sim::SimHeap::new(1 << 20);
/// let leaks = heap.leaks_in(|| {
///     heap.launch(1, 0, |_| std::mem::forget(std::hint::black_box(vec![0_u8; 64])));
/// });
/// assert!(leaks.to_string().contains("+1 block of 64 bytes"));
/// ```
#[macro_export]
macro_rules! install {
    () => {
        const _: () = {
            #[global_allocator]
            static ALLOCATOR: $crate::Installed = $crate::Installed;
        };
    };
}

#[doc(hidden)]
pub struct Installed;

/// Makes a call of the heap. A global allocator may not unwind, so a panic stops the launch here.
fn call<'a, T>(thread: Thread<'a>, call: impl FnOnce(Heap<Thread<'a>>) -> T) -> T {
    catch_unwind(AssertUnwindSafe(|| call(thread.heap())))
        .unwrap_or_else(|payload| thread.stop(Stop::Panic(on_host(|| message_of(&*payload)))))
}

/// Null would make `push` and its kin abort the whole test program, so only a caller that can
/// carry on gets it. For any other the launch stops, as it does on a GPU.
fn request<'a>(thread: Thread<'a>, make: impl FnOnce(Heap<Thread<'a>>) -> *mut u8) -> *mut u8 {
    thread.0.launch.has_lent.set(true);
    let block = call(thread, make);
    if block.is_null() && !on_host(has_fallible_caller) {
        thread.stop(Stop::Refused)
    }
    block
}

/// An allocator is not told whether its caller is fallible, and stable Rust has no hook for
/// `handle_alloc_error`. That leaves the stack.
fn has_fallible_caller() -> bool {
    let stack = Backtrace::force_capture().to_string();
    let lines: Vec<_> = stack.lines().collect();
    // A frame is a line with its name, and one with its file if the program has line tables.
    lines.windows(2).any(|frame| {
        let mut words = frame[0].split(|it: char| !it.is_alphanumeric() && it != '_');
        let is_fallible = words.any(|word| matches!(word, "try_reserve" | "try_reserve_exact"));
        // Other crates build their infallible calls on a function of that name.
        let is_known = |path| frame[0].contains(path) || frame[1].contains(path);
        is_fallible
            && ["alloc::raw_vec", "raw_vec/", "hashbrown"]
                .into_iter()
                .any(is_known)
    })
}

/// Runs `work` if the caller is a kernel and `block` is of its launch's heap.
fn in_owner<T>(block: *mut u8, work: impl FnOnce(Thread) -> T) -> Option<T> {
    in_kernel(|thread| {
        let heap = thread.0.launch.descriptor;
        let offset = (block.addr() as u64).wrapping_sub(heap.first_page);
        (offset < heap.geometry.span()).then(|| work(thread))
    })
    .flatten()
}

// SAFETY: each block goes back to the allocator whose addresses it has, and `regions` keeps a
// simulated heap's pages for as long as any block in them may be in use.
unsafe impl GlobalAlloc for Installed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (size, align) = (layout.size(), layout.align());
        in_kernel(|thread| request(thread, |heap| heap.allocate(size, align)))
            // SAFETY: the caller's contract.
            .unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let (size, align) = (layout.size(), layout.align());
        in_kernel(|thread| request(thread, |heap| heap.allocate_zeroed(size, align)))
            // SAFETY: the caller's contract.
            .unwrap_or_else(|| unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller owns the block.
        let free = |thread: Thread| call(thread, |heap| unsafe { heap.free(block) });
        if in_owner(block, free).is_none() && !regions::give_back(block) {
            // SAFETY: no simulated heap has the block, so the system gave it.
            unsafe { System.dealloc(block, layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let align = layout.align();
        // SAFETY: the caller owns the block, and vouches for the new size.
        unsafe {
            let grow = |thread: Thread| request(thread, |it| it.reallocate(block, size, align));
            if let Some(moved) = in_owner(block, grow) {
                return moved;
            }
            if !regions::contain(block) {
                return System.realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, align));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                regions::give_back(block);
            }
            moved
        }
    }
}
