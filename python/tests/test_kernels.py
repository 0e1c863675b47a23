import numpy as np
import pytest
import warpheap
from cuda.bindings import nvjitlink
from helpers import BLOCKS, DIVISORS, MEDIANS, Array, Cubin, assert_divisors, medians_of, ragged

SCALARS = r"""
extern "C" __global__ void store(double *out, int i, float f, double d, long long l, char c, void *null) {
  out[0] = i, out[1] = f, out[2] = d, out[3] = l, out[4] = c, out[5] = null == nullptr;
}
"""


def assert_ours_and_capped(architecture):
    cubin = Cubin(warpheap.compile(BLOCKS, architecture=architecture).cubin)
    cubin.assert_on_warpheap("take")
    assert cubin.registers["take"] == cubin.registers["give"] == 32


@pytest.mark.parametrize("architecture", [75, 86, "sm_90a"])
def test_malloc_is_ours_and_registers_stay_capped(architecture):
    assert_ours_and_capped(architecture)


@pytest.mark.parametrize("architecture", [100, 103, 120, 121])
def test_blackwell_needs_cuda_13(architecture):
    if nvjitlink.version()[0] >= 13:
        assert_ours_and_capped(architecture)
    else:
        with pytest.raises(warpheap.Unsupported, match=rf"sm_{architecture} needs CUDA 13"):
            warpheap.compile(BLOCKS, architecture=architecture)


def test_a_template_may_use_new_and_the_standard_library(heap):
    source = "\ufeff#include <cuda/std/array>\r\n template <class T> __global__ void make(T **p) { *p = new T[N]; }"
    module = warpheap.compile(source, names=["make<float>"], options=["-DN=3"])
    Cubin(module.cubin).assert_on_warpheap("make")
    with heap.scope():
        module["make<float>"](1, 1, (Array([0]),))


def test_a_kernel_that_does_not_allocate_gets_no_allocator():
    assert not Cubin(warpheap.compile(SCALARS, architecture=90).cubin).has_descriptor


def test_mistakes_in_source_name_their_cause():
    with pytest.raises(warpheap.CompileError, match='"nonsense" is undefined'):
        warpheap.compile("__global__ void k() { nonsense; }", architecture=90)
    with pytest.raises(warpheap.CompileError, match="elsewhere"):
        warpheap.compile("__device__ void elsewhere(); __global__ void k() { elsewhere(); }", architecture=90)
    with pytest.raises(KeyError, match='extern "C"'):
        warpheap.compile("__global__ void k() {}", architecture=90)["k"]


def test_code_that_the_linker_cannot_read_is_a_compile_error():
    with pytest.raises(warpheap.CompileError, match="does not link"):
        warpheap._linking.link(b".version 99.0\n.target sm_90\n.address_size 64\n", 90)


def test_a_gpu_with_no_machine_code_is_refused():
    with pytest.raises(warpheap.Unsupported, match="--architectures 110"):
        warpheap._linking.link(b"", 110)


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        (lambda: (None,), TypeError, "takes 2 arguments, not 1"),
        (lambda: (None, np.int32(1)), TypeError, "argument 1 has 4 bytes, and its parameter has 8"),
        (lambda: (None, 1 << 64), ValueError, "too large"),
        (lambda: ([1], 1), TypeError, "argument 0 is a list"),
        (lambda: (np.zeros(4), 1), ValueError, "host's memory"),
        (lambda: (Array(np.zeros((2, 3)), strides=(8, 16)), 1), ValueError, "not contiguous"),
    ],
)
def test_wrong_arguments_are_refused(heap, arguments, kind, message):
    with pytest.raises(kind, match=message):
        warpheap.compile(BLOCKS)["take"](1, 1, arguments())


@pytest.mark.gpu
def test_numbers_take_their_parameters_sizes():
    out = Array(np.zeros(6))
    warpheap.compile(SCALARS)["store"](1, 1, (out, -3, 0.5, 0.1, 1 << 40, np.int8(7), None))
    assert out.get().tolist() == [-3, 0.5, 0.1, 1 << 40, 7, 1]


@pytest.mark.gpu
def test_a_kernel_on_torch_tensors_matches_numpy(open_heap):
    import torch

    heap = open_heap(memory=torch.empty(64 << 20, dtype=torch.uint8, device="cuda"))
    (offsets, values), medians = ragged(4096, 40), warpheap.compile(MEDIANS)["medians"]
    for stream in [torch.cuda.default_stream(), torch.cuda.Stream()]:
        with torch.cuda.stream(stream), heap.scope(leaks="raise"):
            tensors = [torch.from_numpy(it).cuda() for it in (values, offsets, np.zeros(4096))]
            medians(16, 256, tensors, stream=torch.cuda.current_stream())
            assert np.array_equal(tensors[2].cpu(), medians_of(offsets, values))


@pytest.mark.gpu
def test_a_heap_that_is_too_small_for_torch_raises(open_heap):
    import torch

    heap, pointers = open_heap("8MiB"), torch.zeros(4096, dtype=torch.int64, device="cuda")
    with pytest.raises(warpheap.OutOfMemory), heap.scope():
        warpheap.compile(BLOCKS)["take"](16, 256, (pointers, 4096))


@pytest.mark.gpu
def test_rows_reach_torch_and_arrow(heap):
    import pyarrow
    import torch

    rows = heap.rows(512, np.int32)
    with heap.scope(leaks="free"):
        warpheap.compile(DIVISORS)["divisors"](2, 256, (rows,))
    assert pyarrow.LargeListArray.from_arrays(*rows.to_host(keep=True))[6].as_py() == [1, 2, 3, 6]
    offsets, values = map(torch.from_dlpack, rows.to_device())
    assert heap.stats().live_blocks == 0
    heap.close()
    assert torch.nested.nested_tensor_from_jagged(values, offsets).unbind()[6].tolist() == [1, 2, 3, 6]
    assert_divisors(offsets.cpu().numpy(), values.cpu().numpy())
