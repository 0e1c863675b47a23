// warpheap: a fast heap for code inside CUDA kernels.
//
//   nvcc -rdc=true app.cu $(pkg-config --cflags --libs warpheap)
//
// Under NVRTC it declares only the device functions.
//
// SPDX-License-Identifier: MIT OR Apache-2.0
#ifndef WARPHEAP_CUH
#define WARPHEAP_CUH

// An entry of a table that warpheap_rows_create has made. All zero is an empty row.
struct warpheap_row {
  void *data;                  // null, or a block that the row owns
  unsigned long long length;   // in elements
  unsigned long long capacity; // in elements; only warpheap::push uses it
};

#ifndef __CUDACC_RTC__

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

// What the host functions return. Later versions may add values.
enum warpheap_status {
  WARPHEAP_OK = 0,
  WARPHEAP_ERROR_ARGUMENT = 1,      // a null pointer, an unknown setting, a dead block
  WARPHEAP_ERROR_NO_HEAP = 2,       // the current device has no heap
  WARPHEAP_ERROR_HEAP_EXISTS = 3,   // the current device already has one
  WARPHEAP_ERROR_SIZE = 4,          // a size or limit that cannot be had
  WARPHEAP_ERROR_OUT_OF_MEMORY = 5, // a kernel's request was refused
  WARPHEAP_ERROR_MISUSE = 6,        // a kernel freed or used a block wrongly
  WARPHEAP_ERROR_CORRUPT = 7,       // the heap's metadata is damaged
  WARPHEAP_ERROR_CUDA = 8,          // a CUDA call or a kernel failed
  WARPHEAP_ERROR_OTHER = 9,
  WARPHEAP_ERROR_FILE = 10,   // a recording could not be written
  WARPHEAP_ERROR_LEAK = 11,   // blocks were left behind
  WARPHEAP_ERROR_IN_USE = 12, // another thread's kernels kept warpheap_verify from telling
};

enum warpheap_backing {
  WARPHEAP_BACKING_CUDA_HEAP = 0, // CUDA's in-kernel heap, sized by cudaLimitMallocHeapSize
  WARPHEAP_BACKING_BUFFER = 1,    // a device buffer, which that limit does not bound
  WARPHEAP_BACKING_GROWING = 2,   // memory mapped as kernels need it; `bytes` is a ceiling, or 0
  WARPHEAP_BACKING_ANY = 3,       // CUDA's heap, or a buffer if that is locked, capped or in use
  WARPHEAP_BACKING_CALLER = 4,    // what warpheap_init_in was given; not for warpheap_config
};

enum warpheap_option {
  WARPHEAP_TRAP_ON_MISUSE = 1, // stop the kernel at the first misuse
  WARPHEAP_CHECKED = 2,        // catch overruns and writes after free, at a cost in time and space
  WARPHEAP_COUNTED = 4,        // slower, but learns the size of heap that the program needs
};

// Why a request was refused. Later versions may add values.
enum warpheap_cause {
  WARPHEAP_CAUSE_NONE = 0,
  WARPHEAP_CAUSE_TOO_LARGE = 1,         // even the empty heap has no room for it
  WARPHEAP_CAUSE_FULL = 2,              // less than the request, or a tenth of the heap, is unused
  WARPHEAP_CAUSE_FRAGMENTED = 3,        // more is unused, but no stretch is long enough
  WARPHEAP_CAUSE_BAD_ALIGNMENT = 4,     // its alignment is no power of two
  WARPHEAP_CAUSE_CEILING = 5,           // a growing heap is full, and at its ceiling
  WARPHEAP_CAUSE_DEVICE_FULL = 6,       // it could not grow, for want of device memory
  WARPHEAP_CAUSE_HOST_UNRESPONSIVE = 7, // it could not grow, as the host did not answer
};

// What packing does with the rows.
enum warpheap_then {
  WARPHEAP_THEN_KEEP = 0,
  WARPHEAP_THEN_FREE = 1, // free their blocks, and leave them empty
};

// Each struct begins with its own size, so that later versions can add fields. Leave that as it is.

struct warpheap_config {
  size_t struct_size = sizeof(warpheap_config);
  uint64_t bytes = 0;            // the heap's size, metadata included
  uint64_t leave_to_cuda = 0;    // bytes kept for CUDA's own malloc; 0 lets warpheap choose
  uint64_t stack_bytes = 0;      // cudaLimitStackSize; 0 adds 2 KiB to it if a kernel may recurse
  uint64_t pending_launches = 0; // cudaLimitDevRuntimePendingLaunchCount; 0 leaves it as it is
  uint32_t backing = WARPHEAP_BACKING_ANY;
  uint32_t options = 0; // warpheap_option values, ORed
};

struct warpheap_limits {
  size_t struct_size = sizeof(warpheap_limits);
  uint64_t cuda_heap_bytes = 0;
  uint64_t stack_bytes = 0;
  uint64_t pending_launches = 0;
};

struct warpheap_stats {
  size_t struct_size = sizeof(warpheap_stats);
  uint64_t capacity_bytes = 0; // all pages
  uint64_t metadata_bytes = 0;
  uint64_t live_blocks = 0;
  uint64_t live_bytes = 0; // each block counted at its usable size
  uint64_t free_bytes = 0; // in free pages
  uint64_t idle_bytes = 0; // unused between live blocks, in the other pages
  uint64_t largest_free_block = 0;
  uint64_t failed_requests = 0;
  double fragmentation = 0; // from 0 to 1
};

struct warpheap_class_stats {
  size_t struct_size = sizeof(warpheap_class_stats);
  uint64_t block_bytes = 0; // 0 in the entry for blocks that are runs of pages
  uint64_t slabs = 0;       // also counts pages of mixed sizes, under the size of their first block
  uint64_t live_blocks = 0;
  uint64_t live_bytes = 0;
  uint64_t idle_bytes = 0;
  uint64_t failed_requests = 0;
};

struct warpheap_refusal {
  size_t struct_size = sizeof(warpheap_refusal);
  uint64_t request_bytes = 0;
  uint64_t later_count = 0;          // requests refused after it; 0 also if a kernel has stopped
  uint64_t latest_request_bytes = 0; // of the last of those; at most 64 GiB less a byte
  uint32_t cause = WARPHEAP_CAUSE_NONE;
  uint32_t latest_cause = WARPHEAP_CAUSE_NONE;
};

// Rows in Arrow's list layout: row i is the elements from values[offsets[i]] up to offsets[i + 1].
struct warpheap_packed {
  size_t struct_size = sizeof(warpheap_packed);
  const int64_t *offsets = nullptr; // one more than there are rows
  void *values = nullptr;           // aligned to 64 bytes
  uint64_t row_count = 0;
  uint64_t value_count = 0;
  void *owner = nullptr; // not for users
};

struct warpheap_rows;
struct warpheap_snapshot;
struct warpheap_recorder;
using warpheap_stream = struct CUstream_st *; // cudaStream_t
using warpheap_module = struct CUmod_st *;    // CUmodule
using warpheap_library = struct CUlib_st *;   // CUlibrary or cudaLibrary_t

// Host functions. Each acts on the heap of the calling thread's current device, may be called from
// any thread, and returns a warpheap_status. The executable and all its libraries share that heap.
extern "C" {

// Makes a heap of `bytes`, for every kernel of the program. Call it before any kernel that
// allocates is launched or captured in a graph, and again after cudaDeviceReset. With the drop-in
// it is optional: a device that has no heap gets one at its first launch.
int warpheap_init(size_t bytes);
int warpheap_init_with(const warpheap_config *config);

// The same, in config->bytes of the caller's device memory, which must stay allocated until
// warpheap_shutdown. Leave config->backing as it is.
int warpheap_init_in(const warpheap_config *config, void *memory);

// Makes the kernels of a module or library, which was linked with lib/warpheap/device.fatbin or
// malloc.fatbin, use the heap until warpheap_shutdown. A device with no heap gets a growing one.
int warpheap_attach_module(warpheap_module module);
int warpheap_attach_library(warpheap_library library);

// Call this before unloading a module or library that is attached, on any device. Its kernels must
// not be launched afterwards.
int warpheap_detach(void *module_or_library);

// Waits for the device, and gives the memory back.
int warpheap_shutdown(void);

// Waits for the device, and reports misuse, or why a kernel stopped.
int warpheap_synchronize(void);

// The same, but a refused request is an error even if the kernel carried on.
int warpheap_check(void);

// Waits for the device, and frees every block.
int warpheap_reset(void);

// Waits for the device, and gives back the memory that a growing heap does not use. On any other
// heap it does nothing.
int warpheap_trim(void);
// The same, but it waits only for `stream`, and so is safe while another stream is being captured.
int warpheap_trim_after(warpheap_stream stream);

// The device memory that the heap has now: its size, unless it grows.
int warpheap_get_mapped_bytes(uint64_t *bytes);

// Waits for the device, and checks every invariant of the heap.
int warpheap_verify(void);

// Waits for the device, and counts.
int warpheap_get_stats(warpheap_stats *stats);

// The same by size class. Fills up to `capacity` entries, and sets `count` to how many there are.
int warpheap_get_class_stats(warpheap_class_stats *classes, size_t capacity, size_t *count);

// Where the heap's memory came from: any warpheap_backing but WARPHEAP_BACKING_ANY.
int warpheap_get_backing(uint32_t *backing);

// Reads the limits back from the driver.
int warpheap_get_limits(warpheap_limits *limits);

// Copies from inside one live block to the host. cudaMemcpy cannot, from CUDA's heap.
int warpheap_read(void *host, const void *block, size_t bytes);

// The functions below that take a stream act in its order, and wait for no other stream. They
// cannot be captured into a graph. With per-thread default streams, pass cudaStreamPerThread for 0.

// Copies sizes[i] bytes from inside the live block at blocks[i] to hosts[i], and waits for that. If
// any range is not inside one live block, nothing is copied.
int warpheap_read_many(void *const *hosts, const void *const *blocks, const size_t *sizes,
                       size_t count, warpheap_stream stream);

// Puts the sizes[i] bytes at hosts[i] in a new block, and its address, or null if it is refused, in
// table[i], which is device memory. The bytes are copied at once. Kernels own the blocks.
int warpheap_write_async(void **table, const void *const *hosts, const size_t *sizes, size_t count,
                         warpheap_stream stream);

// Frees the blocks of a host array.
int warpheap_free_async(void *const *blocks, size_t count, warpheap_stream stream);

// Makes `count` empty rows of elements of `element_bytes`, and sets `table` to their array in
// device memory, for kernels to fill. A warpheap_rows is for one thread at a time.
int warpheap_rows_create(warpheap_rows **rows, warpheap_row **table, size_t count,
                         size_t element_bytes);
// Each waits for the stream's earlier work, and packs every row, in place of what `packed` held.
// Packing into the same host memory again is quicker than the first time. If a row does not lie
// inside one live block, that is an error, and no row is freed.
int warpheap_rows_to_host(warpheap_rows *rows, warpheap_then then, warpheap_packed *packed,
                          warpheap_stream stream);
int warpheap_rows_to_device(warpheap_rows *rows, warpheap_then then, warpheap_packed *packed,
                            warpheap_stream stream);
// Frees the memory of `packed`, which may outlive its rows and its heap, and empties it.
int warpheap_packed_release(warpheap_packed *packed);
// Waits for the device, and frees the rows that are left, and the table.
int warpheap_rows_destroy(warpheap_rows *rows);

// Queues a snapshot. A snapshot is for one thread at a time, and may outlive its heap.
int warpheap_snapshot_async(warpheap_snapshot **snapshot, warpheap_stream stream);
// Each of these waits for its snapshots.
int warpheap_snapshot_get_stats(warpheap_snapshot *snapshot, warpheap_stats *stats);
// The high-water mark, and a size for warpheap_init, or 0 if no heap is that large.
int warpheap_snapshot_get_sizing(warpheap_snapshot *snapshot, uint64_t *peak_bytes,
                                 uint64_t *recommended_bytes);
// WARPHEAP_ERROR_LEAK, and the changes as the last error, if any size class grew between the two.
int warpheap_snapshot_check_leaks(warpheap_snapshot *earlier, warpheap_snapshot *later);
void warpheap_snapshot_destroy(warpheap_snapshot *snapshot);

// Calls work(context) between two waits for the device. WARPHEAP_ERROR_LEAK, and a list as the last
// error, if it left blocks behind; a checked heap gives the launch and thread of each. An
// exception from `work` reaches the caller.
int warpheap_check_leaks_in(void (*work)(void *), void *context);

// A recorder keeps a series of `capacity` snapshots, from 8 to 1,024 or 0 for 256, and thins it
// when it is full. It is for one thread at a time, and may outlive its heap.
int warpheap_recorder_create(warpheap_recorder **recorder, size_t capacity);
// Queues a snapshot, under a label of up to 1,024 bytes of UTF-8.
int warpheap_record(warpheap_recorder *recorder, const char *label, warpheap_stream stream);
// Waits for its snapshots, and writes a file for `warpheap report`. If a kernel has stopped, it
// saves those from before that, and returns the error.
int warpheap_recorder_save(warpheap_recorder *recorder, const char *path);
void warpheap_recorder_destroy(warpheap_recorder *recorder);

// A size for warpheap_init that holds counts[i] blocks of sizes[i] bytes, for each i below `kinds`.
// It needs no heap.
int warpheap_estimate(const uint64_t *sizes, const uint64_t *counts, size_t kinds, uint64_t *bytes);

// One line on this thread's latest failure, valid until its next one. Empty if there was none.
const char *warpheap_last_error(void);

// The figures of this thread's latest failure, if that was WARPHEAP_ERROR_OUT_OF_MEMORY. Otherwise
// they are all 0.
int warpheap_last_refusal(warpheap_refusal *refusal);
}

#endif // __CUDACC_RTC__

#ifdef __CUDACC__

#if defined(__CUDACC_RDC__) || defined(__CLANG_RDC__)

namespace warpheap_internal {
// NVRTC has no standard headers.
using uint32_t = unsigned int;
using uint64_t = unsigned long;
} // namespace warpheap_internal

// Not for users: these change with any release. The fast paths are inlined, since a call into
// separately compiled code costs as much as they do. The slow paths are in the library.
#include "warpheap_fast_paths.cuh"

namespace warpheap_internal {

extern "C" {
__device__ AllocResult warpheap_internal_alloc_fast_aligned(size_t size, size_t align);
__device__ AllocResult warpheap_internal_await_refills(size_t size, size_t align,
                                                       AllocResult result);
__device__ void *warpheap_internal_alloc_slow(size_t size, size_t align, AllocResult result);
__device__ void *warpheap_internal_refuse_alignment(size_t size, size_t align);
__device__ void warpheap_internal_settle(FreeWork work);
__device__ void warpheap_internal_free_slow(void *block, FreeWork work);
}

__device__ __forceinline__ void *block_of(size_t size, size_t align, AllocResult result) {
  if (!result.is_unfinished()) return result.first;
  if (result.only_waits()) result = warpheap_internal_await_refills(size, align, result);
  return result.is_unfinished() ? warpheap_internal_alloc_slow(size, align, result) : result.first;
}

} // namespace warpheap_internal

// Device functions, with C's meanings. Blocks are aligned to at least 16 bytes, and any thread of
// any launch on the device may free them. A request that cannot be met returns null.

__device__ __forceinline__ void *warpheap_malloc(size_t size) {
  return warpheap_internal::block_of(size, 16, warpheap_internal::alloc_fast(size));
}

// `align` need not divide `size`. One that is no power of two is refused, and warpheap_check says
// so.
__device__ __forceinline__ void *warpheap_aligned_alloc(size_t align, size_t size) {
  using namespace warpheap_internal;
  if (align == 0 || (align & (align - 1)) != 0)
    return warpheap_internal_refuse_alignment(size, align);
  return block_of(size, align, warpheap_internal_alloc_fast_aligned(size, align));
}

__device__ __forceinline__ void warpheap_free(void *block) {
  auto work = warpheap_internal::free_fast(block);
  if (!work.is_unfinished()) return;
  if (work.is_elsewhere()) return warpheap_internal_free_slow(block, work);
  warpheap_internal_settle(work);
}

extern "C" {
__device__ void *warpheap_calloc(size_t count, size_t size);
// On failure the old block stays whole. A size of 0 gives a block that must still be freed.
__device__ void *warpheap_realloc(void *block, size_t size);
// The bytes of the block that may be used, at least those asked for.
__device__ size_t warpheap_usable_size(const void *block);
}

#else

// Without -rdc, a file may call the host functions. If a kernel calls one of these, the build fails
// for want of this name.
extern "C" __device__ void *warpheap_in_a_kernel_needs_the_flag_rdc_true();

#define WARPHEAP_NEEDS_RDC(Result, function)                                                       \
  __device__ __forceinline__ Result function {                                                     \
    return (Result)warpheap_in_a_kernel_needs_the_flag_rdc_true();                                 \
  }
WARPHEAP_NEEDS_RDC(void *, warpheap_malloc(size_t))
WARPHEAP_NEEDS_RDC(void *, warpheap_aligned_alloc(size_t, size_t))
WARPHEAP_NEEDS_RDC(void *, warpheap_calloc(size_t, size_t))
WARPHEAP_NEEDS_RDC(void *, warpheap_realloc(void *, size_t))
WARPHEAP_NEEDS_RDC(size_t, warpheap_usable_size(const void *))
WARPHEAP_NEEDS_RDC(void, warpheap_free(void *))
#undef WARPHEAP_NEEDS_RDC

#endif

namespace warpheap {

// Appends to a row of T, which no other thread may be using. False, with the row as it was, if the
// heap refuses.
template <class T> __device__ bool push(warpheap_row &row, T value) {
  static_assert(__is_trivially_copyable(T) && alignof(T) <= 16, "rows are moved as bytes");
  if (row.length >= row.capacity) {
    size_t capacity = row.length < 2 ? 4 : 2 * row.length;
    void *grown = warpheap_realloc(row.data, capacity * sizeof(T));
    if (grown == nullptr) return false;
    row.data = grown;
    row.capacity = capacity;
  }
  static_cast<T *>(row.data)[row.length++] = value;
  return true;
}

// A standard allocator. Device code cannot throw, so a refused request stops the kernel, and
// warpheap_synchronize says why. In host code it is std::allocator.
template <class T> struct allocator {
  using value_type = T;
#ifndef __CUDACC_RTC__
  using is_always_equal = std::true_type;
#endif

  allocator() = default;
  template <class U> __host__ __device__ constexpr allocator(const allocator<U> &) noexcept {}

  __host__ __device__ T *allocate(size_t count) const {
#ifdef __CUDA_ARCH__
    size_t size = count <= ~size_t(0) / sizeof(T) ? count * sizeof(T) : ~size_t(0);
    void *block =
        alignof(T) <= 16 ? warpheap_malloc(size) : warpheap_aligned_alloc(alignof(T), size);
    if (block == nullptr) __trap();
    return static_cast<T *>(block);
#else
    return std::allocator<T>().allocate(count);
#endif
  }

  __host__ __device__ void deallocate(T *block, size_t count) const noexcept {
#ifdef __CUDA_ARCH__
    (void)count;
    warpheap_free(block);
#else
    std::allocator<T>().deallocate(block, count);
#endif
  }
};

template <class T, class U>
__host__ __device__ constexpr bool operator==(const allocator<T> &, const allocator<U> &) noexcept {
  return true;
}

template <class T, class U>
__host__ __device__ constexpr bool operator!=(const allocator<T> &, const allocator<U> &) noexcept {
  return false;
}

} // namespace warpheap

#endif // __CUDACC__
#endif // WARPHEAP_CUH
