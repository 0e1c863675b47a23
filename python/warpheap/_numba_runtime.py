"""Turns on numba-cuda's runtime, NRT, without which no kernel may make an array.

Numba's caches mix the code of all kernels, so it cannot be on for some and off for others. But in a
kernel that makes no array there is nothing to count, and empty functions take the runtime's place.
"""

import functools
import gc
import re
import warnings
from collections.abc import Callable
from typing import Any

from ._policy import Change, find, wrap

_LIBRARY = "numba.cuda.codegen:CUDACodeLibrary"
_CALL = re.compile(r'\bcall [^@\n]*@"?(NRT_\w+)')
_COUNTING = {"NRT_incref", "NRT_decref"}
_NO_COUNTING = "".join(f'extern "C" __device__ void {name}(void *) {{}}\n' for name in sorted(_COUNTING))


def changes() -> list[Change]:
    runtime, config = find("numba.cuda.memory_management.nrt:NRT_LIBRARY"), find("numba.cuda:config")
    find(f"{_LIBRARY}.llvm_strs")
    if getattr(config, "CUDA_ENABLE_NRT", False):
        return []
    library = find(_LIBRARY)
    if any(type(it) is library for it in gc.get_objects()):
        # What was compiled with no counting would free a later kernel's arrays too soon.
        warnings.warn(
            "numba-cuda has compiled kernels already, so it is too late to let them make arrays: "
            "call install() first, or set NUMBA_CUDA_ENABLE_NRT=1",
            RuntimeWarning,
            stacklevel=1,
        )
        return []
    stand_in = find("numba.cuda:CUSource")(_NO_COUNTING, "no_counting.cu")
    return [
        Change(config, "CUDA_ENABLE_NRT", True),
        wrap(f"{_LIBRARY}._link_all", functools.partial(_link_all, runtime, stand_in), "self", "linker"),
    ]


def _link_all(runtime: Any, stand_in: Any, original: Callable[..., Any], library: Any, *rest: Any, **more: Any) -> Any:
    files = library._linking_files
    others = files - {runtime}
    calls = {name for code in library.llvm_strs for name in _CALL.findall(code)}
    if runtime in files and calls <= _COUNTING and not any(getattr(file, "nrt", False) for file in others):
        library._linking_files = others | {stand_in}
    try:
        return original(library, *rest, **more)
    finally:
        # Numba's cache takes a kernel that links the runtime, and none that links another file.
        library._linking_files = files
