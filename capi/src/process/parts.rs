//! The parts of the program that have warpheap's device code.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use warpheap_device::internal::VERSION_SYMBOL;
use warpheap_host::{DeviceAddress, Heap};

use super::{device_code, launches};
use crate::status::{Failure, Status, say, unasked};
use crate::{driver, loader};

/// The part was linked with the drop-in, so the program may never call `warpheap_init`.
pub const DROP_IN: u32 = 1;
/// The part was linked for `compute-sanitizer`, so its blocks come from CUDA's heap.
pub const SANITIZED: u32 = 2;
/// The linker found how much stack each of its kernels needs. Without this, its file is read.
pub const STACK_IS_SIZED: u32 = 4;

/// Stores the address of a part's descriptor in the current context, or leaves 0 if the part is
/// not for that context. Returns null, or the text of CUDA's error.
pub type Locate = unsafe extern "C" fn(*const Part, &mut u64) -> *const c_char;

/// `Part` of `glue/glue.h`. It is the same in every release.
#[repr(C)]
pub struct Part {
    pub flags: u32,
    /// The `VERSION_SYMBOL` of its device code.
    pub layout: *const c_char,
    /// `None` in the part that only brings flags.
    pub locate: Option<Locate>,
}

/// A part, from when it joins until it leaves.
pub struct Member {
    pub number: u64,
    pub address: usize,
    flags: u32,
    layout: String,
    locate: Option<Locate>,
    /// Held while `locate` runs.
    is_present: Mutex<bool>,
}

static MEMBERS: Mutex<Vec<Arc<Member>>> = Mutex::new(Vec::new());

/// # Safety
/// `part` stays as it is until it leaves.
pub unsafe fn join(part: *const Part) {
    static JOINED: AtomicU64 = AtomicU64::new(0);
    // SAFETY: the caller's contract.
    let (Part { flags, locate, .. }, layout) = unsafe { (&*part, driver::string((*part).layout)) };
    MEMBERS.lock().push(Arc::new(Member {
        number: JOINED.fetch_add(1, Ordering::Relaxed),
        address: part.addr(),
        flags: *flags,
        layout: layout.unwrap_or_default(),
        locate: *locate,
        is_present: Mutex::new(true),
    }));
    launches::look_again();
    if *flags == DROP_IN && locate.is_none() {
        unasked(|| {
            device_code::warning_beside(part.cast()).inspect(|warning| say(warning));
            Ok(())
        });
    }
}

pub fn leave(part: *const Part) {
    let is_it = |member: &mut Arc<Member>| member.address == part.addr();
    let leaving: Vec<_> = MEMBERS.lock().extract_if(.., is_it).collect();
    for member in leaving {
        *member.is_present.lock() = false;
    }
}

/// The members that have a descriptor.
pub fn with_device_code() -> Vec<Arc<Member>> {
    let members = MEMBERS.lock();
    let with_code = members.iter().filter(|member| member.locate.is_some());
    with_code.cloned().collect()
}

pub fn any_is(flag: u32) -> bool {
    MEMBERS.lock().iter().any(|member| member.flags & flag != 0)
}

/// Refuses a process with a library from before the hub, which would keep a heap of its own.
pub fn require_no_loner() -> Result<(), Failure> {
    const ONLY_IN_LONERS: &CStr = c"warpheap_runtime_descriptor";
    let is_loner = |object: &loader::Object| {
        let held = object.hold();
        held.is_some_and(|held| object.has(held.symbol(ONLY_IN_LONERS)))
    };
    match loader::objects().into_iter().find(is_loner) {
        Some(loner) => Err(of_another_release(&loner.name())),
        None => Ok(()),
    }
}

fn of_another_release(name: &str) -> Failure {
    let message = format!(
        "{name} was built with another release of warpheap than the rest of this program, and \
         cannot share its heap: build them all with one release"
    );
    Failure::new(Status::Other, message)
}

impl Member {
    pub fn fits(&self) -> bool {
        self.layout == VERSION_SYMBOL
    }

    /// If so, the driver cannot tell how much stack its kernels need.
    pub fn may_recurse(&self) -> bool {
        let own_file = || loader::object_at(self.address as _);
        self.flags & STACK_IS_SIZED == 0
            && own_file().is_none_or(|it| device_code::may_recurse(&it))
    }

    /// Points the part's kernels at `heap`, whose context is current.
    pub fn attach(self: &Arc<Self>, heap: &Heap) -> Result<(), Failure> {
        let Some(locate) = self.locate.filter(|_| self.flags & SANITIZED == 0) else {
            return Ok(());
        };
        let object = loader::object_at(locate as _);
        // Before the lock, which a library that is being unloaded takes under the loader's.
        let Some((_held, object)) = object.and_then(|object| Some((object.hold()?, object))) else {
            return Ok(());
        };
        let is_present = self.is_present.lock();
        if !*is_present {
            return Ok(());
        }
        if !self.fits() {
            return Err(of_another_release(&object.name()));
        }
        let mut address = 0;
        // SAFETY: the part has not left.
        if let Some(text) = unsafe { driver::string(locate(self.address as _, &mut address)) } {
            let message = format!("cannot load the device code of {}: {text}", object.name());
            return Err(Failure::new(Status::Cuda, message));
        }
        if address == 0 {
            return Ok(());
        }
        let owner: Weak<Self> = Arc::downgrade(self);
        // SAFETY: that is a descriptor of this layout, and the member goes before its module does.
        Ok(unsafe { heap.attach_symbol_while(DeviceAddress::new(address), Some(owner)) }?)
    }
}
