//! Tests that run the same kernels on the simulator and on a GPU.

mod checked;
mod interface;
mod place;
mod pressure;
#[cfg(feature = "cuda")]
mod rejoin;
mod stress;

/// Makes the tests `sim::NAME`, `sim_growing::NAME`, and `gpu::BACKING::NAME` for every backing, of
/// each `fn NAME(Place) -> Result<()>`.
macro_rules! on_both {
    ($($name:ident),* $(,)?) => {
        mod sim {$(
            #[test]
            fn $name() -> anyhow::Result<()> {
                super::$name(crate::place::Place::Sim)
            }
        )*}

        mod sim_growing {$(
            #[test]
            fn $name() -> anyhow::Result<()> {
                super::$name(crate::place::Place::SimGrowing)
            }
        )*}

        #[cfg(feature = "cuda")]
        mod gpu {
            crate::on_gpu!(buffer, Buffer, $($name),*);
            crate::on_gpu!(cuda_heap, CudaHeap, $($name),*);
            crate::on_gpu!(growing, Growing, $($name),*);
        }
    };
}
use on_both;

#[cfg(feature = "cuda")]
macro_rules! on_gpu {
    ($module:ident, $backing:ident, $($name:ident),*) => {
        mod $module {$(
            #[test]
            #[ignore = "needs a GPU"]
            fn $name() -> anyhow::Result<()> {
                super::super::$name(crate::place::Place::Gpu(warpheap_host::Backing::$backing))
            }
        )*}
    };
}
#[cfg(feature = "cuda")]
use on_gpu;
