//! Modules that the program loads itself.

use crate::driver::Handle;
use crate::process::heaps;
use crate::status::Failure;

pub unsafe fn attach_module(module: Handle) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    unsafe { attach(module, false, true) }
}

pub unsafe fn attach_library(library: Handle) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    unsafe { attach(library, true, true) }
}

pub unsafe fn attach(handle: Handle, is_library: bool, may_recurse: bool) -> Result<(), Failure> {
    if handle.is_null() {
        return Err(Failure::null("the module or library"));
    }
    heaps::attach(handle, |heap, owner| {
        // SAFETY: the caller keeps it loaded until `detach` drops the owner.
        unsafe { heap.attach_handle_while(handle, is_library, may_recurse, Some(owner)) }
    })
}

pub fn detach(handle: Handle) -> Result<(), Failure> {
    if handle.is_null() {
        return Err(Failure::null("the module or library"));
    }
    heaps::forget(handle);
    Ok(())
}
