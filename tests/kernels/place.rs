//! Where a test runs, and the checks that tests share.

use std::ops::{Deref, DerefMut};
use std::sync::MutexGuard;

use anyhow::Result;
use warpheap::internal::{Runner, Simulator};
use warpheap_host::Options;
use warpheap_kernels::Sizes;

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
const SEED: u64 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Sim,
    SimGrowing,
    #[cfg(feature = "cuda")]
    Gpu(warpheap_host::Backing),
}

impl Place {
    /// The simulator runs each test at a smaller scale.
    pub fn pick<T>(self, on_sim: T, on_gpu: T) -> T {
        if matches!(self, Self::Sim | Self::SimGrowing) {
            on_sim
        } else {
            on_gpu
        }
    }

    pub fn heap(self, bytes: u64) -> Result<Rig> {
        self.heap_with(bytes, Options::empty())
    }

    pub fn heap_with(self, bytes: u64, options: Options) -> Result<Rig> {
        match self {
            Self::Sim => Ok(Rig {
                runner: Runner::new(Simulator::new(bytes, options, SEED)?, SEED)?,
                _turn: None,
            }),
            Self::SimGrowing => Ok(Rig {
                runner: Runner::new(Simulator::new(bytes, options, SEED)?.growing(), SEED)?,
                _turn: None,
            }),
            #[cfg(feature = "cuda")]
            Self::Gpu(backing) => {
                let turn = gpu_turn()?;
                if backing == warpheap_host::Backing::CudaHeap {
                    size_cuda_heap();
                }
                Rig::on_gpu(
                    warpheap_host::Heap::builder(bytes)
                        .backing(backing)
                        .options(options)
                        .build()?,
                    Some(turn),
                )
            }
        }
    }
}

/// CUDA's own heap takes one size for a whole process, so the first use sets the largest that any
/// test needs. Each smaller heap is then one piece of it.
#[cfg(feature = "cuda")]
fn size_cuda_heap() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        let largest = warpheap_host::Heap::builder(8 * GIB);
        let heap = largest.backing(warpheap_host::Backing::CudaHeap).build();
        heap.and_then(warpheap_host::Heap::close).unwrap();
    });
}

/// A device has one heap at a time, so tests take turns. The context is kept between them.
#[cfg(feature = "cuda")]
pub fn gpu_turn() -> Result<MutexGuard<'static, ()>> {
    use warpheap_host::cust;

    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let turn = TURN
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner);
    cust::init(cust::CudaFlags::empty())?;
    std::mem::forget(cust::context::Context::new(
        cust::device::Device::get_device(0)?,
    )?);
    Ok(turn)
}

pub struct Rig {
    runner: Runner,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Rig {
    #[cfg(feature = "cuda")]
    pub fn on_gpu(
        heap: warpheap_host::Heap,
        turn: Option<MutexGuard<'static, ()>>,
    ) -> Result<Self> {
        use std::sync::{Arc, LazyLock};
        use warpheap::internal::{Allocator, Gpu};

        static MODULE: LazyLock<Arc<warpheap_host::cust::module::Module>> =
            LazyLock::new(|| Allocator::Warpheap.load().unwrap());
        Ok(Self {
            runner: Runner::new(Gpu::with_module(heap, || Ok(MODULE.clone()))?, SEED)?,
            _turn: turn,
        })
    }

    /// Makes a new heap take all the memory that it may, for a test that counts on its capacity.
    pub fn grown(mut self) -> Result<Self> {
        let slots = self.backend().heap_bytes() as u32 / 4096;
        self.batch(slots, 64, Sizes::only(4096))?.fill()?;
        self.take_tally()?;
        self.reset()?;
        Ok(self)
    }

    /// No block was corrupt, none is live, and the metadata keeps every invariant.
    #[track_caller]
    pub fn assert_clean(&self) -> Result<()> {
        assert_eq!(self.take_tally()?.corrupt, 0);
        assert_eq!(self.backend().stats()?.live_blocks, 0);
        self.backend().verify()
    }
}

impl Deref for Rig {
    type Target = Runner;

    fn deref(&self) -> &Runner {
        &self.runner
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Runner {
        &mut self.runner
    }
}

/// Takes each block's address and size.
#[track_caller]
pub fn assert_disjoint(blocks: impl IntoIterator<Item = (u64, u64)>) {
    let mut blocks: Vec<_> = blocks.into_iter().collect();
    blocks.sort_unstable();
    assert!(
        blocks[0].0 != 0,
        "a request for {} bytes was refused",
        blocks[0].1
    );
    for pair in blocks.windows(2) {
        assert!(
            pair[0].0 + pair[0].1.max(1) <= pair[1].0,
            "{pair:x?} overlap"
        );
    }
}
