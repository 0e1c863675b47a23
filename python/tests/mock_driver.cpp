// What Numba and cuda.core ask of a driver, beside the mock of capi/tests/builds.
#include <cstring>

#include "device.h"

constexpr Word CONTEXT = 0xc0;

API cuLaunchKernel(Word kernel, int, int, int, int, int, int, int, Word, Word);

API cuDriverGetVersion(int *version) { return *version = 13000, OK; }
API cuGetErrorName(Status, const char **name) { return *name = "CUDA_ERROR_OF_THE_MOCK", OK; }
API cuDeviceGetName(char *name) { return strcpy(name, "a mock"), OK; }
API cuDeviceGetUuid_v2(char *uuid) { return memset(uuid, 1, 16), OK; }
API cuStreamGetCtx(Word, Word *context) { return *context = CONTEXT, OK; }
API cuKernelGetFunction(Word *function, Word kernel) { return *function = kernel, OK; }
API cuKernelGetAttribute(int *value) { return *value = 0, OK; }
API cuFuncGetAttribute(int *value) { return *value = 0, OK; }
API cuLaunchKernelEx(Word, Word kernel) {
  return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, 0);
}

API cuPointerGetAttribute(int *value, int, Word address) {
  return *value = 0, device.has(address, 1) ? OK : INVALID_VALUE;
}
