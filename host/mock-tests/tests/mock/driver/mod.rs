//! A driver with one device, whose memory is the host's.
//!
//! Work in a stream runs only when something waits for it, which is the latest that a real driver
//! could run it.

mod exports;
mod kernels;
mod mappings;

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use parking_lot::{FairMutex, FairMutexGuard, Mutex, MutexGuard};
use warpheap_device::internal::{DESCRIPTOR_SYMBOL, Descriptor, VERSION_SYMBOL};

use crate::MIB;

pub const INVALID_VALUE: u32 = 1;
pub const OUT_OF_MEMORY: u32 = 2;
pub const CAPTURE_UNSUPPORTED: u32 = 900;
pub const PATIENCE: Duration = Duration::from_secs(60);

/// What the default capture mode forbids while another stream is being captured.
const UNSAFE_IN_CAPTURE: [&str; 9] = [
    "cuMemCreate",
    "cuMemUnmap",
    "cuEventQuery",
    "cuEventSynchronize",
    "cuStreamSynchronize",
    "cuMemAlloc",
    "cuMemFree",
    "cuMemHostAlloc",
    "cuMemFreeHost",
];
const RELAXED: u32 = 2;

type Work = Box<dyn FnOnce(&mut State) + Send>;
type Hook = Box<dyn FnMut(&str, &mut State) -> Result<(), u32> + Send>;

#[derive(Default)]
pub struct State {
    /// The name of each call so far.
    pub calls: Vec<&'static str>,
    /// What a real driver would punish. A test fails if there is any.
    pub faults: Vec<String>,
    /// The addresses that `warpheap_free_each` has seen, in order.
    pub freed: Vec<u64>,
    /// By `CUlimit`.
    pub limits: [u64; 5],
    pub is_capturing_elsewhere: bool,
    pub cuda_heap_cap: u64,
    pub cuda_heap_in_use: u64,
    /// What `warpheap_audit` does.
    pub audit: Option<Work>,
    hook: Option<Hook>,
    pause: Option<(&'static str, Sender<()>, Receiver<()>)>,
    queue: VecDeque<Work>,
    /// Each live allocation, stream, event and module is some memory, found by its address.
    objects: BTreeMap<u64, Vec<u128>>,
    /// Kept, so that no address is used twice.
    destroyed: Vec<Vec<u128>>,
    /// By module and name: the address and the size.
    variables: BTreeMap<(u64, String), (u64, usize)>,
    kernels: Vec<String>,
    cuda_heap: Option<kernels::CudaHeap>,
    pub mappings: mappings::Mappings,
    context_id: u64,
    is_active: bool,
}

static STATE: LazyLock<FairMutex<State>> = LazyLock::new(FairMutex::default);

thread_local! {
    static CURRENT: Cell<u64> = const { Cell::new(0) };
    static PUSHED: Cell<Vec<u64>> = const { Cell::new(Vec::new()) };
    static CAPTURE_MODE: Cell<u32> = const { Cell::new(0) };
}

/// The driver, new and for one test alone.
pub struct Mock {
    _turn: MutexGuard<'static, ()>,
}

impl Mock {
    pub fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let mock = Self { _turn: TURN.lock() };
        *mock.state() = State {
            cuda_heap_cap: u64::MAX,
            ..State::default()
        };
        mock.state().reset_device();
        CURRENT.set(0);
        mock
    }

    pub fn state(&self) -> FairMutexGuard<'static, State> {
        STATE.lock()
    }

    /// Runs `hook` before each call. Its error is then that call's status.
    pub fn before_calls(
        &self,
        hook: impl FnMut(&str, &mut State) -> Result<(), u32> + Send + 'static,
    ) {
        self.state().hook = Some(Box::new(hook));
    }

    pub fn fail(&self, call: &'static str, status: u32) {
        self.before_calls(move |name, _| if name == call { Err(status) } else { Ok(()) });
    }

    pub fn stop_failing(&self) {
        self.state().hook = None;
    }

    /// Holds the next thread that makes `call`, until the result is dropped.
    pub fn pause_at(&self, call: &'static str) -> Pause {
        let ((arrive, arrived), (_resume, resumed)) = (mpsc::channel(), mpsc::channel());
        self.state().pause = Some((call, arrive, resumed));
        Pause { arrived, _resume }
    }

    pub fn count(&self, call: &str) -> usize {
        self.state()
            .calls
            .iter()
            .filter(|&&name| name == call)
            .count()
    }

    /// A module of the user's, in which warpheap is installed.
    pub fn module(&self) -> *mut c_void {
        self.state().load(VERSION_SYMBOL) as _
    }

    /// The same, with one kernel that may recurse.
    pub fn recursive_module(&self) -> *mut c_void {
        self.state().load(&format!("{VERSION_SYMBOL} recursive")) as _
    }

    /// A module that has this version symbol in place of the host's.
    pub fn module_of(&self, version: &str) -> *mut c_void {
        self.state().load(version) as _
    }

    pub fn descriptor_address(&self, module: *mut c_void) -> u64 {
        let name = DESCRIPTOR_SYMBOL.to_string_lossy().into_owned();
        self.state().variables[&(module as u64, name)].0
    }

    pub fn descriptor(&self, module: *mut c_void) -> Descriptor {
        // SAFETY: the variable has that size, and its memory is kept until the test ends.
        unsafe { *(self.descriptor_address(module) as *const Descriptor) }
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        if !thread::panicking() {
            assert_eq!(self.state().faults, [""; 0]);
            assert_eq!(PUSHED.take(), [0_u64; 0], "a context was not popped");
            assert_eq!(CAPTURE_MODE.get(), 0, "the capture mode was not put back");
        }
    }
}

pub struct Pause {
    arrived: Receiver<()>,
    _resume: Sender<()>,
}

impl Pause {
    pub fn wait_for_arrival(&self) {
        self.arrived.recv_timeout(PATIENCE).unwrap();
    }
}

/// The frame of the kernel in [`Mock::recursive_module`].
pub const FRAME_BYTES: u64 = 2048;

impl State {
    /// `cudaDeviceReset`.
    pub fn reset_device(&mut self) {
        let objects = std::mem::take(&mut self.objects);
        self.destroyed.extend(objects.into_values());
        self.queue.clear();
        (self.cuda_heap, self.is_active) = (None, false);
        self.limits = [1024, 0, 8 * MIB, 0, 2048];
        self.context_id += 1;
    }

    pub fn live_objects(&self) -> usize {
        self.objects.len()
    }

    pub fn allocate(&mut self, bytes: usize) -> u64 {
        let mut memory = vec![0_u128; bytes.div_ceil(16).max(1)];
        let address = memory.as_mut_ptr() as u64;
        self.objects.insert(address, memory);
        address
    }

    fn destroy(&mut self, object: u64) -> Result<(), u32> {
        self.require(object, 1)?;
        self.destroyed.extend(self.objects.remove(&object));
        Ok(())
    }

    /// Fails the call, and the test, unless the range lies in one live object.
    fn require(&mut self, start: u64, bytes: usize) -> Result<(), u32> {
        let before = self.objects.range(..=start).next_back();
        let end = before.map(|(first, memory)| first + size_of_val(memory.as_slice()) as u64);
        if end.is_some_and(|end| start + bytes as u64 <= end) || self.mappings.cover(start, bytes) {
            return Ok(());
        }
        let call = self.calls.last().unwrap();
        self.faults
            .push(format!("{call} used {start:#x}, which is not live"));
        Err(INVALID_VALUE)
    }

    /// An image links warpheap if it names a version symbol.
    fn load(&mut self, image: &str) -> u64 {
        let module = self.allocate(512);
        let mut words = image.split([' ', ';']);
        let Some(version) = words.find(|word| word.starts_with("WARPHEAP_VERSION_")) else {
            return module;
        };
        let (list, names) = (module + 16, module + 32);
        for (name, address, bytes) in [
            (version, module, 1),
            ("WARPHEAP_UNSIZED_KERNELS", list, 16),
            (
                DESCRIPTOR_SYMBOL.to_str().unwrap(),
                module + 64,
                size_of::<Descriptor>(),
            ),
        ] {
            self.variables
                .insert((module, name.to_owned()), (address, bytes));
        }
        if image.ends_with("recursive") {
            // SAFETY: both lie in the module's memory.
            unsafe {
                *(names as *mut [u8; 4]) = *b"deep";
                *(list as *mut [u64; 2]) = [names, 4];
            }
        }
        module
    }

    fn later(&mut self, work: impl FnOnce(&mut Self) + Send + 'static) {
        self.queue.push_back(Box::new(work));
    }

    fn run_queue(&mut self) {
        while let Some(work) = self.queue.pop_front() {
            work(self);
        }
    }
}

/// What every exported function does around its own work.
fn call(name: &'static str, work: impl FnOnce(&mut State) -> Result<(), u32>) -> u32 {
    let name = name.trim_end_matches("_v2");
    let pause = STATE.lock().pause.take_if(|(call, ..)| *call == name);
    if let Some((_, arrive, resumed)) = pause {
        let _ = arrive.send(());
        let _ = resumed.recv();
    }
    let state = &mut *STATE.lock();
    state.calls.push(name);
    if state.is_capturing_elsewhere
        && CAPTURE_MODE.get() != RELAXED
        && UNSAFE_IN_CAPTURE.contains(&name)
    {
        state.faults.push(format!("{name} ruined a capture"));
        return CAPTURE_UNSUPPORTED;
    }
    let mut hook = state.hook.take();
    let allowed = hook.as_mut().map_or(Ok(()), |hook| hook(name, state));
    state.hook = hook;
    if allowed.is_err() && name.ends_with("Synchronize") {
        // A wait fails when a kernel has stopped, and nothing after that kernel runs.
        state.queue.clear();
    }
    allowed.and_then(|()| work(state)).err().unwrap_or(0)
}
