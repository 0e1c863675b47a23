// Rows that kernels fill and the host packs, on a GPU.
#include <vector>

#include "check.cuh"

constexpr int ROWS = 10000;

// Row i gets i % 37 numbers, counting up from i.
__global__ void fill(warpheap_row *table) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  for (int number = index; number < index + index % 37; number++)
    warpheap::push(table[index], number);
}

__global__ void overstate(warpheap_row *table) { table[5].length = 1 << 20; }

static warpheap_rows *filled_rows(warpheap_row *&table) {
  warpheap_rows *rows;
  CHECK(warpheap_init(64 * MIB) == WARPHEAP_OK);
  CHECK(warpheap_rows_create(&rows, &table, ROWS, sizeof(int)) == WARPHEAP_OK);
  fill<<<ROWS / 100, 100>>>(table);
  return rows;
}

static void expect_filled(const int64_t *offsets, const void *values, uint64_t value_count) {
  CHECK(offsets[0] == 0 && uint64_t(offsets[ROWS]) == value_count);
  for (int index = 0; index < ROWS; index++) {
    CHECK(offsets[index + 1] - offsets[index] == index % 37);
    for (int i = 0; i < index % 37; i++)
      CHECK(static_cast<const int *>(values)[offsets[index] + i] == index + i);
  }
}

static void rows_reach_the_host_and_are_kept_or_freed() {
  warpheap_row *table;
  warpheap_rows *rows = filled_rows(table);
  warpheap_packed packed;
  for (warpheap_then then : {WARPHEAP_THEN_KEEP, WARPHEAP_THEN_FREE}) {
    CHECK(stats().live_blocks > ROWS / 2);
    CHECK(warpheap_rows_to_host(rows, then, &packed, 0) == WARPHEAP_OK && packed.row_count == ROWS);
    expect_filled(packed.offsets, packed.values, packed.value_count);
  }
  CHECK(stats().live_blocks == 0);
  CHECK(warpheap_rows_to_host(rows, WARPHEAP_THEN_KEEP, &packed, 0) == WARPHEAP_OK);
  CHECK(packed.value_count == 0 && warpheap_packed_release(&packed) == WARPHEAP_OK);
  fill<<<ROWS / 100, 100>>>(table);
  CHECK(warpheap_rows_destroy(rows) == WARPHEAP_OK && stats().live_blocks == 0);
}

static void rows_packed_on_the_device_outlive_the_heap() {
  warpheap_row *table;
  warpheap_rows *rows = filled_rows(table);
  warpheap_packed packed;
  CHECK(warpheap_rows_to_device(rows, WARPHEAP_THEN_FREE, &packed, 0) == WARPHEAP_OK);
  CHECK(warpheap_shutdown() == WARPHEAP_OK);
  std::vector<int64_t> offsets(ROWS + 1);
  std::vector<int> values(packed.value_count);
  CHECK(!cudaMemcpy(offsets.data(), packed.offsets, 8 * offsets.size(), cudaMemcpyDefault));
  CHECK(!cudaMemcpy(values.data(), packed.values, 4 * values.size(), cudaMemcpyDefault));
  expect_filled(offsets.data(), values.data(), values.size());
  CHECK(warpheap_rows_to_host(rows, WARPHEAP_THEN_KEEP, &packed, 0) == WARPHEAP_ERROR_ARGUMENT);
  CHECK(error_mentions("shut down") && warpheap_rows_destroy(rows) == WARPHEAP_OK);
  CHECK(warpheap_packed_release(&packed) == WARPHEAP_OK && packed.offsets == nullptr);
}

static void a_row_longer_than_its_block_is_refused() {
  warpheap_row *table;
  warpheap_rows *rows = filled_rows(table);
  overstate<<<1, 1>>>(table);
  uint64_t live = stats().live_blocks;
  warpheap_packed packed;
  CHECK(warpheap_rows_to_host(rows, WARPHEAP_THEN_FREE, &packed, 0) == WARPHEAP_ERROR_ARGUMENT);
  CHECK(stats().live_blocks == live);
}

int main(int argc, char **argv) {
  return run_cases(argc, argv,
                   {CASE(rows_reach_the_host_and_are_kept_or_freed),
                    CASE(rows_packed_on_the_device_outlive_the_heap),
                    CASE(a_row_longer_than_its_block_is_refused)});
}
