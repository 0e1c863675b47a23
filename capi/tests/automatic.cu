// The heap that the drop-in makes by itself, under each way to launch a first kernel, on a GPU.
#include <thread>
#include <vector>

#include "check.cuh"

constexpr int THREADS = 256;

__global__ void keep(size_t size) {
  if (malloc(size) == nullptr) __trap();
}

static size_t small = 64;
static void *arguments[] = {&small};

static void expect_blocks(uint64_t count) {
  CHECK(cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess);
  CHECK(stats().live_blocks == count);
}

static cudaStream_t new_stream() {
  cudaStream_t stream;
  CHECK(cudaStreamCreate(&stream) == cudaSuccess);
  return stream;
}

static void launch(cudaGraph_t graph, cudaStream_t stream) {
  cudaGraphExec_t ready;
  CHECK(cudaGraphInstantiate(&ready, graph) == cudaSuccess);
  CHECK(cudaGraphLaunch(ready, stream) == cudaSuccess);
}

static void by_function() {
  CHECK(cudaLaunchKernel((void *)keep, 1, THREADS, arguments) == cudaSuccess);
  expect_blocks(THREADS);
}

static void cooperatively() {
  CHECK(cudaLaunchCooperativeKernel((void *)keep, 1, THREADS, arguments) == cudaSuccess);
  expect_blocks(THREADS);
}

static void with_a_configuration() {
  cudaLaunchConfig_t config{};
  config.gridDim = 1;
  config.blockDim = THREADS;
  CHECK(cudaLaunchKernelEx(&config, keep, small) == cudaSuccess);
  expect_blocks(THREADS);
}

static void in_a_capture() {
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
  keep<<<1, THREADS, 0, stream>>>(small);
  CHECK(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
  launch(graph, stream);
  expect_blocks(THREADS);
}

static void in_a_graph_of_nodes() {
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaKernelNodeParams kernel{(void *)keep, 1, THREADS, 0, arguments, nullptr};
  CHECK(cudaGraphCreate(&graph, 0) == cudaSuccess);
  CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &kernel) == cudaSuccess);
  launch(graph, new_stream());
  expect_blocks(THREADS);
}

static void from_many_threads_at_once() {
  std::vector<std::thread> threads(8);
  for (auto &thread : threads) thread = std::thread([] { keep<<<1, THREADS>>>(small); });
  for (auto &thread : threads) thread.join();
  expect_blocks(threads.size() * THREADS);
}

static size_t free_bytes() {
  size_t free, total;
  CHECK(cudaMemGetInfo(&free, &total) == cudaSuccess);
  return free;
}

static void after_a_reset_that_frees_the_old_heap() {
  size_t before = free_bytes();
  keep<<<1024, 1>>>(4 * MIB);
  expect_blocks(1024);
  CHECK(cudaDeviceReset() == cudaSuccess && free_bytes() + 2048 * MIB > before);
  keep<<<1, THREADS>>>(small);
  expect_blocks(THREADS);
}

// The rest of the device is so full that it could not hold the limit twice.
static void the_programs_own_limit_is_met() {
  size_t limit = 0, bytes = free_bytes() / 8;
  CHECK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, bytes) == cudaSuccess);
  CHECK(cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize) == cudaSuccess && limit >= bytes);
  void *others;
  CHECK(cudaMalloc(&others, 13 * bytes / 2) == cudaSuccess);
  keep<<<bytes / MIB, 1>>>(MIB);
  expect_blocks(bytes / MIB);
}

static void the_programs_own_limit_is_set_aside_at_the_first_launch() {
  CHECK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 1024 * MIB) == cudaSuccess);
  keep<<<1, 1>>>(16);
  expect_blocks(1);
  uint64_t mapped = 0;
  CHECK(warpheap_get_mapped_bytes(&mapped) == WARPHEAP_OK);
  CHECK(mapped > 1024 * MIB && mapped < 1152 * MIB);
}

__device__ __noinline__ int descend(int depth) {
  volatile int frame[4] = {depth};
  if (depth != 0) return 3 * descend(depth - 1) + frame[depth % 4];
  return malloc(16 + 48 * threadIdx.x) != nullptr;
}

__global__ void recurse(int depth) {
  if (descend(depth) == -1) __trap();
}

static void recursion_that_cudas_malloc_survives() {
  recurse<<<64, THREADS>>>(16);
  expect_blocks(64 * THREADS);
}

static void a_stack_limit_of_the_programs_gets_room_on_top() {
  size_t bytes = 0;
  CHECK(cudaDeviceSetLimit(cudaLimitStackSize, 8192) == cudaSuccess);
  recurse<<<64, THREADS>>>(160);
  expect_blocks(64 * THREADS);
  CHECK(cudaDeviceGetLimit(&bytes, cudaLimitStackSize) == cudaSuccess && bytes == 8192 + 2048);
}

int main(int argc, char **argv) {
  return run_cases(argc, argv,
                   {CASE(by_function), CASE(cooperatively), CASE(with_a_configuration),
                    CASE(in_a_capture), CASE(in_a_graph_of_nodes), CASE(from_many_threads_at_once),
                    CASE(after_a_reset_that_frees_the_old_heap),
                    CASE(the_programs_own_limit_is_met),
                    CASE(the_programs_own_limit_is_set_aside_at_the_first_launch),
                    CASE(recursion_that_cudas_malloc_survives),
                    CASE(a_stack_limit_of_the_programs_gets_room_on_top)});
}
