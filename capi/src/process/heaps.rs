//! The process's heaps, one a device.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use warpheap_host::{Error, Heap};

use super::parts::{self, DROP_IN, Member};
use super::plan::Plan;
use super::{launches, watch};
use crate::driver::{self, Handle};
use crate::status::{Failure, Status};

/// The most that the allocator adds to a kernel's stack, with a margin.
const ALLOCATOR_STACK_BYTES: usize = 2048;

/// One device's heap, or the lack of one.
#[derive(Default)]
pub struct Slot {
    device: u32,
    /// Shared, so that a call that waits for the device holds up no other.
    heap: Option<Arc<Heap>>,
    /// It was made because the program had made none.
    is_automatic: bool,
    /// A reset destroyed the heap, and the program has made no other.
    was_reset: bool,
    /// The numbers of the members that point at the heap.
    attached: BTreeSet<u64>,
    /// The context whose stack limit has room for the allocator, or is as a `warpheap_config` chose.
    roomy_context: Option<u64>,
}

static SLOTS: Mutex<BTreeMap<u32, &'static Mutex<Slot>>> = Mutex::new(BTreeMap::new());

/// The modules and libraries that the program has attached, by handle and device.
static HANDLES: Mutex<BTreeMap<(usize, u32), Arc<()>>> = Mutex::new(BTreeMap::new());

pub fn slot(device: u32) -> MutexGuard<'static, Slot> {
    let new = || {
        &*Box::leak(Box::new(Mutex::new(Slot {
            device,
            ..Slot::default()
        })))
    };
    let slot = *SLOTS.lock().entry(device).or_insert_with(new);
    let mut slot = slot.lock();
    let is_destroyed = |heap: &Arc<Heap>| matches!(heap.limits(), Err(Error::ContextReset));
    if slot.heap.as_ref().is_some_and(is_destroyed) {
        drop(slot.take());
        slot.was_reset = true;
    }
    slot
}

fn current_slot() -> Result<MutexGuard<'static, Slot>, Failure> {
    Ok(slot(driver::current_device()?))
}

/// Lets go of what resets have left of their devices' heaps.
pub fn drop_destroyed() {
    let devices: Vec<_> = SLOTS.lock().keys().copied().collect();
    devices.into_iter().for_each(|device| drop(slot(device)));
}

pub fn create(plan: Plan) -> Result<(), Failure> {
    let mut slot = current_slot()?;
    // Kernels that allocate nothing may run before `warpheap_init`.
    if slot.is_unused_automatic()? {
        slot.close()?;
    }
    if slot.heap.is_some() && slot.is_automatic {
        let message = format!(
            "device {} already has a heap, which was made for kernels that came first: \
             call warpheap_init before them, or warpheap_shutdown to drop their blocks",
            slot.device
        );
        return Err(Failure::new(Status::HeapExists, message));
    }
    slot.install(plan, false)?;
    if let Some((_, failure)) = slot.attach_members().into_iter().next() {
        drop(slot.take());
        return Err(failure);
    }
    Ok(())
}

pub fn current() -> Result<Arc<Heap>, Failure> {
    let mut slot = current_slot()?;
    if slot.heap.is_none() && wants_automatic() {
        slot.install_automatic()?;
    }
    slot.heap()
}

pub fn destroy() -> Result<(), Failure> {
    let mut slot = current_slot()?;
    if slot.heap.is_none() && std::mem::take(&mut slot.was_reset) {
        return Ok(());
    }
    slot.heap()?;
    slot.close()
}

/// `attach` points a module or library at the heap, for as long as the owner that it is given lives.
pub fn attach(
    handle: Handle,
    attach: impl FnOnce(&Heap, Weak<dyn Send + Sync>) -> Result<(), Error>,
) -> Result<(), Failure> {
    let mut slot = current_slot()?;
    if slot.heap.is_none() {
        slot.install_automatic()?;
    }
    let owner = Arc::new(());
    attach(&*slot.heap()?, Arc::<()>::downgrade(&owner))?;
    HANDLES.lock().insert((handle.addr(), slot.device), owner);
    Ok(())
}

/// After this, no heap touches the module or library.
pub fn forget(handle: Handle) {
    HANDLES.lock().retain(|&(it, _), _| it != handle.addr());
}

/// Whether a kernel may allocate with no call of `warpheap_init`.
pub fn wants_automatic() -> bool {
    parts::any_is(DROP_IN) && !parts::with_device_code().is_empty()
}

impl Slot {
    pub fn heap(&self) -> Result<Arc<Heap>, Failure> {
        self.heap.clone().ok_or_else(|| match self.was_reset {
            true => Error::ContextReset.into(),
            false => {
                let device = self.device;
                let message = format!("device {device} has no heap: call warpheap_init first");
                Failure::new(Status::NoHeap, message)
            }
        })
    }

    pub fn has_heap(&self) -> bool {
        self.heap.is_some()
    }

    fn install(&mut self, plan: Plan, is_automatic: bool) -> Result<(), Failure> {
        if self.heap.is_some() {
            let device = self.device;
            let message = format!(
                "device {device} already has a heap: share that one, or call warpheap_shutdown first"
            );
            return Err(Failure::new(Status::HeapExists, message));
        }
        let has_chosen_stack = plan.stack_bytes != 0;
        let heap = Arc::new(plan.build(self.device)?);
        if has_chosen_stack {
            self.roomy_context = driver::context_id();
        }
        watch::begin(&heap, is_automatic);
        (self.heap, self.is_automatic, self.was_reset) = (Some(heap), is_automatic, false);
        launches::look_again();
        Ok(())
    }

    pub fn install_automatic(&mut self) -> Result<(), Failure> {
        let installed = Plan::automatic().and_then(|plan| self.install(plan, true));
        installed.map_err(|mut failure| {
            let context = format!("cannot make a heap on device {}: ", self.device);
            failure.message.insert_str(0, &context);
            failure
        })?;
        // For launches that no hook sees. One that a hook does see tells of its own failure.
        self.attach_members();
        Ok(())
    }

    pub fn unattached(&self) -> Vec<Arc<Member>> {
        let mut members = parts::with_device_code();
        members.retain(|member| !self.attached.contains(&member.number));
        members
    }

    /// Returns the members that it could not attach.
    pub fn attach_members(&mut self) -> Vec<(Arc<Member>, Failure)> {
        let mut failures = Vec::new();
        let Some(heap) = self.heap.clone() else {
            return failures;
        };
        for member in self.unattached() {
            match member.attach(&heap) {
                Ok(()) => {
                    self.attached.insert(member.number);
                    self.make_room_for(&member);
                }
                Err(failure) => failures.push((member, failure)),
            }
        }
        failures
    }

    /// The program's own stack limit has no room for the allocator. The driver adds that to a kernel
    /// whose needs it knows, and room for every thread takes 0.5 GiB of an H100.
    fn make_room_for(&mut self, member: &Member) {
        let context = driver::context_id();
        if self.roomy_context != context && member.may_recurse() {
            driver::try_set_stack_bytes(driver::stack_bytes() + ALLOCATOR_STACK_BYTES);
            self.roomy_context = context;
        }
    }

    fn is_unused_automatic(&self) -> Result<bool, Failure> {
        let has_handles = || HANDLES.lock().keys().any(|key| key.1 == self.device);
        match &self.heap {
            Some(heap) if self.is_automatic && !has_handles() => Ok(heap.stats()?.live_blocks == 0),
            _ => Ok(false),
        }
    }

    /// The heap, and the owners that must outlive it for it to detach their modules.
    fn take(&mut self) -> (Option<Arc<Heap>>, Vec<Arc<()>>) {
        watch::end(self.device);
        self.attached.clear();
        launches::look_again();
        let mut handles = HANDLES.lock();
        let of_device = handles.extract_if(.., |key, _| key.1 == self.device);
        (self.heap.take(), of_device.map(|entry| entry.1).collect())
    }

    fn close(&mut self) -> Result<(), Failure> {
        let (heap, _owners) = self.take();
        // If another thread is still in a call, the heap goes when that returns.
        Ok(heap.and_then(Arc::into_inner).map_or(Ok(()), Heap::close)?)
    }
}
