//! The kernel of `plain-rustc`, launched through `cudarc`.

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use warpheap_host::Heap;

const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/collatz_kernels.ptx"));

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let heap = Heap::builder(512 << 20).build()?;
    let context = CudaContext::new(heap.device() as usize)?;
    let module = context.load_module(PTX.into())?;
    heap.attach_cudarc(&module)?;

    let (stream, collatz) = (context.new_stream()?, module.load_function("collatz")?);
    let mut lengths = stream.alloc_zeros::<u32>(256 * 256)?;
    let shape = LaunchConfig {
        grid_dim: (256, 1, 1),
        block_dim: (256, 1, 1),
        shared_mem_bytes: 0,
    };
    let mut launch = stream.launch_builder(&collatz);
    // SAFETY: `lengths` has an element for each thread.
    unsafe { launch.arg(&mut lengths).launch(shape) }?;
    let snapshot = heap.snapshot_async(&stream)?;
    heap.synchronize()?;

    let lengths = stream.clone_dtoh(&lengths)?;
    assert_eq!(lengths[27 - 1], 112);
    println!("the path from 27 has {} numbers", lengths[27 - 1]);
    let live_bytes = snapshot.wait()?.stats().live_bytes;
    println!("{live_bytes} bytes are still live");
    Ok(())
}
