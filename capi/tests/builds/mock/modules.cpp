// The mock driver's modules. It runs no kernel, but reads each cubin's symbols to tell whose heap a
// kernel would use, and stops one that would get no blocks.
#include <cstring>
#include <elf.h>
#include <set>
#include <vector>

#include "device.h"

// What `take` of unit.cu needs of CUDA's heap.
constexpr Word TAKEN_BYTES = 40 << 20;

struct Module {
  struct Variable {
    Word address, bytes;
  };
  std::map<std::string, Variable> variables;
  std::set<std::string> functions;
  std::map<std::string, Word> section_bytes;
  bool is_ptx = false, calls_cuda_malloc = false;

  // The start of its descriptor, which is the address of the heap's metadata.
  const Word *heap() const {
    auto found = variables.find("WARPHEAP_DESCRIPTOR");
    return found == variables.end() ? nullptr : (Word *)found->second.address;
  }
};

struct Kernel {
  Module *module;
  std::string name;
};

static auto &modules = *new std::set<Module *>;

void reset_modules() {
  for (Module *module : modules) {
    for (auto &[name, variable] : module->variables)
      variable.address = device.allocate(variable.bytes);
  }
}

template <class T> static T at(const char *bytes, Word offset = 0) {
  T value;
  return memcpy(&value, bytes + offset, sizeof value), value;
}

static void read_symbols(Module &module, const char *cubin) {
  auto header = at<Elf64_Ehdr>(cubin);
  auto section = [&](Word n) {
    return at<Elf64_Shdr>(cubin, header.e_shoff + n * sizeof(Elf64_Shdr));
  };
  for (int index = 0; index < header.e_shnum; index++) {
    Elf64_Shdr table = section(index);
    const char *title = cubin + section(header.e_shstrndx).sh_offset + table.sh_name;
    module.section_bytes[title] = table.sh_size;
    for (Word offset = 0; table.sh_type == SHT_SYMTAB && offset < table.sh_size;) {
      auto symbol = at<Elf64_Sym>(cubin, table.sh_offset + offset);
      offset += sizeof symbol;
      std::string name = cubin + section(table.sh_link).sh_offset + symbol.st_name;
      if (symbol.st_shndx == SHN_UNDEF) {
        module.calls_cuda_malloc |= name == "malloc";
      } else if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) {
        module.functions.insert(name);
      } else if (symbol.st_size != 0) {
        module.variables[name] = {device.allocate(symbol.st_size), symbol.st_size};
      }
    }
  }
}

// Of PTX, it reads only warpheap's variables of bytes.
static void read_variables(Module &module, const char *ptx) {
  for (char name[100]; (ptx = strstr(ptx, ".b8 WARPHEAP_")) != nullptr; ptx++) {
    Word bytes = 1;
    sscanf(ptx, ".b8 %99[^[;][%lu]", name, &bytes);
    module.variables[name] = {device.allocate(bytes), bytes};
  }
}

API cuModuleLoadData(Module **result, const char *image) {
  if (at<uint32_t>(image) == 0x466243b1) image = at<const char *>(image, 8);
  // nvcc puts the cubin first in a fatbin, and does not compress it.
  if (at<uint32_t>(image) == 0xba55ed50) image += 16 + at<uint32_t>(image, 20);
  Module *module = *result = new Module;
  module->is_ptx = memcmp(image, ELFMAG, SELFMAG) != 0;
  module->is_ptx ? read_variables(*module, image) : read_symbols(*module, image);
  modules.insert(module);
  return OK;
}

API cuModuleUnload(Module *module) {
  if (modules.erase(module) == 0) fault("a module was unloaded twice");
  for (auto &[name, variable] : module->variables) device.memory.erase(variable.address);
  return OK;
}

API cuModuleGetGlobal_v2(Word *address, Word *bytes, Module *module, const char *name) {
  if (modules.count(module) == 0) fault("a module was used after it was unloaded");
  auto found = module->variables.find(name);
  if (found == module->variables.end()) return NOT_FOUND;
  if (bytes != nullptr) *bytes = found->second.bytes;
  return *address = found->second.address, OK;
}

API cuModuleGetFunction(Kernel **kernel, Module *module, const char *name) {
  if (!module->is_ptx && module->functions.count(name) == 0) return NOT_FOUND;
  return *kernel = new Kernel{module, name}, OK;
}

// It takes each parameter for a word. On sm_90 they follow this much of a kernel's constants.
API cuFuncGetParamInfo(Kernel *kernel, Word index, Word *offset, Word *bytes) {
  constexpr Word DRIVER_BYTES = 0x210;
  Word all = kernel->module->section_bytes[".nv.constant0." + kernel->name] - DRIVER_BYTES;
  *offset = index * sizeof(Word), *bytes = sizeof(Word);
  return *offset < all ? OK : INVALID_VALUE;
}

API cuModuleLoadDataEx(Module **module, const char *image) {
  return cuModuleLoadData(module, image);
}
API cuLibraryLoadData(Module **module, const char *image) {
  return cuModuleLoadData(module, image);
}
API cuLibraryUnload(Module *module) { return cuModuleUnload(module); }
API cuLibraryGetModule(Module **module, Module *library) { return *module = library, OK; }

API cuLibraryGetGlobal(Word *address, Word *bytes, Module *module, const char *name) {
  return cuModuleGetGlobal_v2(address, bytes, module, name);
}

API cuLibraryGetKernel(Kernel **kernel, Module *module, const char *name) {
  return cuModuleGetFunction(kernel, module, name);
}

static Word cuda_malloc(Word bytes) {
  Word limit = device.limits[CUDA_HEAP_BYTES];
  if (device.cuda_heap == 0) device.cuda_heap = device.allocate(limit);
  if (device.cuda_heap_taken + bytes > limit) return 0;
  return device.cuda_heap + (device.cuda_heap_taken += bytes) - bytes;
}

static bool has_a_heap(const Module &module) {
  if (module.calls_cuda_malloc)
    return device.limits[CUDA_HEAP_BYTES] - device.cuda_heap_taken >= TAKEN_BYTES;
  if (module.heap() == nullptr) return true;
  if (*module.heap() == 0) return false;
  if (!device.has(*module.heap(), 8)) fault("a module points at a heap that has gone");
  for (Module *other : modules) {
    if (other->heap() && *other->heap() != 0 && *other->heap() != *module.heap())
      fault("the device has two heaps");
  }
  return true;
}

API cuLaunchKernel(Kernel *kernel, int, int, int, int, int, int, int, Word, Word **arguments) {
  // A heap takes CUDA's as a stack.
  static std::vector<Word> &tops = *new std::vector<Word>;
  if (kernel->name == "warpheap_cuda_malloc") {
    Word top = device.cuda_heap_taken;
    if ((*(Word *)*arguments[0] = cuda_malloc(*arguments[1]))) tops.push_back(top);
  } else if (kernel->name == "warpheap_cuda_free") {
    device.cuda_heap_taken = tops.back();
    tops.pop_back();
  } else if (!kernel->module->is_ptx && kernel->name.find("idle") == std::string::npos) {
    if (!has_a_heap(*kernel->module)) device.stop = ASSERT;
  }
  return OK;
}
