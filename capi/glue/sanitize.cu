// The device functions of warpheap.cuh over CUDA's own malloc, whose blocks compute-sanitizer sees.
//
// No heap is attached to this code, so the header's inlined fast paths leave every call to it.
#include <cassert>
#include <cstdio>
#include <warpheap.cuh>

using warpheap_internal::AllocResult;
using warpheap_internal::FreeWork;

namespace {

// CUDA does not tell a block's size, and a header would hide a write before the block. So sizes are
// kept in a hash table. CUDA reuses its addresses, so an entry is never removed.
struct Entry {
  unsigned long long block;
  size_t size;
};

constexpr unsigned ENTRY_BITS = 23, MOST_PROBES = 256;
constexpr size_t FREED = ~size_t(0);

__device__ Entry entries[1 << ENTRY_BITS];
__device__ unsigned has_run_out;

// Null if the block has none, and cannot be given one.
__device__ volatile Entry *entry_of(const void *block, bool may_add) {
  auto key = reinterpret_cast<unsigned long long>(block);
  unsigned first = key * 0x9e3779b97f4a7c15 >> (64 - ENTRY_BITS);
  for (unsigned probe = 0; probe < MOST_PROBES; probe++) {
    Entry *entry = &entries[(first + probe) % (1 << ENTRY_BITS)];
    auto held = atomicCAS(&entry->block, 0, may_add ? key : 0);
    if (held == key) return entry;
    if (held == 0) return may_add ? entry : nullptr;
  }
  return nullptr;
}

__device__ void *allocate(size_t size, size_t align) {
  size_t bytes = size == 0 ? 1 : size;
  void *block = align <= 16 ? malloc(bytes) : __nv_aligned_device_malloc(bytes, align);
  if (block == nullptr) {
    if (atomicExch(&has_run_out, 1) == 0)
      printf("warpheap: CUDA's heap refused %llu bytes\n", static_cast<unsigned long long>(size));
  } else if (volatile Entry *entry = entry_of(block, true)) {
    entry->size = bytes;
  }
  return block;
}

__device__ void release(void *block) {
  if (block == nullptr) return;
  if (volatile Entry *entry = entry_of(block, false)) entry->size = FREED;
  free(block);
}

} // namespace

extern "C" {

__device__ AllocResult warpheap_internal_alloc_fast_aligned(size_t size, size_t align) {
  return {allocate(size, align), 0, 0};
}

__device__ AllocResult warpheap_internal_await_refills(size_t, size_t, AllocResult result) {
  return result;
}

__device__ void *warpheap_internal_alloc_slow(size_t size, size_t align, AllocResult) {
  return allocate(size, align);
}

__device__ void *warpheap_internal_refuse_alignment(size_t, size_t) { return nullptr; }
__device__ void warpheap_internal_settle(FreeWork) {}
__device__ void warpheap_internal_free_slow(void *block, FreeWork) { release(block); }

__device__ size_t warpheap_usable_size(const void *block) {
  if (block == nullptr) return 0;
  volatile Entry *entry = entry_of(block, false);
  bool is_live_block_of_a_warpheap_function = entry != nullptr && entry->size != FREED;
  assert(is_live_block_of_a_warpheap_function);
  return entry->size;
}

__device__ void *warpheap_calloc(size_t count, size_t size) {
  if (size != 0 && count > ~size_t(0) / size) return nullptr;
  void *block = allocate(count * size, 16);
  return block == nullptr ? nullptr : memset(block, 0, count * size);
}

// It always moves the block, so that a stale pointer is caught.
__device__ void *warpheap_realloc(void *block, size_t size) {
  size_t old_size = warpheap_usable_size(block);
  void *moved = allocate(size, 16);
  if (moved == nullptr) return nullptr;
  memcpy(moved, block, min(size, old_size));
  release(block);
  return moved;
}
}
