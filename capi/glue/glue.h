// What the C++ that is linked into a program shares with the Rust side (src/exports.rs).
//
// All of it is hidden, so that each executable or shared library keeps to its own copy.
#pragma once

#include <stdint.h>

#pragma GCC visibility push(hidden)

namespace warpheap_internal {

enum : uint32_t { DROP_IN = 1, SANITIZED = 2 };

// See src/process/parts.rs.
struct Part {
  uint32_t flags;
  const char *layout;
  const char *(*locate)(const Part *part, void **descriptor);
};

extern "C" {
void warpheap_internal_join(const Part *part);
void warpheap_internal_leave(const Part *part);
bool warpheap_internal_before_launch(const Part *launcher, void *stream);
void warpheap_internal_after_launch(void *kernel, void *stream);
void warpheap_internal_before_reset(int device);
void warpheap_internal_after_reset();

// Of this executable or shared library. Its address is null if that has no device link.
extern const Part warpheap_internal_part __attribute__((weak));
}

} // namespace warpheap_internal

#pragma GCC visibility pop
