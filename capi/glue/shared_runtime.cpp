// Sees the launches of an executable or shared library that links libcudart.so.
//
// These stand in for its functions, for the code that is linked with them alone. They are weak, so
// a static runtime's own take their place.
#include <atomic>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "glue.h"

using namespace warpheap_internal;

// By which a device link brings this file in.
extern "C" const char warpheap_internal_shared_runtime = 0;

#define STAND_IN(name, ...)                                                                        \
  asm(".hidden " #name);                                                                           \
  extern "C" __attribute__((weak)) cudaError_t name(__VA_ARGS__)

// The runtime's own function of that name.
#define NEXT(name)                                                                                 \
  [] {                                                                                             \
    static std::atomic<void *> found;                                                              \
    if (found == nullptr) found = dlsym(RTLD_NEXT, #name);                                         \
    return reinterpret_cast<decltype(&name)>(found.load());                                        \
  }()

// A kernel is given by the address of its stub on the host, or by its handle.
static void *handle_of(const void *kernel) {
  cudaKernel_t handle = nullptr;
  Dl_info place;
  if (kernel == nullptr || dladdr(kernel, &place) == 0) return const_cast<void *>(kernel);
  cudaGetKernel(&handle, kernel);
  return handle;
}

template <class Launch>
static cudaError_t around(const void *kernel, cudaStream_t stream, Launch launch) {
  bool records = warpheap_internal_before_launch(&warpheap_internal_part, stream);
  cudaError_t status = launch();
  if (records && status == cudaSuccess) warpheap_internal_after_launch(handle_of(kernel), stream);
  return status;
}

#define LAUNCH(name, Kernel, unnamed)                                                              \
  STAND_IN(name, Kernel kernel, dim3 grid, dim3 block, void **arguments, size_t shared,            \
           cudaStream_t stream) {                                                                  \
    return around(kernel, stream ? stream : unnamed,                                               \
                  [&] { return NEXT(name)(kernel, grid, block, arguments, shared, stream); });     \
  }

// `unnamed` is the stream that null means to the functions with this suffix.
#define FUNCTIONS(suffix, unnamed)                                                                 \
  LAUNCH(__cudaLaunchKernel##suffix, cudaKernel_t, unnamed)                                        \
  LAUNCH(cudaLaunchKernel##suffix, const void *, unnamed)                                          \
  LAUNCH(cudaLaunchCooperativeKernel##suffix, const void *, unnamed)                               \
  STAND_IN(cudaLaunchKernelExC##suffix, const cudaLaunchConfig_t *config, const void *kernel,      \
           void **arguments) {                                                                     \
    return around(kernel, config && config->stream ? config->stream : unnamed,                     \
                  [&] { return NEXT(cudaLaunchKernelExC##suffix)(config, kernel, arguments); });   \
  }                                                                                                \
  STAND_IN(cudaGraphLaunch##suffix, cudaGraphExec_t graph, cudaStream_t stream) {                  \
    return around(nullptr, stream ? stream : unnamed,                                              \
                  [&] { return NEXT(cudaGraphLaunch##suffix)(graph, stream); });                   \
  }                                                                                                \
  STAND_IN(cudaStreamBeginCapture##suffix, cudaStream_t stream, cudaStreamCaptureMode mode) {      \
    warpheap_internal_before_launch(&warpheap_internal_part, stream ? stream : unnamed);           \
    return NEXT(cudaStreamBeginCapture##suffix)(stream, mode);                                     \
  }                                                                                                \
  STAND_IN(cudaStreamBeginCaptureToGraph##suffix, cudaStream_t stream, cudaGraph_t graph,          \
           const cudaGraphNode_t *nodes, const cudaGraphEdgeData *edges, size_t count,             \
           cudaStreamCaptureMode mode) {                                                           \
    warpheap_internal_before_launch(&warpheap_internal_part, stream ? stream : unnamed);           \
    return NEXT(cudaStreamBeginCaptureToGraph##suffix)(stream, graph, nodes, edges, count, mode);  \
  }

FUNCTIONS(, cudaStreamLegacy)
FUNCTIONS(_ptsz, cudaStreamPerThread)

STAND_IN(cudaDeviceReset) {
  warpheap_internal_before_reset(-1);
  cudaError_t status = NEXT(cudaDeviceReset)();
  warpheap_internal_after_reset();
  return status;
}
