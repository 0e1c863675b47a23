// The hooked functions under their own names, for a program that links the driver.
#include <atomic>
#include <dlfcn.h>

// Each takes at most 11 integers or pointers, and ignores any more that it is passed.
using Word = void *;
using Function = int(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

constexpr int CUDA_ERROR_NOT_FOUND = 500;

// This library's dlsym puts the hook in place.
static void *hook_for(const char *name) {
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
  return driver == nullptr ? nullptr : dlsym(driver, name);
}

#define EXPORT(name)                                                                               \
  extern "C" __attribute__((visibility("default"))) int name(                                      \
      Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k) {    \
    static std::atomic<void *> hook;                                                               \
    if (hook == nullptr && (hook = hook_for(#name)) == nullptr) return CUDA_ERROR_NOT_FOUND;       \
    return reinterpret_cast<Function *>(hook.load())(a, b, c, d, e, f, g, h, i, j, k);             \
  }

#define EXPORT_FOR_BOTH_STREAMS(name) EXPORT(name) EXPORT(name##_ptsz)

EXPORT(cuGetProcAddress)
EXPORT(cuGetProcAddress_v2)
EXPORT(cuDevicePrimaryCtxReset_v2)
EXPORT(cuModuleLoad)
EXPORT(cuModuleLoadData)
EXPORT(cuModuleLoadDataEx)
EXPORT(cuModuleLoadFatBinary)
EXPORT(cuModuleUnload)
EXPORT(cuLibraryLoadData)
EXPORT(cuLibraryLoadFromFile)
EXPORT(cuLibraryUnload)
EXPORT_FOR_BOTH_STREAMS(cuLaunchKernel)
EXPORT_FOR_BOTH_STREAMS(cuLaunchKernelEx)
EXPORT_FOR_BOTH_STREAMS(cuLaunchCooperativeKernel)
EXPORT_FOR_BOTH_STREAMS(cuGraphLaunch)
EXPORT_FOR_BOTH_STREAMS(cuStreamBeginCapture_v2)
EXPORT_FOR_BOTH_STREAMS(cuStreamBeginCaptureToGraph)
