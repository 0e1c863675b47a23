"""The host functions of `warpheap.cuh`, and of `capi/src/api/python.rs`.

ctypes releases the GIL for each call.
"""

import ctypes
import functools
import weakref
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_double, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

from . import _errors
from ._files import HOST_LIBRARY

BACKING_BUFFER, BACKING_GROWING, BACKING_ANY = 1, 2, 3
CHECKED, COUNTED = 2, 4


class HeapExists(_errors.Error):
    """The device has a heap already."""


_EXCEPTIONS: dict[int, type[Exception]] = {
    1: ValueError,
    3: HeapExists,
    4: ValueError,
    5: _errors.OutOfMemory,
    6: _errors.Misuse,
    7: _errors.Corrupt,
    8: _errors.CudaError,
    10: OSError,
    11: _errors.Leak,
}

# The ways out, by the names that a Python program has for them.
_ADVICE = {
    "raise the size given to warpheap_init": ("give the heap a larger size=, ceiling= or memory=, or none of them"),
    "raise the heap's ceiling": "give the heap a higher ceiling=, or none",
    "give the heap a size": "give the heap a size=",
    "call warpheap_init again": "call heap.close(), and open a new one",
    "call warpheap_init first": "call heap.close(), and open a new one",
    "call warpheap_init before them": "open the heap before them",
    "warpheap_shutdown": "heap.close()",
    "WARPHEAP_CHECKED names": "checked=True names",
    "call `Heap::attach` on its module first": "call warpheap.open_heap() after heap.close()",
}


class _Record(ctypes.Structure):
    """A struct that begins with its own size."""

    def __init__(self, **fields: int) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **fields)


def _words(names: str) -> list[tuple[str, type[c_uint64]]]:
    return [(name, c_uint64) for name in ["struct_size", *names.split()]]


class Config(_Record):
    _fields_ = (
        *_words("bytes leave_to_cuda stack_bytes pending_launches"),
        ("backing", c_uint32),
        ("options", c_uint32),
    )


class Stats(_Record):
    _fields_ = (
        *_words(
            "capacity_bytes metadata_bytes live_blocks live_bytes free_bytes idle_bytes "
            "largest_free_block failed_requests"
        ),
        ("fragmentation", c_double),
    )


class Refusal(_Record):
    _fields_ = (
        *_words("request_bytes later_count latest_request_bytes"),
        ("cause", c_uint32),
        ("latest_cause", c_uint32),
    )


class Packed(_Record):
    _fields_ = _words("offsets values row_count value_count owner")


class Code(ctypes.Structure):
    """What a cubin's symbols say of it. Of PTX, only the first two are known."""

    _fields_ = (
        ("uses_cuda_heap", c_bool),
        ("defines_malloc", c_bool),
        ("has_descriptor", c_bool),
        ("may_recurse", c_bool),
    )


_PARAMETERS: dict[str, list[type]] = {
    "init_with": [c_void_p],
    "init_in": [c_void_p, c_void_p],
    "shutdown": [],
    "check": [],
    "reset": [],
    "trim": [],
    "verify": [],
    "get_stats": [c_void_p],
    "get_mapped_bytes": [c_void_p],
    "last_refusal": [c_void_p],
    "detach": [c_void_p],
    "rows_create": [c_void_p, c_void_p, c_size_t, c_size_t],
    "rows_to_host": [c_void_p, c_uint32, c_void_p, c_void_p],
    "rows_to_device": [c_void_p, c_uint32, c_void_p, c_void_p],
    "rows_destroy": [c_void_p],
    "packed_release": [c_void_p],
    "recorder_create": [c_void_p, c_size_t],
    "record": [c_void_p, c_char_p, c_void_p],
    "recorder_save": [c_void_p, c_char_p],
    "recorder_destroy": [c_void_p],
    "internal_attach": [c_void_p, c_bool, c_bool],
    "internal_parse_size": [c_char_p, c_void_p],
    "internal_read_code": [c_char_p, c_size_t, c_void_p],
    "internal_has_machine_code": [c_char_p, c_size_t, c_uint32, c_void_p],
    "internal_begin_scope": [c_void_p, c_bool],
    "internal_end_scope": [c_void_p, c_void_p, c_size_t],
    "internal_drop_mark": [c_void_p],
}


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(HOST_LIBRARY))
    for name, parameters in _PARAMETERS.items():
        function = getattr(library, f"warpheap_{name}")
        function.argtypes, function.restype = parameters, c_int
    library.warpheap_last_error.restype = c_char_p
    return library


def call(name: str, *arguments: object) -> None:
    """Calls `warpheap_<name>`, and raises its failure."""
    status = getattr(_library(), f"warpheap_{name}")(*arguments)
    if status == 0:
        return
    message = _library().warpheap_last_error().decode()
    for in_c, in_python in _ADVICE.items():
        message = message.replace(in_c, in_python)
    error = _EXCEPTIONS.get(status, _errors.Error)(message)
    if isinstance(error, _errors.OutOfMemory):
        refusal = Refusal()
        call("last_refusal", ctypes.byref(refusal))
        error.request_bytes = refusal.request_bytes
    raise error


def release(name: str, handle: object) -> None:
    """Calls a destructor. If a kernel has stopped, the heap's next check says so."""
    getattr(_library(), f"warpheap_{name}")(handle)


def when_dropped(owner: object, destroy: Callable[..., object], *arguments: object) -> Any:
    """Returns the `weakref.finalize`. It does not run at exit, when the process gives all back."""
    finalizer: Any = weakref.finalize(owner, destroy, *arguments)
    finalizer.atexit = False
    return finalizer


def c_string(text: str | bytes, name: str) -> bytes:
    data = text.encode() if isinstance(text, str) else text
    if b"\0" in data:
        raise ValueError(f"{name} cannot contain a NUL character")
    return data


def read_code(image: bytes) -> Code:
    code = Code()
    call("internal_read_code", image, len(image), ctypes.byref(code))
    return code
