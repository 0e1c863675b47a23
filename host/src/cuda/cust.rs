//! Modules and streams from `cust`.

use std::ffi::CStr;
use std::sync::Arc;

use cust::error::CudaError;
use cust::memory::DeviceCopy;
use cust::module::Module;
use cust::stream::Stream;

use super::driver::{Function, Symbols, failure};
use crate::{DeviceAddress, Error, Heap, StreamHandle};

impl Heap {
    /// Makes the module's kernels allocate from this heap, until the heap is dropped.
    ///
    /// The module comes back shared, so that the heap can detach it if it is still loaded then.
    /// The stack limit rises if the module's kernels need it for the allocator.
    ///
    /// ```no_run
    /// use warpheap_host::{Heap, cust::module::Module};
    ///
    /// let heap = Heap::builder(512 << 20).build()?;
    /// let module = heap.attach(Module::from_file("kernels.ptx")?)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn attach(&self, module: impl Into<Arc<Module>>) -> Result<Arc<Module>, Error> {
        let module = module.into();
        self.attach_with(Some(Arc::<Module>::downgrade(&module)), || Ok(&*module))?;
        Ok(module)
    }
}

/// Gives `cust` the size of a variable.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Bytes<const COUNT: usize>([u8; COUNT]);

// SAFETY: plain bytes.
unsafe impl<const COUNT: usize> DeviceCopy for Bytes<COUNT> {}

// SAFETY: an integer, which means the same on both sides of the bus.
unsafe impl DeviceCopy for DeviceAddress {}

impl Symbols for &Module {
    fn variable<const BYTES: usize>(&self, name: &CStr) -> Result<Option<u64>, Error> {
        let symbol = match self.get_global::<Bytes<BYTES>>(name) {
            Err(CudaError::NotFound) => return Ok(None),
            result => result.map_err(|status| failure("cuModuleGetGlobal", status as u32))?,
        };
        // `cust` gives a symbol's address in no other way.
        let printed = format!("{symbol:p}");
        let address = u64::from_str_radix(printed.trim_start_matches("0x"), 16);
        Ok(Some(address.expect("a pointer prints in hexadecimal")))
    }

    fn kernel(&self, name: &str) -> Result<Function, Error> {
        match self.get_function(name) {
            Ok(kernel) => Ok(Function(kernel.to_raw().cast())),
            Err(status) => Err(failure("cuModuleGetFunction", status as u32)),
        }
    }
}

impl<'a> From<&'a Stream> for StreamHandle<'a> {
    fn from(stream: &'a Stream) -> Self {
        // SAFETY: the borrow keeps the stream.
        unsafe { Self::from_raw(stream.as_inner().cast()) }
    }
}
