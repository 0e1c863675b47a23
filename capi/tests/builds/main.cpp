// Takes the steps that its arguments name, and exits 1 at the first that fails.
//
//   a:take           a step of unit.cu, in the unit `a` or `b`, whether that is linked or loaded
//   a:local=FILE     loads the unit with RTLD_LOCAL; likewise a:global=FILE
//   a:close          unloads it; likewise a:unloads, which fails if the loader keeps it
//   -:no-context     fails if device 0 has a context
//   -:fork           forks a child that exits at once
//   -:next           fails unless dlsym's RTLD_NEXT works
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <string>
#include <sys/wait.h>
#include <unistd.h>

using Entry = bool(const char *step, int **&slots);
extern "C" __attribute__((weak)) Entry unit_a;
extern "C" __attribute__((weak)) Entry unit_b;

struct Unit {
  Entry *entry;
  void *library = nullptr;
  std::string file = "";
};

static bool has_no_context() {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  auto *init = (int (*)(unsigned))dlsym(driver, "cuInit");
  auto *state = (int (*)(int, unsigned *, int *))dlsym(driver, "cuDevicePrimaryCtxGetState");
  unsigned flags;
  int is_active = 1;
  return init(0) == 0 && state(0, &flags, &is_active) == 0 && !is_active;
}

static bool take_step(const std::string &name, const std::string &step) {
  static Unit a{unit_a}, b{unit_b};
  static int **slots;
  if (step == "no-context") return has_no_context();
  if (step == "next") return dlsym(RTLD_NEXT, "dlsym") == dlsym(RTLD_DEFAULT, "dlsym");
  if (step == "fork") {
    int status = 1;
    if (fork() == 0) exit(0);
    return wait(&status) > 0 && status == 0;
  }
  Unit &unit = name == "a" ? a : b;
  if (size_t equals = step.find('='); equals != std::string::npos) {
    unit.file = step.substr(equals + 1);
    unit.library = dlopen(unit.file.c_str(), RTLD_NOW | (step[0] == 'g' ? RTLD_GLOBAL : 0));
    if (unit.library == nullptr) return puts(dlerror()), false;
    unit.entry = (Entry *)dlsym(unit.library, ("unit_" + name).c_str());
    return true;
  }
  if (step == "close") return dlclose(unit.library) == 0;
  if (step == "unloads")
    return dlclose(unit.library) == 0 && !dlopen(unit.file.c_str(), RTLD_NOW | RTLD_NOLOAD);
  return unit.entry != nullptr && unit.entry(step.c_str(), slots);
}

int main(int argc, char **argv) {
  setvbuf(stdout, nullptr, _IONBF, 0);
  for (int index = 1; index < argc; index++) {
    std::string argument = argv[index];
    if (take_step(argument.substr(0, 1), argument.substr(2))) continue;
    printf("step %d, %s, failed\n", index, argv[index]);
    return 1;
  }
}
