"""The exceptions."""


class Error(Exception):
    """Any failure of warpheap's."""


class OutOfMemory(Error, MemoryError):
    """The heap refused a kernel's request, so that kernel's results are not to be trusted."""

    request_bytes: int = 0
    """The size of the first request that was refused."""


class Misuse(Error):
    """A kernel freed or used a block wrongly."""


class Leak(Error):
    """The kernels of a scope left blocks behind."""


class Corrupt(Error):
    """The heap's metadata is damaged."""


class CudaError(Error):
    """There is no driver, or a CUDA call or a kernel failed."""


class CompileError(Error):
    """CUDA source did not compile or link. The message has the compiler's log."""


class Unsupported(Error):
    """The wheel has no code for this GPU, or `install` does not know this version of CuPy or Numba."""
