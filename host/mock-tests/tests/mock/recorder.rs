//! A recorder finds out by itself why a kernel stopped.

use warpheap_device::internal::Mailbox;
use warpheap_host::{Heap, StreamHandle};
use warpheap_report::{Recorder, Recording};

use crate::driver::Mock;
use crate::{MIB, heap};

const LAUNCH_FAILED: u32 = 719;

/// A heap, and a recorder with one snapshot of it that has arrived.
fn recorded(mock: &Mock) -> (Heap, Recorder, *mut Mailbox) {
    let (heap, module, mut recorder) = (heap(), mock.module(), Recorder::new());
    // SAFETY: the mock keeps the module.
    unsafe { heap.attach_module(module) }.unwrap();
    (recorder.record(&heap, StreamHandle::DEFAULT, "start")).unwrap();
    heap.synchronize().unwrap();
    (heap, recorder, mock.descriptor(module).mailbox as _)
}

fn trap(mock: &Mock) {
    mock.before_calls(|call, _| {
        let needs_context = call.starts_with("cuStream") || call.ends_with("Synchronize");
        if needs_context && call != "cuStreamDestroy" {
            return Err(LAUNCH_FAILED);
        }
        Ok(())
    });
}

fn saved_headline(recorder: &mut Recorder) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    recorder.save(&file).unwrap();
    Recording::load(&file).unwrap().report().headline().into()
}

#[test]
fn a_trap_for_lack_of_memory_leads_whatever_the_program_does_before_it_saves() {
    for sequel in ["nothing", "check", "drop the heap", "record, and reset"] {
        let mock = Mock::new();
        let (heap, mut recorder, mailbox) = recorded(&mock);
        // SAFETY: the mock's pinned memory is the host's.
        let refusal = unsafe { &mut (*mailbox).refusal };
        (refusal.sent, refusal.content.size, refusal.content.align) = (1, 3 * MIB, 16);
        trap(&mock);
        match sequel {
            "check" => assert!(heap.check().is_err()),
            "drop the heap" => drop(heap),
            "record, and reset" => {
                assert!((recorder.record(&heap, StreamHandle::DEFAULT, "late")).is_err());
                mock.state().reset_device();
            }
            _ => {}
        }
        let headline = saved_headline(&mut recorder);
        let start = "Out of memory: thread [0, 0, 0] of block [0, 0, 0] was refused 3 MiB, \
            for which the heap of 1 MiB has no room even when empty. \
            The run stopped after \"start\": the text of 719 (CUDA error 719). Try a heap of";
        assert!(headline.starts_with(start), "{sequel}: {headline}");
    }
}

#[test]
fn any_other_trap_is_not_blamed_on_the_heap() {
    let mock = Mock::new();
    let (_heap, mut recorder, _) = recorded(&mock);
    trap(&mock);
    let headline = saved_headline(&mut recorder);
    assert!(headline.starts_with("The run stopped after"), "{headline}");
}

#[test]
fn saving_waits_for_no_device_and_invents_no_stop() {
    let mock = Mock::new();
    let (heap, mut recorder, _) = recorded(&mock);
    let waits = mock.count("cuCtxSynchronize");
    assert!(!saved_headline(&mut recorder).contains("stopped after"));
    assert_eq!(mock.count("cuCtxSynchronize"), waits);
    mock.fail("cuStreamCreate", crate::driver::OUT_OF_MEMORY);
    assert!(!saved_headline(&mut recorder).contains("stopped after"));
    drop(heap);
    assert!(!saved_headline(&mut recorder).contains("stopped after"));
}
