//! A thread's place in its launch, on a GPU and in the simulator.

/// This thread's number among all of its launch: x fastest, and block by block.
///
/// In a launch of one dimension it is CUDA's `blockIdx.x * blockDim.x + threadIdx.x`.
///
/// # Panics
/// On a CPU, outside a launch of `warpheap-sim`.
#[inline(always)]
#[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
pub fn thread_index() -> usize {
    machine::place().index
}

/// The number of threads in this launch, which is the stride of a loop over more items than that.
///
/// # Panics
/// As [`thread_index`].
#[inline(always)]
#[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
pub fn thread_count() -> usize {
    machine::place().count
}

#[derive(Clone, Copy)]
pub struct Place {
    pub index: usize,
    pub count: usize,
}

#[cfg(target_arch = "nvptx64")]
pub mod machine {
    use crate::thread::Place;

    macro_rules! xyz {
        ($name:literal) => {
            [xyz!($name, "x"), xyz!($name, "y"), xyz!($name, "z")]
        };
        ($name:literal, $axis:literal) => {{
            let value: u32;
            // SAFETY: a special register can always be read.
            unsafe {
                core::arch::asm!(concat!("mov.u32 {0}, %", $name, ".", $axis, ";"),
                    out(reg32) value, options(pure, nomem, nostack))
            };
            value as usize
        }};
    }

    #[inline(always)]
    fn flatten(at: [usize; 3], extent: [usize; 3]) -> Place {
        Place {
            index: (at[2] * extent[1] + at[1]) * extent[0] + at[0],
            count: extent[0] * extent[1] * extent[2],
        }
    }

    #[inline(always)]
    pub fn place() -> Place {
        let block = flatten(xyz!("ctaid"), xyz!("nctaid"));
        let thread = flatten(xyz!("tid"), xyz!("ntid"));
        Place {
            index: block.index * thread.count + thread.index,
            count: block.count * thread.count,
        }
    }
}

#[cfg(not(target_arch = "nvptx64"))]
#[allow(clippy::disallowed_types, reason = "no GPU compiler sees this")]
pub mod machine {
    use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

    use crate::thread::Place;

    type Source = fn() -> Option<Place>;

    /// Only the simulator can tell, since this crate has no thread-local variables.
    static SOURCE: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());

    pub fn set_place_source(source: Source) {
        SOURCE.store(source as *mut (), Relaxed);
    }

    #[track_caller]
    pub fn place() -> Place {
        // SAFETY: the pointer is null or was a `Source`.
        let source =
            unsafe { core::mem::transmute::<*mut (), Option<Source>>(SOURCE.load(Relaxed)) };
        let place = source.and_then(|source| source());
        place.expect("only a kernel has a thread index: on a CPU, call it inside SimHeap::launch")
    }
}
