// A program that uses CUDA's own malloc beside warpheap's, on a GPU.
#include "check.cuh"

__global__ void use_both_heaps() {
  if (warpheap_malloc(500) == nullptr || malloc(500) == nullptr) __trap();
}

static void allocate(int threads) {
  use_both_heaps<<<threads / 128, 128>>>();
  CHECK(cudaGetLastError() == cudaSuccess && warpheap_check() == WARPHEAP_OK);
}

static void the_limits_are_set_and_cuda_keeps_its_part() {
  warpheap_config config;
  config.bytes = 64 * MIB;
  config.leave_to_cuda = 16 * MIB;
  config.stack_bytes = 4096;
  config.pending_launches = 8192;
  CHECK(warpheap_init_with(&config) == WARPHEAP_OK);
  warpheap_limits limits;
  CHECK(warpheap_get_limits(&limits) == WARPHEAP_OK);
  CHECK(limits.stack_bytes == 4096 && limits.pending_launches == 8192);
  CHECK(limits.cuda_heap_bytes >= 77 * MIB);
  allocate(4096);
}

static void cuda_keeps_a_heap_that_the_program_did_not_ask_for() {
  CHECK(warpheap_init(64 * MIB) == WARPHEAP_OK);
  allocate(32768);
}

int main(int argc, char **argv) {
  return run_cases(argc, argv,
                   {CASE(the_limits_are_set_and_cuda_keeps_its_part),
                    CASE(cuda_keeps_a_heap_that_the_program_did_not_ask_for)});
}
