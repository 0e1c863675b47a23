"""What differs between numba-cuda and numba-cuda-mlir."""

import importlib

import numpy as np
from cuda.bindings import driver
from helpers import Cubin

# numba-cuda 0.30 refers to this name, which NumPy 2.5 lacks.
if not hasattr(np, "row_stack"):
    np.row_stack = np.vstack


class Numba:
    def __init__(self, name):
        self.name, self.is_mlir = name, name.endswith("mlir")
        self.cuda = importlib.import_module("numba_cuda_mlir.cuda" if self.is_mlir else "numba.cuda")
        # The mock driver stops a kernel on CUDA's heap unless that is large.
        self.cuda.current_context()
        driver.cuCtxSetLimit(driver.CUlimit.CU_LIMIT_MALLOC_HEAP_SIZE, 64 << 20)

    @property
    def explicit(self):
        return importlib.import_module("warpheap." + self.name.replace("-", "_"))

    def launch(self, kernel):
        """Runs a kernel of two arrays, and returns its machine code and results."""
        out = self.cuda.to_device(np.zeros(256))
        kernel[1, 256](self.cuda.to_device(np.arange(300.0)), out)
        (compiled,) = kernel.overloads.values()
        code = compiled.metadata["cubin"] if self.is_mlir else compiled.library.get_cubin().code
        return Cubin(code), out.copy_to_host()
