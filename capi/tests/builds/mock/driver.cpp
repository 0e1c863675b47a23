// A libcuda.so.1 with no GPU: contexts and memory. Each function names the arguments that it uses.
#include <cstring>
#include <dlfcn.h>
#include <sys/mman.h>
#include <vector>

#include "device.h"

constexpr Word CONTEXT = 0xc0, DEVICE_BYTES = Word(4) << 30, GRANULE = 2 << 20;

static thread_local std::vector<Word> *pushed;

static Word reserve(Word bytes, Word align) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  auto start = Word(mmap(nullptr, bytes + align, PROT_READ | PROT_WRITE, flags, -1, 0));
  return (start + align - 1) / align * align;
}

Word Device::allocate(Word bytes) {
  Word address = reserve(bytes, 512);
  memory[address] = bytes;
  return address;
}

bool Device::has(Word address, Word bytes) const {
  for (auto [start, size] : memory) {
    if (start <= address && address < start + size) {
      if (address + bytes <= start + size) return true;
      bytes -= start + size - address, address = start + size;
    }
  }
  return false;
}

static void *live(Word address, Word bytes) {
  if (bytes != 0 && !device.has(address, bytes)) fault("memory was used that is not live");
  return reinterpret_cast<void *>(address);
}

template <class T, class Value> static Status give(T *place, Value value) {
  *place = value;
  return OK;
}

static Status in_context() {
  return current_context == 0 ? INVALID_CONTEXT : device.is_active ? OK : DESTROYED;
}

API cuInit() { return OK; }
API cuGetExportTable() { return NOT_FOUND; }
API cuGetErrorString(Status status, const char **text) {
  return give(text, status == ASSERT ? "a kernel stopped" : "the mock's error");
}

API cuGetProcAddress_v2(const char *name, void **function) {
  // With glibc's own dlsym, since the real driver does not go through a hook on that.
  static auto *find = (void *(*)(void *, const char *))dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.34");
  void *self = dlopen("libcuda.so.1", RTLD_NOW);
  for (auto ending : {"", "_v2"}) {
    if (void *found = find(self, (std::string(name) + ending).c_str()))
      return give(function, found);
  }
  // NVIDIA's Python packages ask for every function, and use few.
  return give(function, (void *)+[] { return NOT_SUPPORTED; });
}

API cuDeviceGetCount(int *count) { return give(count, 1); }
API cuDeviceGet(int *handle, int ordinal) { return give(handle, ordinal); }

// Compute capability 9.0, and every feature.
API cuDeviceGetAttribute(int *value, int name) {
  return give(value, name == 75 ? 9 : name == 76 ? 0 : 1);
}

API cuDevicePrimaryCtxRetain(Word *context) {
  return device.is_active = true, give(context, CONTEXT);
}
API cuDevicePrimaryCtxRelease_v2() { return OK; }
API cuDevicePrimaryCtxGetState(int, Word, int *is_active) {
  return give(is_active, device.is_active);
}

API cuDevicePrimaryCtxReset_v2() {
  Word next_id = device.context_id + 1;
  device = {};
  device.context_id = next_id;
  reset_modules();
  return OK;
}

API cuCtxGetCurrent(Word *context) { return give(context, current_context); }
API cuCtxSetCurrent(Word context) { return give(&current_context, context); }

API cuCtxPushCurrent_v2(Word context) {
  if (pushed == nullptr) pushed = new std::vector<Word>;
  pushed->push_back(current_context);
  return give(&current_context, context);
}

API cuCtxPopCurrent_v2(Word *popped) {
  if (popped != nullptr) *popped = current_context;
  if (pushed == nullptr || pushed->empty()) return give(&current_context, 0);
  current_context = pushed->back();
  pushed->pop_back();
  return OK;
}

API cuCtxGetDevice(int *ordinal) { return *ordinal = 0, current_context ? OK : INVALID_CONTEXT; }
API cuCtxGetId(Word context, Word *id) {
  if (context == 0 && current_context == 0) fault("compute-sanitizer would report cuCtxGetId");
  return *id = device.context_id, device.is_active ? OK : DESTROYED;
}
API cuCtxGetLimit(Word *value, int limit) { return *value = device.limits[limit], in_context(); }

API cuCtxSetLimit(int limit, Word value) {
  if (limit == CUDA_HEAP_BYTES && device.cuda_heap != 0) return INVALID_VALUE;
  return give(&device.limits[limit], value);
}

API cuCtxSynchronize() { return device.stop; }
API cuThreadExchangeStreamCaptureMode() { return OK; }

API cuMemGetInfo_v2(Word *free, Word *total) { return give(free, *total = DEVICE_BYTES); }
API cuMemAlloc_v2(Word *address, Word bytes) { return give(address, device.allocate(bytes)); }
API cuMemHostAlloc(Word *address, Word bytes) { return give(address, device.allocate(bytes)); }
API cuMemHostGetDevicePointer_v2(Word *address, Word host) { return give(address, host); }
API cuMemFree_v2(Word address) { return live(address, 1), device.memory.erase(address), OK; }
API cuMemFreeHost(Word address) { return cuMemFree_v2(address); }

// All memory is device 0's, and none is managed.
API cuPointerGetAttributes(int count, int *names, void **values) {
  enum { OWNER = 1, TYPE, ON_DEVICE = 2 };
  for (int index = 0; index < count; index++) {
    if (names[index] == OWNER)
      give((Word *)values[index], CONTEXT);
    else
      give((int *)values[index], names[index] == TYPE ? ON_DEVICE : 0);
  }
  return OK;
}

API cuMemHostRegister_v2() { return OK; }
API cuMemHostUnregister() { return OK; }

API cuMemGetAllocationGranularity(Word *bytes) { return give(bytes, GRANULE); }
API cuMemAddressReserve(Word *address, Word bytes) {
  return give(address, reserve(bytes, GRANULE));
}
API cuMemAddressFree() { return OK; }
API cuMemCreate(Word *memory) { return give(memory, 0x3e); }
API cuMemRelease() { return OK; }
API cuMemSetAccess() { return OK; }
API cuMemMap(Word address, Word bytes) { return give(&device.memory[address], bytes); }
API cuMemUnmap(Word address) { return device.memory.erase(address), OK; }

API cuMemcpyHtoD_v2(Word to, void *from, Word n) { return memcpy(live(to, n), from, n), OK; }
API cuMemcpyDtoH_v2(void *to, Word from, Word n) { return memcpy(to, live(from, n), n), OK; }
API cuMemsetD8_v2(Word to, char value, Word n) { return memset(live(to, n), value, n), OK; }
API cuMemcpyHtoDAsync_v2(Word to, void *from, Word n) { return cuMemcpyHtoD_v2(to, from, n); }
API cuMemcpyDtoHAsync_v2(void *to, Word from, Word n) { return cuMemcpyDtoH_v2(to, from, n); }
API cuMemsetD8Async(Word to, char value, Word n) { return cuMemsetD8_v2(to, value, n); }

API cuMemcpyDtoDAsync_v2(Word to, Word from, Word n) {
  return cuMemcpyHtoD_v2(to, live(from, n), n);
}

API cuEventCreate(Word *event) { return give(event, 0xe7); }
API cuEventDestroy_v2() { return OK; }
API cuEventRecord() { return OK; }
API cuEventQuery() { return OK; }
API cuEventSynchronize() { return OK; }

API cuStreamWaitEvent() { return OK; }
API cuStreamCreate(Word *stream) { return give(stream, 0x57); }
API cuStreamDestroy_v2() { return OK; }
API cuStreamSynchronize() { return device.stop; }
API cuStreamIsCapturing(Word, int *status) { return give(status, 0); }
