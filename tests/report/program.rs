//! A user's program in small: it allocates, frees and records.

use std::cell::RefCell;

use serde_json::Value;
use warpheap_host::Options;
use warpheap_report::Recorder;
use warpheap_sim::{Schedule, SimHeap};

pub const KIB: usize = 1 << 10;
pub const MIB: u64 = 1 << 20;

pub struct Program {
    pub heap: SimHeap,
    pub recorder: Recorder,
}

impl Program {
    /// Records the empty heap as "start".
    pub fn new(bytes: u64) -> Self {
        Self::with_options(bytes, Options::COUNTED)
    }

    /// A checked heap has no slabs, so its small blocks share pages.
    pub fn checked(bytes: u64) -> Self {
        Self::with_options(bytes, Options::CHECKED)
    }

    pub fn with_options(bytes: u64, options: Options) -> Self {
        Self::on(SimHeap::with_options(bytes, options))
    }

    pub fn on(heap: SimHeap) -> Self {
        let mut program = Self {
            heap,
            recorder: Recorder::new(),
        };
        program.record("start");
        program
    }

    pub fn record(&mut self, label: &str) {
        self.recorder.push(label, &self.heap.snapshot()).unwrap();
    }

    pub fn report(&mut self) -> Value {
        serde_json::to_value(self.recorder.recording().unwrap().report()).unwrap()
    }

    /// The report's first sentence, and the kind of its finding.
    pub fn verdict(&mut self) -> (String, String) {
        let first = &self.report()["findings"][0];
        let text = first["text"].as_str().unwrap();
        let sentence = text.split(". ").next().unwrap();
        (first["kind"].as_str().unwrap().into(), sentence.into())
    }
}

pub fn recommended_size(recorder: &mut Recorder) -> u64 {
    let report = recorder.recording().unwrap().report();
    report.recommended_heap_size().unwrap()
}

/// The blocks that were served, in address order.
pub fn allocate(heap: &SimHeap, count: u32, size: usize) -> Vec<*mut u8> {
    let blocks = RefCell::new(Vec::new());
    heap.launch(count, Schedule::calm(1), |thread| {
        let block = thread.heap().allocate(size, 16);
        blocks
            .borrow_mut()
            .extend((!block.is_null()).then_some(block));
    });
    let mut blocks = blocks.into_inner();
    blocks.sort();
    blocks
}

pub fn free(heap: &SimHeap, blocks: &[*mut u8]) {
    // SAFETY: the tests pass their own blocks.
    heap.launch(blocks.len() as u32, Schedule::calm(2), |thread| unsafe {
        thread.heap().free(blocks[thread.index()]);
    });
}

/// Frees blocks that are free already.
pub fn free_again(heap: &SimHeap, blocks: &[*mut u8]) {
    // SAFETY: the heap turns them away.
    let outcome = heap.try_launch(blocks.len() as u32, Schedule::calm(2), |thread| unsafe {
        thread.heap().free(blocks[thread.index()]);
    });
    assert!(outcome.unwrap_err().to_string().contains("double free"));
}

/// Frees all but every `period`th block, and returns those.
pub fn free_all_but_every(heap: &SimHeap, blocks: &[*mut u8], period: usize) -> Vec<*mut u8> {
    let rest = blocks.chunks(period).flat_map(|chunk| &chunk[1..]);
    free(heap, &rest.copied().collect::<Vec<_>>());
    blocks.iter().copied().step_by(period).collect()
}

/// Asks for a block with an alignment that is no power of two.
pub fn misalign(heap: &SimHeap) {
    heap.launch(1, 0, |thread| {
        assert!(thread.heap().allocate(96, 48).is_null())
    });
}

/// One thread makes a block of each size.
pub fn allocate_mixed(heap: &SimHeap, sizes: &[usize]) {
    heap.launch(1, 0, |thread| {
        for &size in sizes {
            assert!(!thread.heap().allocate(size, 16).is_null());
        }
    });
}
