"""Times unchanged kernels on CUDA's heap and on warpheap, and exits 1 if a target is missed.

It needs a GPU, and CuPy, numba-cuda and PyTorch beside the wheel.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

# numba-cuda 0.30 refers to this name, which NumPy 2.5 lacks.
vars(np).setdefault("row_stack", np.vstack)
cache = tempfile.TemporaryDirectory()
os.environ["CUPY_CACHE_DIR"] = cache.name

import cupy
import torch
import warpheap
from numba import cuda

BLOCKS, ROWS, LONGEST_ROW = 1 << 20, 1 << 18, 32
SOURCE = """
extern "C" __global__ void take(void **blocks) { blocks[blockIdx.x * 256 + threadIdx.x] = malloc(64); }
extern "C" __global__ void give(void **blocks) { free(blocks[blockIdx.x * 256 + threadIdx.x]); }
"""
Work = Callable[[], object]


def wall_ms(work: Work) -> float:
    start = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - start)


def gpu_ms(work: Work, runs: int) -> float:
    """The median, between two events, after one run to warm up."""
    times, (start, end) = [], (cupy.cuda.Event(), cupy.cuda.Event())
    for _ in range(1 + runs):
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, end))
    return float(statistics.median(times[1:]))


def take_and_give(module: Any, blocks: Any) -> Work:
    kernels = module["take"], module["give"]
    return lambda: [it((BLOCKS // 256,), (256,), (blocks,)) for it in kernels]


def cupy_module(source: str) -> Any:
    cupy.clear_memo()
    module = cupy.RawModule(code=source)
    module.compile()
    return module


def numba_medians() -> Any:
    def medians(values: Any, offsets: Any, out: Any) -> None:
        i = cuda.grid(1)
        out[i] = np.median(values[offsets[i] : offsets[i + 1]])

    return cuda.jit("void(float64[::1], int64[::1], float64[::1])")(medians)


def prepare() -> tuple[dict[str, float], dict[str, Any]]:
    """The times to compile, and the kernels, on whichever heap a kernel that is compiled now gets."""
    # Each compiler's own start, and the heap's first use, are not a kernel's cost.
    cupy_module(SOURCE + "// first")
    kernels = {"Numba": numba_medians()}
    times = {
        "CuPy: first compile": wall_ms(lambda: cupy_module(SOURCE)),
        "CuPy: cached": wall_ms(lambda: cupy_module(SOURCE)),
        "Numba: first compile": min(wall_ms(numba_medians) for _ in range(3)),
    }
    module = cupy_module(SOURCE)
    return times, {**kernels, "CuPy": {name: module.get_function(name) for name in ("take", "give")}}


def measure(kernels: dict[str, Any], runs: int) -> dict[str, float]:
    blocks = cupy.zeros(BLOCKS, np.uint64)
    times = {"CuPy: malloc and free": gpu_ms(take_and_give(kernels["CuPy"], blocks), runs)}
    assert blocks.all(), "a request was refused"

    random = np.random.default_rng(1)
    lengths = random.integers(1, LONGEST_ROW + 1, ROWS)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    values, padded = random.random(offsets[-1]), np.full((ROWS, LONGEST_ROW), np.nan)
    padded[np.arange(LONGEST_ROW) < lengths[:, None]] = values
    arrays = [cuda.to_device(array) for array in (values, offsets, np.zeros(ROWS))]
    launch = kernels["Numba"][ROWS // 256, 256]
    times["Numba: np.median"] = gpu_ms(lambda: launch(*arrays), runs)
    assert np.array_equal(arrays[2].copy_to_host(), np.nanmedian(padded, axis=1)), "the medians are wrong"
    return times


def main() -> int:
    cupy.cuda.runtime.deviceSetLimit(cupy.cuda.runtime.cudaLimitMallocHeapSize, 1 << 30)
    heap = warpheap.install(frameworks=["cupy", "numba-cuda"])
    with warpheap.on_cuda_heap():
        theirs, their_kernels = prepare()
    ours, our_kernels = prepare()
    explicit = warpheap.compile(SOURCE)

    theirs |= measure(their_kernels, runs=2)
    with heap.scope(leaks="raise"):
        ours |= measure(our_kernels, runs=21)
        tensor = torch.zeros(BLOCKS, dtype=torch.int64, device="cuda")
        ours["PyTorch: malloc and free"] = gpu_ms(take_and_give(explicit, tensor), runs=21)
    theirs["PyTorch: malloc and free"] = theirs["CuPy: malloc and free"]

    least_ratio = {"CuPy: malloc and free": 1000, "PyTorch: malloc and free": 1000, "Numba: np.median": 50}
    most_added_ms = {"CuPy: first compile": 300, "Numba: first compile": 300, "CuPy: cached": 30}
    print(f"{'':26}{'CUDA, ms':>10}{'warpheap, ms':>14}  target")
    has_missed = False
    for name in [*least_ratio, *most_added_ms]:
        if name in least_ratio:
            ratio = theirs[name] / ours[name]
            is_met, target = ratio >= least_ratio[name], f"{ratio:.0f} times as fast; at least {least_ratio[name]}"
        else:
            added = ours[name] - theirs[name]
            is_met, target = added < most_added_ms[name], f"{added:+.0f} ms; under {most_added_ms[name]}"
        print(f"{name:26}{theirs[name]:10.3f}{ours[name]:14.3f}  {target}{'' if is_met else '  MISSED'}")
        has_missed |= not is_met
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
