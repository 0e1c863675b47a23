import subprocess
import sys
from importlib import resources
from pathlib import Path

import pytest
import warpheap

RECORDING = Path(__file__).parents[2] / "tests/report/version-1.json"


def test_it_imports_with_no_driver_and_no_framework(run_script):
    script = """
import sys, warpheap
assert not {"cupy", "numba", "numba_cuda_mlir", "torch"} & set(sys.modules)
print(len(warpheap.compile("__global__ void k(void **p) { *p = malloc(1); }", architecture=90).cubin) > 0)
try:
    warpheap.open_heap()
except warpheap.CudaError as error:
    print(error)
"""
    said = run_script(script, LD_LIBRARY_PATH="", CUDA_VISIBLE_DEVICES="").stdout
    assert said.startswith("True\nthe CUDA driver cannot be used")


def test_it_is_typed():
    assert (resources.files("warpheap") / "py.typed").is_file()


def test_it_brings_the_command():
    command = [sys.executable, "-m", "warpheap", "report", RECORDING]
    assert subprocess.check_output(command, text=True).rstrip() == str(warpheap.report(RECORDING))
    script = Path(warpheap.__file__).parents[4] / "bin/warpheap"
    assert subprocess.run([script, "run", "--", "sh", "-c", "exit 7"], check=False).returncode == 7


def test_a_file_that_is_no_recording_is_named(tmp_path):
    with pytest.raises(warpheap.Error, match="-missing.json"):
        warpheap.report(tmp_path / "-missing.json")
