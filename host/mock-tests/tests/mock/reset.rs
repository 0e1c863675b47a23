//! A device that is reset under its heap. The mock fails a test that touches what was destroyed.

use warpheap_host::{Error, Heap, StreamHandle};

use crate::driver::Mock;
use crate::{MIB, free, heap};

#[test]
fn a_new_heap_can_be_made_and_the_old_one_leaves_it_alone() {
    let mock = Mock::new();
    let old = Heap::builder(16 * MIB).build().unwrap();
    // SAFETY: the mock keeps the module until the reset.
    unsafe { old.attach_module(mock.module()) }.unwrap();
    free(&old, 0xa000).unwrap();
    let pending = old.snapshot_async(StreamHandle::DEFAULT).unwrap();
    mock.state().reset_device();
    assert_eq!(old.synchronize(), Err(Error::ContextReset));

    let new = heap();
    assert_eq!(old.reset(), Err(Error::ContextReset));
    assert_eq!(free(&old, 0xb000), Err(Error::ContextReset));
    assert!(pending.is_ready());
    assert_eq!(pending.wait().unwrap_err(), Error::ContextReset);
    let releases = mock.count("cuDevicePrimaryCtxRelease");
    old.close().unwrap();
    assert_eq!(mock.count("cuDevicePrimaryCtxRelease"), releases);

    let third = Heap::builder(MIB).build();
    assert!(matches!(third, Err(Error::HeapExists { .. })));
    new.verify().unwrap();
}

#[test]
fn a_trap_is_no_reset_but_one_recovers_from_it() {
    const LAUNCH_FAILED: u32 = 719;
    let mock = Mock::new();
    let dead = heap();
    mock.before_calls(|call, _| match call {
        "cuCtxSynchronize" | "cuCtxGetId" => Err(LAUNCH_FAILED),
        _ => Ok(()),
    });
    let error = dead.synchronize().unwrap_err();
    assert!(
        matches!(
            error,
            Error::Cuda {
                status: LAUNCH_FAILED,
                ..
            }
        ),
        "{error}"
    );
    mock.stop_failing();
    mock.state().reset_device();
    heap().verify().unwrap();
}
