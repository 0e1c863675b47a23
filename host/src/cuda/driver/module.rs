//! Modules and their kernels.

use std::ffi::{CStr, CString, c_uint, c_void};
use std::ptr;

use super::{Handle, StreamHandle, api, status, stored, unless};
use crate::Error;

const FUNCTION_ATTRIBUTE_LOCAL_SIZE_BYTES: c_uint = 3;

/// A loaded module, whichever library loaded it.
pub trait Symbols {
    /// The address of a variable of `BYTES` bytes, or `None` if the module has none of that name.
    fn variable<const BYTES: usize>(&self, name: &CStr) -> Result<Option<u64>, Error>;

    fn kernel(&self, name: &str) -> Result<Function, Error>;
}

/// A module that someone else keeps loaded.
pub struct ModuleHandle(Handle);

impl ModuleHandle {
    /// # Safety
    /// `module` is a `CUmodule`, and outlives the result.
    pub unsafe fn from_raw(module: *mut c_void) -> Self {
        Self(module)
    }

    /// A library's module in the current context.
    ///
    /// # Safety
    /// `library` is a `CUlibrary`, and outlives the result.
    pub unsafe fn of_library(library: *mut c_void) -> Result<Self, Error> {
        // SAFETY: the caller's contract.
        stored(|module| unsafe { api::cuLibraryGetModule(module, library) }).map(Self)
    }
}

impl Symbols for ModuleHandle {
    fn variable<const BYTES: usize>(&self, name: &CStr) -> Result<Option<u64>, Error> {
        let mut bytes = 0;
        // SAFETY: the module is loaded, and the call only stores two numbers.
        let address = stored(|address| unsafe {
            api::cuModuleGetGlobal_v2(address, &mut bytes, self.0, name.as_ptr())
        });
        Ok(unless(&[status::NOT_FOUND], address)?.filter(|_| bytes == BYTES))
    }

    fn kernel(&self, name: &str) -> Result<Function, Error> {
        let name = CString::new(name).map_err(|_| Error::NotLinked)?;
        // SAFETY: the module is loaded, and the call only stores a handle.
        stored(|kernel| unsafe { api::cuModuleGetFunction(kernel, self.0, name.as_ptr()) })
            .map(Function)
    }
}

/// One of this crate's own modules.
pub struct Module(ModuleHandle);

// SAFETY: the driver's handles work on any thread that has their context current.
unsafe impl Send for Module {}

impl Module {
    pub fn load(ptx: &str) -> Result<Self, Error> {
        let ptx = CString::new(ptx).expect("PTX has no NUL");
        // SAFETY: the image is a C string, and there are no options.
        let module = stored(|module| unsafe {
            api::cuModuleLoadDataEx(module, ptx.as_ptr(), 0, ptr::null_mut(), ptr::null_mut())
        })?;
        Ok(Self(ModuleHandle(module)))
    }

    pub fn handle(&self) -> &ModuleHandle {
        &self.0
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        let _ = unsafe { api::cuModuleUnload(self.0.0) };
    }
}

/// A `CUfunction`, which is valid while its module is loaded.
pub struct Function(pub Handle);

impl Function {
    /// The bytes of stack that the driver knows the kernel to need.
    ///
    /// # Safety
    /// The module is still loaded.
    pub unsafe fn frame_bytes(&self) -> Result<u64, Error> {
        // SAFETY: the caller's contract. The call only stores a number.
        let bytes = stored(|bytes| unsafe {
            api::cuFuncGetAttribute(bytes, FUNCTION_ATTRIBUTE_LOCAL_SIZE_BYTES, self.0)
        });
        Ok(bytes? as u64)
    }

    /// # Safety
    /// The module is still loaded, and `arguments` point to values that meet the kernel's conditions.
    pub unsafe fn launch(
        &self,
        stream: StreamHandle,
        (blocks, threads): (u32, u32),
        arguments: &[*const c_void],
    ) -> Result<(), Error> {
        let (stream, arguments, extra) = (stream.raw, arguments.as_ptr(), ptr::null());
        // SAFETY: the caller's contract. The driver copies the arguments at once.
        unsafe {
            api::cuLaunchKernel(
                self.0, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, extra,
            )
        }
    }
}
