// The host functions where CUDA does not work. `cargo xtask examples` runs this on the stub driver.
#include <thread>
#include <vector>

#include "check.cuh"

static void init_names_the_call_that_failed() {
  CHECK(strlen(warpheap_last_error()) == 0);
  CHECK(warpheap_init(64 * MIB) == WARPHEAP_ERROR_CUDA);
  CHECK(error_mentions("cuInit failed: "));
}

static void each_thread_has_its_own_error() {
  CHECK(warpheap_init_with(nullptr) == WARPHEAP_ERROR_ARGUMENT);
  std::thread([] { CHECK(warpheap_reset() == WARPHEAP_ERROR_CUDA); }).join();
  CHECK(error_mentions("warpheap_config is null"));
}

// Getting as far as CUDA means that the library has the same size for the struct.
static void the_header_and_the_library_agree_on_sizes() {
  warpheap_config config;
  warpheap_stats stats;
  warpheap_class_stats classes[2];
  warpheap_limits limits;
  size_t count;
  config.backing = WARPHEAP_BACKING_BUFFER;
  config.options = WARPHEAP_TRAP_ON_MISUSE;
  CHECK(warpheap_init_with(&config) == WARPHEAP_ERROR_CUDA);
  CHECK(warpheap_get_stats(&stats) == WARPHEAP_ERROR_CUDA);
  CHECK(warpheap_get_class_stats(classes, 2, &count) == WARPHEAP_ERROR_CUDA);
  CHECK(warpheap_get_limits(&limits) == WARPHEAP_ERROR_CUDA);
}

static void another_failure_is_no_refusal() {
  warpheap_refusal refusal;
  refusal.cause = WARPHEAP_CAUSE_FULL;
  CHECK(warpheap_check() == WARPHEAP_ERROR_CUDA);
  CHECK(warpheap_last_refusal(&refusal) == WARPHEAP_OK && refusal.cause == WARPHEAP_CAUSE_NONE);
  CHECK(warpheap_last_refusal(nullptr) == WARPHEAP_ERROR_ARGUMENT);
}

static void bad_arguments_are_named() {
  warpheap_stats stats;
  stats.struct_size = 0;
  CHECK(warpheap_get_stats(&stats) == WARPHEAP_ERROR_ARGUMENT);
  CHECK(error_mentions("warpheap_stats.struct_size is 0"));

  warpheap_config config;
  config.backing = 7;
  CHECK(warpheap_init_with(&config) == WARPHEAP_ERROR_ARGUMENT);
  CHECK(error_mentions("backing cannot be 7"));
  config = {};
  config.options = 1 << 30;
  CHECK(warpheap_init_with(&config) == WARPHEAP_ERROR_ARGUMENT);
  CHECK(error_mentions("options cannot be 1073741824"));

  size_t count;
  CHECK(warpheap_get_stats(nullptr) == WARPHEAP_ERROR_ARGUMENT);
  CHECK(warpheap_get_backing(nullptr) == WARPHEAP_ERROR_ARGUMENT);
  CHECK(warpheap_get_limits(nullptr) == WARPHEAP_ERROR_ARGUMENT);
  CHECK(warpheap_get_class_stats(nullptr, 1, &count) == WARPHEAP_ERROR_ARGUMENT);
  CHECK(warpheap_get_class_stats(nullptr, 0, nullptr) == WARPHEAP_ERROR_ARGUMENT);
  CHECK(warpheap_read(nullptr, &count, 1) == WARPHEAP_ERROR_ARGUMENT);
}

static void the_allocator_class_works_in_host_containers() {
  std::vector<int, warpheap::allocator<int>> numbers(1000, 7);
  numbers.push_back(8);
  CHECK(numbers.front() == 7 && numbers.back() == 8);
}

int main(int argc, char **argv) {
  return run_cases(argc, argv,
                   {CASE(init_names_the_call_that_failed), CASE(each_thread_has_its_own_error),
                    CASE(the_header_and_the_library_agree_on_sizes),
                    CASE(another_failure_is_no_refusal), CASE(bad_arguments_are_named),
                    CASE(the_allocator_class_works_in_host_containers)});
}
