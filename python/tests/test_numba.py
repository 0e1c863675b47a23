import warnings

import numpy as np
import pytest
import warpheap
from helpers import assert_divisors, medians_of, ragged
from numbas import Numba

pytestmark = [pytest.mark.isolated, pytest.mark.parametrize("name", ["numba-cuda", "numba-cuda-mlir"])]

SUMS_OF_SQUARES = [sum(it * it for it in range(i, i + 1 + i % 8)) for i in range(256)]


def squares_for(cuda):
    def squares(values, out):
        i = cuda.grid(1)
        row = np.empty(1 + i % 8, np.float64)
        for j in range(len(row)):
            row[j] = values[i + j] ** 2
        out[i] = row.sum()

    return squares


@pytest.mark.parametrize("options", [{"lto": False}, {"lto": True}], ids=["ptx", "lto"])
def test_install_moves_only_kernels_that_allocate(name, options, pytestconfig):
    numba = Numba(name)
    cuda = numba.cuda

    # Both are made before `install`, as in a module that is imported first.
    squares = cuda.jit(**options)(squares_for(cuda))

    @cuda.jit(**options)
    def plain(values, out):
        i = cuda.grid(1)
        out[i] = values[i : i + 2][1]

    heap = warpheap.install(frameworks=[name])
    with heap.scope(leaks="free"):
        cubin, out = numba.launch(squares)
    cubin.assert_on_warpheap("squares")
    assert max(cubin.registers.values()) <= 64
    assert not numba.launch(plain)[0].has_descriptor
    if pytestconfig.getoption("gpu"):
        assert out.tolist() == SUMS_OF_SQUARES and heap.stats().live_blocks == 0


def test_a_kernel_that_does_not_allocate_keeps_its_machine_code(name, run_script):
    script = """
import sys, numbas, warpheap
numba = numbas.Numba(sys.argv[1])
cuda = numba.cuda
if sys.argv[2] == "ours":
    warpheap.install(frameworks=[numba.name])

@cuda.jit(cache=True)
def plain(values, out):
    i = cuda.grid(1)
    # Not sum(), for which numba-cuda-mlir allocates.
    for value in values[i : i + 3]:
        out[i] += value

cubin, _ = numba.launch(plain)
assert "malloc" not in cubin.imports
print(cubin.instructions.hex(), cubin.has_descriptor)
"""
    theirs, ours = (run_script(script, name, heap).stdout for heap in ["cuda", "ours"])
    assert len(ours) > 100 and ours == theirs


def test_an_install_that_is_too_late_for_arrays_says_so(name):
    numba = Numba(name)
    plain = numba.cuda.jit(lambda values, out: None)
    numba.launch(plain)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", RuntimeWarning)
        warpheap.install(frameworks=[name])
    assert any("call install() first" in str(it.message) for it in said) != numba.is_mlir


@pytest.mark.parametrize("installs", [False, True])
def test_link_moves_one_kernel(name, installs, monkeypatch, pytestconfig):
    monkeypatch.setenv("NUMBA_CUDA_ENABLE_NRT", "1")
    numba = Numba(name)
    heap = warpheap.install(frameworks=[name]) if installs else warpheap.open_heap()
    with heap.scope():
        cubin, out = numba.launch(numba.cuda.jit(link=[numba.explicit.MALLOC])(squares_for(numba.cuda)))
    cubin.assert_on_warpheap("squares")
    assert not pytestconfig.getoption("gpu") or out.tolist() == SUMS_OF_SQUARES
    if numba.is_mlir:
        with pytest.raises(warpheap.Error, match="cannot be closed"):
            heap.close()
    else:
        heap.close()


def test_a_kernel_that_links_precompiled_code_stays_on_cudas_heap(name):
    from cuda.core import Program, ProgramOptions

    numba = Numba(name)
    source = 'extern "C" __device__ int shim() { return 1; }'
    shim = Program(source, "c++", ProgramOptions(arch="sm_90", relocatable_device_code=True)).compile("cubin")
    warpheap.install(frameworks=[name])
    kernel = numba.cuda.jit(link=[numba.cuda.Cubin(shim.code, "shim.cubin")])(squares_for(numba.cuda))
    with pytest.warns(RuntimeWarning, match="links shim.cubin stays on CUDA's heap"):
        cubin, _ = numba.launch(kernel)
    cubin.assert_on_cuda_heap()


def test_a_cached_kernel_never_crosses_between_heaps(name, run_script):
    script = """
import sys, numbas, numpy as np, warpheap
numba = numbas.Numba(sys.argv[1])
cuda = numba.cuda
heap = warpheap.install(frameworks=[numba.name]) if sys.argv[2] == "ours" else None

@cuda.jit(cache=True)
def squares(values, out):
    i = cuda.grid(1)
    row = np.empty(1 + i % 8, np.float64)
    row[:] = values[i]
    out[i] = row.sum()

cubin, _ = numba.launch(squares)
if heap:
    heap.check()
print(cubin.has_descriptor, sum(squares.stats.cache_hits.values()))
"""
    runs = [run_script(script, name, heap, NUMBA_CUDA_ENABLE_NRT="1").stdout for heap in ["cuda", "ours"] * 2]
    assert runs == ["False 0\n", "True 0\n", "False 1\n", "True 1\n"]


def test_an_unknown_version_names_the_explicit_way(name):
    driver = Numba(name).cuda.cudadrv.driver
    del driver._Linker.complete
    with pytest.raises(warpheap.Unsupported, match=r"_Linker.complete: give kernels link=\[warpheap.numba_cuda"):
        warpheap.install(frameworks=[name])


def test_kernels_append_to_rows(name, pytestconfig):
    numba = Numba(name)
    cuda, append, heap = numba.cuda, numba.explicit.append, warpheap.install(frameworks=[name])

    @cuda.jit
    def divisors(rows):
        number = cuda.grid(1)
        for divisor in range(1, number + 1):
            if number % divisor == 0:
                append(rows, number, divisor)

    for dtype in [np.uint8, np.int16, np.int32, np.int64, np.float32, np.float64]:
        rows = heap.rows(256, dtype)
        with heap.scope(leaks="free"), warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            divisors[1, 256](rows.argument)
        offsets, values = rows.to_host()
        assert values.dtype == dtype
        if pytestconfig.getoption("gpu"):
            assert_divisors(offsets, values)


@pytest.mark.gpu
def test_numpy_in_a_kernel_matches_or_raises(name):
    numba = Numba(name)
    cuda, heap = numba.cuda, warpheap.install("8MiB", frameworks=[name])

    def medians(values, offsets, out):
        i = cuda.grid(1)
        out[i] = np.median(values[offsets[i] : offsets[i + 1]])

    # numba-cuda-mlir has no np.median.
    def norms(values, offsets, out):
        i = cuda.grid(1)
        row = values[offsets[i] : offsets[i + 1]]
        out[i] = (row * row).sum()

    kernel, (offsets, values) = cuda.jit(norms if numba.is_mlir else medians), ragged(4096, 40)
    expected = np.add.reduceat(values**2, offsets[:-1]) if numba.is_mlir else medians_of(offsets, values)
    out = cuda.to_device(np.zeros(4096))
    with heap.scope(leaks="free"):
        kernel[16, 256](cuda.to_device(values), cuda.to_device(offsets), out)
    np.testing.assert_allclose(out.copy_to_host(), expected, rtol=1e-14)
    with pytest.raises(warpheap.OutOfMemory), heap.scope():
        kernel[1, 1](cuda.to_device(np.zeros(2 << 20)), cuda.to_device(np.array([0, 2 << 20])), out)
