//! Refuses at once a simulated run that a limit on the address space would end midway.

use anyhow::{Context, Result};
use bytesize::ByteSize;
use memmap2::MmapOptions;
use warpheap::internal::Plan;

/// The stacks of 1,024 resident lanes, and the C library's arena for the progress bar's thread.
const FIXED_BYTES: u64 = 336 << 20;
/// A copy of the metadata and the snapshots' counts take under this part of the heap.
const METADATA_ONE_IN: u64 = 16;
/// A word, and an eighth more for the second table of `fragment`.
const SLOT_BYTES: u64 = 9;

/// For when the heap itself has been mapped.
pub fn ensure_room_to_simulate(plans: &[Plan], heap_bytes: u64) -> Result<()> {
    let slots = plans.iter().map(|plan| plan.slots(heap_bytes)).max();
    let bytes = FIXED_BYTES + heap_bytes / METADATA_ONE_IN + SLOT_BYTES * slots.unwrap_or(0);
    let mut trial = MmapOptions::new();
    let trial = trial.len(bytes as usize).no_reserve_swap().map_anon();
    trial.map(drop).with_context(|| {
        let need = ByteSize(bytes);
        format!("the simulator needs {need} of address space beside the heap (see ulimit -v)")
    })
}
