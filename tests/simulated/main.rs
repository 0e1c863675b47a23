//! Tests of the allocator that need the simulator's seeds, counts or view of the metadata.

mod ageing;
mod bytes;
mod chaos;
mod cost;
mod exhaustion;
mod forward;
mod model;
mod oracle;
mod realloc;
mod reconverging;
mod starving;
mod warps;
