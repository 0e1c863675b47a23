//! warpheap beside CUDA's `malloc` and a bump pointer, in the same Rust kernels and the same run.

#[cfg(feature = "cuda")]
mod ageing;
#[cfg(feature = "cuda")]
mod measure;
#[cfg(feature = "cuda")]
mod parts;
mod plot;
mod results;
#[cfg(feature = "cuda")]
mod stage;
mod tables;
mod targets;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use crate::results::Results;
use crate::targets::Set;

/// Run it with `cargo bench --features cuda --bench allocators -- [OPTIONS]`.
#[derive(Parser)]
struct Arguments {
    /// What to measure [default: all, only workloads with --set, or nothing with --read]
    parts: Vec<Part>,

    /// The sets of the yardstick's rows to measure, with commas between them [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    set: Vec<Set>,

    /// Leave out CUDA's malloc, which takes most of the time
    #[arg(long)]
    no_cuda_malloc: bool,

    /// Skip a run of CUDA's malloc if smaller runs show that it needs more seconds than this
    #[arg(long, value_name = "SECONDS", default_value_t = 1.0)]
    patience: f64,

    /// Add the figures of an earlier results.csv, or of the yardstick's C++ programs
    #[arg(long, value_name = "CSV")]
    read: Vec<PathBuf>,

    /// Where results.csv and the plots go
    #[arg(long, value_name = "FOLDER", default_value = "target/allocators")]
    out: PathBuf,

    /// Cargo passes this. `cargo test --all-targets` does not, and then nothing runs.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// The yardstick's rows
    Workloads,
    /// A growing Vec, against allocate, copy and free
    Realloc,
    /// Bursts of one size, from 16 B to 16 MiB
    Sizes,
    /// Bursts from 1 to 10 million threads
    Threads,
    /// A burst on heaps from 8 MiB to 64 GiB
    Heaps,
    /// Churn on a heap that is 0 to 99% full
    Fullness,
    /// The share of a heap that one size can fill
    Capacity,
}

fn main() -> Result<()> {
    if !std::env::args().any(|argument| argument == "--bench") {
        eprintln!("nothing is measured without --bench");
        return Ok(());
    }
    let arguments = Arguments::parse();
    let mut results = Results::recorded_peers()?;
    for path in &arguments.read {
        results
            .read(path)
            .with_context(|| format!("reading {}", path.display()))?;
    }
    let parts = match (&*arguments.parts, &*arguments.read) {
        ([], _) if !arguments.set.is_empty() => &[Part::Workloads],
        ([], []) => Part::value_variants(),
        (parts, _) => parts,
    };
    std::fs::create_dir_all(&arguments.out)
        .with_context(|| format!("making {}", arguments.out.display()))?;
    if !parts.is_empty() {
        measure(&arguments, parts, &mut results)?;
    }
    tables::print(&results);
    plot::draw(&results, &arguments.out)?;
    println!("\nThe plots are in {}", arguments.out.display());
    Ok(())
}

#[cfg(feature = "cuda")]
use parts::measure;

#[cfg(not(feature = "cuda"))]
fn measure(_: &Arguments, _: &[Part], _: &mut Results) -> Result<()> {
    anyhow::bail!("measuring needs a GPU: run `cargo bench --features cuda`")
}
