// Snapshots, the recorder, leak checks and transfers, on a GPU.
#include "check.cuh"

#include <fstream>
#include <iterator>
#include <string>

__global__ void leak(size_t size) { warpheap_malloc(size); }

__global__ void stop() { __trap(); }

__global__ void reverse_each(char **words) {
  char *word = words[threadIdx.x], first = word[0];
  word[0] = word[2];
  word[2] = first;
}

cudaStream_t own_stream() {
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
  return stream;
}

void snapshots_show_a_leak_and_a_size() {
  CHECK(warpheap_init(64 * MIB) == WARPHEAP_OK);
  cudaStream_t stream = own_stream();
  warpheap_snapshot *before, *after;
  CHECK(warpheap_snapshot_async(&before, stream) == WARPHEAP_OK);
  leak<<<1, 8, 0, stream>>>(MIB);
  CHECK(warpheap_snapshot_async(&after, stream) == WARPHEAP_OK);
  CHECK(warpheap_shutdown() == WARPHEAP_OK);

  warpheap_stats counted;
  uint64_t peak, recommended, estimated, size = MIB, count = 8;
  CHECK(warpheap_snapshot_get_stats(after, &counted) == WARPHEAP_OK && counted.live_blocks == 8);
  CHECK(warpheap_snapshot_get_sizing(after, &peak, &recommended) == WARPHEAP_OK);
  CHECK(warpheap_estimate(&size, &count, 1, &estimated) == WARPHEAP_OK);
  // An uncounted heap knows only its high-water mark, and is advised about twice that.
  CHECK(peak == 8 * MIB && 8 * MIB < estimated && estimated <= recommended &&
        recommended < 17 * MIB);
  CHECK(warpheap_snapshot_check_leaks(after, after) == WARPHEAP_OK);
  CHECK(warpheap_snapshot_check_leaks(before, after) == WARPHEAP_ERROR_LEAK);
  CHECK(error_mentions("behind: +8 large blocks"));
  CHECK(warpheap_snapshot_check_leaks(nullptr, after) == WARPHEAP_ERROR_ARGUMENT);
  for (auto *snapshot : {before, after}) warpheap_snapshot_destroy(snapshot);
  warpheap_snapshot_destroy(nullptr);
}

void a_checked_heap_names_the_thread_that_leaked() {
  warpheap_config config;
  config.bytes = 64 * MIB;
  config.options = WARPHEAP_CHECKED | WARPHEAP_COUNTED;
  CHECK(warpheap_init_with(&config) == WARPHEAP_OK);
  CHECK(warpheap_check_leaks_in([](void *) {}, nullptr) == WARPHEAP_OK);
  CHECK(warpheap_check_leaks_in([](void *) { leak<<<2, 1>>>(77); }, nullptr) ==
        WARPHEAP_ERROR_LEAK);
  CHECK(error_mentions("77 bytes at") && error_mentions("of block [1, 0, 0] in launch"));
}

void an_exception_in_a_leak_check_reaches_the_caller() {
  CHECK(warpheap_init(64 * MIB) == WARPHEAP_OK);
  int caught = 0;
  try {
    warpheap_check_leaks_in([](void *) { throw 7; }, nullptr);
  } catch (int thrown) {
    caught = thrown;
  }
  CHECK(caught == 7 && warpheap_shutdown() == WARPHEAP_OK);
  CHECK(warpheap_init(64 * MIB) == WARPHEAP_OK);
}

void a_recording_is_saved_even_after_a_trap() {
  CHECK(warpheap_init(64 * MIB) == WARPHEAP_OK);
  warpheap_recorder *recorder;
  CHECK(warpheap_recorder_create(&recorder, 3) == WARPHEAP_ERROR_ARGUMENT);
  CHECK(warpheap_recorder_create(&recorder, 0) == WARPHEAP_OK);
  for (int step = 0; step < 50; ++step) {
    leak<<<1, 10>>>(64);
    CHECK(warpheap_record(recorder, ("step " + std::to_string(step)).c_str(), 0) == WARPHEAP_OK);
  }
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
  stop<<<1, 1>>>();
  CHECK(cudaDeviceSynchronize() != cudaSuccess);
  CHECK(warpheap_record(recorder, "too late", 0) == WARPHEAP_ERROR_CUDA);

  char path[] = "/tmp/warpheap-recording-XXXXXX";
  close(mkstemp(path));
  CHECK(warpheap_recorder_save(recorder, (std::string(path) + "/inside").c_str()) ==
        WARPHEAP_ERROR_FILE);
  CHECK(warpheap_recorder_save(recorder, path) == WARPHEAP_OK);
  warpheap_recorder_destroy(recorder);
  std::ifstream file(path);
  std::string text(std::istreambuf_iterator<char>(file), {});
  unlink(path);
  CHECK(text.find("\"live_blocks\":500,", text.find("step 49")) != std::string::npos);
}

void blocks_go_to_a_kernel_and_come_back() {
  CHECK(warpheap_init(64 * MIB) == WARPHEAP_OK);
  cudaStream_t stream = own_stream();
  char **table, first[4] = "", second[5] = "";
  CHECK(cudaMalloc(&table, 2 * sizeof(char *)) == cudaSuccess);
  const void *words[] = {"ten", "tips"};
  size_t sizes[] = {4, 5};
  CHECK(warpheap_write_async((void **)table, words, sizes, 2, stream) == WARPHEAP_OK);
  reverse_each<<<1, 2, 0, stream>>>(table);
  void *blocks[2], *hosts[] = {first, second};
  CHECK(cudaMemcpyAsync(blocks, table, sizeof blocks, cudaMemcpyDeviceToHost, stream) ==
        cudaSuccess);
  CHECK(cudaStreamSynchronize(stream) == cudaSuccess);

  CHECK(warpheap_read_many(hosts, blocks, sizes, 2, stream) == WARPHEAP_OK);
  CHECK(strcmp(first, "net") == 0 && strcmp(second, "pits") == 0);
  CHECK(warpheap_free_async(blocks, 2, stream) == WARPHEAP_OK);
  CHECK(warpheap_read_many(hosts, blocks, sizes, 2, stream) == WARPHEAP_ERROR_ARGUMENT);
  CHECK(warpheap_check() == WARPHEAP_OK && stats().live_blocks == 0);
}

int main(int argc, char **argv) {
  return run_cases(
      argc, argv,
      {CASE(snapshots_show_a_leak_and_a_size), CASE(a_checked_heap_names_the_thread_that_leaked),
       CASE(an_exception_in_a_leak_check_reaches_the_caller),
       CASE(a_recording_is_saved_even_after_a_trap), CASE(blocks_go_to_a_kernel_and_come_back)});
}
