//! Each way of attaching a module.

use warpheap_host::{DeviceAddress, Error, Heap};

use crate::driver::{FRAME_BYTES, Mock};
use crate::{MIB, heap};

const SLOW_PATH_BYTES: u64 = 1024;

fn stack_bytes(heap: &Heap) -> u64 {
    heap.limits().unwrap().stack_bytes
}

#[test]
fn a_raw_handle_gets_the_heap_and_room_on_the_stack() {
    for attach in [Heap::attach_module, Heap::attach_library] {
        let mock = Mock::new();
        let (heap, plain, recursive) = (heap(), mock.module(), mock.recursive_module());
        let foreign = mock.state().allocate(1);
        // SAFETY: the mock keeps the modules.
        let attach = |module| unsafe { attach(&heap, module) };
        assert_eq!(attach(foreign as _), Err(Error::NotLinked));
        attach(plain).unwrap();
        assert_eq!(stack_bytes(&heap), 1024);
        attach(recursive).unwrap();
        assert_eq!(stack_bytes(&heap), FRAME_BYTES + SLOW_PATH_BYTES);

        let attached = || [plain, recursive].map(|module| mock.descriptor(module).is_attached());
        assert_eq!(attached(), [true; 2]);
        drop(heap);
        assert_eq!(attached(), [false; 2]);
    }
}

#[test]
fn a_symbol_gets_room_on_the_stack_unless_the_caller_chose_its_size() {
    let builder = Heap::builder(MIB);
    let chosen = builder.clone().stack_size(1024);
    for (builder, expected) in [(builder, 1024 + SLOW_PATH_BYTES), (chosen, 1024)] {
        let mock = Mock::new();
        let (heap, module) = (builder.build().unwrap(), mock.module());
        // SAFETY: that is the descriptor, and the mock keeps the module.
        unsafe { heap.attach_symbol(DeviceAddress::new(mock.descriptor_address(module))) }.unwrap();
        assert!(mock.descriptor(module).is_attached());
        assert_eq!(stack_bytes(&heap), expected);
    }
}

#[cfg(any(feature = "cust", feature = "cudarc"))]
fn recursive_image() -> String {
    format!("{} recursive", warpheap_device::internal::VERSION_SYMBOL)
}

#[cfg(feature = "cust")]
#[test]
fn a_module_of_custs_may_go_before_the_heap() {
    use warpheap_host::cust::prelude::{Module, Stream, StreamFlags};

    let _mock = Mock::new();
    let heap = heap();
    let attach = |image| heap.attach(Module::from_ptx(image, &[]).unwrap());
    assert_eq!(attach(String::new()).unwrap_err(), Error::NotLinked);
    drop(attach(recursive_image()).unwrap());
    assert_eq!(stack_bytes(&heap), FRAME_BYTES + SLOW_PATH_BYTES);
    let stream = Stream::new(StreamFlags::DEFAULT, None).unwrap();
    heap.snapshot_async(&stream).unwrap().wait().unwrap();
    heap.close().unwrap();
}

/// `cudarc` asks for `libcuda.so` first, so this reaches the mock only where there is no such file.
#[cfg(feature = "cudarc")]
#[test]
fn a_module_of_cudarcs_may_go_before_the_heap() {
    use warpheap_host::cudarc::driver::CudaContext;

    let _mock = Mock::new();
    let (heap, context) = (heap(), CudaContext::new(0).unwrap());
    let attach = |image: String| heap.attach_cudarc(&context.load_module(image.into()).unwrap());
    assert_eq!(attach(String::new()), Err(Error::NotLinked));
    attach(recursive_image()).unwrap();
    assert_eq!(stack_bytes(&heap), FRAME_BYTES + SLOW_PATH_BYTES);
    let stream = context.new_stream().unwrap();
    heap.snapshot_async(&stream).unwrap().wait().unwrap();
    heap.close().unwrap();
}
