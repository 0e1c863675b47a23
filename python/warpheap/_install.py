"""Moves the kernels of CuPy and Numba to warpheap."""

import importlib.util
import threading
from collections.abc import Callable, Collection
from typing import NamedTuple

from . import _cupy_hooks, _numba_hooks
from ._errors import Unsupported
from ._heap import Heap, open_heap
from ._policy import Change, Changed


class _Framework(NamedTuple):
    module: str
    changes: Callable[[], list[Change]]
    explicit_way: str


_FRAMEWORKS = {
    "cupy": _Framework("cupy", _cupy_hooks.changes, "compile kernels with warpheap.compile()"),
    "numba-cuda": _Framework(
        "numba_cuda",
        _numba_hooks.changes_to_numba_cuda,
        "give kernels link=[warpheap.numba_cuda.MALLOC]",
    ),
    "numba-cuda-mlir": _Framework(
        "numba_cuda_mlir",
        _numba_hooks.changes_to_numba_cuda_mlir,
        "give kernels link=[warpheap.numba_cuda_mlir.MALLOC]",
    ),
}

_hooked: set[str] = set()
_lock = threading.Lock()


def install(
    size: int | str | None = None,
    *,
    ceiling: int | str | None = None,
    memory: object = None,
    checked: bool = False,
    counted: bool = False,
    device: int | None = None,
    frameworks: Collection[str] | None = None,
) -> Heap:
    """Calls `open_heap`, and moves to it every later kernel of CuPy and Numba that allocates.

    `frameworks` chooses among "cupy", "numba-cuda" and "numba-cuda-mlir". By default it is all
    that are installed. If one has changed what this rests on, it raises `Unsupported`, and changes
    nothing.
    """
    with _lock:
        changes = {name: _changes(name) for name in _chosen(frameworks) if name not in _hooked}
        heap = open_heap(size, ceiling=ceiling, memory=memory, checked=checked, counted=counted, device=device)
        for name, its_changes in changes.items():
            for change in its_changes:
                change.apply()
            _hooked.add(name)
        return heap


def _chosen(frameworks: Collection[str] | None) -> list[str]:
    if frameworks is None:
        return [name for name, it in _FRAMEWORKS.items() if importlib.util.find_spec(it.module)]
    typed = [frameworks] if isinstance(frameworks, str) else frameworks
    names = [name.lower().replace("_", "-") for name in typed]
    for name in names:
        if name not in _FRAMEWORKS:
            raise ValueError(f"{name!r} is no framework: choose from {', '.join(_FRAMEWORKS)}")
        importlib.import_module(_FRAMEWORKS[name].module)
    return names


def _changes(name: str) -> list[Change]:
    framework = _FRAMEWORKS[name]
    try:
        return framework.changes()
    except Changed as reason:
        raise Unsupported(
            f"install() does not work with this version of {name}, since {reason}: "
            f"{framework.explicit_way}, and leave {name!r} out of frameworks="
        ) from reason
