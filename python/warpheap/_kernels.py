"""CUDA source as kernels that take any framework's arrays."""

import ctypes
import operator
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver

from . import _arrays, _driver, _heap, _linking, _modules, _native, _nvrtc
from ._errors import CudaError
from ._rows import Rows

Extent = int | Sequence[int]

# A kernel must ask for more dynamic shared memory than this.
_DEFAULT_SHARED_BYTES = 48 << 10
_FLOAT_FORMATS = {4: "f", 8: "d"}


def compile(
    source: str,
    *,
    options: Sequence[str] = (),
    names: Sequence[str] = (),
    architecture: int | str | None = None,
) -> "Module":
    """Compiles CUDA C++ whose `malloc`, `free`, `new` and `delete` use warpheap.

    The source may include `<warpheap.cuh>`. `options` are NVRTC's. `names` lists the kernels that
    are not `extern "C"`, such as "sort<float>". `architecture` is 90 for `sm_90`, and by default
    the current device's; given one, this needs no GPU.
    """
    for name, texts in (("options", options), ("names", names)):
        if isinstance(texts, str):
            raise TypeError(f"{name} is a list of strings: write {name}=[{texts!r}]")
    if architecture is None:
        architecture = _driver.architecture()
    architecture = str(architecture).removeprefix("sm_")
    code, symbols = _nvrtc.compile(source, [f"-arch=sm_{architecture}", *options], names)
    return Module(_linking.link(code, architecture), symbols)


class Module:
    """What `compile` made. `module["name"]` is a kernel."""

    def __init__(self, cubin: bytes, symbols: dict[str, str]) -> None:
        self._cubin, self._symbols = cubin, symbols
        self._handles: dict[int, int] = {}

    @property
    def cubin(self) -> bytes:
        """The linked machine code."""
        return self._cubin

    def __getitem__(self, name: str) -> "Kernel":
        symbol = _native.c_string(self._symbols.get(name, name), "a name")
        # Each kernel has a section of parameters.
        if b"\0.nv.constant0." + symbol + b"\0" not in self._cubin:
            raise KeyError(f'no kernel is named {name!r}: make it extern "C", or list it in names=')
        return Kernel(self, name, symbol)

    def _load(self, device: int) -> int:
        """The device is current."""
        if device not in self._handles:
            handle = int(_driver.call("cuModuleLoadData", self._cubin))
            _native.when_dropped(self, _unload, device, handle)
            code = _native.read_code(self._cubin)
            if code.has_descriptor:
                _heap.attach(_modules.Loaded(handle, False, code.may_recurse))
            self._handles[device] = handle
        return self._handles[device]


def _unload(device: int, handle: int) -> None:
    _modules.forget(handle)
    with _driver.on_device(device):
        # Its last launch may still be running. If that stopped, the heap's next check says so.
        driver.cuCtxSynchronize()
        driver.cuModuleUnload(handle)


class Kernel:
    """One kernel of a `Module`."""

    def __init__(self, module: Module, name: str, symbol: bytes) -> None:
        self._module, self._name, self._symbol = module, name, symbol
        self._functions: dict[int, tuple[Any, list[int]]] = {}

    def __call__(
        self,
        grid: Extent,
        block: Extent,
        arguments: Sequence[object],
        *,
        stream: _driver.Stream = None,
        shared_bytes: int = 0,
    ) -> None:
        """Queues a launch, on the device of its arrays or else the current one.

        A contiguous device array or a `Rows` becomes a pointer, and `None` a null one. A Python
        `int` or `float` takes its parameter's size, and a NumPy scalar must have that size.
        """
        if not isinstance(arguments, Sequence):
            raise TypeError("a kernel takes its arguments as one tuple")
        handle = _driver.stream_handle(stream)
        values = [
            _arrays.span_of(value, f"argument {index}", handle) if _arrays.is_array(value) else value
            for index, value in enumerate(arguments)
        ]
        device = _device_of(values)
        with _driver.on_device(device):
            function, sizes = self._function(device)
            if len(values) != len(sizes):
                raise TypeError(f"{self._name} takes {len(sizes)} arguments, not {len(values)}")
            packed = list(map(_pack, values, sizes, range(len(sizes))))
            pointers = (ctypes.c_char_p * len(packed))(*packed)
            if shared_bytes > _DEFAULT_SHARED_BYTES:
                most = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                _driver.call("cuFuncSetAttribute", function, most, shared_bytes)
            shape = (*_extent(grid, "grid"), *_extent(block, "block"), shared_bytes)
            _driver.call("cuLaunchKernel", function, *shape, handle, ctypes.addressof(pointers), 0)

    def _function(self, device: int) -> tuple[Any, list[int]]:
        """With the size of each parameter."""
        if device not in self._functions:
            function = _driver.call("cuModuleGetFunction", self._module._load(device), self._symbol)
            self._functions[device] = function, _parameter_sizes(function)
        return self._functions[device]


def _parameter_sizes(function: Any) -> list[int]:
    sizes: list[int] = []
    while True:
        status, _, size = driver.cuFuncGetParamInfo(function, len(sizes))
        if status == driver.CUresult.CUDA_ERROR_INVALID_VALUE:
            return sizes
        if status != driver.CUresult.CUDA_SUCCESS:
            raise CudaError(f"cuFuncGetParamInfo failed: {status.name}")
        sizes.append(size)


def _device_of(values: list[object]) -> int:
    devices = {value.device for value in values if isinstance(value, _arrays.Span)}
    devices |= {value._heap.device for value in values if isinstance(value, Rows)}
    if len(devices) > 1:
        raise ValueError(f"the arguments are on devices {sorted(devices)}: move them to one")
    return devices.pop() if devices else _driver.current_device()


def _pack(value: object, size: int, index: int) -> bytes:
    if value is None or isinstance(value, _arrays.Span | Rows):
        data = struct.pack("P", 0 if value is None else value.address)
    elif isinstance(value, np.generic):
        data = value.tobytes()
    elif isinstance(value, int):
        try:
            data = value.to_bytes(size, "little", signed=value < 0)
        except OverflowError:
            raise ValueError(f"argument {index} is {value}, too large for {size} bytes") from None
    elif isinstance(value, float):
        data = struct.pack(_FLOAT_FORMATS.get(size, "d"), value)
    else:
        raise TypeError(f"argument {index} is a {type(value).__name__}: pass an array or a number")
    if len(data) != size:
        raise TypeError(f"argument {index} has {len(data)} bytes, and its parameter has {size}")
    return data


def _extent(extent: Extent, name: str) -> tuple[int, ...]:
    sizes = tuple(map(operator.index, extent if isinstance(extent, Sequence) else [extent]))
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise ValueError(f"{name} cannot be {extent}: give one to three numbers, from 1 up")
    return (*sizes, 1, 1)[:3]
