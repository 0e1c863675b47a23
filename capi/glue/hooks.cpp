// The hooks that give each device a heap before its first launch, and notice its reset.
#include "hooks.h"

#include <dlfcn.h>
#include <string.h>

namespace warpheap_internal {

template <class Launch> static CUresult around(CUfunction kernel, CUstream stream, Launch launch) {
  bool records = warpheap_internal_before_launch(&warpheap_internal_part, stream);
  CUresult status = launch();
  if (records && status == CUDA_SUCCESS) warpheap_internal_after_launch(kernel, stream);
  return status;
}

static CUresult launch(Next<decltype(cuLaunchKernel)> next, CUfunction kernel, unsigned grid_x,
                       unsigned grid_y, unsigned grid_z, unsigned x, unsigned y, unsigned z,
                       unsigned shared, CUstream stream, void **arguments, void **extra) {
  return around(kernel, next.meant(stream), [&] {
    return next.call(kernel, grid_x, grid_y, grid_z, x, y, z, shared, stream, arguments, extra);
  });
}

static CUresult launch_cooperative(Next<decltype(cuLaunchCooperativeKernel)> next,
                                   CUfunction kernel, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned x, unsigned y, unsigned z,
                                   unsigned shared, CUstream stream, void **arguments) {
  return around(kernel, next.meant(stream), [&] {
    return next.call(kernel, grid_x, grid_y, grid_z, x, y, z, shared, stream, arguments);
  });
}

static CUresult launch_configured(Next<decltype(cuLaunchKernelEx)> next,
                                  const CUlaunchConfig *config, CUfunction kernel, void **arguments,
                                  void **extra) {
  return around(kernel, next.meant(config ? config->hStream : nullptr),
                [&] { return next.call(config, kernel, arguments, extra); });
}

static CUresult launch_graph(Next<decltype(cuGraphLaunch)> next, CUgraphExec graph,
                             CUstream stream) {
  return around(nullptr, next.meant(stream), [&] { return next.call(graph, stream); });
}

// Making a heap waits for the device, which a capture forbids, so it is done before one begins.
template <class... Rest>
static CUresult begin_capture(Next<CUresult(CUstream, Rest...)> next, CUstream stream,
                              Rest... rest) {
  warpheap_internal_before_launch(&warpheap_internal_part, next.meant(stream));
  return next.call(stream, rest...);
}

static CUresult reset(Next<decltype(cuDevicePrimaryCtxReset)> next, CUdevice device) {
  warpheap_internal_before_reset(device);
  CUresult status = next.call(device);
  warpheap_internal_after_reset();
  return status;
}

// The first version has no last argument, and ignores what is passed for it.
static CUresult look_up(Next<decltype(cuGetProcAddress)> next, const char *name, void **function,
                        int version, cuuint64_t flags, CUdriverProcAddressQueryResult *result) {
  CUresult status = next.call(name, function, version, flags, result);
  if (status == CUDA_SUCCESS)
    *function = intercept(name, *function, flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
  return status;
}

static const Interception INTERCEPTIONS[] = {
    {"cuGetProcAddress", Hook<look_up>::over},
    {"cuLaunchKernel", Hook<launch>::over},
    {"cuLaunchKernelEx", Hook<launch_configured>::over},
    {"cuLaunchCooperativeKernel", Hook<launch_cooperative>::over},
    {"cuGraphLaunch", Hook<launch_graph>::over},
    {"cuStreamBeginCapture", Hook<&begin_capture<CUstreamCaptureMode>>::over},
    {"cuStreamBeginCaptureToGraph",
     Hook<&begin_capture<CUgraph, const CUgraphNode *, const CUgraphEdgeData *, size_t,
                         CUstreamCaptureMode>>::over},
    {"cuDevicePrimaryCtxReset", Hook<reset>::over},
    {},
};

// Moves `text` past `prefix`, if it begins with that.
static bool skip(const char *&text, const char *prefix) {
  if (strncmp(text, prefix, strlen(prefix)) != 0) return false;
  text += strlen(prefix);
  return true;
}

void *intercept(const char *name, void *function, bool is_per_thread) {
  const Interception *lists[] = {INTERCEPTIONS, MORE_INTERCEPTIONS};
  for (const Interception *entry : lists) {
    for (; function != nullptr && entry->name != nullptr; entry++) {
      const char *rest = name;
      if (!skip(rest, entry->name)) continue;
      skip(rest, "_v2");
      bool says_per_thread = skip(rest, "_ptsz");
      if (*rest == '\0') return entry->over(function, is_per_thread || says_per_thread);
    }
  }
  return function;
}

#ifdef __aarch64__
static const char FIRST_GLIBC[] = "GLIBC_2.17";
#else
static const char FIRST_GLIBC[] = "GLIBC_2.2.5";
#endif

Dlsym *outer_dlsym(void *scope) {
  static std::atomic<void *> found;
  if (found == nullptr) {
    // glibc's own is asked, so that another tool's hook on dlsym keeps its place.
    auto *glibcs = reinterpret_cast<Dlsym *>(dlvsym(RTLD_DEFAULT, "dlsym", FIRST_GLIBC));
    found = glibcs(scope, "dlsym");
  }
  return reinterpret_cast<Dlsym *>(found.load());
}

} // namespace warpheap_internal
