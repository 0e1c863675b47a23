import gc
import weakref

import numpy as np
import pytest
import warpheap
from cuda.core.utils import StridedMemoryView


@pytest.mark.parametrize("count", [0, 5])
def test_empty_rows_pack(heap, count):
    offsets, values = heap.rows(count, "float32").to_host()
    assert offsets.dtype == np.int64 and offsets.tolist() == [0] * (count + 1)
    assert values.dtype == np.float32 and values.shape == (0,)


def test_a_dlpack_consumer_keeps_the_memory_and_then_lets_it_go(heap):
    offsets, values = heap.rows(5, np.int16).to_device()
    view = StridedMemoryView.from_dlpack(offsets, stream_ptr=1)
    assert (view.shape, view.dtype, view.device_id) == ((6,), np.int64, 0)
    assert view.ptr == offsets.__cuda_array_interface__["data"][0]
    assert StridedMemoryView.from_dlpack(values, stream_ptr=1).dtype == np.int16
    capsule, memory = offsets.__dlpack__(), weakref.ref(offsets._owner)
    del offsets, values, view
    gc.collect()
    assert memory() is not None
    del capsule
    gc.collect()
    assert memory() is None


def test_rows_are_closed_by_a_reset(heap):
    rows = heap.rows(5, np.int16)
    heap.reset()
    for use in [rows.to_host, lambda: rows.address, lambda: rows.argument]:
        with pytest.raises(warpheap.Error, match="make a new table"):
            use()


def test_bad_tables_are_refused(heap):
    with pytest.raises(ValueError, match="-1 rows"):
        heap.rows(-1, np.int16)
    for dtype in [object, str, ">i4"]:
        with pytest.raises(TypeError, match="type of number"):
            heap.rows(1, dtype)
    with pytest.raises(TypeError, match="float16"):
        _ = heap.rows(1, np.float16).argument
