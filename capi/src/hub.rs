//! Elects the copy of this library that serves the whole process.
//!
//! Each executable or shared library that links the package has a copy. They find each other by an
//! ELF note, which `RTLD_LOCAL`, hidden symbols and version scripts all leave in sight. The note
//! leads to a word that holds the hub's `Find`, or null. That much is the same in every release.

use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{mem, ptr};

use crate::{exports, loader};

/// Gives the hub's function of a name, or null.
type Find = unsafe extern "C" fn(*const c_char) -> *const c_void;

const NOTE_NAME: &[u8] = b"warpheap";

std::arch::global_asm!(
    ".pushsection .note.warpheap, \"a\", %note",
    ".balign 4",
    ".long 9, 4, 1",
    ".asciz \"warpheap\"",
    ".balign 4",
    ".long warpheap_internal_hub - .",
    ".popsection",
    ".pushsection .bss.warpheap_internal_hub, \"aw\", %nobits",
    ".balign 8",
    ".globl warpheap_internal_hub",
    ".hidden warpheap_internal_hub",
    "warpheap_internal_hub: .zero 8",
    ".popsection",
);

unsafe extern "C" {
    #[link_name = "warpheap_internal_hub"]
    safe static HUB: AtomicPtr<c_void>;
}

/// One of the hub's functions. It takes no lock, since its callers may hold the loader's.
pub struct Function {
    /// Ends in a NUL.
    name: &'static str,
    address: AtomicPtr<c_void>,
}

impl Function {
    pub const fn new(name: &'static str) -> Self {
        let address = AtomicPtr::new(ptr::null_mut());
        Self { name, address }
    }

    /// Null if the hub has no such function.
    pub fn address(&self) -> *const c_void {
        let mut address = self.address.load(Ordering::Acquire);
        if address.is_null() {
            // SAFETY: the name is a C string, and the hub is never unloaded.
            address = unsafe { hub()(self.name.as_ptr().cast()) }.cast_mut();
            self.address.store(address, Ordering::Release);
        }
        address
    }
}

fn hub() -> Find {
    let mut hub = HUB.load(Ordering::Acquire);
    if hub.is_null() {
        let own = exports::find as *mut c_void;
        hub = loader::while_objects_stay(|| {
            let elected = elected().unwrap_or(own);
            HUB.store(elected, Ordering::Release);
            elected
        });
        if hub == own {
            loader::never_unload(own);
        }
    }
    // SAFETY: the word holds nothing else.
    unsafe { mem::transmute::<*mut c_void, Find>(hub) }
}

fn elected() -> Option<*mut c_void> {
    let words = loader::objects().into_iter().filter_map(|object| {
        // SAFETY: the caller keeps the object loaded.
        unsafe { word_of(&object) }
    });
    words
        .map(|word| word.load(Ordering::Acquire))
        .find(|hub| !hub.is_null())
}

/// The object's `HUB`, if it links the package.
///
/// # Safety
/// The object stays loaded while the result is in use.
pub unsafe fn word_of<'a>(object: &loader::Object) -> Option<&'a AtomicPtr<c_void>> {
    // SAFETY: the caller's contract. The note holds the distance from itself to the word.
    unsafe {
        let note = object.note(NOTE_NAME)?;
        let distance = i32::from_ne_bytes(note.try_into().ok()?);
        Some(&*note.as_ptr().wrapping_offset(distance as isize).cast())
    }
}
