// Says that this executable or shared library asked for the drop-in. It has no device code, so that
// it can also be linked where a lack of -rdc has left no device link.
#include "glue.h"

using namespace warpheap_internal;

extern "C" const Part warpheap_internal_drop_in{DROP_IN, nullptr, nullptr};

__attribute__((constructor)) static void join() {
  warpheap_internal_join(&warpheap_internal_drop_in);
}

__attribute__((destructor)) static void leave() {
  warpheap_internal_leave(&warpheap_internal_drop_in);
}
