"""A device's heap."""

import atexit
import contextlib
import ctypes
import dataclasses
import os
import threading
import warnings
import weakref
from collections.abc import Iterator
from typing import Literal

from numpy.typing import DTypeLike

from . import _driver, _linking, _modules, _native
from ._errors import CudaError, Error
from ._report import Recorder, Report
from ._rows import Rows
from ._settings import Settings, lent, parse_size


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stats:
    """What is in a heap. Later versions may add fields."""

    live_blocks: int
    live_bytes: int
    """Each block counts at its usable size."""
    free_bytes: int
    """In free pages."""
    idle_bytes: int
    """Unused between live blocks, in the other pages."""
    capacity_bytes: int
    metadata_bytes: int
    mapped_bytes: int
    """The device memory that the heap has now."""
    largest_free_block: int
    failed_requests: int
    fragmentation: float
    """From 0 to 1."""


class Heap:
    """The heap of one device, from `install` or `open_heap`. Any thread may use it.

    Each method waits for the device's work, with the GIL released.
    """

    def __init__(self, device: int, settings: Settings, memory: object) -> None:
        self._device, self._settings, self._memory = device, settings, memory
        self._tables: weakref.WeakSet[Rows] = weakref.WeakSet()
        self._process = os.getpid()
        self._can_close = True
        self._told = ""

    def __repr__(self) -> str:
        state = "" if _heaps.get(self._device) is self else ", closed"
        return f"<warpheap.Heap on device {self._device}{state}>"

    @property
    def device(self) -> int:
        """The ordinal of its device."""
        return self._device

    def _call(self, name: str, *arguments: object) -> None:
        if _heaps.get(self._device) is not self:
            raise Error("the heap is closed: call warpheap.open_heap() for a new one")
        with _driver.on_device(self._device):
            _native.call(name, *arguments)

    def check(self) -> None:
        """Raises the first misuse or refusal since the last check, or why a kernel stopped."""
        try:
            self._call("check")
        except Error as error:
            # The reason that a kernel stopped is given again by every later call.
            self._told = str(error)
            raise

    @contextlib.contextmanager
    def scope(self, leaks: Literal["keep", "raise", "free"] = "keep") -> Iterator["Heap"]:
        """Calls `check` on leaving.

        `leaks` is for the blocks that were allocated inside and are still live: "raise" raises
        `Leak`, and "free" frees all that are not rows. With either, no other thread may use the
        heap meanwhile.
        """
        if leaks not in ("keep", "raise", "free"):
            raise ValueError(f"leaks cannot be {leaks!r}: choose 'keep', 'raise' or 'free'")
        mark = ctypes.c_void_p()
        if leaks != "keep":
            self._call("internal_begin_scope", ctypes.byref(mark), leaks == "free")
        try:
            with self._checking():
                yield self
        except Exception:
            if leaks == "free":
                with contextlib.suppress(Error):
                    self._end_scope(mark)
            raise
        else:
            if mark:
                self._end_scope(mark)
        finally:
            _native.release("internal_drop_mark", mark)

    @contextlib.contextmanager
    def _checking(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            # A refusal may be why the body failed. The driver's own error is no news.
            with contextlib.suppress(CudaError):
                self.check()
            raise
        self.check()

    def _end_scope(self, mark: ctypes.c_void_p) -> None:
        tables = [rows for rows in self._tables if rows._destroy.alive]
        handles = (ctypes.c_void_p * len(tables))(*(rows._handle for rows in tables))
        self._call("internal_end_scope", mark, handles, len(tables))

    def stats(self) -> Stats:
        """Counts what is in the heap."""
        stats, mapped = _native.Stats(), ctypes.c_uint64()
        self._call("get_stats", ctypes.byref(stats))
        self._call("get_mapped_bytes", ctypes.byref(mapped))
        names = {field.name for field in dataclasses.fields(Stats)} - {"mapped_bytes"}
        return Stats(mapped_bytes=mapped.value, **{name: getattr(stats, name) for name in names})

    def rows(self, count: int, dtype: DTypeLike) -> Rows:
        """Makes a table of `count` empty rows, for kernels to append to."""
        rows = Rows(self, count, dtype)
        self._tables.add(rows)
        return rows

    def recorder(self) -> Recorder:
        """Starts a series of snapshots."""
        return Recorder(self)

    def report(self) -> Report:
        """Describes the heap as it is now."""
        # A kernel that has stopped is for the snapshot to report.
        with _driver.on_device(self._device), contextlib.suppress(CudaError):
            _driver.call("cuCtxSynchronize")
        recorder = self.recorder()
        recorder.record("now")
        return recorder.report()

    def verify(self) -> None:
        """Checks the metadata, and in a checked heap every block's guard."""
        self._call("verify")

    def trim(self) -> None:
        """Gives back to the device what a growing heap does not use."""
        self._call("trim")

    def reset(self) -> None:
        """Calls `check`, closes all tables of rows, and frees every block."""
        self.check()
        self._call("reset")
        self._close_tables()

    def _close_tables(self) -> None:
        for rows in list(self._tables):
            rows.close()

    def close(self) -> None:
        """Calls `check`, and gives the memory back, for C++ extensions too.

        Until another heap is opened, a kernel that allocates stops at an assertion.
        """
        with _lock:
            if _heaps.get(self._device) is not self:
                return
            if not self._can_close:
                raise Error(
                    "the heap cannot be closed, since a kernel of numba-cuda-mlir uses it: "
                    "call heap.reset() and heap.trim() to give its memory back"
                )
            try:
                self.check()
            finally:
                self._close_tables()
                del _heaps[self._device]
                # Where this fails, so has the check.
                with _driver.on_device(self._device), contextlib.suppress(Error):
                    _native.call("shutdown")
                self._memory = None


_heaps: dict[int, Heap] = {}
_lock = threading.RLock()


def open_heap(
    size: int | str | None = None,
    *,
    ceiling: int | str | None = None,
    memory: object = None,
    checked: bool = False,
    counted: bool = False,
    device: int | None = None,
) -> Heap:
    """Returns a device's heap, which it makes if there is none. No framework is changed.

    By default the heap grows as kernels need it. Give one of these to bound it:

    - `size`: it takes that much at once, as bytes or as text such as "512MiB".
    - `ceiling`: it grows up to that much.
    - `memory`: it lives in that device array, which must be used for nothing else.

    A `checked` heap catches overruns and writes after free, and a `counted` one learns the size
    that the program needs. Both are slower. `device` is by default the current one.
    """
    bounds = {"size": size, "ceiling": ceiling, "memory": memory}
    given = [f"{name}=" for name, value in bounds.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} each bound the heap: give one")
    settings = Settings(parse_size(size, "size"), parse_size(ceiling, "ceiling"), None, checked, counted)
    if memory is not None:
        span = memory = lent(memory)
        if device not in (None, span.device):
            raise ValueError(f"memory is on device {span.device}, not {device}")
        settings = dataclasses.replace(settings, size=span.bytes, address=span.address)
        device = span.device
    if device is None:
        device = _driver.current_device()
    with _lock, _driver.on_device(device):
        if device not in _heaps:
            _heaps[device] = _make(device, settings, memory)
            _modules.attach_all(device)
        if settings not in (Settings(), _heaps[device]._settings):
            raise Error(
                f"device {device} already has a heap, with other settings: give none to share it, "
                "or call warpheap.open_heap().close() first"
            )
        return _heaps[device]


def _make(device: int, settings: Settings, memory: object) -> Heap:
    _linking.require_machine_code(_driver.architecture())
    # Work that is queued may still be writing the caller's memory.
    _driver.call("cuCtxSynchronize")
    try:
        settings.make_heap()
    except _native.HeapExists:
        # A C++ extension has made it.
        return Heap(device, Settings(), None)
    return Heap(device, settings, memory)


def attach(module: _modules.Loaded, *, is_ours_to_keep: bool = True) -> None:
    """Points a module at the current device's heap, and at its later ones if it can be kept."""
    with _lock:
        heap = open_heap()
        with _driver.on_device(heap.device):
            _modules.add(heap.device, module)
        if not is_ours_to_keep:
            # It may be unloaded with no word, so the heap must stay where it points.
            _modules.forget(module.handle)
            heap._can_close = False


@atexit.register
def _warn_of_unchecked() -> None:
    for heap in list(_heaps.values()):
        try:
            if heap._process == os.getpid():
                heap._call("check")
        except Error as error:
            if not isinstance(error, CudaError) and str(error) != heap._told:
                message = f"on device {heap.device}, and never checked: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
