//! How each kind of work is timed.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use warpheap::internal::{Backend, Buffer, Kernel, Launch, Program};
use warpheap_kernels::tally::{self, Tally};
use warpheap_kernels::{ALL, Job, Sizes, mix};

use crate::ageing;
use crate::stage::Stage;

const WARM_ROUNDS: usize = 11;
/// Rounds stop once they have taken this long. CUDA's `malloc` often needs it for the first.
const ROUNDS_TIME: Duration = Duration::from_millis(100);

/// Only a block's two ends are stamped, so that the allocator's time shows.
pub fn job(threads: u32, sizes: Sizes) -> Job {
    Job {
        slots: threads,
        stamp_bytes: 8,
        ..Job::new(threads, sizes)
    }
}

/// Work that leaves the heap as it found it, and so can be repeated.
#[derive(Clone, Copy)]
pub enum Work {
    /// One launch allocates, and another frees.
    Burst(Job),
    Kernel(Kernel, Job),
}

pub struct Measurement {
    pub figures: Vec<(&'static str, f64)>,
    /// The whole time of a warm round.
    pub micros: f64,
    pub nulls: u64,
    pub corrupt: u64,
}

/// A job with its table and tally.
struct Run {
    job: Job,
    tally: Box<dyn Buffer>,
    _table: Box<dyn Buffer>,
}

impl Run {
    fn new(stage: &Stage, job: Job) -> Result<Self> {
        let (table, tally) = (
            Program::buffer(job.slots as usize)?,
            Program::buffer(tally::WORDS)?,
        );
        let run = Self {
            job: Job {
                table: table.address(),
                tally: tally.address(),
                ..job
            },
            tally,
            _table: table,
        };
        // An empty launch pays for the driver's set-up of its own heap.
        run.time(stage, Kernel::AllocateOnly, |job| job.slots = 0)?;
        Ok(run)
    }

    /// Microseconds.
    fn time(&self, stage: &Stage, kernel: Kernel, adjust: impl FnOnce(&mut Job)) -> Result<f64> {
        let mut job = self.job;
        adjust(&mut job);
        // SAFETY: the buffers outlive the launch. Only `free_only` leaves stale addresses, and
        // this file follows it with `allocate_only` or with nothing.
        Ok(unsafe { stage.program().time(Launch::new(kernel, job)) }?.as_secs_f64() * 1e6)
    }

    fn launch(&self, stage: &Stage, kernel: Kernel) -> Result<f64> {
        self.time(stage, kernel, |_| ())
    }

    fn take_tally(&mut self) -> Result<Tally> {
        let sum = Tally::sum(&self.tally.read()?);
        self.tally.write(&[0; tally::WORDS])?;
        Ok(sum)
    }
}

impl Work {
    /// The same for a part of the threads.
    pub fn divided(self, divisor: u32) -> Self {
        let divide = |job: Job| Job {
            threads: job.threads.div_ceil(divisor),
            slots: job.slots.div_ceil(divisor),
            ..job
        };
        match self {
            Self::Burst(job) => Self::Burst(divide(job)),
            Self::Kernel(kernel, job) => Self::Kernel(kernel, divide(job)),
        }
    }

    /// The microseconds of one round.
    pub fn once(self, stage: &mut Stage) -> Result<f64> {
        Ok(self.repeat(stage, 0)?.micros)
    }

    pub fn measure(self, stage: &mut Stage) -> Result<Measurement> {
        self.repeat(stage, WARM_ROUNDS)
    }

    fn repeat(self, stage: &mut Stage, warm_rounds: usize) -> Result<Measurement> {
        let (Self::Burst(job) | Self::Kernel(_, job)) = self;
        let mut run = Run::new(stage, job)?;
        let (start, mut firsts, mut seconds) = (Instant::now(), Vec::new(), Vec::new());
        while firsts.is_empty() || (firsts.len() <= warm_rounds && start.elapsed() < ROUNDS_TIME) {
            if let Self::Kernel(kernel, _) = self {
                firsts.push(run.launch(stage, kernel)?);
            } else {
                firsts.push(run.time(stage, Kernel::AllocateOnly, |job| job.scatter = 1)?);
                run.launch(stage, Kernel::StampOnly)?;
                run.launch(stage, Kernel::CheckOnly)?;
                seconds.push(run.launch(stage, Kernel::FreeOnly)?);
            }
            stage.end_round()?;
        }
        let mut figures = match self {
            Self::Kernel(..) => vec![("kernel_us", warm_median(&firsts))],
            Self::Burst(_) => vec![
                ("malloc_us", warm_median(&firsts)),
                ("free_us", warm_median(&seconds)),
            ],
        };
        let micros = figures.iter().map(|(_, micros)| micros).sum::<f64>();
        if let Self::Burst(job) = self {
            figures.extend([
                ("first_malloc_us", firsts[0]),
                ("request_ns", 1e3 * micros / f64::from(job.slots)),
            ]);
        }
        let Tally {
            failed, corrupt, ..
        } = run.take_tally()?;
        Ok(Measurement {
            figures,
            micros,
            nulls: failed,
            corrupt,
        })
    }
}

/// The median after the first round, or the first round's time if there is no other.
fn warm_median(times: &[f64]) -> f64 {
    let mut warm = times[1..].to_vec();
    warm.sort_by(f64::total_cmp);
    *warm.get(warm.len() / 2).unwrap_or(&times[0])
}

/// Runs an ageing workload once. Refusals end it, and are not counted as nulls.
pub fn age(stage: &Stage, kind: &str, n: u32, sizes: Sizes) -> Result<Measurement> {
    let Stage::Warpheap(gpu) = stage else {
        bail!("only warpheap's heap can have a row's size");
    };
    // SAFETY: a timer is given only launches that keep their kernel's contract.
    let timer = |launch| Ok(unsafe { gpu.program.time(launch) }?.as_secs_f64() * 1e6);
    let aged = ageing::run(&**gpu, &timer, kind, n, sizes)?;
    gpu.synchronize()?;
    Ok(Measurement {
        figures: vec![
            ("used_percent", aged.used_percent),
            ("fill_us", aged.micros),
        ],
        micros: aged.micros,
        nulls: 0,
        corrupt: aged.corrupt,
    })
}

/// A table whose slots ask for 1.25 heaps.
pub struct Fill {
    run: Run,
    heap_bytes: u64,
}

impl Fill {
    pub fn new(stage: &Stage, heap_bytes: u64, sizes: Sizes) -> Result<Self> {
        let slots = (heap_bytes * 5 / 4 / u64::from(sizes.mean())).try_into()?;
        Ok(Self {
            run: Run::new(stage, job(slots, sizes))?,
            heap_bytes,
        })
    }

    /// Has every empty slot ask. Refusals are the point here, and are not counted as nulls.
    pub fn ask(&mut self, stage: &mut Stage) -> Result<Measurement> {
        let micros = self.run.launch(stage, Kernel::AllocateMissing)?;
        self.run.launch(stage, Kernel::StampOnly)?;
        self.run.launch(stage, Kernel::CheckOnly)?;
        stage.end_round()?;
        let Tally { bytes, corrupt, .. } = self.run.take_tally()?;
        let used = 100.0 * bytes as f64 / self.heap_bytes as f64;
        Ok(Measurement {
            figures: vec![("used_percent", used), ("fill_us", micros)],
            micros,
            nulls: 0,
            corrupt,
        })
    }

    /// Frees a random share of the slots. Under one `round`, a larger share holds a smaller one.
    pub fn free(&self, stage: &Stage, percent: u32, round: u32) -> Result<()> {
        let share = (percent * ALL).div_ceil(100);
        self.run.time(stage, Kernel::EmptySlots, |job| {
            (job.share, job.dice) = (share, mix(round))
        })?;
        Ok(())
    }
}
