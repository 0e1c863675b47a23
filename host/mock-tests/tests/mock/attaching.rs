//! Each way of attaching a module.

use warpheap_device::internal::VERSION_SYMBOL;
use warpheap_host::{DeviceAddress, Error, Heap};

use crate::driver::{FRAME_BYTES, Mock};
use crate::{MIB, heap};

const SLOW_PATH_BYTES: u64 = 2048;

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
fn a_module_with_another_layout_is_refused_for_that() {
    let mock = Mock::new();
    let heap = heap();
    let (version, _) = VERSION_SYMBOL.split_once("_LAYOUT_").unwrap();
    for symbol in [version.to_owned(), format!("{version}_LAYOUT_0123")] {
        let module = mock.module_of(&symbol);
        // SAFETY: the mock keeps the module.
        let error = unsafe { heap.attach_module(module) }.unwrap_err();
        assert_eq!(error, Error::LayoutMismatch);
        assert!(error.to_string().contains("a different layout"), "{error}");
        assert!(!mock.descriptor(module).is_attached());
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
    format!("{VERSION_SYMBOL} recursive")
}

#[cfg(feature = "cust")]
#[test]
fn a_module_of_custs_may_go_before_the_heap() {
    use warpheap_host::cust::prelude::{Module, Stream, StreamFlags};

    let _mock = Mock::new();
    let heap = heap();
    let attach = |image| heap.attach(Module::from_ptx(image, &[]).unwrap());
    assert_eq!(attach(String::new()).unwrap_err(), Error::NotLinked);
    let older = "WARPHEAP_VERSION_0_1_0".into();
    assert_eq!(attach(older).unwrap_err(), Error::LayoutMismatch);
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
    let older = "WARPHEAP_VERSION_0_1_0".into();
    assert_eq!(attach(older), Err(Error::LayoutMismatch));
    attach(recursive_image()).unwrap();
    assert_eq!(stack_bytes(&heap), FRAME_BYTES + SLOW_PATH_BYTES);
    let stream = context.new_stream().unwrap();
    heap.snapshot_async(&stream).unwrap().wait().unwrap();
    heap.close().unwrap();
}
