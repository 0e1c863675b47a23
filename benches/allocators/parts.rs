//! What each part of the benchmark runs.

use std::fs::File;

use anyhow::{Context, Result, bail, ensure};
use warpheap::internal::{Allocator, Kernel};
use warpheap_host::Error;
use warpheap_kernels::bodies::CHURN_BLOCKS;
use warpheap_kernels::{Job, Sizes};

use crate::measure::{Fill, Measurement, Work, age, job};
use crate::results::{CUDA_MALLOC, FLOOR, GROWTH, RUST, Record, Results};
use crate::stage::{BASELINE_HEAP_BYTES, Stage, Stages};
use crate::targets::TARGETS;
use crate::{Arguments, Part, ageing};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
/// 1 to 128 words, as in the yardstick.
const VECTOR_SIZES: Sizes = Sizes::uniform(1, 512);
const SERIES: [(&str, Sizes); 2] = [
    ("64 B", Sizes::only(64)),
    ("16-1024 B", Sizes::new(16, 1024)),
];

struct Bench<'a> {
    stages: Stages,
    arguments: &'a Arguments,
    results: &'a mut Results,
    csv: csv::Writer<File>,
}

pub fn measure(arguments: &Arguments, parts: &[Part], results: &mut Results) -> Result<()> {
    let stages = Stages::new()?;
    let path = arguments.out.join("results.csv");
    println!("Measuring on {}, into {}", stages.device, path.display());
    let csv =
        csv::Writer::from_path(&path).with_context(|| format!("writing {}", path.display()))?;
    let mut bench = Bench {
        stages,
        arguments,
        results,
        csv,
    };
    parts.iter().try_for_each(|part| match part {
        Part::Workloads => TARGETS
            .iter()
            .filter(|row| arguments.set.is_empty() || arguments.set.contains(&row.set))
            .try_for_each(|row| bench.workload(&row.workload).context(&*row.workload)),
        Part::Realloc => bench.realloc(),
        Part::Sizes => bench.sizes(),
        Part::Threads => bench.threads(),
        Part::Heaps => bench.heaps(),
        Part::Fullness => bench.fullness(),
        Part::Capacity => bench.capacity(),
    })
}

fn churn(job: Job) -> Work {
    Work::Kernel(Kernel::ChurnOnly, Job { rounds: 64, ..job })
}

impl Bench<'_> {
    /// Writes each figure at once, so that a run that is stopped keeps what it measured.
    fn record(&mut self, allocator: &str, workload: &str, measurement: Measurement) -> Result<()> {
        let Measurement {
            figures,
            nulls,
            corrupt,
            ..
        } = measurement;
        ensure!(
            corrupt == 0,
            "{allocator}, {workload}: corrupt blocks: {corrupt}"
        );
        for (figure, value) in figures {
            let record = Record {
                allocator: allocator.into(),
                workload: workload.into(),
                figure: figure.into(),
                value: Some((value * 1e3).round() / 1e3),
                nulls: Some(nulls),
                corrupt: Some(corrupt),
            };
            self.csv.serialize(&record)?;
            self.results.0.push(record);
        }
        Ok(self.csv.flush()?)
    }

    fn warpheap(&self, heap_bytes: u64) -> Result<Stage> {
        self.stages.stage(Allocator::WarpheapWithoutVec, heap_bytes)
    }

    fn on_each_allocator(&mut self, workload: &str, work: Work) -> Result<()> {
        let warpheap = match work {
            Work::Kernel(Kernel::Grow, _) => Allocator::Warpheap,
            _ => Allocator::WarpheapWithoutVec,
        };
        for (name, allocator) in [(RUST, warpheap), (FLOOR, Allocator::Bump)] {
            let measurement =
                work.measure(&mut self.stages.stage(allocator, BASELINE_HEAP_BYTES)?)?;
            self.record(name, workload, measurement)?;
        }
        if self.arguments.no_cuda_malloc {
            return Ok(());
        }
        // A kernel cannot be stopped, so smaller runs come first.
        let mut stage = self
            .stages
            .stage(Allocator::CudaMalloc, BASELINE_HEAP_BYTES)?;
        for divisor in [64, 8] {
            if work.divided(divisor).once(&mut stage)? * f64::from(divisor)
                > self.arguments.patience * 1e6
            {
                return Ok(());
            }
        }
        self.record(CUDA_MALLOC, workload, work.measure(&mut stage)?)
    }

    fn workload(&mut self, line: &str) -> Result<()> {
        let (kind, numbers) = line.split_once(' ').context("no numbers")?;
        let numbers: Vec<u32> = numbers
            .split(' ')
            .map(str::parse)
            .collect::<Result<_, _>>()?;
        let [heap_mib, n, least, most] = numbers[..] else {
            bail!("expected KIND HEAP_MIB N MIN_SIZE MAX_SIZE");
        };
        let sizes = if kind == "grow" {
            VECTOR_SIZES
        } else {
            Sizes::new(least, most)
        };
        let (job, heap_bytes) = (job(n, sizes), u64::from(heap_mib) * MIB);
        let work = match kind {
            "burst" => Work::Burst(job),
            "sparse" => Work::Burst(Job {
                threads: 32 * n,
                spacing_log2: 5,
                ..job
            }),
            "scattered" => Work::Burst(Job {
                scatter: 40503,
                ..job
            }),
            "churn" => churn(job),
            "grow" => Work::Kernel(Kernel::Grow, job),
            "ragged" => Work::Kernel(Kernel::Ragged, job),
            "crowd" => Work::Kernel(Kernel::Crowd, job),
            "fill" | "refill" | "holes" => return self.fill(line, heap_bytes, sizes),
            _ if ageing::KINDS.contains(&kind) => {
                let measurement = age(&self.warpheap(heap_bytes)?, kind, n, sizes)?;
                return self.record(RUST, line, measurement);
            }
            _ => bail!("no such kind"),
        };
        if heap_bytes == BASELINE_HEAP_BYTES {
            return self.on_each_allocator(line, work);
        }
        let measurement = work.measure(&mut self.warpheap(heap_bytes)?)?;
        self.record(RUST, line, measurement)
    }

    fn fill(&mut self, workload: &str, heap_bytes: u64, sizes: Sizes) -> Result<()> {
        let stage = &mut self.warpheap(heap_bytes)?;
        if workload.starts_with("refill") {
            let mut first = Fill::new(stage, heap_bytes, Sizes::only(256))?;
            ensure!(first.ask(stage)?.corrupt == 0, "corrupt blocks");
            first.free(stage, 100, 0)?;
        }
        let mut fill = Fill::new(stage, heap_bytes, sizes)?;
        let mut last = fill.ask(stage)?;
        for round in (0..4).filter(|_| workload.starts_with("holes")) {
            ensure!(last.corrupt == 0, "corrupt blocks");
            fill.free(stage, 50, round)?;
            last = fill.ask(stage)?;
        }
        self.record(RUST, workload, last)
    }

    fn realloc(&mut self) -> Result<()> {
        for (way, kernel) in GROWTH
            .into_iter()
            .zip([Kernel::Grow, Kernel::GrowByCopying])
        {
            let work = Work::Kernel(kernel, job(1 << 20, VECTOR_SIZES));
            let measurement = work.measure(
                &mut self
                    .stages
                    .stage(Allocator::Warpheap, BASELINE_HEAP_BYTES)?,
            )?;
            self.record(RUST, &format!("growth {way}"), measurement)?;
        }
        Ok(())
    }

    /// Each power of four, and an odd size between each two.
    fn sizes(&mut self) -> Result<()> {
        let powers = (4..=24).step_by(2).map(|log2| 1_u32 << log2);
        for size in powers
            .flat_map(|size| [size, 2 * size + 17])
            .filter(|&size| size <= 16 << 20)
        {
            let threads = (4 * GIB / u64::from(size)).min(1 << 16) as u32;
            self.on_each_allocator(
                &format!("sizes burst {size}"),
                Work::Burst(job(threads, Sizes::only(size))),
            )?;
        }
        Ok(())
    }

    fn threads(&mut self) -> Result<()> {
        for (series, sizes) in SERIES {
            for threads in (0..=7).map(|log10| 10_u32.pow(log10)) {
                self.on_each_allocator(
                    &format!("threads {series} {threads}"),
                    Work::Burst(job(threads, sizes)),
                )?;
            }
        }
        Ok(())
    }

    fn heaps(&mut self) -> Result<()> {
        for heap_mib in [8, 32, 128, 512, 2048, 8192, 32768, 65536] {
            for (series, sizes) in [SERIES[0], ("16-256 B", Sizes::new(16, 256))] {
                let mut stage = match self.warpheap(heap_mib * MIB) {
                    Err(error)
                        if matches!(error.downcast_ref(), Some(Error::DeviceFull { .. })) =>
                    {
                        println!("The sweep of heaps stops here: {error}");
                        return Ok(());
                    }
                    stage => stage?,
                };
                let measurement = Work::Burst(job(16384, sizes)).measure(&mut stage)?;
                self.record(RUST, &format!("heaps {series} {heap_mib}"), measurement)?;
            }
        }
        Ok(())
    }

    /// The heap is filled with the churn's own sizes, and then ever more is freed at random.
    /// A step is left out if the churn's blocks would not fit.
    fn fullness(&mut self) -> Result<()> {
        const THREADS: u32 = 1 << 18;
        for (series, sizes) in SERIES.into_iter().chain([("16 B", Sizes::only(16))]) {
            let stage = &mut self.warpheap(BASELINE_HEAP_BYTES)?;
            let work = churn(job(THREADS, sizes));
            self.record(RUST, &format!("fullness {series} 0"), work.measure(stage)?)?;
            let mut fill = Fill::new(stage, BASELINE_HEAP_BYTES, sizes)?;
            ensure!(fill.ask(stage)?.corrupt == 0, "corrupt blocks");
            let live_bytes = u64::from(THREADS * CHURN_BLOCKS * sizes.mean());
            for percent in [99, 95, 90, 75, 50, 25] {
                fill.free(stage, 100 - percent, 0)?;
                if live_bytes < BASELINE_HEAP_BYTES / 100 * u64::from(100 - percent) {
                    let workload = format!("fullness {series} {percent}");
                    self.record(RUST, &workload, work.measure(stage)?)?;
                }
            }
        }
        Ok(())
    }

    /// Sizes just past a power of two, and just past one and a half times one, round up worst.
    fn capacity(&mut self) -> Result<()> {
        const HEAP_BYTES: u64 = 512 * MIB;
        let awkward = (5..23).flat_map(|log2| [(1 << log2) + 16, (3 << log2 >> 1) + 16]);
        for size in awkward.chain([16, HEAP_BYTES as u32 / 64]) {
            self.fill(
                &format!("capacity fill {size}"),
                HEAP_BYTES,
                Sizes::only(size),
            )?;
        }
        Ok(())
    }
}
