"""Ragged output: a row for each thread, packed into offsets and values."""

import ctypes
import operator
import threading
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from cuda.core.utils import StridedMemoryView
from numpy.typing import DTypeLike, NDArray

from . import _driver, _native
from ._errors import Error

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ._heap import Heap

Array = TypeVar("Array")

_DLPACK_CUDA = 2
# A table takes 24 bytes a row, so this is more than any device holds.
_MOST_ROWS = 1 << 36


class Packed(Generic[Array]):
    """Rows in Arrow's list layout: row `i` is `values[offsets[i]:offsets[i + 1]]`.

    It unpacks as `offsets, values`. Both arrays may outlive the rows and the heap.
    """

    def __init__(self, offsets: Array, values: Array) -> None:
        self.offsets = offsets
        self.values = values

    def __iter__(self) -> "Iterator[Array]":
        return iter((self.offsets, self.values))


class _Memory:
    """Owns what a packing made."""

    def __init__(self) -> None:
        self.packed = _native.Packed()
        _native.when_dropped(self, _native.release, "packed_release", ctypes.byref(self.packed))

    def arrays(self, dtype: np.dtype[Any]) -> list[dict[str, Any]]:
        """The offsets and the values, as the array interfaces of NumPy and CUDA give them."""
        packed = self.packed
        # An empty array's own address may lie outside any allocation.
        values = packed.values if packed.value_count else packed.offsets
        parts = [
            (packed.offsets, packed.row_count + 1, np.dtype(np.int64)),
            (values, packed.value_count, dtype),
        ]
        return [
            {"version": 3, "data": (start, False), "shape": (count,), "typestr": element.str}
            for start, count, element in parts
        ]


class _HostArray:
    def __init__(self, interface: dict[str, Any], owner: _Memory) -> None:
        self.__array_interface__, self._owner = interface, owner


class DeviceArray:
    """A flat device array, for `cupy.from_dlpack`, `torch.from_dlpack` or a Numba kernel."""

    def __init__(self, interface: dict[str, Any], owner: _Memory, device: int) -> None:
        self.__cuda_array_interface__, self._owner, self._device = interface, owner, device

    def __len__(self) -> int:
        return int(self.__cuda_array_interface__["shape"][0])

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        # Packing has ended, so no stream has to wait.
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("this array is shared and not copied: use rows.to_host() for a copy")
        with _driver.on_device(self._device):
            view = StridedMemoryView.from_cuda_array_interface(self, stream_ptr=-1)
        return view.__dlpack__(max_version=max_version)


class Rows:
    """A table of rows, from `Heap.rows`. One thread of a launch may append to each."""

    def __init__(self, heap: "Heap", count: int, dtype: DTypeLike) -> None:
        self._heap, self._count, self._dtype = heap, operator.index(count), np.dtype(dtype)
        if not 0 <= self._count <= _MOST_ROWS:
            raise ValueError(f"a table cannot have {count} rows: choose from 0 to {_MOST_ROWS}")
        if self._dtype.kind not in "biufc" or not self._dtype.isnative:
            raise TypeError(f"rows cannot be of {self._dtype}: choose a type of number")
        self._handle, self._table = ctypes.c_void_p(), ctypes.c_uint64()
        results = ctypes.byref(self._handle), ctypes.byref(self._table)
        heap._call("rows_create", *results, self._count, self._dtype.itemsize)
        self._lock = threading.RLock()
        self._destroy = _native.when_dropped(self, _native.release, "rows_destroy", self._handle)

    def __len__(self) -> int:
        return self._count

    def _require_open(self) -> None:
        if not self._destroy.alive:
            raise Error("these rows are closed, or their heap was reset: make a new table")

    @property
    def address(self) -> int:
        """The `warpheap_row *` to give a CuPy kernel. Keep this object for as long."""
        self._require_open()
        return self._table.value

    @property
    def argument(self) -> tuple[int, int, int, int]:
        """What to give a Numba kernel, for `append`. Keep this object for as long."""
        if self._dtype.kind not in "iu" and self._dtype not in (np.float32, np.float64):
            raise TypeError(f"Numba appends integers, float32 and float64, and not {self._dtype}")
        return self.address, self._count, self._dtype.itemsize, int(self._dtype.kind == "f")

    def _pack(self, function: str, keep: bool) -> _Memory:
        memory, handle = _Memory(), _driver.stream_handle(None)
        with self._lock:
            self._require_open()
            # A row that was refused room is short.
            self._heap.check()
            self._heap._call(function, self._handle, not keep, ctypes.byref(memory.packed), handle)
        with _driver.on_device(self._heap.device):
            _driver.call("cuStreamSynchronize", handle)
        return memory

    def to_device(self, *, keep: bool = False) -> Packed[DeviceArray]:
        """Calls `Heap.check`, and packs the rows on the device. It empties them unless `keep`."""
        memory = self._pack("rows_to_device", keep)
        arrays = memory.arrays(self._dtype)
        return Packed(*(DeviceArray(array, memory, self._heap.device) for array in arrays))

    def to_host(self, *, keep: bool = False) -> Packed[NDArray[Any]]:
        """The same, into NumPy arrays."""
        memory = self._pack("rows_to_host", keep)
        arrays = memory.arrays(self._dtype)
        return Packed(*(np.asarray(_HostArray(array, memory)) for array in arrays))

    def close(self) -> None:
        """Frees the rows and the table, as dropping this object does."""
        with self._lock:
            self._destroy()
