// Compiles kernels at run time, links them with warpheap, and runs them on a heap in its own
// memory.
//
//   nvcc nvrtc.cpp $(pkg-config --cflags --libs warpheap) -lnvrtc -lnvJitLink -o nvrtc
//   ./nvrtc PACKAGE
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <nvJitLink.h>
#include <nvrtc.h>
#include <string>
#include <vector>
#include <warpheap.cuh>

static const char SOURCE[] = R"(
#include <warpheap.cuh>

// Each thread keeps the Collatz sequence of its number.
extern "C" __global__ void collatz(unsigned long long **lists) {
  unsigned index = blockIdx.x * blockDim.x + threadIdx.x, length = 0;
  unsigned long long *list = nullptr;
  for (unsigned long long n = index + 1; length == 0 || list[length - 1] != 1; length++) {
    void *grown = warpheap_realloc(list, (length + 1) * sizeof n);
    if (grown == nullptr) break; // warpheap_check reports it
    list = static_cast<unsigned long long *>(grown);
    list[length] = n;
    n = n % 2 ? 3 * n + 1 : n / 2;
  }
  lists[index] = list;
}

extern "C" __global__ void release(void **lists) {
  free(lists[blockIdx.x * blockDim.x + threadIdx.x]);
}
)";

constexpr unsigned BLOCKS = 64, THREADS = 256;

// Every API here returns 0 for success.
#define REQUIRE(call) require(call, #call)

static void require(int status, const char *call) {
  if (status == 0) return;
  fprintf(stderr, "%s gave %d. %s\n", call, status, warpheap_last_error());
  exit(2);
}

static std::vector<char> compile(const std::string &package, const std::string &architecture) {
  std::string include = "-I" + package + "/include";
  const char *options[] = {architecture.c_str(), "-rdc=true", include.c_str()};
  nvrtcProgram program;
  size_t bytes;
  REQUIRE(nvrtcCreateProgram(&program, SOURCE, "collatz.cu", 0, nullptr, nullptr));
  nvrtcResult compiled = nvrtcCompileProgram(program, 3, options);
  REQUIRE(nvrtcGetProgramLogSize(program, &bytes));
  std::vector<char> output(bytes);
  REQUIRE(nvrtcGetProgramLog(program, output.data()));
  fputs(output.data(), stderr);
  REQUIRE(compiled);

  REQUIRE(nvrtcGetCUBINSize(program, &bytes));
  output.resize(bytes);
  REQUIRE(nvrtcGetCUBIN(program, output.data()));
  REQUIRE(nvrtcDestroyProgram(&program));
  return output;
}

static std::vector<char> link(const std::string &package, const std::string &architecture,
                              std::vector<char> cubin) {
  const char *option = architecture.c_str();
  nvJitLinkHandle link;
  size_t bytes;
  REQUIRE(nvJitLinkCreate(&link, 1, &option));
  REQUIRE(nvJitLinkAddData(link, NVJITLINK_INPUT_CUBIN, cubin.data(), cubin.size(), "collatz"));
  // The first has warpheap_realloc and its kin, and the second has malloc and free.
  for (const char *file : {"/lib/warpheap/device.fatbin", "/lib/warpheap/malloc.fatbin"})
    REQUIRE(nvJitLinkAddFile(link, NVJITLINK_INPUT_FATBIN, (package + file).c_str()));
  REQUIRE(nvJitLinkComplete(link));
  REQUIRE(nvJitLinkGetLinkedCubinSize(link, &bytes));
  cubin.resize(bytes);
  REQUIRE(nvJitLinkGetLinkedCubin(link, cubin.data()));
  REQUIRE(nvJitLinkDestroy(&link));
  return cubin;
}

// Returns the blocks that are live afterwards.
static size_t launch(CUfunction kernel, CUdeviceptr lists) {
  void *arguments[] = {&lists};
  warpheap_stats stats;
  REQUIRE(cuLaunchKernel(kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, nullptr, arguments, nullptr));
  REQUIRE(warpheap_check());
  REQUIRE(warpheap_get_stats(&stats));
  return stats.live_blocks;
}

int main(int argc, char **argv) {
  if (argc != 2) return fprintf(stderr, "usage: %s PACKAGE\n", argv[0]), 2;
  CUcontext context;
  int major, minor;
  REQUIRE(cuInit(0));
  REQUIRE(cuDevicePrimaryCtxRetain(&context, 0));
  REQUIRE(cuCtxSetCurrent(context));
  REQUIRE(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
  REQUIRE(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
  std::string architecture = "-arch=sm_" + std::to_string(10 * major + minor);
  std::vector<char> cubin = link(argv[1], architecture, compile(argv[1], architecture));

  // Optional: without it, the first attachment makes a heap that grows.
  warpheap_config config;
  config.bytes = 128 << 20;
  CUdeviceptr memory, lists;
  REQUIRE(cuMemAlloc(&memory, config.bytes));
  REQUIRE(warpheap_init_in(&config, reinterpret_cast<void *>(memory)));
  REQUIRE(cuMemAlloc(&lists, BLOCKS * THREADS * sizeof(void *)));

  CUmodule module;
  CUfunction collatz;
  REQUIRE(cuModuleLoadData(&module, cubin.data()));
  REQUIRE(warpheap_attach_module(module));
  REQUIRE(cuModuleGetFunction(&collatz, module, "collatz"));
  size_t made = launch(collatz, lists);
  printf("a module: made %zu lists\n", made);
  REQUIRE(warpheap_detach(module));
  REQUIRE(cuModuleUnload(module));

  CUlibrary library;
  CUkernel release;
  REQUIRE(cuLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  REQUIRE(warpheap_attach_library(library));
  REQUIRE(cuLibraryGetKernel(&release, library, "release"));
  size_t left = launch(reinterpret_cast<CUfunction>(release), lists);
  printf("a library: freed all but %zu\n", left);

  REQUIRE(warpheap_shutdown());
  REQUIRE(cuLibraryUnload(library));
  REQUIRE(cuMemFree(memory));
  return made == BLOCKS * THREADS && left == 0 ? 0 : 1;
}
