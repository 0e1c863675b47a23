// As much of the CUDA runtime as unit.cu needs. The real one refuses any driver but NVIDIA's.
//
// It reaches the driver as the real one does: dlopen, dlsym, and then cuGetProcAddress for the
// rest.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#define DRIVER(name) reinterpret_cast<decltype(&name)>(look_up(#name))

namespace {

struct Module {
  void *fatbin;
  CUlibrary library;
};

struct Symbol {
  const void *on_host;
  Module *module;
  const char *name;
};

// Plain arrays, since code registers itself before any constructor of this file's could run.
Module modules[16], *modules_end = modules;
Symbol symbols[128], *symbols_end = symbols;
cudaError_t last_error;

void *look_up(const char *name) {
  static auto *find = reinterpret_cast<decltype(&cuGetProcAddress)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"));
  void *function = nullptr;
  find(name, &function, CUDA_VERSION, 0, nullptr);
  return function;
}

cudaError_t kept(CUresult status) {
  return status == CUDA_SUCCESS ? cudaSuccess : last_error = cudaError_t(status);
}

void enter() {
  CUcontext context;
  DRIVER(cuDevicePrimaryCtxRetain)(&context, 0);
  DRIVER(cuCtxSetCurrent)(context);
}

const Symbol &loaded(const void *on_host) {
  Symbol *symbol = symbols;
  while (symbol->on_host != on_host || symbol->module->fatbin == nullptr) symbol++;
  Module &module = *symbol->module;
  if (module.library == nullptr)
    DRIVER(cuLibraryLoadData)(&module.library, module.fatbin, 0, 0, 0, 0, 0, 0);
  return *symbol;
}

} // namespace

extern "C" {

Module *__cudaRegisterFatBinary(void *fatbin) { return &(*modules_end++ = {fatbin, nullptr}); }
void __cudaRegisterFatBinaryEnd(Module *) {}
char __cudaInitModule(Module *) { return 0; }

void __cudaUnregisterFatBinary(Module *module) {
  if (module->library != nullptr) DRIVER(cuLibraryUnload)(module->library);
  *module = {};
}

void __cudaRegisterFunction(Module *module, const void *on_host, char *, const char *name) {
  *symbols_end++ = {on_host, module, name};
}

void __cudaRegisterVar(Module *module, const void *on_host, char *, const char *name) {
  *symbols_end++ = {on_host, module, name};
}

unsigned __cudaPushCallConfiguration() { return 0; }

cudaError_t __cudaPopCallConfiguration(dim3 *, dim3 *, size_t *, cudaStream_t *stream) {
  *stream = nullptr;
  return cudaSuccess;
}

cudaError_t cudaGetKernel(cudaKernel_t *kernel, const void *on_host) {
  const Symbol &symbol = loaded(on_host);
  return kept(DRIVER(cuLibraryGetKernel)(kernel, symbol.module->library, symbol.name));
}

cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *on_host) {
  return cudaGetKernel(kernel, on_host);
}

cudaError_t __cudaLaunchKernel(CUfunction kernel, dim3, dim3, void **arguments, size_t, CUstream) {
  enter();
  return kept(DRIVER(cuLaunchKernel)(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
}

// What CUDA 12 compiles a launch to.
cudaError_t cudaLaunchKernel(const void *on_host, dim3, dim3, void **arguments, size_t, CUstream) {
  cudaKernel_t kernel;
  cudaGetKernel(&kernel, on_host);
  return __cudaLaunchKernel(CUfunction(kernel), {}, {}, arguments, 0, nullptr);
}

cudaError_t cudaGetSymbolAddress(void **address, const void *on_host) {
  enter();
  const Symbol &symbol = loaded(on_host);
  auto *place = reinterpret_cast<CUdeviceptr *>(address);
  return kept(DRIVER(cuLibraryGetGlobal)(place, nullptr, symbol.module->library, symbol.name));
}

cudaError_t cudaMemcpyFromSymbol(void *to, const void *from, size_t bytes, size_t, cudaMemcpyKind) {
  void *address;
  if (cudaError_t status = cudaGetSymbolAddress(&address, from)) return status;
  return kept(DRIVER(cuMemcpyDtoH_v2)(to, CUdeviceptr(address), bytes));
}

cudaError_t cudaMalloc(void **address, size_t bytes) {
  enter();
  return kept(DRIVER(cuMemAlloc_v2)(reinterpret_cast<CUdeviceptr *>(address), bytes));
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  enter();
  return kept(DRIVER(cuCtxSetLimit)(CUlimit(limit), value));
}

cudaError_t cudaDeviceGetLimit(size_t *value, cudaLimit limit) {
  return kept(DRIVER(cuCtxGetLimit)(value, CUlimit(limit)));
}

cudaError_t cudaDeviceSynchronize() { return kept(DRIVER(cuCtxSynchronize)()); }
cudaError_t cudaDeviceReset() { return kept(DRIVER(cuDevicePrimaryCtxReset_v2)(0)); }
cudaError_t cudaGetLastError() { return last_error; }

const char *cudaGetErrorString(cudaError_t status) {
  const char *text;
  DRIVER(cuGetErrorString)(CUresult(status), &text);
  return text;
}
}
