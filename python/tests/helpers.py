"""Reads cubins, and makes device arrays with no framework."""

import io
import struct

import numpy as np
from cuda.bindings import driver
from elftools.elf.elffile import ELFFile
from warpheap import _driver

REGISTER_COUNT = 0x2F


class Cubin:
    def __init__(self, code):
        elf = ELFFile(io.BytesIO(code))
        symbols = list(elf.get_section_by_name(".symtab").iter_symbols())
        functions = [symbol for symbol in symbols if symbol["st_info"]["type"] == "STT_FUNC"]
        self.imports = {symbol.name for symbol in functions if symbol["st_shndx"] == "SHN_UNDEF"}
        self.functions = {symbol.name for symbol in functions} - self.imports
        self.has_descriptor = any(symbol.name == "WARPHEAP_DESCRIPTOR" for symbol in symbols)
        self.instructions = b"".join(it.data() for it in elf.iter_sections() if it.name.startswith(".text."))
        self.registers = {}
        attributes = elf.get_section_by_name(".nv.info").data()
        while attributes:
            form, name, length = struct.unpack_from("<BBH", attributes)
            if name == REGISTER_COUNT:
                symbol, count = struct.unpack_from("<II", attributes, 4)
                self.registers[symbols[symbol].name] = count
            attributes = attributes[4 + length * (form == 4) :]

    def assert_on_warpheap(self, kernel):
        assert any(kernel in name for name in self.functions), "the link dropped the kernel"
        assert "malloc" in self.functions and self.has_descriptor
        assert not self.imports & {"malloc", "free"}
        assert self.registers["malloc"] <= 32

    def assert_on_cuda_heap(self):
        assert "malloc" in self.imports and not self.has_descriptor


class Array:
    """Has only the CUDA Array Interface."""

    def __init__(self, values, strides=None):
        self.values = np.array(values)
        with _driver.on_device(0):
            self.address = int(_driver.call("cuMemAlloc", self.values.nbytes))
            # By address, since cuda-bindings 12 takes an array of one element for a pointer's value.
            _driver.call("cuMemcpyHtoD", self.address, self.values.ctypes.data, self.values.nbytes)
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (self.address, False),
            "shape": self.values.shape,
            "typestr": self.values.dtype.str,
            "strides": strides,
        }

    def get(self):
        with _driver.on_device(0):
            _driver.call("cuMemcpyDtoH", self.values.ctypes.data, self.address, self.values.nbytes)
        return self.values

    def __del__(self):
        with _driver.on_device(0):
            driver.cuMemFree(self.address)


def ragged(rows, longest, seed=1):
    """Offsets and values of rows that are not empty."""
    random = np.random.default_rng(seed)
    offsets = np.concatenate([[0], np.cumsum(random.integers(1, longest + 1, rows))])
    return offsets, random.random(offsets[-1])


def medians_of(offsets, values):
    return np.array([np.median(row) for row in np.split(values, offsets[1:-1])])


# Each thread sorts a copy of its row.
MEDIANS = r"""
extern "C" __global__ void medians(const double *values, const long long *offsets, double *out) {
  int row = blockIdx.x * blockDim.x + threadIdx.x, count = offsets[row + 1] - offsets[row];
  double *sorted = (double *)malloc(count * sizeof(double));
  if (sorted == nullptr) return;
  for (int i = 0; i < count; i++) {
    double value = values[offsets[row] + i];
    int at = i;
    for (; at > 0 && sorted[at - 1] > value; at--) sorted[at] = sorted[at - 1];
    sorted[at] = value;
  }
  out[row] = (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
  free(sorted);
}
"""

BLOCKS = r"""
extern "C" __global__ void take(void **blocks, long long bytes) {
  blocks[blockIdx.x * blockDim.x + threadIdx.x] = malloc(bytes);
}
extern "C" __global__ void give(void **blocks) { free(blocks[blockIdx.x * blockDim.x + threadIdx.x]); }
"""

DIVISORS = r"""
#include <warpheap.cuh>
extern "C" __global__ void divisors(warpheap_row *rows) {
  int number = blockIdx.x * blockDim.x + threadIdx.x;
  for (int divisor = 1; divisor <= number; divisor++)
    if (number % divisor == 0) warpheap::push(rows[number], divisor);
}
"""


def assert_divisors(offsets, values):
    rows = [row.tolist() for row in np.split(values, offsets[1:-1])]
    assert rows and rows == [[it for it in range(1, n + 1) if n % it == 0] for n in range(len(rows))]
