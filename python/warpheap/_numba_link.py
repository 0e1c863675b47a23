"""What a kernel of either Numba links, by Numba's public interfaces."""

from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import driver

from . import _files, _heap, _modules, _native

DESCRIPTOR = b"WARPHEAP_DESCRIPTOR"
NAMES = MALLOC_NAME, _DEVICE_NAME = "warpheap_malloc.fatbin", "warpheap_device.fatbin"

Callback = Callable[[Any], None]

_APPEND = """
extern "C" __device__ int warpheap_append(warpheap_row *rows, long long count, long long bytes,
                                          long long is_real, long long index, long long integer,
                                          double real) {
  assert(0 <= index && index < count);
  warpheap_row &row = rows[index];
  if (is_real) return bytes == 4 ? warpheap::push(row, float(real)) : warpheap::push(row, real);
  switch (bytes) {
  case 1: return warpheap::push(row, char(integer));
  case 2: return warpheap::push(row, short(integer));
  case 4: return warpheap::push(row, int(integer));
  default: return warpheap::push(row, integer);
  }
}
"""


def attach(loaded: Any) -> None:
    """For numba-cuda, which passes a cuda.core `ObjectCode`, and says when it unloads that."""
    code = _native.read_code(loaded.code)
    if code.has_descriptor:
        _heap.attach(_modules.Loaded(int(loaded.handle), True, code.may_recurse, owner=loaded))


def forget(loaded: Any) -> None:
    _modules.forget(int(loaded.handle))


def attach_for_good(loaded: Any) -> None:
    """For numba-cuda-mlir, which passes only a handle, and unloads that with no word."""
    status, *_ = driver.cuLibraryGetGlobal(loaded.handle, DESCRIPTOR)
    if status != driver.CUresult.CUDA_ERROR_NOT_FOUND:
        _heap.attach(_modules.Loaded(int(loaded.handle), True, True), is_ours_to_keep=False)


def malloc_for(cuda: Any, setup: Callback, teardown: Callback | None = None) -> Any:
    return cuda.Fatbin(_files.malloc_code(), MALLOC_NAME, setup, teardown)


def append_for(cuda: Any, setup: Callback, teardown: Callback | None = None) -> Any:
    source = f'#include "{_files.INCLUDE / "warpheap.cuh"}"\n{_APPEND}'
    link = [
        cuda.CUSource(source, "warpheap_append.cu"),
        cuda.Fatbin(_files.device_code(), _DEVICE_NAME, setup, teardown),
    ]
    signature = "int32(int64, int64, int64, int64, int64, int64, float64)"
    push = cuda.declare_device("warpheap_append", signature, link=link, abi="c")

    def append(rows: tuple[int, int, int, int], index: int, value: float) -> bool:
        """Appends to one row of `Rows.argument`. False if the heap refuses."""
        row, integer, real = np.int64(index), np.int64(value), np.float64(value)
        return push(rows[0], rows[1], rows[2], rows[3], row, integer, real) != 0  # type: ignore[no-any-return]

    return cuda.jit(device=True)(append)
