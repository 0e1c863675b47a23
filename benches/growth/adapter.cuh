// The yardstick's adapter for a growing heap, whose ceiling is the row's size.
// With GROWN set, it first grows to that ceiling.
#include <cstdlib>
#include <warpheap.cuh>

#define YARD_NAME "warpheap"
__global__ void take_and_free(size_t bytes) { warpheap_free(warpheap_malloc(bytes)); }

static void yard_init(size_t bytes) {
  warpheap_config config;
  config.backing = WARPHEAP_BACKING_GROWING;
  config.bytes = bytes;
  if (warpheap_init_with(&config) != 0) exit(1);
  if (!getenv("GROWN")) return;
  take_and_free<<<1, 1>>>(bytes / 100 * 95);
  // A reset keeps what is mapped.
  if (warpheap_reset() != 0) exit(1);
}
static void yard_between_rounds() {}
__device__ inline void *yard_malloc(size_t size) { return warpheap_malloc(size); }
__device__ inline void yard_free(void *block) { warpheap_free(block); }
