//! One heap under concurrent streams and replayed graphs.

use std::ptr::null_mut;

use warpheap_host::cust::stream::Stream;
use warpheap_host::cust::sys::{self, CUresult::CUDA_SUCCESS};
use warpheap_host::{Backing, Error, StreamHandle};

use crate::harness::{BACKINGS, MIB, Table, attached, own_stream};

/// Captures what `queue` puts in the stream, and returns a function that replays it there.
fn capture(stream: &Stream, queue: impl FnOnce()) -> impl Fn() {
    let (stream, mut graph, mut runnable) = (stream.as_inner(), null_mut(), null_mut());
    let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
    // SAFETY: each handle is live, and stays so until the test's process ends.
    unsafe {
        assert_eq!(sys::cuStreamBeginCapture_v2(stream, mode), CUDA_SUCCESS);
        queue();
        assert_eq!(sys::cuStreamEndCapture(stream, &mut graph), CUDA_SUCCESS);
        assert_eq!(
            sys::cuGraphInstantiateWithFlags(&mut runnable, graph, 0),
            CUDA_SUCCESS
        );
        move || assert_eq!(sys::cuGraphLaunch(runnable, stream), CUDA_SUCCESS)
    }
}

gpu_test!(graphs_replay_on_several_streams_at_once, || {
    let (heap, module) = attached(128 * MIB, Backing::CudaHeap);
    let lanes = [(); 4].map(|()| (Table::new(4096), Table::new(4096), own_stream()));
    let replays = lanes.each_ref().map(|(blocks, counts, stream)| {
        capture(stream, || {
            blocks.launch_on(stream, &module, "allocate", 200);
            counts.launch_on(stream, &module, "churn", 5);
            blocks.launch_on(stream, &module, "sum_and_release", 200);
        })
    });
    (0..100).for_each(|_| replays.iter().for_each(|replay| replay()));
    heap.check().and(heap.verify()).unwrap();
    for (blocks, counts, _) in &lanes {
        let sums = blocks.slots().into_iter().map(|sum| sum.get());
        assert!(sums.eq((0..4096).map(|index| index % 256 * 200)));
        assert!(counts.slots().iter().all(|count| count.get() == 500));
    }
    assert_eq!(heap.stats().unwrap().live_blocks, 0);
});

gpu_test!(
    a_snapshot_is_refused_inside_a_capture_and_spoils_nothing,
    || {
        let (heap, module) = attached(64 * MIB, Backing::Buffer);
        let (table, stream) = (Table::new(10), own_stream());
        let replay = capture(&stream, || {
            table.launch_on(&stream, &module, "allocate", 64);
            assert_eq!(
                heap.snapshot_async(&stream).unwrap_err(),
                Error::StreamCapturing
            );
        });
        for replays in 1..=3 {
            replay();
            let snapshot = heap.snapshot_async(&stream).unwrap().wait().unwrap();
            assert_eq!(snapshot.stats().live_blocks, 10 * replays);
        }
    }
);

gpu_test!(blocks_are_freed_once_beside_another_streams_capture, || {
    for backing in BACKINGS {
        let (heap, module) = attached(64 * MIB, backing);
        let blocks = Table::new(100).launch(&module, "allocate", 64).slots();
        let (table, captured) = (Table::new(10), own_stream());
        let mut other = null_mut();
        // SAFETY: the call only stores a handle. The flag makes the stream non-blocking.
        assert_eq!(unsafe { sys::cuStreamCreate(&mut other, 1) }, CUDA_SUCCESS);
        let replay = capture(&captured, || {
            table.launch_on(&captured, &module, "allocate", 64);
            for block in blocks.chunks(1) {
                // SAFETY: the stream is never destroyed, and the blocks are this test's.
                unsafe { heap.free_async(StreamHandle::from_raw(other.cast()), block) }.unwrap();
            }
        });
        replay();
        heap.check().unwrap();
        assert_eq!(heap.stats().unwrap().live_blocks, 10);
    }
});
