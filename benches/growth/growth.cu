// Measures a growing heap: what it takes of the device, how fast it grows, and a soak.
// docs/growing.md says what each mode does. It exits 1 if a figure misses its target.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>
#include <functional>
#include <mutex>
#include <string>
#include <sys/resource.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>
#include <warpheap.cuh>

using u32 = uint32_t;
using u64 = unsigned long long;
using Clock = std::chrono::steady_clock;

constexpr u64 MIB = 1 << 20, GIB = 1 << 30;
constexpr u32 BLOCK = 256;

#define CHECK(call)                                                                                \
  do                                                                                               \
    if (int status = (call)) {                                                                     \
      printf("line %d: %s gave %d (%s)\n", __LINE__, #call, status, warpheap_last_error());        \
      fflush(stdout), _exit(2);                                                                    \
    }                                                                                              \
  while (0)

static bool has_missed;
static const char *verdict(bool is_met) { return is_met ? "" : (has_missed = true, "  MISSED"); }
static double mib(u64 bytes) { return double(bytes) / MIB; }
static double ms_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}
static void nap(int milliseconds) { usleep(1000 * milliseconds); }

static u64 device_free() {
  size_t free, total;
  CHECK(cudaMemGetInfo(&free, &total));
  return free;
}

static void init() {
  warpheap_config config;
  config.backing = WARPHEAP_BACKING_GROWING;
  CHECK(warpheap_init_with(&config));
}

static warpheap_stats stats() {
  warpheap_stats now;
  CHECK(warpheap_get_stats(&now));
  return now;
}

static u64 mapped() {
  uint64_t bytes;
  CHECK(warpheap_get_mapped_bytes(&bytes));
  return bytes;
}

static u32 refusal_cause() {
  warpheap_refusal refusal;
  if (warpheap_check() == 0) return WARPHEAP_CAUSE_NONE;
  printf("  %s\n", warpheap_last_error());
  CHECK(warpheap_last_refusal(&refusal));
  return refusal.cause;
}

struct Tally {
  u64 operations, nulls, corrupt, bytes;
};
__device__ Tally g_tally;

static Tally take_tally() {
  Tally now, zero{};
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpyFromSymbol(&now, g_tally, sizeof now));
  CHECK(cudaMemcpyToSymbol(g_tally, &zero, sizeof zero));
  return now;
}

__device__ u32 thread_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ u32 mix(u32 x) {
  x = (x ^ (x >> 16)) * 0x7feb352du;
  x = (x ^ (x >> 15)) * 0x846ca68bu;
  return x ^ (x >> 16);
}

// `low`, or with some `octaves` a multiple of 8 in one of so many doublings from `low` on.
struct Sizes {
  u64 low;
  u32 octaves;
  __device__ u64 pick(u32 key) const {
    if (octaves == 0) return low;
    u64 random = mix(key + 1), base = low << (random & 0xff) % octaves;
    return (base + (random >> 8) % base) & ~7ull;
  }
  double mean() const { return octaves ? 1.5 * low * ((1 << octaves) - 1) / octaves : low; }
};

// A block's first word is its size, and its last a mark of its address.
__device__ void stamp(u64 *block, u64 size) { block[0] = size, block[size / 8 - 1] = ~u64(block); }

__device__ void check_and_free(volatile u64 *block) {
  if (block[block[0] / 8 - 1] != ~u64(block)) atomicAdd(&g_tally.corrupt, 1);
  warpheap_free((void *)block);
}

__global__ void allocate_all(u64 **slots, u32 count, Sizes sizes) {
  if (thread_id() < count) slots[thread_id()] = (u64 *)warpheap_malloc(sizes.pick(thread_id()));
}

__global__ void stamp_all(u64 **slots, u32 count, Sizes sizes) {
  if (thread_id() >= count) return;
  if (!slots[thread_id()]) return (void)atomicAdd(&g_tally.nulls, 1);
  stamp(slots[thread_id()], sizes.pick(thread_id()));
  atomicAdd(&g_tally.bytes, sizes.pick(thread_id()));
}

// Frees each block but one in `spared`.
__global__ void free_all(u64 **slots, u32 count, u32 spared = 0) {
  u32 i = thread_id();
  if (i >= count || !slots[i] || (spared && mix(i) % spared == 0)) return;
  check_and_free(slots[i]);
  slots[i] = nullptr;
}

// Replaces the thread's block, `rounds` times.
__global__ void replace_all(u64 **slots, u32 count, Sizes sizes, u32 rounds, u32 seed) {
  u32 i = thread_id(), operations = 0;
  if (i >= count) return;
  for (u32 round = 0; round < rounds; round++) {
    u64 size = sizes.pick(mix(seed + round) + i), *block = (u64 *)warpheap_malloc(size);
    block ? stamp(block, size) : (void)atomicAdd(&g_tally.nulls, 1);
    if (slots[i]) check_and_free(slots[i]), operations++;
    slots[i] = block, operations++;
  }
  atomicAdd(&g_tally.operations, operations);
}

__global__ void idle(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {
  }
}

static u32 grid(u64 threads) { return (threads + BLOCK - 1) / BLOCK; }

static u64 **make_slots(u64 count) {
  u64 **slots;
  CHECK(cudaMalloc(&slots, count * sizeof *slots));
  CHECK(cudaMemset(slots, 0, count * sizeof *slots));
  return slots;
}

// Loads the kernels, whose code is no part of what the heap takes.
static void load_kernels() {
  cudaFuncAttributes unused;
  for (void *kernel : {(void *)allocate_all, (void *)stamp_all, (void *)free_all,
                       (void *)replace_all, (void *)idle})
    CHECK(cudaFuncGetAttributes(&unused, kernel));
}

static double cpu_ms() {
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  auto ms = [](timeval time) { return time.tv_sec * 1e3 + time.tv_usec / 1e3; };
  return ms(usage.ru_utime) + ms(usage.ru_stime);
}

static double idle_percent() {
  double before = cpu_ms();
  auto start = Clock::now();
  nap(1000);
  return 100 * (cpu_ms() - before) / ms_since(start);
}

// One launch that allocates 6 GiB on a new heap, whose thread has gone to sleep.
static void launch_row(const char *name, Sizes sizes, int rounds) {
  u32 count = 6 * GIB / sizes.mean();
  u64 **slots = make_slots(count), nulls = 0, corrupt = 0, empty = 0, trimmed = 0;
  std::vector<double> times;
  double excess = -1e9, share = 0, trim_ms = 0;
  for (int round = 0; round < rounds; round++) {
    u64 before = device_free();
    init();
    empty = std::max(empty, before - device_free());
    nap(70);
    auto start = Clock::now();
    allocate_all<<<grid(count), BLOCK>>>(slots, count, sizes);
    CHECK(cudaDeviceSynchronize());
    times.push_back(ms_since(start));
    stamp_all<<<grid(count), BLOCK>>>(slots, count, sizes);
    Tally made = take_tally();
    nap(10);
    u64 taken = before - device_free();
    excess = std::max(excess, mib(taken) - 1.15 * mib(made.bytes));
    share = std::max(share, double(taken) / made.bytes);
    free_all<<<grid(count), BLOCK>>>(slots, count);
    nulls += made.nulls, corrupt += take_tally().corrupt;
    start = Clock::now();
    CHECK(warpheap_trim());
    trim_ms = ms_since(start);
    trimmed = std::max(trimmed, before - device_free());
    if (round == 0) CHECK(warpheap_verify());
    CHECK(warpheap_shutdown());
  }
  std::sort(times.begin(), times.end());
  bool is_met = !nulls && !corrupt && empty < 64 * MIB && times[rounds / 2] < 30 && excess <= 128 &&
                trimmed < 128 * MIB;
  printf("%-14s %9.0f %10.1f %10.1f %6llu %11.3f %11.0f %8.1f%s\n", name, mib(empty),
         times[rounds / 2], times.back(), nulls, share, mib(trimmed), trim_ms, verdict(is_met));
  fflush(stdout);
  CHECK(cudaFree(slots));
}

static void launch(int rounds) {
  puts("blocks         empty_MiB  median_ms   worst_ms  nulls  taken/live trimmed_MiB  trim_ms");
  launch_row("64 B", {64, 0}, rounds);
  launch_row("4 KiB", {4096, 0}, rounds);
  launch_row("16 B..4 KiB", {16, 8}, rounds);
  launch_row("4 KiB..1 MiB", {4096, 8}, rounds);
  launch_row("1 MiB", {MIB, 0}, rounds);
  launch_row("one of 6 GiB", {6 * GIB, 0}, rounds);
}

static void idle_cost() {
  double without = idle_percent();
  init();
  nap(200);
  printf("idle: %.2f%% of a core, and %.2f%% with no heap\n", idle_percent(), without);
}

// Stops the whole process, as a debugger does, under a kernel that needs the heap to grow.
static void stopped() {
  constexpr u32 COUNT = 1 << 20;
  u64 **slots = make_slots(COUNT);
  init();
  cudaEvent_t start, end;
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&end));
  pid_t self = getpid(), waker = fork();
  if (waker == 0) nap(4000), kill(self, SIGCONT), _exit(0);
  idle<<<1, 1>>>(200000000);
  CHECK(cudaEventRecord(start));
  allocate_all<<<grid(COUNT), BLOCK>>>(slots, COUNT, {1024, 0});
  CHECK(cudaEventRecord(end));
  cudaEventQuery(end);
  raise(SIGSTOP);
  waitpid(waker, nullptr, 0);
  float ms;
  CHECK(cudaEventSynchronize(end));
  CHECK(cudaEventElapsedTime(&ms, start, end));
  bool is_named = refusal_cause() == WARPHEAP_CAUSE_HOST_UNRESPONSIVE;
  CHECK(warpheap_reset());
  allocate_all<<<grid(COUNT), BLOCK>>>(slots, COUNT, {1024, 0});
  bool recovers = refusal_cause() == WARPHEAP_CAUSE_NONE;
  printf("stopped: the kernel ended after %.0f ms%s\n", ms, verdict(is_named && recovers));
}

#include "soak.cuh"

int main(int argc, char **argv) {
  std::string mode = argc > 1 ? argv[1] : "";
  u64 operations = argc > 2 ? atof(argv[2]) : 1e9;
  if (mode == "hog") return hog();
  if (mode != "launch" && mode != "idle" && mode != "stopped" && mode != "soak" && mode != "shared")
    return fprintf(stderr, "usage: %s launch|idle|stopped|soak|shared [COUNT]\n", argv[0]), 2;
  load_kernels();
  if (mode == "launch") launch(argc > 2 ? atoi(argv[2]) : 5);
  if (mode == "idle") idle_cost();
  if (mode == "stopped") stopped();
  if (mode == "soak") soak(operations);
  if (mode == "shared") shared(argv[0], operations);
  return has_missed;
}
