"""CuPy's runtime does not start on the mock driver, so there its compiler is tested alone."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import warpheap
from helpers import BLOCKS, DIVISORS, MEDIANS, Cubin, assert_divisors, medians_of, ragged
from warpheap import _driver

pytestmark = pytest.mark.isolated

HIDDEN_NEW = 'extern "C" __global__ void make(int **p) { *p = new int[4]; }'
PLAIN = 'extern "C" __global__ void plain(int *p) { *p = 1; }'


class ModuleWithNoRuntime:
    ptr = 0

    def _set_mapping(self, mapping):
        self.mapping = mapping

    def load(self, cubin):
        self.cubin = cubin + b"\0"
        with _driver.on_device(0):
            self.ptr = int(_driver.call("cuModuleLoadData", cubin))


def compiler_with_no_runtime():
    from cupy.cuda import compiler

    compiler.function.Module = ModuleWithNoRuntime
    compiler._get_arch_for_options_for_nvrtc = lambda arch: (f"-arch=sm_{arch}", "cubin")
    return lambda source, *options, **more: compiler._compile_module_with_cache(source, options, arch="90", **more)


def test_only_kernels_that_allocate_move_and_the_cache_keeps_them_apart(tmp_path):
    build = compiler_with_no_runtime()
    plain = build(PLAIN).cubin
    for source in [BLOCKS, HIDDEN_NEW]:
        Cubin(build(source).cubin).assert_on_cuda_heap()
    warpheap.install(frameworks=["cupy"])
    # The second round comes from the cache.
    for _ in range(2):
        assert build(PLAIN).cubin == plain
        for source, kernel in [(BLOCKS, "take"), (HIDDEN_NEW, "make")]:
            Cubin(build(source).cubin).assert_on_warpheap(kernel)
            with warpheap.on_cuda_heap():
                Cubin(build(source).cubin).assert_on_cuda_heap()
        assert len(list(tmp_path.glob("cupy/*.cubin"))) == 5
    assert Cubin(build(BLOCKS).cubin).registers["take"] == 32
    assert len(warpheap._modules._loaded) == 5


def test_templates_and_the_header_work():
    build = compiler_with_no_runtime()
    warpheap.install(frameworks=["cupy"])
    source = "template <class T> __global__ void make(T **p) { *p = (T *)malloc(sizeof(T)); }"
    for _ in range(2):
        module = build(source, name_expressions=["make<int>"])
        Cubin(module.cubin).assert_on_warpheap(module.mapping["make<int>"])
    assert "warpheap_realloc" in Cubin(build(DIVISORS).cubin).functions


@pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs the CUDA toolkit")
def test_nvcc_and_the_device_runtime_work(monkeypatch):
    monkeypatch.setenv("CUDA_PATH", str(Path(shutil.which("nvcc")).parents[1]))
    build = compiler_with_no_runtime()
    warpheap.install(frameworks=["cupy"])
    Cubin(build(BLOCKS, backend="nvcc").cubin).assert_on_warpheap("take")
    parent = 'extern "C" __global__ void parent(void **blocks) { take<<<1, 1>>>(blocks, 8); }'
    Cubin(build(BLOCKS + parent, "-rdc=true").cubin).assert_on_warpheap("parent")
    indirect = 'extern "C" __global__ void indirect(void **block) { cudaMalloc(block, 8); }'
    Cubin(build(indirect, "-rdc=true").cubin).assert_on_warpheap("indirect")


def test_an_unknown_version_is_refused_and_nothing_changes():
    from cupy.cuda import compiler

    before = compiler._compile_with_cache_cuda
    compiler._compile_using_nvrtc_no_warning = lambda code: None
    with pytest.raises(warpheap.Unsupported, match=r"has other parameters: .* warpheap\.compile\(\)"):
        warpheap.install(frameworks=["CuPy"])
    assert compiler._compile_with_cache_cuda is before and not warpheap._heap._heaps


@pytest.mark.gpu
def test_unchanged_kernels_match_numpy():
    import cupy

    heap = warpheap.install(frameworks=["cupy"])
    offsets, values = ragged(4096, 40)
    expected, arrays = medians_of(offsets, values), (cupy.array(values), cupy.array(offsets))
    kernels = [
        cupy.RawKernel(MEDIANS, "medians"),
        cupy.RawKernel(MEDIANS, "medians", options=("-rdc=true",)),
        cupy.RawKernel(MEDIANS, "medians", backend="nvcc"),
        warpheap.compile(MEDIANS)["medians"],
    ]
    for kernel in kernels:
        out = cupy.zeros(4096)
        with heap.scope(leaks="raise"):
            kernel((16,), (256,), (*arrays, out))
        assert np.array_equal(out.get(), expected)
    assert len(warpheap._modules._loaded) == len(kernels)

    cupy.ElementwiseKernel("", "uint64 p", "p = (size_t) new char[48]")(size=100)
    assert heap.stats().live_blocks == 100

    rows = heap.rows(512, np.int32)
    cupy.RawKernel(DIVISORS, "divisors")((2,), (256,), (rows.address,))
    assert_divisors(*(cupy.from_dlpack(array).get() for array in rows.to_device()))


@pytest.mark.gpu
def test_a_heap_that_is_too_small_raises_even_if_the_kernel_crashes():
    import cupy

    heap = warpheap.install(memory=cupy.empty(8 << 20, np.uint8), frameworks=["cupy"])
    with pytest.raises(warpheap.OutOfMemory, match="larger size="), heap.scope(leaks="free"):
        cupy.RawKernel(BLOCKS, "take")((16,), (256,), (cupy.zeros(4096, np.uint64), 4096))
    assert heap.stats().live_blocks == 0

    careless = 'extern "C" __global__ void write() { *(volatile int *)malloc(1 << 30) = 1; }'
    with pytest.raises(warpheap.OutOfMemory, match="1 GiB|1.0 GiB"), heap.scope():
        cupy.RawKernel(careless, "write")((1,), (1,), ())
        cupy.cuda.Device().synchronize()
