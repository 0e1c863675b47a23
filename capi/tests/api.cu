// warpheap.cuh on a GPU.
#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "check.cuh"

constexpr int THREADS = 4096;

// Keeps the line of a check that fails in a kernel.
#define EXPECT(condition) ((condition) ? 0 : atomicExch(failed_line, __LINE__))

template <class... Arguments>
static void run(void (*kernel)(int *, Arguments...), int threads, Arguments... arguments) {
  int *failed_line = shared<int>();
  int block = std::min(threads, 128);
  kernel<<<threads / block, block>>>(failed_line, arguments...);
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK(warpheap_synchronize() == WARPHEAP_OK);
  check(*failed_line == 0, "a kernel's expectation", *failed_line);
}

__device__ static int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ static bool all_are(const void *block, size_t size, unsigned char byte) {
  for (size_t i = 0; i < size; i++) {
    if (static_cast<const unsigned char *>(block)[i] != byte) return false;
  }
  return true;
}

__global__ void use_c_functions(int *failed_line) {
  size_t size = 1 + thread_index() % 700;
  unsigned char tag = thread_index() | 1;
  void *block = warpheap_malloc(size);
  EXPECT(block && size_t(block) % 16 == 0 && warpheap_usable_size(block) >= size);
  memset(block, tag, size);
  block = warpheap_realloc(block, 3 * size);
  EXPECT(block && all_are(block, size, tag));
  EXPECT(warpheap_realloc(block, SIZE_MAX) == nullptr && all_are(block, size, tag));
  warpheap_free(block);

  block = warpheap_calloc(size, 3);
  EXPECT(block && all_are(block, 3 * size, 0));
  block = warpheap_realloc(block, 0);
  EXPECT(block != nullptr);
  warpheap_free(block);

  block = warpheap_realloc(nullptr, size);
  EXPECT(block != nullptr);
  warpheap_free(block);
  warpheap_free(warpheap_malloc(0));
  warpheap_free(nullptr);
  EXPECT(warpheap_usable_size(nullptr) == 0);
  EXPECT(warpheap_calloc(size_t(1) << 32, (size_t(1) << 32) + 1) == nullptr);
  EXPECT(warpheap_aligned_alloc(48, 48) == nullptr && warpheap_aligned_alloc(0, 48) == nullptr);

  size_t align = size_t(1) << thread_index() % 17;
  block = warpheap_aligned_alloc(align, size);
  EXPECT(block && size_t(block) % align == 0);
  warpheap_free(block);
}

struct alignas(256) Wide {
  int value;
};

__global__ void use_allocator(int *failed_line) {
  warpheap::allocator<Wide> wide = warpheap::allocator<char>();
  Wide *three = wide.allocate(3);
  EXPECT(size_t(three) % 256 == 0 && warpheap_usable_size(three) >= 3 * sizeof(Wide));
  wide.deallocate(three, 3);
}

__global__ void keep(int *failed_line, void **blocks, size_t size) {
  void *block = blocks[thread_index()] = warpheap_malloc(size);
  EXPECT(block != nullptr);
  if (block) memset(block, thread_index(), size);
}

__global__ void ask(void **block, size_t size) { *block = warpheap_malloc(size); }
__global__ void ask_aligned(void **block, size_t align) {
  *block = warpheap_aligned_alloc(align, 96);
}
__global__ void insist(char **block, size_t size) {
  *block = warpheap::allocator<char>().allocate(size);
}
__global__ void give_back(void *block) { warpheap_free(block); }

static void device_functions_have_cs_meanings() {
  CHECK(warpheap_init(256 * MIB) == WARPHEAP_OK);
  run(use_c_functions, THREADS);
  run(use_allocator, THREADS);
  CHECK(stats().live_blocks == 0);
  CHECK(warpheap_verify() == WARPHEAP_OK);
}

static void the_host_counts_reads_and_resets() {
  CHECK(warpheap_init(64 * MIB) == WARPHEAP_OK);
  void **blocks = shared<void *>(THREADS);
  run(keep, THREADS, blocks, size_t(64));
  warpheap_stats all = stats();
  CHECK(all.live_blocks == THREADS && all.live_bytes == THREADS * 64);
  CHECK(all.capacity_bytes > 60 * MIB && all.capacity_bytes + all.metadata_bytes <= 64 * MIB);

  size_t count = 0;
  CHECK(warpheap_get_class_stats(nullptr, 0, &count) == WARPHEAP_OK && count > 0);
  std::vector<warpheap_class_stats> classes(count);
  CHECK(warpheap_get_class_stats(classes.data(), count, &count) == WARPHEAP_OK);
  uint64_t live = 0;
  for (const auto &row : classes) live += row.block_bytes == 64 ? row.live_blocks : 0;
  CHECK(live == THREADS);

  unsigned char copy[65] = {};
  CHECK(warpheap_read(copy, blocks[200], 64) == WARPHEAP_OK && copy[0] == 200 && copy[63] == 200);
  CHECK(warpheap_read(copy, blocks[200], 65) == WARPHEAP_ERROR_ARGUMENT);
  CHECK(warpheap_read(copy, blocks[200], SIZE_MAX) == WARPHEAP_ERROR_ARGUMENT);

  std::thread([] { CHECK(warpheap_reset() == WARPHEAP_OK); }).join();
  CHECK(stats().live_blocks == 0);
}

static uint32_t backing() {
  uint32_t backing;
  CHECK(warpheap_get_backing(&backing) == WARPHEAP_OK);
  return backing;
}

static void a_heap_can_be_made_again() {
  CHECK(warpheap_reset() == WARPHEAP_ERROR_NO_HEAP && error_mentions("warpheap_init"));
  CHECK(warpheap_init(0) == WARPHEAP_ERROR_SIZE);
  CHECK(warpheap_init(SIZE_MAX) == WARPHEAP_ERROR_SIZE);
  for (int round = 0; round < 2; round++) {
    CHECK(warpheap_init(64 * MIB) == WARPHEAP_OK && backing() == WARPHEAP_BACKING_CUDA_HEAP);
    CHECK(warpheap_init(64 * MIB) == WARPHEAP_ERROR_HEAP_EXISTS);
    CHECK(error_mentions("warpheap_shutdown"));
    run(use_allocator, THREADS);
    CHECK(warpheap_shutdown() == WARPHEAP_OK);
  }
  warpheap_config config;
  config.bytes = 512 * MIB;
  config.backing = WARPHEAP_BACKING_CUDA_HEAP;
  CHECK(warpheap_init_with(&config) == WARPHEAP_ERROR_SIZE);
  CHECK(error_mentions("WARPHEAP_BACKING_BUFFER"));

  CHECK(warpheap_init(512 * MIB) == WARPHEAP_OK && backing() == WARPHEAP_BACKING_BUFFER);
  run(use_allocator, THREADS);
  CHECK(warpheap_shutdown() == WARPHEAP_OK);
  CHECK(warpheap_shutdown() == WARPHEAP_ERROR_NO_HEAP);
}

static uint64_t mapped_bytes() {
  uint64_t bytes;
  CHECK(warpheap_get_mapped_bytes(&bytes) == WARPHEAP_OK);
  return bytes;
}

static void a_growing_heap_grows_is_trimmed_and_keeps_to_its_ceiling() {
  warpheap_config config;
  config.backing = WARPHEAP_BACKING_GROWING;
  CHECK(warpheap_init_with(&config) == WARPHEAP_OK && backing() == WARPHEAP_BACKING_GROWING);
  CHECK(mapped_bytes() < 64 * MIB);
  void **block = shared<void *>();
  ask<<<1, 1>>>(block, 1024 * MIB);
  CHECK(warpheap_check() == WARPHEAP_OK && mapped_bytes() > 1024 * MIB);
  give_back<<<1, 1>>>(*block);
  CHECK(warpheap_trim_after(0) == WARPHEAP_OK && mapped_bytes() < 128 * MIB);
  CHECK(warpheap_trim() == WARPHEAP_OK);

  config.bytes = 256 * MIB;
  CHECK(warpheap_shutdown() == WARPHEAP_OK && warpheap_init_with(&config) == WARPHEAP_OK);
  ask<<<2, 1>>>(block, 150 * MIB);
  warpheap_refusal refusal;
  CHECK(warpheap_check() == WARPHEAP_ERROR_OUT_OF_MEMORY);
  CHECK(warpheap_last_refusal(&refusal) == WARPHEAP_OK && refusal.cause == WARPHEAP_CAUSE_CEILING);
}

static void a_heap_can_lie_in_the_callers_memory() {
  warpheap_config config;
  config.bytes = 64 * MIB;
  char *memory;
  CHECK(cudaMalloc(&memory, config.bytes) == cudaSuccess);
  CHECK(warpheap_init_in(&config, memory) == WARPHEAP_OK && backing() == WARPHEAP_BACKING_CALLER);
  void **block = shared<void *>();
  run(keep, 1, block, size_t(64));
  CHECK(*block >= memory && *block < memory + config.bytes);
}

static void refusals_and_misuse_reach_the_host() {
  CHECK(warpheap_init(64 * MIB) == WARPHEAP_OK);
  void **block = shared<void *>();
  ask<<<1, 1>>>(block, 100 * MIB);
  CHECK(warpheap_check() == WARPHEAP_ERROR_OUT_OF_MEMORY && error_mentions("104857600"));
  CHECK(*block == nullptr && stats().failed_requests == 1);

  run(keep, 1, block, size_t(64));
  void *freed = *block;
  give_back<<<1, 1>>>(freed);
  give_back<<<1, 1>>>(freed);
  CHECK(warpheap_synchronize() == WARPHEAP_ERROR_MISUSE);
  CHECK(warpheap_verify() == WARPHEAP_OK);

  insist<<<1, 1>>>(reinterpret_cast<char **>(block), 200 * MIB);
  CHECK(cudaDeviceSynchronize() != cudaSuccess);
  CHECK(warpheap_synchronize() == WARPHEAP_ERROR_OUT_OF_MEMORY);
  CHECK(error_mentions("209715200") && error_mentions("warpheap_init"));
}

// Lane 1 frees only once it has stopped waiting for lane 0 at the end of the branch.
__global__ void retry_until_a_neighbour_frees(int *failed_line, void *held, size_t size) {
  void *block = threadIdx.x == 1 ? held : nullptr;
  if (threadIdx.x == 0) {
    for (int tries = 0; tries < 100000 && block == nullptr; tries++) block = warpheap_malloc(size);
    EXPECT(block != nullptr);
  }
  warpheap_free(block);
}

static void a_refused_lane_lets_its_neighbour_free() {
  CHECK(warpheap_init(64 * MIB) == WARPHEAP_OK);
  void **block = shared<void *>();
  run(keep, 1, block, 40 * MIB);
  run(retry_until_a_neighbour_frees, 2, *block, 40 * MIB);
  CHECK(stats().failed_requests != 0 && stats().live_blocks == 0);
}

static warpheap_refusal checked_refusal() {
  warpheap_refusal refusal;
  CHECK(warpheap_check() == WARPHEAP_ERROR_OUT_OF_MEMORY);
  CHECK(warpheap_last_refusal(&refusal) == WARPHEAP_OK);
  return refusal;
}

static void a_bad_alignment_has_a_reason() {
  CHECK(warpheap_init(64 * MIB) == WARPHEAP_OK);
  void **block = shared<void *>();
  for (size_t align : {0, 3, 48}) {
    ask_aligned<<<1, 1>>>(block, align);
    warpheap_refusal refusal = checked_refusal();
    CHECK(refusal.cause == WARPHEAP_CAUSE_BAD_ALIGNMENT && refusal.later_count == 0);
    CHECK(*block == nullptr && error_mentions("power of two"));
  }
}

__global__ void fill_then_thin_out(void **blocks) {
  int count = 0;
  while ((blocks[count] = warpheap_malloc(MIB)) != nullptr) count++;
  for (int i = 0; i < count; i++) {
    if (size_t(blocks[i]) / MIB % 4 != 0) warpheap_free(blocks[i]);
  }
}

static void the_latest_refusal_and_the_count_follow_the_first() {
  CHECK(warpheap_init(64 * MIB) == WARPHEAP_OK);
  void **blocks = shared<void *>(65);
  fill_then_thin_out<<<1, 1>>>(blocks);
  ask<<<1, 5>>>(blocks, 16 * MIB);
  warpheap_refusal refusal = checked_refusal();
  CHECK(refusal.cause == WARPHEAP_CAUSE_FULL && refusal.request_bytes == MIB);
  CHECK(refusal.later_count == 5 && refusal.latest_request_bytes == 16 * MIB);
  CHECK(refusal.latest_cause == WARPHEAP_CAUSE_FRAGMENTED && error_mentions("but fragmented"));
  CHECK(warpheap_check() == WARPHEAP_OK);
}

// The linker adds up the frames of a kernel that does not recurse, and the driver makes room.
static void init_leaves_the_stack_limit_if_no_kernel_recurses() {
  CHECK(warpheap_init(64 * MIB) == WARPHEAP_OK);
  warpheap_limits limits;
  CHECK(warpheap_get_limits(&limits) == WARPHEAP_OK && limits.stack_bytes == 1024);
  run(use_c_functions, 128);
}

static void a_kernel_with_no_heap_stops() {
  ask<<<1, 1>>>(shared<void *>(), 64);
  CHECK(cudaDeviceSynchronize() == cudaErrorAssert);
  CHECK(warpheap_synchronize() == WARPHEAP_ERROR_NO_HEAP && error_mentions("warpheap_init"));
}

static void a_reset_device_gets_a_new_heap() {
  for (int round = 0; round < 2; round++) {
    CHECK(warpheap_init(64 * MIB) == WARPHEAP_OK);
    run(use_allocator, THREADS);
    CHECK(cudaDeviceReset() == cudaSuccess);
    CHECK(warpheap_check() == WARPHEAP_ERROR_NO_HEAP && error_mentions("warpheap_init"));
  }
  CHECK(warpheap_shutdown() == WARPHEAP_OK);
}

static void verify_raises_no_false_alarm_beside_launches() {
  for (uint32_t options : {0u, uint32_t(WARPHEAP_CHECKED)}) {
    warpheap_config config;
    config.bytes = 256 * MIB;
    config.options = options;
    CHECK(warpheap_init_with(&config) == WARPHEAP_OK);
    int *failed_line = shared<int>();
    std::atomic<bool> stop{false};
    std::thread launcher([&] {
      cudaStream_t stream;
      CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
      while (!stop) {
        use_allocator<<<128, 256, 0, stream>>>(failed_line);
        CHECK(cudaStreamSynchronize(stream) == cudaSuccess);
      }
    });
    for (int round = 0; round < 200; round++) {
      int status = warpheap_verify();
      CHECK(status == WARPHEAP_OK || status == WARPHEAP_ERROR_IN_USE);
    }
    stop = true;
    launcher.join();
    CHECK(warpheap_verify() == WARPHEAP_OK && *failed_line == 0);
    CHECK(warpheap_shutdown() == WARPHEAP_OK);
  }
}

int main(int argc, char **argv) {
  return run_cases(argc, argv,
                   {CASE(device_functions_have_cs_meanings), CASE(the_host_counts_reads_and_resets),
                    CASE(a_heap_can_be_made_again), CASE(a_heap_can_lie_in_the_callers_memory),
                    CASE(a_growing_heap_grows_is_trimmed_and_keeps_to_its_ceiling),
                    CASE(refusals_and_misuse_reach_the_host), CASE(a_bad_alignment_has_a_reason),
                    CASE(a_refused_lane_lets_its_neighbour_free),
                    CASE(the_latest_refusal_and_the_count_follow_the_first),
                    CASE(init_leaves_the_stack_limit_if_no_kernel_recurses),
                    CASE(a_kernel_with_no_heap_stops), CASE(a_reset_device_gets_a_new_heap),
                    CASE(verify_raises_no_false_alarm_beside_launches)});
}
