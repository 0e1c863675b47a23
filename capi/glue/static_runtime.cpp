// Sees the launches of an executable or shared library that links the CUDA runtime statically.
//
// That runtime gets all of the driver's functions from one that it finds with dlsym. This dlsym is
// hidden, so only the code that is linked with it calls it, and it changes no other answer. The
// linker's --wrap would be plainer, but no spelling of it gets through pkg-config to nvcc and g++.
#include <dlfcn.h>
#include <string.h>

#include "hooks.h"

using namespace warpheap_internal;

const Interception warpheap_internal::MORE_INTERCEPTIONS[] = {{}};

// By which a device link brings this file in.
extern "C" const char warpheap_internal_static_runtime = 0;

asm(".hidden dlsym");

extern "C" __attribute__((weak)) void *dlsym(void *handle, const char *name) noexcept(true) {
  Dlsym *outer = outer_dlsym(RTLD_DEFAULT);
  if (handle != RTLD_NEXT && handle != RTLD_DEFAULT && strcmp(name, "cuGetProcAddress_v2") == 0)
    return intercept(name, outer(handle, name), false);
  // glibc goes by the return address, which must lie in the same file: it does.
  return outer(handle, name);
}
