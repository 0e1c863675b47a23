import ctypes
import html
import threading
import time

import numpy as np
import pytest
import warpheap
from cuda.bindings import driver
from helpers import BLOCKS, Array

MIB = 1 << 20


@pytest.fixture(scope="module")
def blocks():
    return warpheap.compile(BLOCKS)


def table(count=256):
    return Array(np.zeros(count, np.uint64))


@pytest.mark.parametrize("size", ["64MiB", " 64 mib\r\n", "67,108,864", 64 * MIB, np.int64(64 * MIB)])
def test_spellings_of_a_size_agree(open_heap, size):
    assert open_heap(size).stats().mapped_bytes == 64 * MIB


@pytest.mark.parametrize(
    ("settings", "kind", "message"),
    [
        ({"size": "64M"}, ValueError, "size cannot be '64M': M is ambiguous"),
        ({"size": 1e9}, TypeError, "whole number"),
        ({"size": -1}, ValueError, "size cannot be -1"),
        ({"size": 100}, ValueError, "out of range"),
        ({"ceiling": 0}, ValueError, "leave it out"),
        ({"size": "1GiB", "ceiling": "2GiB"}, ValueError, "size= and ceiling="),
        ({"memory": np.zeros(MIB)}, ValueError, "host's memory"),
        ({"memory": 5}, TypeError, "no device array"),
        ({"device": 99}, ValueError, "no device 99"),
    ],
)
def test_bad_settings_name_their_cause(settings, kind, message):
    with pytest.raises(kind, match=message):
        warpheap.open_heap(**settings)


def test_a_heap_is_shared_unless_the_settings_differ(open_heap):
    heap = open_heap("32MiB")
    assert warpheap.open_heap() is heap and warpheap.open_heap(32 * MIB) is heap
    with pytest.raises(warpheap.Error, match="other settings"):
        warpheap.open_heap(checked=True)
    heap.close()
    with pytest.raises(warpheap.Error, match="closed"):
        heap.stats()
    assert open_heap(checked=True) is not heap


def test_it_shares_the_heap_of_a_cpp_extension(run_script):
    script = """
import ctypes, shutil, sys, warpheap
copy = shutil.copy(warpheap._files.HOST_LIBRARY, sys.argv[0] + ".so")
assert ctypes.CDLL(copy).warpheap_init(48 << 20) == 0
print(warpheap.open_heap().stats().mapped_bytes >> 20)
"""
    assert run_script(script).stdout == "48\n"


def test_a_heap_lives_in_the_callers_array(open_heap):
    assert open_heap(memory=Array(np.zeros(4 * MIB, np.float32))).stats().mapped_bytes == 16 * MIB


def test_kernels_follow_the_device_to_its_next_heap(open_heap, blocks):
    pointers = table()
    for size in ["16MiB", None]:
        heap = open_heap(size)
        with heap.scope():
            blocks["take"](1, 256, (pointers, 64))
            blocks["give"](1, 256, (pointers,))
        heap.close()


@pytest.mark.parametrize("leaks", ["keep", "raise", "free"])
def test_a_scope_passes_on_its_bodys_error(heap, leaks):
    with pytest.raises(KeyError), heap.scope(leaks):
        raise KeyError


def test_a_label_stays_text_in_a_notebook(heap, tmp_path):
    recorder = heap.recorder()
    recorder.record('"></iframe><script>é')
    report = recorder.report()
    report.save(tmp_path / "page.html")
    frame = report._repr_html_()
    assert frame.count("<") == 2
    assert html.unescape(frame.split('srcdoc="')[1].split('"')[0]) == (tmp_path / "page.html").read_text()
    recorder.save(tmp_path / "run.json")
    assert str(warpheap.report(tmp_path / "run.json")) == str(report)
    with pytest.raises(OSError, match="nowhere"):
        recorder.save(tmp_path / "nowhere/run.json")


@pytest.mark.gpu
@pytest.mark.parametrize(("settings", "advice"), [({"size": "8MiB"}, "size="), ({"ceiling": "64MiB"}, "ceiling=")])
def test_a_refusal_raises_once_in_pythons_words(open_heap, blocks, settings, advice):
    heap = open_heap(**settings)
    with pytest.raises(warpheap.OutOfMemory, match=advice) as raised, heap.scope():
        blocks["take"](1, 256, (table(), MIB))
    assert raised.value.request_bytes == MIB and "warpheap_" not in str(raised.value)
    heap.check()


@pytest.mark.gpu
def test_a_double_free_raises(heap, blocks):
    pointers = table()
    with pytest.raises(warpheap.Misuse), heap.scope():
        blocks["take"](1, 256, (pointers, 64))
        blocks["give"](1, 256, (pointers,))
        blocks["give"](1, 1, (pointers,))


@pytest.mark.gpu
def test_a_refusal_that_nobody_asked_about_warns_at_exit(run_script):
    script = """
import warpheap, helpers
warpheap.open_heap("8MiB")
warpheap.compile(helpers.BLOCKS)["take"](1, 1, (helpers.Array([0]), 1 << 30))
"""
    assert "never checked: out of heap memory" in run_script(script).stderr


@pytest.mark.gpu
@pytest.mark.parametrize("checked", [False, True])
def test_a_scope_finds_or_frees_only_its_own_leaks(open_heap, blocks, checked):
    heap, kept, lost = open_heap(checked=checked), table(), table()
    blocks["take"](1, 256, (kept, 64))
    with heap.scope(leaks="free"):
        for size in [16, 64, 5000, 300_000]:
            blocks["take"](1, 256, (lost, size))
    with pytest.raises(warpheap.Leak, match="from thread" if checked else "checked=True"), heap.scope(leaks="raise"):
        blocks["take"](1, 256, (lost, 64))
    with heap.scope(leaks="raise"):
        blocks["give"](1, 256, (kept,))
        blocks["give"](1, 256, (lost,))
    heap.verify()
    assert checked or heap.stats().live_blocks == 0


@pytest.mark.gpu
def test_a_heap_grows_and_is_trimmed(heap, blocks):
    blocks["take"](1, 256, (table(), MIB))
    assert heap.stats().mapped_bytes > heap.stats().live_bytes == 256 * MIB
    assert "256" in str(heap.report())
    heap.reset()
    heap.trim()
    assert heap.stats().mapped_bytes < 128 * MIB


@pytest.mark.gpu
def test_other_threads_run_while_one_waits(heap):
    source = """extern "C" __global__ void wait(volatile int *flag) { while (*flag == 0) {} }"""
    with warpheap._driver.on_device(0):
        address = driver.cuMemHostAlloc(4, 0)[1]
    flag = ctypes.c_int.from_address(address)
    flag.value = 0
    wait = warpheap.compile(source)["wait"]
    wait(1, 1, (address,))
    waiter = threading.Thread(target=heap.check)
    waiter.start()
    time.sleep(0.05)
    # This line is never reached if the waiter holds the GIL.
    assert waiter.is_alive()
    flag.value = 1
    waiter.join()
