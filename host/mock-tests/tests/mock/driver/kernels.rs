//! Stand-ins for the kernels of `host/kernels`. Those that only look at the heap do nothing.

use std::slice;

use super::{State, Work};

/// CUDA's in-kernel heap, which a takeover uses as a stack.
pub(super) struct CudaHeap {
    memory: Vec<u8>,
    /// The offset at which each live block ends.
    ends: Vec<u64>,
}

impl State {
    /// The first use fixes the size.
    fn cuda_malloc(&mut self, bytes: u64) -> u64 {
        let heap = self.cuda_heap.get_or_insert_with(|| CudaHeap {
            memory: vec![0; self.limits[2] as usize],
            ends: Vec::new(),
        });
        let start = heap.ends.last().copied().unwrap_or(0);
        if start + bytes + self.cuda_heap_in_use > heap.memory.len() as u64 {
            return 0;
        }
        heap.ends.push(start + bytes);
        heap.memory.as_mut_ptr() as u64 + start
    }

    pub fn cuda_heap_blocks(&self) -> usize {
        self.cuda_heap.as_ref().map_or(0, |heap| heap.ends.len())
    }
}

/// `argument` reads the launch's arguments, which are gone by the time that the result runs.
pub(super) fn launch(kernel: &str, argument: impl Fn(usize) -> u64) -> Work {
    match kernel {
        "warpheap_cuda_malloc" => {
            let (answer, bytes) = (argument(0), argument(1));
            // SAFETY: the host passes a word of device memory.
            Box::new(move |state| unsafe { *(answer as *mut u64) = state.cuda_malloc(bytes) })
        }
        "warpheap_cuda_free" => Box::new(|state| {
            state.cuda_heap.as_mut().unwrap().ends.pop().unwrap();
        }),
        "warpheap_free_each" => {
            let (blocks, count) = (argument(0), argument(1) as usize);
            Box::new(move |state| {
                if state.require(blocks, 8 * count).is_ok() {
                    // SAFETY: that was the check.
                    state
                        .freed
                        .extend(unsafe { slice::from_raw_parts(blocks as *const u64, count) });
                }
            })
        }
        "warpheap_audit" => Box::new(|state| {
            if let Some(audit) = state.audit.take() {
                audit(state);
            }
        }),
        _ => Box::new(|_| {}),
    }
}
