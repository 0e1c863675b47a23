// The kernels of one executable or library, which main.cpp drives through ENTRY.
//
// With CALLS_WARPHEAP it also has steps that call the host functions. Its kernels never do.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#ifdef CALLS_WARPHEAP
#include <warpheap.cuh>
#endif

// Twice what CUDA's heap holds by default.
constexpr int BLOCKS = 128, THREADS = 256, COUNT = BLOCKS * THREADS, WORDS = 128;

static __device__ int failures;

static __global__ void take(int **slots) {
  int index = blockIdx.x * THREADS + threadIdx.x;
  int *block = slots[index] = new int[WORDS];
  if (block == nullptr) return (void)atomicAdd(&failures, 1);
  block[0] = block[WORDS - 1] = index;
}

static __global__ void give(int **slots) {
  int index = blockIdx.x * THREADS + threadIdx.x, *block = slots[index];
  if (block == nullptr || block[0] != index || block[WORDS - 1] != index) atomicAdd(&failures, 1);
  delete[] block;
}

static __global__ void idle() {}
static __global__ void ask_too_much(int **slots) { slots[0] = (int *)malloc(size_t(1) << 50); }
static __global__ void give_again(int **slots) { delete[] slots[0]; }
static __global__ void overrun(int **slots) { slots[0][WORDS] = 1; }
static __global__ void touch(int **slots) { slots[0][0] = 1; }

#ifdef RECURSES
static __device__ __noinline__ int descend(volatile int *depth) {
  return --*depth > 0 ? descend(depth) * *depth + descend(depth) : 0;
}
extern "C" __global__ void recurse_without_end(int *depth) { *depth = descend(depth); }
#endif

static bool stack_is_at_least(size_t least) {
  size_t bytes = 0;
  return cudaDeviceGetLimit(&bytes, cudaLimitStackSize) == cudaSuccess && bytes >= least;
}

static bool succeeded(cudaError_t status) {
  if (status != cudaSuccess) printf("CUDA: %s\n", cudaGetErrorString(status));
  return status == cudaSuccess;
}

static bool kernels_succeeded() {
  int count = -1;
  if (!succeeded(cudaGetLastError()) || !succeeded(cudaDeviceSynchronize())) return false;
  if (!succeeded(cudaMemcpyFromSymbol(&count, failures, sizeof count))) return false;
  if (count != 0) printf("%d threads had no block\n", count);
  return count == 0;
}

#ifdef CALLS_WARPHEAP
static bool succeeded(int status) {
  if (status != WARPHEAP_OK) printf("status %d: %s\n", status, warpheap_last_error());
  return status == WARPHEAP_OK;
}

static bool holds(uint64_t blocks) {
  warpheap_stats stats;
  if (!succeeded(warpheap_check()) || !succeeded(warpheap_get_stats(&stats))) return false;
  // The mock driver runs no kernel.
  return stats.live_blocks == (getenv("MOCK_CUDA") ? 0 : blocks);
}
#endif

extern "C" bool ENTRY(const char *name, int **&slots) {
  std::string step = name;
#ifdef CALLS_WARPHEAP
  if (step == "init") return succeeded(warpheap_init(64 << 20));
  if (step == "init-again") return warpheap_init(64 << 20) == WARPHEAP_ERROR_HEAP_EXISTS;
  if (step == "shutdown") return succeeded(warpheap_shutdown());
  if (step == "is-full") return holds(COUNT);
  if (step == "is-empty") return holds(0);
  if (step == "is-refused") return warpheap_check() == WARPHEAP_ERROR_OUT_OF_MEMORY;
#endif
  if (step == "limit") return succeeded(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20));
  if (step == "stack-is-large") return stack_is_at_least(3072);
  if (step == "stack-is-small") return !stack_is_at_least(3072);
  if (step == "reset") return slots = nullptr, succeeded(cudaDeviceReset());

  if (slots == nullptr && !succeeded(cudaMalloc(&slots, COUNT * sizeof(int *)))) return false;
  if (step == "take") {
    take<<<BLOCKS, THREADS>>>(slots);
  } else if (step == "give") {
    give<<<BLOCKS, THREADS>>>(slots);
  } else if (step == "idle") {
    idle<<<1, 1>>>();
  } else if (step == "ask-too-much") {
    ask_too_much<<<1, 1>>>(slots);
  } else if (step == "give-again") {
    give_again<<<1, 1>>>(slots);
  } else if (step == "overrun") {
    overrun<<<1, 1>>>(slots);
  } else if (step == "touch") {
    touch<<<1, 1>>>(slots);
  } else {
    return false;
  }
  return kernels_succeeded();
}
