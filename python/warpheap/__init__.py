"""A fast heap for code inside CUDA kernels: CuPy's, Numba's, and CUDA source on any arrays."""

from ._errors import CompileError, Corrupt, CudaError, Error, Leak, Misuse, OutOfMemory, Unsupported
from ._heap import Heap, Stats, open_heap
from ._install import install
from ._kernels import Kernel, Module, compile
from ._policy import on_cuda_heap
from ._report import Recorder, Report, report
from ._rows import DeviceArray, Packed, Rows

__all__ = [
    "CompileError",
    "Corrupt",
    "CudaError",
    "DeviceArray",
    "Error",
    "Heap",
    "Kernel",
    "Leak",
    "Misuse",
    "Module",
    "OutOfMemory",
    "Packed",
    "Recorder",
    "Report",
    "Rows",
    "Stats",
    "Unsupported",
    "compile",
    "install",
    "on_cuda_heap",
    "open_heap",
    "report",
]
