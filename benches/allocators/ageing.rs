//! The yardstick's ageing workloads, launch for launch as in its `lifetimes.cuh`.

use anyhow::{Result, bail, ensure};
use warpheap::internal::{Backend, Buffer, Kernel, Launch};
use warpheap_kernels::bodies::SIZED_SLOT_WORDS;
use warpheap_kernels::tally::{self, Tally};
use warpheap_kernels::{Job, Sizes, mix};

pub const KINDS: [&str; 4] = ["survive", "sieve", "phases", "rise"];

/// Runs a launch to its end, and returns its microseconds. The launch keeps its kernel's contract.
pub type Timer<'a> = &'a dyn Fn(Launch) -> Result<f64>;

pub struct Aged {
    /// The bytes asked for and live at the end, over the heap's.
    pub used_percent: f64,
    /// Of all launches.
    pub micros: f64,
    pub corrupt: u64,
}

/// Runs one of [`KINDS`] on an empty heap, and leaves it empty. `n` is the row's third number.
pub fn run(backend: &dyn Backend, timer: Timer, kind: &str, n: u32, sizes: Sizes) -> Result<Aged> {
    let mut life = Life::new(backend, timer)?;
    match kind {
        "survive" => life.survive(n, sizes),
        "sieve" => life.sieve(n, sizes),
        "phases" => life.phases(n, sizes),
        "rise" => life.rise(n, sizes),
        _ => bail!("no such kind"),
    }?;
    life.finish()
}

/// Some slots of a table.
#[derive(Clone, Copy)]
struct Stretch {
    address: u64,
    slots: u32,
}

/// The blocks of one workload, and the time of its launches.
struct Life<'a> {
    backend: &'a dyn Backend,
    timer: Timer<'a>,
    tally: Box<dyn Buffer>,
    tables: Vec<(Stretch, Box<dyn Buffer>)>,
    launches: u32,
    refusals: u64,
    micros: f64,
}

impl<'a> Life<'a> {
    fn new(backend: &'a dyn Backend, timer: Timer<'a>) -> Result<Self> {
        let mut life = Self {
            backend,
            timer,
            tally: backend.buffer(tally::WORDS)?,
            tables: Vec::new(),
            launches: 0,
            refusals: 0,
            micros: 0.0,
        };
        // A kernel's first launch is slow, whatever it does.
        let nothing = Stretch {
            address: 0,
            slots: 0,
        };
        life.make(nothing, Sizes::only(16))?;
        life.keep(nothing, 0)?;
        life.micros = 0.0;
        Ok(life)
    }

    fn survive(&mut self, kept: u32, sizes: Sizes) -> Result<()> {
        for _ in 0..300 {
            if !self.step(0.01, sizes, kept)? {
                break;
            }
        }
        let large = Sizes::only((self.backend.heap_bytes() / 256).try_into()?);
        self.step(1.25, large, 1000).map(drop)
    }

    fn sieve(&mut self, kept: u32, sizes: Sizes) -> Result<()> {
        let small = Sizes::only(256);
        let first = self.table(self.slots_for(1.25, small))?;
        self.make(first, small)?;
        self.keep(first, kept)?;
        let second = self.table(self.slots_for(1.25, sizes))?;
        self.make(second, sizes).map(drop)
    }

    fn phases(&mut self, kept: u32, sizes: Sizes) -> Result<()> {
        let doublings = sizes.most().ilog2() - sizes.least().ilog2();
        ensure!(kept > 0, "with nothing kept, the heap would never fill");
        ensure!(doublings > 0, "the sizes must span a doubling");
        for phase in 0.. {
            let least = sizes.least() << (yardstick_mix(phase + 7) % doublings);
            if !self.step(0.25, Sizes::new(least, 2 * least), kept)? {
                break;
            }
        }
        Ok(())
    }

    fn rise(&mut self, renewals: u32, sizes: Sizes) -> Result<()> {
        // Twice the heap, since few large blocks may come out well below their mean.
        const STEPS: u32 = 100;
        let added = self.slots_for(0.02, sizes);
        let Stretch { address, .. } = self.table(STEPS * added)?;
        for step in 0..STEPS {
            let newest = Stretch {
                address: address + u64::from(step * added * SIZED_SLOT_WORDS) * 8,
                slots: added,
            };
            if !self.make(newest, sizes)? {
                return Ok(());
            }
            let slots = (step + 1) * added;
            let all = Stretch { address, slots };
            for _ in 0..renewals {
                self.keep(all, 500)?;
                if !self.make(all, sizes)? {
                    return Ok(());
                }
            }
        }
        bail!("two heaps were asked for, and nothing was refused")
    }

    /// Takes the figures, and then checks and frees what is left.
    fn finish(mut self) -> Result<Aged> {
        let (live_bytes, micros) = (self.tally()?.live_bytes(), self.micros);
        for (stretch, _table) in std::mem::take(&mut self.tables) {
            self.keep(stretch, 0)?;
        }
        let end = self.tally()?;
        ensure!(end.live_bytes() == 0, "blocks were lost");
        Ok(Aged {
            used_percent: 100.0 * live_bytes as f64 / self.backend.heap_bytes() as f64,
            micros,
            corrupt: end.corrupt,
        })
    }

    /// Asks for `share` of the heap. If all is served, keeps `kept` in a thousand and returns true.
    fn step(&mut self, share: f64, sizes: Sizes, kept: u32) -> Result<bool> {
        let stretch = self.table(self.slots_for(share, sizes))?;
        let is_served = self.make(stretch, sizes)?;
        if is_served {
            self.keep(stretch, kept)?;
        }
        Ok(is_served)
    }

    fn slots_for(&self, share: f64, sizes: Sizes) -> u32 {
        1 + (self.backend.heap_bytes() as f64 * share / f64::from(sizes.mean())) as u32
    }

    fn table(&mut self, slots: u32) -> Result<Stretch> {
        let words = slots as usize * SIZED_SLOT_WORDS as usize;
        let table = self.backend.buffer(words)?;
        let address = table.address();
        self.tables.push((Stretch { address, slots }, table));
        Ok(Stretch { address, slots })
    }

    /// Has every empty slot ask, and returns whether all were served.
    fn make(&mut self, stretch: Stretch, sizes: Sizes) -> Result<bool> {
        self.launch(Kernel::MakeMissing, stretch, Job::new(0, sizes))?;
        let refusals = self.tally()?.failed;
        Ok(std::mem::replace(&mut self.refusals, refusals) == refusals)
    }

    fn keep(&mut self, stretch: Stretch, kept_per_mille: u32) -> Result<()> {
        let job = Job {
            kept_per_mille,
            ..Job::new(0, Sizes::only(1))
        };
        self.launch(Kernel::KeepSome, stretch, job)
    }

    fn launch(&mut self, kernel: Kernel, stretch: Stretch, job: Job) -> Result<()> {
        self.launches += 1;
        let job = Job {
            table: stretch.address,
            tally: self.tally.address(),
            slots: stretch.slots,
            threads: stretch.slots,
            dice: mix(self.launches),
            ..job
        };
        self.micros += (self.timer)(Launch::new(kernel, job))?;
        Ok(())
    }

    fn tally(&self) -> Result<Tally> {
        Ok(Tally::sum(&self.tally.read()?))
    }
}

/// The yardstick's hash. The order of the phases decides the figure, so it must be the same.
fn yardstick_mix(number: u32) -> u32 {
    let number = (number ^ number >> 16).wrapping_mul(0x7feb_352d);
    let number = (number ^ number >> 15).wrapping_mul(0x846c_a68b);
    number ^ number >> 16
}
