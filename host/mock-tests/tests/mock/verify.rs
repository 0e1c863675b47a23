//! `verify` beside another thread's kernels, which a hook plays by writing to the metadata.

use warpheap_device::internal::{Descriptor, Mailbox, global};
use warpheap_host::{Error, Faults, Heap, Options};

use crate::MIB;
use crate::driver::Mock;

fn attached(mock: &Mock, options: Options) -> (Heap, Descriptor) {
    let heap = Heap::builder(MIB).options(options).build().unwrap();
    let module = mock.module();
    // SAFETY: the mock keeps the module.
    unsafe { heap.attach_module(module) }.unwrap();
    (heap, mock.descriptor(module))
}

/// Changes which pages are marked as taken, and gives them to no slab.
fn take_pages(heap: Descriptor) {
    let word = (heap.metadata as *mut u64).wrapping_add(global::bitmap(0).0 as usize);
    // SAFETY: the word is in the metadata, and the mock's lock is held or no other thread runs.
    unsafe { *word = (*word).wrapping_add(1) };
}

fn report_overrun(heap: Descriptor) {
    // SAFETY: the mailbox is live, and the host is waiting for this kernel.
    let mailbox = unsafe { &mut *(heap.mailbox as *mut Mailbox) };
    (mailbox.misuse.sent, mailbox.misuse.content.kind) = (1, Faults::OVERRUN);
    // SAFETY: as in `take_pages`.
    unsafe { *(heap.metadata as *mut u64).add(global::MISUSES.0 as usize) += 1 };
}

#[test]
fn damage_that_stands_still_is_reported() {
    let mock = Mock::new();
    let (heap, descriptor) = attached(&mock, Options::empty());
    take_pages(descriptor);
    assert!(matches!(heap.verify(), Err(Error::Corrupt { .. })));
}

#[test]
fn metadata_that_keeps_changing_is_in_use() {
    let mock = Mock::new();
    let (heap, descriptor) = attached(&mock, Options::empty());
    mock.before_calls(move |call, _| {
        if call == "cuMemcpyDtoH" {
            take_pages(descriptor);
        }
        Ok(())
    });
    assert_eq!(heap.verify(), Err(Error::InUse));
}

#[test]
fn an_audit_is_believed_only_if_no_kernel_ran_beside_it() {
    let mock = Mock::new();
    let (heap, descriptor) = attached(&mock, Options::CHECKED);
    mock.state().audit = Some(Box::new(move |_| report_overrun(descriptor)));
    assert!(matches!(heap.verify(), Err(Error::Misuse { .. })));

    mock.state().audit = Some(Box::new(move |_| {
        take_pages(descriptor);
        report_overrun(descriptor);
    }));
    assert_eq!(heap.verify(), Err(Error::InUse));
    heap.synchronize().unwrap();
}
