"""The CUDA driver: contexts and streams."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, Protocol

from cuda.bindings import driver

from ._errors import CudaError


class HasCudaStream(Protocol):
    """A stream of CuPy, PyTorch, Numba or cuda.core."""

    def __cuda_stream__(self) -> tuple[int, int]: ...


Stream = HasCudaStream | int | None

# The driver and DLPack both know the default stream by this number.
_LEGACY_STREAM = 1


def call(name: str, *arguments: object) -> Any:
    """Calls the driver, and returns its result or a list of them."""
    status, *results = getattr(driver, name)(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise CudaError(f"{name} failed: {status.name}")
    return results[0] if len(results) == 1 else results


@functools.cache
def _start() -> None:
    try:
        call("cuInit", 0)
    except (RuntimeError, CudaError) as error:
        raise CudaError(f"the CUDA driver cannot be used ({error}): this needs a GPU and NVIDIA's driver") from error


def current_device() -> int:
    """The device that CuPy, Numba or PyTorch would use on this thread."""
    _start()
    return int(call("cuCtxGetDevice")) if int(call("cuCtxGetCurrent")) else 0


@functools.cache
def _primary_context(device: int) -> Any:
    _start()
    count = call("cuDeviceGetCount")
    if not 0 <= device < count:
        raise ValueError(f"there is no device {device}: this machine has {count}, numbered from 0")
    return call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", device))


@contextlib.contextmanager
def on_device(device: int) -> Iterator[None]:
    call("cuCtxPushCurrent", _primary_context(device))
    try:
        yield
    finally:
        driver.cuCtxPopCurrent()


def architecture() -> int:
    """Of the current device: 90 for `sm_90`."""
    device, names = current_device(), driver.CUdevice_attribute
    major = call("cuDeviceGetAttribute", names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
    minor = call("cuDeviceGetAttribute", names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
    return int(10 * major + minor)


def stream_handle(stream: Stream) -> int:
    if stream is None or isinstance(stream, int):
        return stream or _LEGACY_STREAM
    if not hasattr(stream, "__cuda_stream__"):
        raise TypeError(f"{stream!r} is no CUDA stream: pass a framework's stream, or its handle")
    return int(stream.__cuda_stream__()[1]) or _LEGACY_STREAM
