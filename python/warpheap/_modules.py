"""The loaded modules that have warpheap's device code, which follow a device from heap to heap."""

from dataclasses import dataclass

from . import _native


@dataclass(frozen=True)
class Loaded:
    """A `CUmodule` or `CUlibrary`. Its framework unloads it only when `owner` has gone."""

    handle: int
    is_library: bool
    may_recurse: bool
    owner: object = None

    def attach(self) -> None:
        _native.call("internal_attach", self.handle, self.is_library, self.may_recurse)


_loaded: dict[tuple[int, int], Loaded] = {}


def add(device: int, module: Loaded) -> None:
    module.attach()
    _loaded[device, module.handle] = module


def attach_all(device: int) -> None:
    for (its_device, _), module in _loaded.copy().items():
        if its_device == device:
            module.attach()


def forget(handle: int) -> None:
    """No heap touches the module again, on any device."""
    for device, its_handle in _loaded.copy():
        if its_handle == handle:
            _loaded.pop((device, handle), None)
    _native.call("detach", handle)
