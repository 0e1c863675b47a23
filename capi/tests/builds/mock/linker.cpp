// The mock driver's linker. The real one is nvJitLink's twin.
#include <nvJitLink.h>
#include <vector>

#include "device.h"

struct Link {
  nvJitLinkHandle handle;
  std::vector<char> cubin;
};

API cuLinkCreate_v2(int, Word, Word, Link **link) {
  if (current_context == 0) return INVALID_CONTEXT;
  const char *architecture = "-arch=sm_90";
  return Status(nvJitLinkCreate(&(*link = new Link)->handle, 1, &architecture));
}

API cuLinkAddData_v2(Link *link, int kind, void *data, Word bytes, const char *name) {
  auto type = kind == 0 ? NVJITLINK_INPUT_CUBIN : NVJITLINK_INPUT_PTX;
  return Status(nvJitLinkAddData(link->handle, type, data, bytes, name));
}

API cuLinkComplete(Link *link, char **cubin, size_t *bytes) {
  if (auto failure = nvJitLinkComplete(link->handle)) return Status(failure);
  nvJitLinkGetLinkedCubinSize(link->handle, bytes);
  link->cubin.resize(*bytes);
  return Status(nvJitLinkGetLinkedCubin(link->handle, *cubin = link->cubin.data()));
}

API cuLinkDestroy(Link *link) { return delete link, OK; }
