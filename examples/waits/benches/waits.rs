//! How long a module takes to load, and a million rows to reach the host.

use std::time::{Duration, Instant};

use waits::{IMAGE, KERNELS, Result, launch};
use warpheap_host::cust::prelude::*;
use warpheap_host::{Heap, Packed, Then};

const LONGEST_LOAD: Duration = Duration::from_millis(100);
const MOST_TIMES_A_COPY: f64 = 1.5;
const ROWS: usize = 1_000_000;
/// Rows of 0 to 34 words make 68 MB.
const PERIOD: usize = 35;
const ROUNDS: usize = 11;

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed()))
}

fn median(mut round: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    let mut times = (0..ROUNDS).map(|_| round()).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[ROUNDS / 2])
}

fn main() -> Result {
    // SAFETY: there is one thread. With its cache, the driver would hide a wait for its compiler.
    unsafe { std::env::set_var("CUDA_CACHE_DISABLE", "1") };
    let heap = Heap::builder(512 << 20).build()?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    let (module, load) = timed(|| {
        let module = heap.attach(Module::from_fatbin(IMAGE, &[])?)?;
        for kernel in KERNELS {
            module.get_function(kernel)?;
        }
        Ok(module)
    })?;
    println!(
        "loading and attaching {} kernels: {load:.1?}",
        KERNELS.len()
    );

    let mut rows = heap.rows::<u32>(ROWS)?;
    let argument = rows.argument();
    let fill = || -> Result {
        // SAFETY: the types agree.
        unsafe {
            launch(
                (&module, &stream),
                "fill_words",
                1 << 20,
                (argument, PERIOD),
            )
        }?;
        Ok(heap.check()?)
    };
    let mut packed = Packed::default();
    fill()?;
    for then in [Then::Keep, Then::Free] {
        let first = timed(|| Ok(rows.to_host_into(&stream, then, &mut packed)?))?.1;
        println!("the first call with {then:?}, which loads its kernels: {first:.1?}");
    }
    let expected = (0..ROWS).flat_map(|row| row as u32..(row + row % PERIOD) as u32);
    assert!(expected.eq(packed.values.iter().copied()));

    let plain = DeviceBuffer::from_slice(&packed.values)?;
    let mut plain_to = packed.values.clone();
    println!(
        "{ROWS} rows of {:.0} MB in all",
        size_of_val(&*plain_to) as f64 / 1e6
    );
    let mut worst: f64 = 0.0;
    for is_new in [true, false] {
        let copy = median(|| match is_new {
            true => Ok(timed(|| Ok(plain.as_host_vec()?))?.1),
            false => Ok(timed(|| Ok(plain.copy_to(&mut plain_to)?))?.1),
        })?;
        let pack = median(|| {
            fill()?;
            match is_new {
                true => Ok(timed(|| Ok(rows.to_host(&stream, Then::Free)?))?.1),
                false => Ok(timed(|| Ok(rows.to_host_into(&stream, Then::Free, &mut packed)?))?.1),
            }
        })?;
        let (ratio, to) = (
            pack.div_duration_f64(copy),
            if is_new { "new" } else { "reused" },
        );
        println!("to {to} vectors: {pack:.2?}, a plain copy {copy:.2?}, ratio {ratio:.2}");
        worst = worst.max(ratio);
    }
    let on_device = median(|| {
        fill()?;
        let pack = || Ok((rows.to_device(&stream, Then::Free)?, stream.synchronize()?));
        Ok(timed(pack)?.1)
    })?;
    println!("to the device: {on_device:.2?}");
    if load > LONGEST_LOAD || worst > MOST_TIMES_A_COPY {
        return Err(format!("the targets are {LONGEST_LOAD:?} and {MOST_TIMES_A_COPY}").into());
    }
    Ok(())
}
