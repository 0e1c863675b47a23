"""The arrays of any framework, by DLPack or the CUDA Array Interface."""

import math
from dataclasses import dataclass

from cuda.core.utils import StridedMemoryView

# kDLCUDA and kDLCUDAManaged.
_DLPACK_ON_DEVICE = (2, 13)


@dataclass(frozen=True)
class Span:
    """The memory of a contiguous device array."""

    address: int
    bytes: int
    device: int
    owner: object


def is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def span_of(array: object, name: str, stream: int) -> Span:
    """Work in `stream` comes after the work that the array's framework has queued."""
    if not is_array(array):
        raise TypeError(f"{name} is a {type(array).__name__}, and no device array")
    if hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] not in _DLPACK_ON_DEVICE:
        raise ValueError(f"{name} is in the host's memory: copy it to the device")
    view = StridedMemoryView.from_any_interface(array, stream_ptr=stream)
    if not _is_contiguous(view.shape, view.strides):
        raise ValueError(f"{name} is not contiguous in row-major order: pass a contiguous copy")
    return Span(view.ptr, math.prod(view.shape) * view.dtype.itemsize, view.device_id, view)


def _is_contiguous(shape: tuple[int, ...], strides: tuple[int, ...] | None) -> bool:
    if strides is None or 0 in shape:
        return True
    return all(
        extent == 1 or stride == math.prod(shape[axis + 1 :])
        for axis, (extent, stride) in enumerate(zip(shape, strides, strict=True))
    )
