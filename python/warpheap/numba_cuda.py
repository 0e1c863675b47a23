"""warpheap in the kernels of numba-cuda, with or without `install`."""

from numba import cuda

from . import _numba_link

__all__ = ["MALLOC", "append"]

MALLOC = _numba_link.malloc_for(cuda, _numba_link.attach, _numba_link.forget)
"""`@cuda.jit(link=[MALLOC])` takes a kernel's arrays from warpheap."""

append = _numba_link.append_for(cuda, _numba_link.attach, _numba_link.forget)
"""`append(rows, index, value)` in a kernel, where `rows` is a table's `argument`."""
