//! `warpheap stress`.

use std::cell::RefCell;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use warpheap::internal::{Plan, Runner, Simulator, Workload};
use warpheap_host::Options;
use warpheap_kernels::Sizes;
use warpheap_report::Recorder;

use super::memory::ensure_room_to_simulate;
use super::report::check_outputs;
use super::summary::Summary;
use super::units;

const MAX_THREADS: u32 = 1 << 28;

/// Defaults that finish in seconds.
struct Defaults {
    heap_bytes: u64,
    threads: u32,
}

const ON_GPU: Defaults = Defaults {
    heap_bytes: 2 << 30,
    threads: 1 << 20,
};
const ON_SIMULATOR: Defaults = Defaults {
    heap_bytes: 16 << 20,
    threads: 4096,
};

#[derive(Args)]
pub struct Arguments {
    /// The heap's size, metadata included, or a growing heap's ceiling [default: 2GiB, or 16MiB in the simulator]
    #[arg(long, value_name = "SIZE", value_parser = units::bytes, allow_hyphen_values = true)]
    heap: Option<u64>,

    /// Threads in each launch [default: 1048576, or 4096 in the simulator]
    #[arg(long, value_name = "COUNT", value_parser = units::count::<MAX_THREADS>)]
    threads: Option<u32>,

    /// One request size, or a range such as 16..4KiB [default: each workload's own]
    #[arg(long, value_name = "RANGE", value_parser = units::sizes)]
    sizes: Option<Sizes>,

    /// Workloads to run, with commas between them [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', ignore_case = true)]
    workload: Vec<Workload>,

    /// How often to repeat each workload
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = units::count::<{ u32::MAX }>)]
    rounds: u32,

    /// Fixes the requests and, in the simulator, the whole run
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// The GPU to run on, counted from 0
    #[arg(long, value_name = "ORDINAL", conflicts_with = "sim")]
    device: Option<u32>,

    /// Where the heap's memory comes from [default on a GPU: cuda-heap if it can be had, or else buffer]
    #[arg(long, ignore_case = true)]
    backing: Option<Backing>,

    /// Use a checked heap, which catches overruns and writes after free
    #[arg(long)]
    checked: bool,

    /// Run in the simulator, on the CPU
    #[arg(long)]
    sim: bool,

    /// Print one JSON object in place of the table
    #[arg(long)]
    json: bool,

    /// Save a snapshot after each launch, for `warpheap report`. The heap is then counted, and slower
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,

    /// Record likewise, and write the report's page
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Backing {
    /// CUDA's own heap, sized through cudaLimitMallocHeapSize
    CudaHeap,
    /// A device buffer
    Buffer,
    /// Memory that is mapped as kernels need it. The simulator has this one too
    Growing,
}

impl Arguments {
    fn on_gpu(&self) -> bool {
        let needs_gpu =
            self.device.is_some() || self.backing.is_some_and(|it| it != Backing::Growing);
        needs_gpu || (cfg!(feature = "cuda") && !self.sim)
    }

    fn plans(&self, heap_bytes: u64, threads: u32) -> Vec<Plan> {
        let workloads = if self.workload.is_empty() {
            Workload::value_variants()
        } else {
            &self.workload
        };
        let plan = |&workload| {
            let usual = Plan::new(workload, threads);
            Plan {
                sizes: self.sizes.unwrap_or(usual.sizes),
                rounds: self.rounds,
                ..usual
            }
        };
        let mut plans: Vec<_> = workloads.iter().map(plan).collect();
        // Ageing needs far larger tables than the rest, and must not keep them from running.
        if self.workload.is_empty() {
            plans
                .retain(|plan| plan.workload != Workload::Ageing || plan.check(heap_bytes).is_ok());
        }
        plans
    }

    fn records(&self) -> bool {
        self.record.is_some() || self.report.is_some()
    }

    /// Writes the recording and the page that were asked for.
    fn save(&self, recorder: &mut Recorder) -> Result<()> {
        let recording = recorder.recording()?;
        let report = recording.report();
        let saved = self.record.as_ref().map(|path| recording.save(path));
        let written = self.report.as_ref().map(|path| report.save_html(path));
        eprintln!("{}", report.headline());
        Ok(saved.into_iter().chain(written).collect::<Result<_, _>>()?)
    }

    fn runner(&self, heap_bytes: u64) -> Result<Runner> {
        let mut options = Options::empty();
        options.set(Options::CHECKED, self.checked);
        options.set(Options::COUNTED, self.records());
        if self.on_gpu() {
            return self.gpu_runner(heap_bytes, options);
        }
        let mut simulator =
            Simulator::new(heap_bytes, options, self.seed)?.ensure_fits_in_memory()?;
        if self.backing == Some(Backing::Growing) {
            simulator = simulator.growing();
        }
        Runner::new(simulator, self.seed)
    }

    #[cfg(feature = "cuda")]
    fn gpu_runner(&self, heap_bytes: u64, options: Options) -> Result<Runner> {
        use warpheap_host::{Error, Heap};

        let builder = Heap::builder(heap_bytes).device(self.device.unwrap_or(0));
        let builder = match self.backing {
            None => builder,
            Some(Backing::CudaHeap) => builder.backing(warpheap_host::Backing::CudaHeap),
            Some(Backing::Buffer) => builder.backing(warpheap_host::Backing::Buffer),
            Some(Backing::Growing) => builder.backing(warpheap_host::Backing::Growing),
        };
        match builder.options(options).build() {
            Ok(heap) => Runner::new(warpheap::internal::Gpu::new(heap)?, self.seed),
            Err(error @ Error::LimitClamped { .. }) => {
                bail!("{error}, which here is --backing buffer")
            }
            Err(error @ (Error::NoDriver { .. } | Error::Cuda { call: "cuInit", .. })) => {
                Err(error).context("no GPU can be used (--sim needs none)")
            }
            Err(error) => Err(error.into()),
        }
    }

    #[cfg(not(feature = "cuda"))]
    fn gpu_runner(&self, _: u64, _: Options) -> Result<Runner> {
        bail!(
            "--device and that --backing need a GPU, and this program was built without `--features cuda`"
        )
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    if arguments.sim && arguments.on_gpu() {
        let message = "'--sim' cannot be used with any '--backing' but 'growing'\n";
        clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, message).exit();
    }
    let defaults = if arguments.on_gpu() {
        ON_GPU
    } else {
        ON_SIMULATOR
    };
    let heap_bytes = arguments.heap.unwrap_or(defaults.heap_bytes);
    let threads = arguments.threads.unwrap_or(defaults.threads);
    let plans = arguments.plans(heap_bytes, threads);
    let progress = progress_bar(plans.len() as u64 * u64::from(arguments.rounds))?;
    // The driver takes seconds to compile the kernels, the first time.
    progress.set_message("loading");
    check_outputs(arguments.record.as_deref(), arguments.report.as_deref())?;
    let mut runner = arguments.runner(heap_bytes)?;
    plans.iter().try_for_each(|plan| plan.check(heap_bytes))?;
    if !arguments.on_gpu() {
        ensure_room_to_simulate(&plans, heap_bytes)?;
    }

    runner.recorder = arguments.records().then(RefCell::default);
    let outcome = run_plans(arguments, &mut runner, plans, threads, progress);
    // A run that failed is the one most worth a recording.
    let saved = runner
        .recorder
        .as_mut()
        .map(|recorder| arguments.save(recorder.get_mut()));
    outcome.and(saved.unwrap_or(Ok(())))
}

fn run_plans(
    arguments: &Arguments,
    runner: &mut Runner,
    plans: Vec<Plan>,
    threads: u32,
    progress: ProgressBar,
) -> Result<()> {
    let mut summary = Summary::new(runner.backend(), threads, arguments.seed)?;
    let mut first_fault = None;
    for plan in plans {
        progress.set_message(plan.workload.to_string());
        runner.reset()?;
        let start = Instant::now();
        let (outcome, served) = plan
            .run_with_share(runner, || progress.inc(1))
            .inspect_err(|error| runner.record_stop(error))
            .context(plan.workload)?;
        summary.add(&plan, &outcome, served, start.elapsed());
        first_fault = first_fault.or(outcome.fault().map(|fault| (plan.workload, fault)));
    }
    drop(progress);

    let text = if arguments.json {
        serde_json::to_string(&summary)?
    } else {
        summary.to_string()
    };
    writeln!(std::io::stdout(), "{text}").context("writing the results")?;
    match first_fault {
        Some((workload, fault)) => bail!("{workload}: {fault}"),
        None => Ok(()),
    }
}

/// Drawn on standard error, if that is a terminal.
fn progress_bar(rounds: u64) -> Result<ProgressBar> {
    let style =
        ProgressStyle::with_template("{spinner} {msg:8} {bar:30} {pos}/{len} rounds, {elapsed}")?;
    let bar = ProgressBar::new(rounds)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    Ok(bar)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::{Arguments, Workload};

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        arguments: Arguments,
    }

    #[test]
    fn a_heap_too_large_to_age_is_refused_only_if_ageing_is_named() {
        const HEAP_BYTES: u64 = 128 << 30;
        let plans = |words: &[&str]| Command::parse_from(words).arguments.plans(HEAP_BYTES, 1);
        let usual = plans(&["stress"]);
        assert!(usual.iter().any(|plan| plan.workload == Workload::Fill));
        assert!(usual.iter().all(|plan| plan.check(HEAP_BYTES).is_ok()));
        let named = plans(&["stress", "--workload", "ageing"]);
        assert!(named[0].check(HEAP_BYTES).is_err());
    }
}
