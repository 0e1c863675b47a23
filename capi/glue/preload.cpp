// The library that `warpheap run` preloads. Beside launches, it hooks every way to load a module,
// and asks src/run/ what to load.
#include <dlfcn.h>
#include <type_traits>

#include "hooks.h"

using namespace warpheap_internal;

extern "C" {
const void *warpheap_run_replace(const void *image);
const void *warpheap_run_replace_file(const char *path);
void warpheap_run_loaded(void *handle, bool is_library, const void *replacement);
void warpheap_run_unloading(void *handle);
}

template <class Handle> static CUresult loaded(CUresult status, Handle *handle, const void *moved) {
  if (status == CUDA_SUCCESS)
    warpheap_run_loaded(*handle, std::is_same_v<Handle, CUlibrary>, moved);
  return status;
}

template <class Function> static Function *from_driver(const char *name) {
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return reinterpret_cast<Function *>(outer_dlsym(RTLD_NEXT)(driver, name));
}

template <class Handle, class... Options>
static CUresult load(Next<CUresult(Handle *, const void *, Options...)> next, Handle *handle,
                     const void *image, Options... options) {
  const void *moved = warpheap_run_replace(image);
  if (moved == nullptr) return next.call(handle, image, options...);
  return loaded(next.call(handle, moved, options...), handle, moved);
}

// A file that is moved is loaded from memory, by the function `Name`.
template <const char *Name, class Handle, class... Options>
static CUresult load_file(Next<CUresult(Handle *, const char *, Options...)> next, Handle *handle,
                          const char *path, Options... options) {
  const void *moved = warpheap_run_replace_file(path);
  if (moved == nullptr) return next.call(handle, path, options...);
  auto *load = from_driver<CUresult(Handle *, const void *, Options...)>(Name);
  return loaded(load(handle, moved, options...), handle, moved);
}

static CUresult unload(Next<CUresult(void *)> next, void *handle) {
  warpheap_run_unloading(handle);
  return next.call(handle);
}

static const char MODULE_LOAD[] = "cuModuleLoadData", LIBRARY_LOAD[] = "cuLibraryLoadData";

#define LIBRARY_OPTIONS CUjit_option *, void **, unsigned, CUlibraryOption *, void **, unsigned

const Interception warpheap_internal::MORE_INTERCEPTIONS[] = {
    {MODULE_LOAD, Hook<&load<CUmodule>>::over},
    {"cuModuleLoadFatBinary", Hook<&load<CUmodule>>::over},
    {"cuModuleLoadDataEx", Hook<&load<CUmodule, unsigned, CUjit_option *, void **>>::over},
    {"cuModuleLoad", Hook<&load_file<MODULE_LOAD, CUmodule>>::over},
    {LIBRARY_LOAD, Hook<&load<CUlibrary, LIBRARY_OPTIONS>>::over},
    {"cuLibraryLoadFromFile", Hook<&load_file<LIBRARY_LOAD, CUlibrary, LIBRARY_OPTIONS>>::over},
    {"cuModuleUnload", Hook<unload>::over},
    {"cuLibraryUnload", Hook<unload>::over},
    {},
};

#pragma GCC visibility push(default)

extern "C" void *dlsym(void *handle, const char *name) noexcept(true) {
  Dlsym *outer = outer_dlsym(RTLD_NEXT);
  // glibc finds these two scopes by the return address, so this must be compiled to a jump. They
  // lead to the functions of preload_exports.cpp.
  if (handle == RTLD_NEXT || handle == RTLD_DEFAULT) return outer(handle, name);
  return intercept(name, outer(handle, name), false);
}

#pragma GCC visibility pop
