//! The modules that point at a heap.

use std::ffi::{CString, c_void};
use std::sync::Weak;

use warpheap_device::internal::{DESCRIPTOR_SYMBOL, Descriptor, VERSION_SYMBOL};

use super::driver::{self, ModuleHandle, Symbols, wait_for_device};
use super::heap::{Heap, Parts};
use super::stack;
use crate::{DeviceAddress, Error};

/// Tells whether a module is still loaded. `None` if the caller answers for that.
type Owner = Option<Weak<dyn Send + Sync>>;

impl Heap {
    /// Makes the kernels of any library's module allocate from this heap, until it is dropped.
    ///
    /// The stack limit rises if those kernels need it for the allocator.
    ///
    /// # Safety
    /// `module` is a `CUmodule`, and stays loaded until the heap is dropped.
    pub unsafe fn attach_module(&self, module: *mut c_void) -> Result<(), Error> {
        // SAFETY: the caller's contract.
        self.attach_with(None, || Ok(unsafe { ModuleHandle::from_raw(module) }))
    }

    /// Like [`attach_module`](Self::attach_module), for a library's module on this heap's device.
    ///
    /// # Safety
    /// `library` is a `CUlibrary` or `cudaLibrary_t`, and stays loaded until the heap is dropped.
    pub unsafe fn attach_library(&self, library: *mut c_void) -> Result<(), Error> {
        // SAFETY: the caller's contract.
        self.attach_with(None, || unsafe { ModuleHandle::of_library(library) })
    }

    /// Like [`attach_module`](Self::attach_module), where there is no handle to the module.
    ///
    /// An address does not lead to the kernels, so their frames are taken to fit CUDA's default
    /// stack. Unless the builder set the stack limit, it rises to hold the allocator's on top.
    ///
    /// # Safety
    /// `symbol` is the address of a module's `WARPHEAP_DESCRIPTOR`, built from this very warpheap,
    /// and the module stays loaded until the heap is dropped.
    pub unsafe fn attach_symbol(&self, symbol: DeviceAddress) -> Result<(), Error> {
        // SAFETY: the caller's contract.
        unsafe { self.attach_symbol_while(symbol, None) }
    }

    /// # Safety
    /// As for `attach_symbol`, but the module need only stay loaded while `owner` lives.
    #[doc(hidden)]
    pub unsafe fn attach_symbol_while(
        &self,
        symbol: DeviceAddress,
        owner: Owner,
    ) -> Result<(), Error> {
        self.after_wait(|parts| {
            self.add(parts, symbol.get(), owner)?;
            if self.has_chosen_stack {
                return Ok(());
            }
            stack::make_room_for_unknown_kernels()
        })
    }

    /// A module in which no kernel `may_recurse` needs no more stack than the driver gives it.
    ///
    /// # Safety
    /// As for `attach_module` or `attach_library`, but only while `owner` lives.
    #[doc(hidden)]
    pub unsafe fn attach_handle_while(
        &self,
        handle: *mut c_void,
        is_library: bool,
        may_recurse: bool,
        owner: Owner,
    ) -> Result<(), Error> {
        // SAFETY: the caller's contract.
        let open = || unsafe {
            if is_library {
                return ModuleHandle::of_library(handle);
            }
            Ok(ModuleHandle::from_raw(handle))
        };
        if may_recurse {
            return self.attach_with(owner, open);
        }
        self.after_wait(|parts| self.add(parts, descriptor_of(&open()?)?, owner))
    }

    /// `open` runs inside the context.
    pub(super) fn attach_with<M: Symbols>(
        &self,
        owner: Owner,
        open: impl FnOnce() -> Result<M, Error>,
    ) -> Result<(), Error> {
        self.after_wait(|parts| {
            let module = open()?;
            self.add(parts, descriptor_of(&module)?, owner)?;
            stack::make_room(&module)
        })
    }

    fn add(&self, parts: &mut Parts, symbol: u64, owner: Owner) -> Result<(), Error> {
        self.guard.require_own(symbol)?;
        let new = Attachment { symbol, owner };
        new.point_at(&parts.descriptor)?;
        parts
            .attachments
            .retain(|old| old.is_loaded() && old.symbol != new.symbol);
        parts.attachments.push(new);
        // The copy may return early, and a non-blocking stream would not wait for it.
        wait_for_device()
    }
}

/// The address of a module's descriptor, if the module has this warpheap's layout.
pub(super) fn descriptor_of(module: &impl Symbols) -> Result<u64, Error> {
    let version = CString::new(VERSION_SYMBOL).expect("a symbol's name has no NUL");
    if module.variable::<1>(&version)?.is_none() {
        // Every version has this list, at one size. `cust` panics at a descriptor of another size.
        let has_warpheap = stack::kernel_list(module)?.is_some();
        return Err(if has_warpheap {
            Error::LayoutMismatch
        } else {
            Error::NotLinked
        });
    }
    let descriptor = module.variable::<{ size_of::<Descriptor>() }>(DESCRIPTOR_SYMBOL)?;
    descriptor.ok_or(Error::NotLinked)
}

/// One module's copy of the descriptor.
pub(super) struct Attachment {
    symbol: u64,
    owner: Owner,
}

impl Attachment {
    fn is_loaded(&self) -> bool {
        self.owner
            .as_ref()
            .is_none_or(|module| module.strong_count() > 0)
    }

    fn point_at(&self, descriptor: &Descriptor) -> Result<(), Error> {
        // SAFETY: the symbol is a descriptor, and its module is loaded.
        self.while_loaded(|| unsafe { driver::upload(self.symbol, descriptor) })
    }

    pub fn detach(&self) -> Result<(), Error> {
        // SAFETY: as in `point_at`. A descriptor of zeros means that there is no heap.
        self.while_loaded(|| unsafe { driver::zero(self.symbol, size_of::<Descriptor>()) })
    }

    fn while_loaded(&self, write: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        match self.owner.as_ref().map(Weak::upgrade) {
            Some(None) => Ok(()),
            _held => write(),
        }
    }
}
