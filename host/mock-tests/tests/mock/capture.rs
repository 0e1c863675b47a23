//! Work in one stream while another is being captured into a graph.

use warpheap_host::StreamHandle;

use crate::driver::{CAPTURE_UNSUPPORTED, Mock};
use crate::{free, heap};

#[test]
fn each_block_is_freed_once_and_the_capture_is_unharmed() {
    let mock = Mock::new();
    let heap = heap();
    mock.state().is_capturing_elsewhere = true;
    for block in [0xa000, 0xb000, 0xc000] {
        free(&heap, block).unwrap();
    }
    let snapshot = heap.snapshot_async(StreamHandle::DEFAULT).unwrap();
    assert!(!snapshot.is_ready());
    snapshot.wait().unwrap();
    mock.state().is_capturing_elsewhere = false;
    assert_eq!(mock.state().freed, [0xa000, 0xb000, 0xc000]);
}

#[test]
fn no_answer_from_an_event_passes_for_done() {
    for status in [0, CAPTURE_UNSUPPORTED, 907, 999] {
        let mock = Mock::new();
        let heap = heap();
        mock.fail("cuEventQuery", status);
        for block in [0xa000, 0xb000, 0xc000] {
            free(&heap, block).unwrap();
        }
        heap.synchronize().unwrap();
        assert_eq!(mock.state().freed, [0xa000, 0xb000, 0xc000], "{status}");
    }
}

#[test]
fn a_staging_buffer_is_reused_once_its_work_is_done() {
    let mock = Mock::new();
    let heap = heap();
    let before = mock.count("cuMemHostAlloc");
    for block in 1..=10 {
        free(&heap, block).unwrap();
        heap.synchronize().unwrap();
    }
    assert_eq!(mock.count("cuMemHostAlloc") - before, 1);
    assert!(mock.state().freed.iter().copied().eq(1..=10));
}
