use warpheap_host::Heap;
use warpheap_host::cust::{self, prelude::*};

const IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/collatz_kernels.image"));

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let heap = Heap::growing().build()?;
    let module = heap.attach(Module::from_fatbin(IMAGE, &[])?)?;

    let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    let lengths = DeviceBuffer::<u32>::zeroed(256 * 256)?;
    // SAFETY: `lengths` has an element for each thread.
    unsafe { cust::launch!(module.collatz<<<256, 256, 0, stream>>>(lengths.as_device_ptr()))? };
    heap.synchronize()?;

    let lengths = lengths.as_host_vec()?;
    assert_eq!(lengths[27 - 1], 112);
    println!("the path from 27 has {} numbers", lengths[27 - 1]);
    println!("{} bytes are still live", heap.stats()?.live_bytes);
    Ok(())
}

#[cfg(test)]
warpheap_sim::install!();

#[test]
fn the_simulator_runs_beside_cust_with_no_driver() {
    let heap = warpheap_sim::SimHeap::new(1 << 20);
    heap.assert_no_leaks(|| heap.launch(32, 0, |_| drop(std::hint::black_box(vec![1_u8; 64]))));
}
