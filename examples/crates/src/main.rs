//! Runs each job on warpheap, and checks it against the CPU.

use crates::{Batch, HEAP_BYTES, IMAGE, JOBS, STACK_BYTES, THREADS};
use warpheap_host::Heap;
use warpheap_host::cust::module::Module;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let heap = Heap::builder(HEAP_BYTES).stack_size(STACK_BYTES).build()?;
    let module = heap.attach(Module::from_fatbin(IMAGE, &[])?)?;
    for job in &JOBS {
        let batch = Batch::new(job)?;
        batch.run(&module, || heap.check())?;
        assert_eq!(heap.stats()?.live_bytes, 0);
        println!("{}: {THREADS} threads agree with the CPU", job.crate_name);
        println!("    {}", batch.expected[5]);
    }
    Ok(heap.verify()?)
}
