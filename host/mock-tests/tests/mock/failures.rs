//! Driver calls that fail.

use warpheap_host::{Backing, DeviceAddress, Error, Heap, StreamHandle};

use crate::driver::{Mock, OUT_OF_MEMORY};
use crate::{MIB, free, heap};

/// A status that no binding's list has.
const UNHEARD_OF: u32 = 12345;

/// Their failure leaves nothing to be done, or only hides a reset.
const IGNORED: [&str; 8] = [
    "cuCtxGetId",
    "cuDevicePrimaryCtxGetState",
    "cuDevicePrimaryCtxRelease",
    "cuEventDestroy",
    "cuMemFree",
    "cuMemFreeHost",
    "cuModuleUnload",
    "cuStreamDestroy",
];

fn whole_life(mock: &Mock, backing: Backing) -> Result<(), Error> {
    let builder = Heap::builder(16 * MIB).backing(backing);
    let heap = builder.stack_size(1024).pending_launches(100).build()?;
    let (stream, block) = (StreamHandle::DEFAULT, mock.state().allocate(16));
    let block = DeviceAddress::new(block);
    // SAFETY: the mock keeps the module, and the block has room for one address.
    unsafe {
        heap.attach_library(mock.recursive_module())?;
        heap.write_async(stream, &[b"text"], block)?.wait()?;
    }
    heap.read(block, &mut [0])?;
    heap.read_async(stream, &[(block, 1)])?.wait()?;
    free(&heap, block.get())?;
    heap.snapshot()?;
    heap.limits()?;
    heap.verify()?;
    heap.reset()?;
    heap.close()
}

#[test]
fn whichever_call_fails_is_named_and_the_device_can_have_another_heap() {
    for backing in [Backing::Buffer, Backing::CudaHeap] {
        let calls = {
            let mock = Mock::new();
            whole_life(&mock, backing).unwrap();
            // The caller's block and module.
            assert_eq!(mock.state().live_objects(), 2);
            assert_eq!(mock.state().cuda_heap_blocks(), 0);
            mock.state().calls.clone()
        };
        // The mock cannot leave a context while it says that it did not.
        let leaves =
            |name| ["cuThreadExchangeStreamCaptureMode", "cuCtxPopCurrent"].contains(&name);
        for (index, &name) in calls.iter().enumerate() {
            let next = calls.get(index + 1).copied().unwrap_or_default();
            if name == "cuCtxPopCurrent" || leaves(name) && leaves(next) {
                continue;
            }
            let mock = Mock::new();
            mock.before_calls(move |_, state| match state.calls.len() - 1 {
                now if now == index => Err(UNHEARD_OF),
                _ => Ok(()),
            });
            match whole_life(&mock, backing) {
                Err(error) => assert_eq!(
                    error.to_string(),
                    format!("{name} failed: the text of {UNHEARD_OF} (CUDA error {UNHEARD_OF})")
                ),
                // The last wait and the calls after it belong to the drop of the staging buffers.
                Ok(()) => assert!(
                    IGNORED.contains(&name) || !calls[index..].contains(&"cuCtxSynchronize"),
                    "call {index}, {name}, failed unnoticed"
                ),
            }
            heap().close().unwrap();
        }
    }
}

#[test]
fn the_drivers_own_code_and_text_come_through() {
    for (call, status) in [("cuInit", 803), ("cuDevicePrimaryCtxRetain", 46)] {
        let mock = Mock::new();
        mock.fail(call, status);
        assert_eq!(
            Heap::builder(MIB).build().unwrap_err().to_string(),
            format!("{call} failed: the text of {status} (CUDA error {status})")
        );
    }
}

#[test]
fn a_function_that_the_driver_lacks_is_named() {
    // SAFETY: it is never called.
    let error = unsafe { warpheap_host::driver_function::<fn()>("cuFromTheFuture") }.unwrap_err();
    assert!(matches!(error, Error::NoDriver { .. }), "{error}");
    assert!(error.to_string().contains("cuFromTheFuture"), "{error}");
}

#[test]
fn a_failed_batch_frees_nothing_and_spoils_no_other() {
    let mock = Mock::new();
    let heap = heap();
    free(&heap, 0xa000).unwrap();
    mock.fail("cuLaunchKernel", UNHEARD_OF);
    free(&heap, 0xb000).unwrap_err();
    mock.stop_failing();
    free(&heap, 0xc000).unwrap();
    assert_eq!(mock.count("cuMemFree"), 0, "that would stop the device");
    heap.synchronize().unwrap();
    assert_eq!(mock.state().freed, [0xa000, 0xc000]);
}

#[test]
fn main_prints_the_sentence_and_its_advice() {
    let mock = Mock::new();
    mock.fail("cuMemAlloc", OUT_OF_MEMORY);
    let builder = Heap::builder(MIB).backing(Backing::Buffer);
    let error: Box<dyn std::error::Error> = builder.build().unwrap_err().into();
    assert!(format!("{error:?}").contains("does not fit in the free memory of device 0: choose"));
}
