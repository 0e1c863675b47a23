//! Finds the cheapest route between every two squares of a map, with a GPU thread for each.

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use routes_kernels::map::{self, SQUARES, Square};
use warpheap_host::{Heap, Then};

const IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/routes_kernels.image"));
const ROUTES: usize = SQUARES * SQUARES;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let heap = Heap::growing().build()?;
    let context = CudaContext::new(heap.device() as usize)?;
    let module = context.load_module(Ptx::from_binary(IMAGE.into()))?;
    heap.attach_cudarc(&module)?;
    let search = module.load_function("search")?;
    let simplify = module.load_function("simplify")?;

    let (stream, map) = (context.new_stream()?, map::hilly_map());
    let map_on_gpu = stream.clone_htod(&map)?;
    let mut routes = heap.rows::<Square>(ROUTES)?;
    let (rows, shape) = (
        routes.argument(),
        LaunchConfig::for_num_elems(ROUTES as u32),
    );
    // SAFETY: the arguments have the kernels' types, and outlive the launches.
    unsafe {
        let mut launch = stream.launch_builder(&search);
        launch.arg(&map_on_gpu).arg(&rows).launch(shape)?;
        stream.launch_builder(&simplify).arg(&rows).launch(shape)?;
    }
    // If a kernel panicked or ran out of memory, this error says so.
    let routes = routes.to_host(&stream, Then::Free)?;
    heap.check()?;

    for (index, route) in routes.iter().enumerate() {
        let (start, goal) = map::ends_of(index);
        assert_eq!(route, map::corners(&map::cheapest_route(&map, start, goal)));
    }
    println!("{} routes match the CPU's", routes.len());
    println!("from corner to corner: {:?}", &routes[SQUARES - 1]);
    println!("{} bytes are still live", heap.stats()?.live_bytes);
    Ok(())
}
