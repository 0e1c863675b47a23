//! Modules and streams from `cudarc`.

use std::ffi::CStr;
use std::sync::Arc;

use cudarc::driver::{
    CudaContext, CudaModule, CudaStream, DevicePtr, DeviceRepr, DriverError, ValidAsZeroBits,
};

use super::driver::{Function, Symbols, failure, status, unless};
use crate::{DeviceAddress, Error, Heap, StreamHandle};

impl Heap {
    /// Makes the kernels of a `cudarc` module allocate from this heap, until the heap is dropped.
    ///
    /// The module may be dropped first. The stack limit rises if its kernels need it for the
    /// allocator.
    pub fn attach_cudarc(&self, module: &Arc<CudaModule>) -> Result<(), Error> {
        self.attach_with(Some(Arc::<CudaModule>::downgrade(module)), || {
            let context = CudaContext::new(self.device() as usize);
            let stream = during("cuDevicePrimaryCtxRetain", context)?.default_stream();
            Ok(Loaded { module, stream })
        })
    }
}

struct Loaded<'a> {
    module: &'a Arc<CudaModule>,
    /// `cudarc` gives a variable only as a view in some stream.
    stream: Arc<CudaStream>,
}

fn during<T>(call: &'static str, result: Result<T, DriverError>) -> Result<T, Error> {
    result.map_err(|DriverError(status)| failure(call, status as u32))
}

impl Symbols for Loaded<'_> {
    fn variable<const BYTES: usize>(&self, name: &CStr) -> Result<Option<u64>, Error> {
        let view = self
            .module
            .get_global(&name.to_string_lossy(), &self.stream);
        let view = unless(&[status::NOT_FOUND], during("cuModuleGetGlobal", view))?;
        let view = view.filter(|view| view.len() == BYTES);
        Ok(view.map(|view| view.device_ptr(&self.stream).0))
    }

    fn kernel(&self, name: &str) -> Result<Function, Error> {
        let kernel = during("cuModuleGetFunction", self.module.load_function(name))?;
        Ok(Function(kernel.cu_function().cast()))
    }
}

// SAFETY: an integer, which means the same on both sides of the bus.
unsafe impl DeviceRepr for DeviceAddress {}
// SAFETY: zero is the null address.
unsafe impl ValidAsZeroBits for DeviceAddress {}

impl<'a> From<&'a CudaStream> for StreamHandle<'a> {
    fn from(stream: &'a CudaStream) -> Self {
        // SAFETY: the borrow keeps the stream.
        unsafe { Self::from_raw(stream.cu_stream().cast()) }
    }
}

impl<'a> From<&'a Arc<CudaStream>> for StreamHandle<'a> {
    fn from(stream: &'a Arc<CudaStream>) -> Self {
        stream.as_ref().into()
    }
}
