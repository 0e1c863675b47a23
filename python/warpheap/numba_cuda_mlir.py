"""warpheap in the kernels of numba-cuda-mlir, with or without `install`."""

from numba_cuda_mlir import cuda

from . import _numba_link

__all__ = ["MALLOC", "append"]

MALLOC = _numba_link.malloc_for(cuda, _numba_link.attach_for_good)
"""`@cuda.jit(link=[MALLOC])` takes a kernel's arrays from warpheap."""

append = _numba_link.append_for(cuda, _numba_link.attach_for_good)
"""`append(rows, index, value)` in a kernel, where `rows` is a table's `argument`."""
