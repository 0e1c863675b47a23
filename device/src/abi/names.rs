//! The functions that `warpheap-build` looks for in a module's PTX, by their names in `Heap`.

/// A whole call, where the fast path is not inlined.
pub const FAST_PATHS: &[&str] = &["allocate_outlined", "free_outlined"];

/// Functions that need many registers.
pub const SLOW_PATHS: &[&str] = &[
    "alloc_slow_outlined",
    "free_slow_outlined",
    "refuse_alignment",
];

/// Functions that call nothing, and need about as many registers as an inlined fast path.
pub const SMALL_PATHS: &[&str] = &["await_refills_outlined", "settle_outlined"];

/// What only the slow paths call. A module with these and without those has been misread.
pub const LAYER_BELOW: &[&str] = &["find_room", "free_slow"];

/// What the feature `reconverge` calls for each atomic. It works only in a module that is linked.
pub const UNYIELDING: &[&str] = &["read_without_yield"];

/// `GlobalAlloc::realloc`.
pub const REALLOC: &[&str] = &["realloc"];

/// The modules through which a kernel enters the allocator. Apart from [`FAST_PATHS`], those of
/// their functions that are not inlined run seldom.
pub const COLD_MODULES: &[&str] = &["api", "debug", "heap"];
