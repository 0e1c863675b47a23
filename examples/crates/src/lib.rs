//! Inputs for the three jobs, and a launch that is checked against the CPU.

use std::error::Error;

use crate_kernels::ANSWER_BYTES;
use warpheap_host::cust::{self, prelude::*};

pub const THREADS: u32 = 16_384;
pub const HEAP_BYTES: u64 = 1 << 30;
/// These crates recurse and call through pointers, so the driver cannot size their stack.
pub const STACK_BYTES: u64 = 8 << 10;
pub const IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/crate_kernels.image"));

const BLOCK_THREADS: u32 = 128;

pub struct Job {
    pub crate_name: &'static str,
    /// Enough for all that one thread allocates, if nothing is ever freed.
    pub arena_bytes: usize,
    kernel: &'static str,
    on_cpu: fn(&str) -> Option<String>,
    input: fn(u32) -> String,
}

pub const JOBS: [Job; 3] = [
    Job {
        crate_name: "serde_json",
        arena_bytes: 1_552,
        kernel: "json",
        on_cpu: crate_kernels::json,
        input: record,
    },
    Job {
        crate_name: "num-bigint",
        arena_bytes: 8_208,
        kernel: "factorial",
        on_cpu: crate_kernels::factorial,
        input: |_| "100".into(),
    },
    Job {
        crate_name: "hashbrown",
        arena_bytes: 20_496,
        kernel: "count_words",
        on_cpu: crate_kernels::count_words,
        input: words,
    },
];

fn record(id: u32) -> String {
    let tags: Vec<_> = (0..=id % 4)
        .map(|i| format!("tag{}", id % 97 + i))
        .collect();
    let scores: Vec<_> = (0..=id % 9).map(|i| id * (i + 3) % 1000).collect();
    format!(r#"{{"id": {id}, "name": "thread\t{id}", "tags": {tags:?}, "scores": {scores:?}}}"#)
}

/// 200 keys, some of them repeated.
fn words(thread: u32) -> String {
    let key = |i: u32| (thread * 200 + i).wrapping_pow(2).wrapping_mul(0x9e37_79b9) >> 23;
    (0..200).map(|i| format!("key{} ", key(i))).collect()
}

/// A job's inputs on the device, and the answers that the CPU gave.
pub struct Batch<'a> {
    job: &'a Job,
    text: DeviceBuffer<u8>,
    bounds: DeviceBuffer<u32>,
    pub expected: Vec<String>,
}

impl<'a> Batch<'a> {
    pub fn new(job: &'a Job) -> Result<Self, Box<dyn Error>> {
        let (mut text, mut bounds, mut expected) = (String::new(), vec![0], Vec::new());
        for input in (0..THREADS).map(job.input) {
            expected.push((job.on_cpu)(&input).ok_or("the CPU gave no answer")?);
            text += &input;
            bounds.push(text.len() as u32);
        }
        Ok(Self {
            job,
            text: DeviceBuffer::from_slice(text.as_bytes())?,
            bounds: DeviceBuffer::from_slice(&bounds)?,
            expected,
        })
    }

    /// Runs the kernel, checks every answer, and returns the kernel's time in milliseconds.
    /// `wait` waits for the device.
    pub fn run<E: Error + 'static>(
        &self,
        module: &Module,
        wait: impl FnOnce() -> Result<(), E>,
    ) -> Result<f32, Box<dyn Error>> {
        let kernel = module.get_function(self.job.kernel)?;
        let stream = Stream::new(StreamFlags::DEFAULT, None)?;
        let answers = DeviceBuffer::<u8>::zeroed(THREADS as usize * ANSWER_BYTES)?;
        let (start, end) = (
            Event::new(EventFlags::DEFAULT)?,
            Event::new(EventFlags::DEFAULT)?,
        );
        start.record(&stream)?;
        // SAFETY: each buffer has a part for each thread.
        unsafe {
            cust::launch!(kernel<<<THREADS / BLOCK_THREADS, BLOCK_THREADS, 0, stream>>>(
                self.text.as_device_ptr(),
                self.bounds.as_device_ptr(),
                answers.as_device_ptr()
            ))?;
        }
        end.record(&stream)?;
        wait()?;

        let answers = answers.as_host_vec()?;
        for (answer, expected) in answers.chunks(ANSWER_BYTES).zip(&self.expected) {
            let answer = String::from_utf8_lossy(answer);
            let answer = answer.trim_end_matches('\0');
            if answer != expected {
                return Err(format!("the GPU gave {answer:?}, and the CPU {expected:?}").into());
            }
        }
        Ok(end.elapsed_time_f32(&start)?)
    }
}
