// Hooks on the driver's functions, which are put in place as a caller looks those up.
#pragma once

#include <atomic>
#include <cuda.h>

#include "glue.h"

#pragma GCC visibility push(hidden)

namespace warpheap_internal {

// The function that a hook stands in for.
template <class Function> struct Next {
  Function *call;
  bool is_per_thread;

  // The stream that this function takes `stream` to mean.
  CUstream meant(CUstream stream) const {
    return stream == nullptr && is_per_thread ? CU_STREAM_PER_THREAD : stream;
  }
};

// Makes hooks of `Body`, which takes a `Next` and then that function's arguments.
template <auto Body> class Hook;

template <class Function, class... Arguments, CUresult (*Body)(Next<Function>, Arguments...)>
class Hook<Body> {
  // A name may stand for several versions of a function. Each gets a slot, and so a hook.
  template <bool IsPerThread, int Slot> static inline std::atomic<void *> next;

  template <bool IsPerThread, int Slot> static CUresult call(Arguments... arguments) {
    auto *function = reinterpret_cast<Function *>(next<IsPerThread, Slot>.load());
    return Body({function, IsPerThread}, arguments...);
  }

  template <bool IsPerThread, int Slot = 3> static void *claim(void *function) {
    void *held = nullptr, *hook = reinterpret_cast<void *>(call<IsPerThread, Slot>);
    if (next<IsPerThread, Slot>.compare_exchange_strong(held, function)) return hook;
    if (function == held || function == hook) return hook;
    if constexpr (Slot > 0) return claim<IsPerThread, Slot - 1>(function);
    return function;
  }

public:
  static void *over(void *function, bool is_per_thread) {
    return is_per_thread ? claim<true>(function) : claim<false>(function);
  }
};

struct Interception {
  const char *name; // with no _v2 or _ptsz; null ends a list
  void *(*over)(void *function, bool is_per_thread);
};

// What is hooked beside launches and resets.
extern const Interception MORE_INTERCEPTIONS[];

// `function`, or a hook in its place. The name may end in _v2 and _ptsz.
void *intercept(const char *name, void *function, bool is_per_thread);

using Dlsym = void *(void *handle, const char *name);

// The dlsym that a look-up in `scope`, which is RTLD_DEFAULT or RTLD_NEXT, finds from here.
Dlsym *outer_dlsym(void *scope);

} // namespace warpheap_internal

#pragma GCC visibility pop
