"""With --gpu, the tests run on a GPU. Without it, they need the mock driver: see `cargo xtask python`."""

import os
import subprocess
import sys

import pytest
import warpheap


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="also run the tests that need a GPU")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not item.config.getoption("gpu"):
        pytest.skip("needs a GPU")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not pyfuncitem.get_closest_marker("isolated") or "IS_ISOLATED" in os.environ:
        return None
    name = f"{pyfuncitem.path}::{pyfuncitem.name}"
    command = [sys.executable, "-m", "pytest", "-q", name, *["--gpu"] * pyfuncitem.config.getoption("gpu")]
    ran = subprocess.run(command, env={**os.environ, "IS_ISOLATED": "1"}, capture_output=True, text=True, check=False)
    if ran.returncode != 0 or "1 passed" not in ran.stdout:
        pytest.fail(ran.stdout + ran.stderr, pytrace=False)
    return True


@pytest.fixture(autouse=True)
def own_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path / "cupy"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "numba"))


@pytest.fixture
def open_heap():
    """Closes what it opens."""
    heaps = []
    yield lambda *arguments, **keywords: heaps.append(warpheap.open_heap(*arguments, **keywords)) or heaps[-1]
    for heap in heaps:
        heap.close()


@pytest.fixture
def heap(open_heap):
    return open_heap()


@pytest.fixture
def run_script(tmp_path):
    def run(source, *arguments, **variables):
        script = tmp_path / "script.py"
        # Numba's cache goes stale when a file is written again.
        if not script.exists() or script.read_text() != source:
            script.write_text(source)
        variables = {**os.environ, "PYTHONPATH": os.pathsep.join([os.path.dirname(__file__), *sys.path]), **variables}
        ran = subprocess.run(
            [sys.executable, script, *arguments], env=variables, capture_output=True, text=True, check=False
        )
        assert ran.returncode == 0, ran.stderr
        return ran

    return run
