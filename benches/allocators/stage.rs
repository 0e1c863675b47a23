//! An allocator with an empty heap, ready to be measured.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use cust::context::{Context, CurrentContext, ResourceLimit};
use cust::device::Device;
use cust::memory::CopyDestination;
use cust::memory::DeviceBuffer;
use cust::module::Module;
use warpheap::internal::{Allocator, Backend, Gpu, Program};
use warpheap_host::{Backing, Heap, cust};
use warpheap_kernels::BumpArena;

/// CUDA's own heap has one size for the whole process.
pub const BASELINE_HEAP_BYTES: u64 = 8 << 30;

/// Device 0, and the modules loaded on it so far.
pub struct Stages {
    modules: RefCell<HashMap<Allocator, Arc<Module>>>,
    pub device: String,
    _context: Context,
}

pub enum Stage {
    Warpheap(Box<Gpu>),
    CudaMalloc(Program),
    Bump {
        program: Program,
        cursors: DeviceBuffer<u64>,
        _arena: DeviceBuffer<u8>,
    },
}

impl Stages {
    pub fn new() -> Result<Self> {
        cust::init(cust::CudaFlags::empty()).context("cuInit")?;
        let device = Device::get_device(0).context("cuDeviceGet")?;
        let context = Context::new(device).context("cuDevicePrimaryCtxRetain")?;
        CurrentContext::set_resource_limit(
            ResourceLimit::MallocHeapSize,
            BASELINE_HEAP_BYTES as usize,
        )
        .context("cuCtxSetLimit")?;
        Ok(Self {
            modules: RefCell::default(),
            device: device.name()?,
            _context: context,
        })
    }

    /// Only warpheap takes another size than [`BASELINE_HEAP_BYTES`].
    pub fn stage(&self, allocator: Allocator, heap_bytes: u64) -> Result<Stage> {
        let module = match self.modules.borrow_mut().entry(allocator) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(allocator.load()?).clone(),
        };
        Ok(match allocator {
            Allocator::Warpheap | Allocator::WarpheapWithoutVec => {
                let heap = Heap::builder(heap_bytes).backing(Backing::Buffer).build()?;
                Stage::Warpheap(Box::new(Gpu::with_module(heap, || Ok(module))?))
            }
            Allocator::CudaMalloc => Stage::CudaMalloc(Program::new(module)?),
            Allocator::Bump => {
                let cursors =
                    DeviceBuffer::zeroed((BumpArena::SHARDS * BumpArena::CURSOR_WORDS) as usize)?;
                // SAFETY: kernels write each byte before they read it.
                let arena = unsafe { DeviceBuffer::<u8>::uninitialized(heap_bytes as usize)? };
                let fields = [
                    arena.as_device_ptr().as_raw(),
                    heap_bytes / BumpArena::SHARDS,
                    cursors.as_device_ptr().as_raw(),
                ];
                module
                    .get_global::<[u64; 3]>(BumpArena::SYMBOL)?
                    .copy_from(&fields)?;
                Stage::Bump {
                    program: Program::new(module)?,
                    cursors,
                    _arena: arena,
                }
            }
        })
    }
}

impl Stage {
    pub fn program(&self) -> &Program {
        match self {
            Self::Warpheap(gpu) => &gpu.program,
            Self::CudaMalloc(program) | Self::Bump { program, .. } => program,
        }
    }

    /// Reports any misuse, and rewinds the bump pointer.
    pub fn end_round(&mut self) -> Result<()> {
        match self {
            Self::Warpheap(gpu) => gpu.synchronize(),
            Self::CudaMalloc(_) => Ok(()),
            Self::Bump { cursors, .. } => Ok(cursors.set_8(0)?),
        }
    }
}
