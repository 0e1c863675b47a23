//! Gives each test a process of its own, since a trap kills the context and CUDA's heap can be
//! sized only once.

use std::env;
use std::process::Command;
use std::sync::{Arc, PoisonError, RwLock};

use warpheap_host::cust::{self, prelude::*};
use warpheap_host::{Backing, DeviceAddress, Heap};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const BACKINGS: [Backing; 3] = [Backing::CudaHeap, Backing::Buffer, Backing::Growing];

const IMAGE: &[u8] = include_bytes!(concat!(
    env!("OUT_DIR"),
    "/warpheap_host_test_kernels.image"
));
const CHILD: &str = "WARPHEAP_TEST_CHILD";
static DEVICE: RwLock<()> = RwLock::new(());

/// How a test's process is run and judged.
#[derive(Default)]
pub struct Setting {
    /// No other test may use the device meanwhile.
    pub alone: bool,
    /// The process must print this to standard error.
    pub prints: &'static str,
}

macro_rules! gpu_test {
    ($name:ident, $body:expr) => {
        gpu_test!($name, $crate::harness::Setting::default(), $body);
    };
    ($name:ident, $setting:expr, $body:expr) => {
        #[test]
        #[ignore = "needs a GPU"]
        fn $name() {
            let path = concat!(module_path!(), "::", stringify!($name));
            $crate::harness::isolate(path.split_once("::").unwrap().1, $setting, $body);
        }
    };
}

pub fn isolate(test: &str, setting: Setting, body: fn()) {
    if env::var_os(CHILD).is_some() {
        return body();
    }
    let _exclusive = setting
        .alone
        .then(|| DEVICE.write().unwrap_or_else(PoisonError::into_inner));
    let _shared = (!setting.alone).then(|| DEVICE.read().unwrap_or_else(PoisonError::into_inner));
    let output = Command::new(env::current_exe().unwrap())
        .args([test, "--exact", "--ignored", "--nocapture"])
        .env(CHILD, "1")
        .output()
        .unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    print!("{err}");
    assert!(output.status.success() && out.contains("1 passed"), "{out}");
    assert!(err.contains(setting.prints));
}

pub fn load() -> Module {
    Module::from_fatbin(IMAGE, &[]).unwrap()
}

pub fn attached(bytes: u64, backing: Backing) -> (Heap, Arc<Module>) {
    let heap = Heap::builder(bytes).backing(backing).build().unwrap();
    let module = heap.attach(load()).unwrap();
    (heap, module)
}

/// A stream of the test's own, once the device's earlier work is done.
pub fn own_stream() -> Stream {
    cust::context::CurrentContext::synchronize().unwrap();
    Stream::new(StreamFlags::DEFAULT, None).unwrap()
}

/// A word for each thread of a launch.
pub struct Table(DeviceBuffer<DeviceAddress>);

impl Table {
    pub fn new(threads: u64) -> Self {
        Self::of(&vec![DeviceAddress::default(); threads as usize])
    }

    pub fn of(slots: &[DeviceAddress]) -> Self {
        Self(DeviceBuffer::from_slice(slots).unwrap())
    }

    /// Starts a kernel, and does not wait for it.
    pub fn launch(self, module: &Module, kernel: &str, size: u64) -> Self {
        let stream = Stream::new(StreamFlags::DEFAULT, None).unwrap();
        self.launch_on(&stream, module, kernel, size);
        self
    }

    pub fn launch_on(&self, stream: &Stream, module: &Module, kernel: &str, size: u64) {
        let kernel = module.get_function(kernel).unwrap();
        let (table, threads) = (self.0.as_device_ptr(), self.0.len());
        let blocks = threads.div_ceil(128) as u32;
        // SAFETY: every kernel takes these arguments.
        unsafe { cust::launch!(kernel<<<blocks, 128, 0, stream>>>(table, threads, size)) }.unwrap();
    }

    pub fn address(&self) -> DeviceAddress {
        DeviceAddress::new(self.0.as_device_ptr().as_raw())
    }

    pub fn slots(&self) -> Vec<DeviceAddress> {
        self.0.as_host_vec().unwrap()
    }

    pub fn served(&self) -> u64 {
        self.slots().iter().filter(|slot| !slot.is_null()).count() as u64
    }
}
