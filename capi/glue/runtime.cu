// Makes the device code of this executable or shared library a part of the program.
#include <cuda_runtime.h>

#include "glue.h"

using namespace warpheap_internal;

extern "C" {
// Defined here so that the runtime registers it. It overrides the allocator's weak one.
__constant__ __align__(16) unsigned char WARPHEAP_DESCRIPTOR[WARPHEAP_DESCRIPTOR_BYTES];
}

static const char *locate(const Part *, void **descriptor) {
  cudaError_t status = cudaGetSymbolAddress(descriptor, WARPHEAP_DESCRIPTOR);
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

#define QUOTED(words) #words
#define TEXT_OF(macro) QUOTED(macro)

const Part warpheap_internal::warpheap_internal_part{WARPHEAP_PART_FLAGS, TEXT_OF(WARPHEAP_LAYOUT),
                                                     locate};

__attribute__((constructor)) static void join() { warpheap_internal_join(&warpheap_internal_part); }
__attribute__((destructor)) static void leave() {
  warpheap_internal_leave(&warpheap_internal_part);
}
