// The mock driver's one device, whose memory is the host's.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

enum Status {
  OK,
  INVALID_VALUE,
  INVALID_CONTEXT = 201,
  NOT_FOUND = 500,
  DESTROYED = 709,
  ASSERT,
  NOT_SUPPORTED = 801
};
enum Limit { STACK_BYTES, CUDA_HEAP_BYTES = 2 };

// Every handle and address is a word.
using Word = uint64_t;

struct Device {
  bool is_active = false;
  Word context_id = 1;
  Word limits[5] = {1024, 0, 8 << 20, 0, 2048};
  // What a heap has taken from CUDA's.
  Word cuda_heap = 0, cuda_heap_taken = 0;
  // What a kernel stopped with.
  Status stop = OK;
  // The size of each live range of memory, by its address.
  std::map<Word, Word> memory;

  Word allocate(Word bytes);
  bool has(Word address, Word bytes) const;
};

// Never destroyed, since the runtime calls the driver as the program exits.
inline Device &device = *new Device;
inline thread_local Word current_context;

void reset_modules();

// For what a real driver would punish with damage.
[[noreturn]] inline void fault(const std::string &what) {
  fprintf(stderr, "mock driver: %s\n", what.c_str());
  abort();
}

#define API extern "C" __attribute__((visibility("default"))) Status
