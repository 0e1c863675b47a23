//! Times each job on warpheap, on a bump arena for each thread, and on CUDA's `malloc`.
//! Exits with 1 if warpheap misses its target.

use std::error::Error;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use crates::{Batch, HEAP_BYTES, IMAGE, JOBS, STACK_BYTES, THREADS};
use warpheap_host::Heap;
use warpheap_host::cust::context::CurrentContext;
use warpheap_host::cust::prelude::*;

const ARENA_PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/arena.ptx"));
const CUDA_MALLOC_PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/cuda-malloc.ptx"));
const MOST_TIMES_AN_ARENA: f32 = 1.8;
const ROUNDS: usize = 11;
const TIME_FOR_A_CELL: Duration = Duration::from_secs(1);

type Fallible<T> = Result<T, Box<dyn Error>>;

/// The median of as many rounds as there is time for.
fn median(mut round: impl FnMut() -> Fallible<f32>) -> Fallible<f32> {
    let started = Instant::now();
    let mut times = Vec::new();
    while times.len() < ROUNDS && started.elapsed() < TIME_FOR_A_CELL {
        times.push(round()?);
    }
    times.sort_by(f32::total_cmp);
    Ok(times[times.len() / 2])
}

fn on_arenas(batch: &Batch, module: &Module, arena_bytes: usize) -> Fallible<f32> {
    let mut arenas = DeviceBuffer::<u8>::zeroed(THREADS as usize * arena_bytes)?;
    let setting = [arenas.as_device_ptr().as_raw(), arena_bytes as u64];
    module.get_global(c"ARENAS")?.copy_from(&setting)?;
    median(|| {
        arenas.set_8(0)?;
        batch.run(module, CurrentContext::synchronize)
    })
}

fn main() -> Fallible<ExitCode> {
    let heap = Heap::builder(HEAP_BYTES).stack_size(STACK_BYTES).build()?;
    let warpheap = heap.attach(Module::from_fatbin(IMAGE, &[])?)?;
    let arena = Module::from_ptx(ARENA_PTX, &[])?;
    let mut rows = Vec::new();
    for job in &JOBS {
        let batch = Batch::new(job)?;
        let ours = median(|| batch.run(&warpheap, || heap.check()))?;
        let floor = on_arenas(&batch, &arena, job.arena_bytes)?;
        rows.push((job.crate_name, batch, ours, floor));
    }
    // CUDA's malloc gets the same memory back.
    heap.close()?;
    let cuda_malloc = Module::from_ptx(CUDA_MALLOC_PTX, &[])?;

    println!("{THREADS} threads, kernel time in ms");
    println!("crate         warpheap     arena     ratio  CUDA malloc");
    let mut status = ExitCode::SUCCESS;
    for (name, batch, ours, floor) in rows {
        let ratio = ours / floor;
        print!("{name:12}{ours:10.3}{floor:10.3}{ratio:10.2}");
        let theirs = median(|| batch.run(&cuda_malloc, CurrentContext::synchronize))?;
        println!("{theirs:13.1}");
        if ratio > MOST_TIMES_AN_ARENA {
            eprintln!("{name} takes more than {MOST_TIMES_AN_ARENA} times as long as on an arena");
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}
