//! The structs of `warpheap.cuh`.

use warpheap_host::{Backing, Cause, Options};

use crate::process::plan::Plan;
use crate::status::Failure;

/// The values of `warpheap_backing`.
pub const BACKINGS: [(u32, Backing); 3] = [
    (0, Backing::CudaHeap),
    (1, Backing::Buffer),
    (2, Backing::Growing),
];
const ANY_BACKING: u32 = 3;
pub const CALLERS_MEMORY: u32 = 4;

/// A struct that begins with its size as the caller's header had it.
pub trait Record: Sized {
    const NAME: &str;

    /// Refuses null, and any layout but this version's.
    ///
    /// # Safety
    /// `record` is null or points to a readable `size_t`.
    unsafe fn checked(record: *const Self) -> Result<*mut Self, Failure> {
        // SAFETY: the caller's promise.
        let size = unsafe { record.cast::<usize>().as_ref() };
        match *size.ok_or_else(|| Failure::null(Self::NAME))? {
            size if size == size_of::<Self>() => Ok(record.cast_mut()),
            size => Err(Failure::argument(format!(
                "{}.struct_size is {size}, not {}: keep its initial value, \
                 and use the header that came with this library",
                Self::NAME,
                size_of::<Self>()
            ))),
        }
    }
}

#[repr(C)]
pub struct Config {
    struct_size: usize,
    bytes: u64,
    leave_to_cuda: u64,
    stack_bytes: u64,
    pending_launches: u64,
    backing: u32,
    options: u32,
}

impl Record for Config {
    const NAME: &str = "warpheap_config";
}

impl Config {
    pub fn plan(&self) -> Result<Plan, Failure> {
        let unknown =
            |field, value| Failure::argument(format!("warpheap_config.{field} cannot be {value}"));
        let named = BACKINGS.iter().find(|(code, _)| *code == self.backing);
        if named.is_none() && self.backing != ANY_BACKING {
            return Err(unknown("backing", self.backing));
        }
        let mut plan = Plan::of_size(self.bytes);
        plan.backing = named.map(|&(_, backing)| backing);
        plan.options =
            Options::from_bits(self.options).ok_or_else(|| unknown("options", self.options))?;
        plan.left_to_cuda = self.leave_to_cuda;
        plan.stack_bytes = self.stack_bytes;
        plan.pending_launches = self.pending_launches;
        Ok(plan)
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Refusal {
    struct_size: usize,
    request_bytes: u64,
    later_count: u64,
    latest_request_bytes: u64,
    cause: u32,
    latest_cause: u32,
}

impl Record for Refusal {
    const NAME: &str = "warpheap_refusal";
}

impl Refusal {
    pub const NONE: Self = Self {
        struct_size: size_of::<Self>(),
        request_bytes: 0,
        later_count: 0,
        latest_request_bytes: 0,
        cause: 0,
        latest_cause: 0,
    };
}

impl From<&warpheap_host::Refusal> for Refusal {
    fn from(first: &warpheap_host::Refusal) -> Self {
        let code = |cause| match cause {
            Cause::TooLarge => 1,
            Cause::Full => 2,
            Cause::Fragmented => 3,
            Cause::BadAlignment => 4,
            Cause::Ceiling => 5,
            Cause::DeviceFull => 6,
            Cause::HostUnresponsive => 7,
            _ => unreachable!("each cause has a warpheap_cause"),
        };
        Self {
            request_bytes: first.request_bytes,
            later_count: first.later.map_or(0, |later| later.count),
            latest_request_bytes: first.later.map_or(0, |later| later.request_bytes),
            cause: code(first.cause),
            latest_cause: first.later.map_or(0, |later| code(later.cause)),
            ..Self::NONE
        }
    }
}

/// Declares a C struct whose fields, after its size, are those of a host type. `= value` stands
/// for `None`.
macro_rules! mirror {
    ($name:ident, $c_name:literal, $source:ty, { $($field:ident: $type:ty $(= $otherwise:expr)?,)* }) => {
        #[repr(C)]
        pub struct $name {
            struct_size: usize,
            $($field: $type,)*
        }

        impl Record for $name {
            const NAME: &str = $c_name;
        }

        impl From<$source> for $name {
            fn from(source: $source) -> Self {
                Self { struct_size: size_of::<Self>(), $($field: source.$field $(.unwrap_or($otherwise))?,)* }
            }
        }
    };
}

mirror!(Limits, "warpheap_limits", warpheap_host::Limits, {
    cuda_heap_bytes: u64,
    stack_bytes: u64,
    pending_launches: u64,
});

mirror!(Stats, "warpheap_stats", &warpheap_host::Stats, {
    capacity_bytes: u64,
    metadata_bytes: u64,
    live_blocks: u64,
    live_bytes: u64,
    free_bytes: u64,
    idle_bytes: u64,
    largest_free_block: u64,
    failed_requests: u64,
    fragmentation: f64,
});

mirror!(ClassStats, "warpheap_class_stats", &warpheap_host::ClassStats, {
    block_bytes: u64 = 0,
    slabs: u64,
    live_blocks: u64,
    live_bytes: u64,
    idle_bytes: u64,
    failed_requests: u64,
});
