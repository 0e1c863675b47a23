//! The kernels on a GPU.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use bytesize::ByteSize;
use cust::context::Context;
use cust::device::Device;
use cust::event::{Event, EventFlags};
use cust::memory::{CopyDestination, DeviceBuffer};
use cust::module::Module;
use cust::stream::{Stream, StreamFlags};
use warpheap_host::{Heap, Snapshot, Stats, cust};

use super::{Backend, Buffer, Launch, STREAMS};

/// About 100 µs: more than the host needs to queue a launch and two events.
const HOLD_CYCLES: u64 = 200_000;

/// What serves the kernels' requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Allocator {
    Warpheap,
    /// The same, for the timed kernels that grow no `Vec`, as a module of their own.
    WarpheapWithoutVec,
    CudaMalloc,
    Bump,
}

/// The kernels on one allocator, loaded in the current context.
pub struct Program {
    pub module: Arc<Module>,
    pub streams: Vec<Stream>,
}

macro_rules! ptx {
    ($name:literal) => {
        (
            $name,
            include_str!(concat!(env!("OUT_DIR"), "/", $name, ".ptx")),
        )
    };
}

impl Allocator {
    /// Loads every kernel. The driver takes seconds to compile PTX that it has not cached, so
    /// `WARPHEAP_CUBINS` may name a folder in which `ptxas` has done that already.
    pub fn load(self) -> Result<Arc<Module>> {
        let (name, ptx) = match self {
            Self::Warpheap => ptx!("on-warpheap"),
            Self::WarpheapWithoutVec => ptx!("without-vec"),
            Self::CudaMalloc => ptx!("on-cuda-malloc"),
            Self::Bump => ptx!("on-bump"),
        };
        let Some(folder) = std::env::var_os("WARPHEAP_CUBINS") else {
            return compile(ptx);
        };
        let path = Path::new(&folder).join(name).with_extension("cubin");
        let module = Module::from_file(&path)
            .with_context(|| format!("cuModuleLoad of {}", path.display()))?;
        Ok(Arc::new(module))
    }
}

fn compile(ptx: &str) -> Result<Arc<Module>> {
    Ok(Arc::new(
        Module::from_ptx(ptx, &[]).context("cuModuleLoadDataEx")?,
    ))
}

impl Program {
    pub fn new(module: Arc<Module>) -> Result<Self> {
        let stream = |_| Stream::new(StreamFlags::DEFAULT, None).context("cuStreamCreate");
        Ok(Self {
            module,
            streams: (0..STREAMS).map(stream).collect::<Result<_>>()?,
        })
    }

    /// A zeroed buffer in the current context.
    pub fn buffer(words: usize) -> Result<Box<dyn Buffer>> {
        let buffer = DeviceBuffer::<u64>::zeroed(words).with_context(|| {
            format!(
                "cuMemAlloc of {} beside the heap",
                ByteSize(8 * words as u64)
            )
        })?;
        Ok(Box::new(buffer))
    }

    /// # Safety
    /// As for [`Backend::launch`].
    pub unsafe fn launch(&self, launch: Launch) -> Result<()> {
        let [x, y, z] = launch.block;
        // SAFETY: each of these kernels takes one `Job`; the rest is the caller's contract.
        unsafe {
            self.call(
                launch.kernel.name(),
                launch.blocks(),
                (x, y, z),
                launch.stream,
                launch.job,
            )
        }
    }

    /// Runs a launch to its end, and returns its time between two CUDA events.
    ///
    /// # Safety
    /// As for [`Backend::launch`].
    pub unsafe fn time(&self, launch: Launch) -> Result<Duration> {
        // Kernels load lazily, and that must not be timed.
        self.module
            .get_function(launch.kernel.name())
            .context("cuModuleGetFunction")?;
        // SAFETY: the caller's contract.
        self.time_work(launch.stream, || unsafe { self.launch(launch) })
    }

    /// Returns the time between two CUDA events, around what `queue` puts in a stream.
    pub fn time_work(&self, index: usize, queue: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let stream = &self.streams[index];
        let event = || Event::new(EventFlags::DEFAULT).context("cuEventCreate");
        let (start, stop) = (event()?, event()?);
        // SAFETY: `hold` takes one `u64` and touches no memory.
        unsafe { self.call("hold", 1, (1, 1, 1), index, HOLD_CYCLES) }?;
        start.record(stream).context("cuEventRecord")?;
        queue()?;
        stop.record(stream).context("cuEventRecord")?;
        stop.synchronize().context("cuEventSynchronize")?;
        let milliseconds = stop
            .elapsed_time_f32(&start)
            .context("cuEventElapsedTime")?;
        Ok(Duration::from_secs_f64(f64::from(milliseconds) / 1e3))
    }

    unsafe fn call<T>(
        &self,
        name: &str,
        blocks: u32,
        block: (u32, u32, u32),
        stream: usize,
        mut argument: T,
    ) -> Result<()> {
        let function = self
            .module
            .get_function(name)
            .with_context(|| format!("cuModuleGetFunction of {name}"))?;
        // SAFETY: the caller knows that the kernel takes one `T`, which the driver copies at once.
        unsafe {
            self.streams[stream].launch(&function, blocks, block, 0, &[(&raw mut argument).cast()])
        }
        .with_context(|| format!("cuLaunchKernel of {name}"))
    }
}

impl Buffer for DeviceBuffer<u64> {
    fn address(&self) -> u64 {
        self.as_device_ptr().as_raw()
    }

    fn read(&self) -> Result<Vec<u64>> {
        self.as_host_vec().context("cuMemcpyDtoH")
    }

    fn write(&mut self, words: &[u64]) -> Result<()> {
        self.copy_from(words).context("cuMemcpyHtoD")
    }
}

/// A heap with the kernels attached.
pub struct Gpu {
    // Fields drop in this order.
    pub program: Program,
    pub heap: Heap,
    device: Device,
    _context: Context,
}

impl Gpu {
    /// Loads the workloads' kernels alone, and makes the heap's context current on this thread.
    pub fn new(heap: Heap) -> Result<Self> {
        Self::with_module(heap, || compile(ptx!("stress").1))
    }

    /// As [`Gpu::new`], with a module that may outlive the heap.
    pub fn with_module(heap: Heap, module: impl FnOnce() -> Result<Arc<Module>>) -> Result<Self> {
        let device = Device::get_device(heap.device()).context("cuDeviceGet")?;
        let context = Context::new(device).context("cuDevicePrimaryCtxRetain")?;
        let program = Program::new(module()?)?;
        heap.attach(program.module.clone())?;
        Ok(Self {
            program,
            heap,
            device,
            _context: context,
        })
    }
}

impl Backend for Gpu {
    fn name(&self) -> &'static str {
        "gpu"
    }

    fn device(&self) -> Result<String> {
        self.device.name().context("cuDeviceGetName")
    }

    fn heap_bytes(&self) -> u64 {
        self.heap.size()
    }

    fn buffer(&self, words: usize) -> Result<Box<dyn Buffer>> {
        Program::buffer(words)
    }

    unsafe fn launch(&self, launch: Launch) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.program.launch(launch) }
    }

    fn synchronize(&self) -> Result<()> {
        Ok(self.heap.synchronize()?)
    }

    fn stats(&self) -> Result<Stats> {
        Ok(self.heap.stats()?)
    }

    fn snapshot(&self) -> Result<Snapshot> {
        Ok(self.heap.snapshot()?)
    }

    fn verify(&self) -> Result<()> {
        Ok(self.heap.verify()?)
    }

    fn reset(&mut self) -> Result<()> {
        Ok(self.heap.reset()?)
    }
}
