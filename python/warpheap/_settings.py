"""The choices that make a heap."""

import ctypes
import operator
from dataclasses import dataclass

from . import _arrays, _driver, _native


@dataclass(frozen=True)
class Settings:
    size: int | None = None
    ceiling: int | None = None
    address: int | None = None
    checked: bool = False
    counted: bool = False

    def make_heap(self) -> None:
        """On the current device. CUDA's own heap stays as it is, for the kernels that use it."""
        config = _native.Config(options=_native.CHECKED * self.checked | _native.COUNTED * self.counted)
        if self.size is None:
            config.backing, config.bytes = _native.BACKING_GROWING, self.ceiling or 0
        elif self.address is None:
            config.backing, config.bytes = _native.BACKING_BUFFER, self.size
        else:
            config.backing, config.bytes = _native.BACKING_ANY, self.size
            return _native.call("init_in", ctypes.byref(config), self.address)
        return _native.call("init_with", ctypes.byref(config))


def parse_size(size: int | str | None, name: str) -> int | None:
    if size is None:
        return None
    if isinstance(size, str):
        parsed = ctypes.c_uint64()
        try:
            _native.call("internal_parse_size", _native.c_string(size, name), ctypes.byref(parsed))
        except ValueError as error:
            raise ValueError(f"{name} cannot be {size!r}: {error}") from None
        size = parsed.value
    elif not hasattr(size, "__index__"):
        raise TypeError(f"{name} cannot be {size!r}: give a whole number of bytes, or '512MiB'")
    if not 0 < size < 1 << 64:
        raise ValueError(f"{name} cannot be {size} bytes: leave it out for a heap with no limit")
    return operator.index(size)


def lent(memory: object) -> _arrays.Span:
    return _arrays.span_of(memory, "memory", _driver.stream_handle(None))
