//! `cargo xtask`: the commands that need more than cargo alone.

mod bare_code;
mod builds;
mod cpp;
mod device_library;
mod dist;
mod fast_paths;
mod faults;
mod gpu_tests;
mod libraries;
mod lint;
mod package;
mod ptx;
mod python;
mod released;
mod starter;
mod toolchain;
mod workspace;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Parser;
use xshell::{Shell, cmd};

/// Builds and checks warpheap. Each command installs the CUDA toolkit and rust-src if it needs them.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run `warpheap stress`: on the GPU if there is one, or else on the simulator
    #[command(disable_help_flag = true)]
    Stress {
        /// Options for `warpheap stress`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        options: Vec<OsString>,
    },
    /// Run the tests that need no GPU, build the PTX and have ptxas assemble it
    Test,
    /// Plant faults in a copy of the allocator, one at a time, and see a test catch each
    Faults {
        /// The faults to plant [default: all]
        names: Vec<String>,
    },
    /// Build target/dist: the command line with GPU support, and the package for CUDA C++
    Dist(dist::Options),
    /// Build the Python package, in target/wheels
    Wheel(dist::Machines),
    /// Install the Python package from its wheel and from git, and run its tests that need no GPU
    Python,
    /// Build target/gpu-tests: the GPU tests, examples and benchmarks, to run on any machine
    GpuTests,
    /// Build and run the dynamic graph's benchmark, which is in C++
    Graph,
    /// Regenerate the PTX that warpheap-host ships
    Ptx,
    /// Run rustfmt, clippy and rustdoc on everything, for the host and for the GPU
    Lint,
    /// Build target/dist and the examples, those in C++ through both pkg-config and CMake
    Examples {
        /// Also build the last release's examples, from git's history, against today's code
        #[arg(long)]
        released: bool,
    },
    /// Package the public crates, and try `cargo install` and the starter project on them
    Package,
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    let sh = &Shell::new()?;
    // Read at run time, since a checkout can move without this program being rebuilt.
    let xtask = sh
        .var("CARGO_MANIFEST_DIR")
        .context("run this as `cargo xtask`")?;
    sh.change_dir(Path::new(&xtask).parent().context("xtask has no parent")?);
    match task {
        Task::Stress { options } => stress(sh, &options),
        Task::Test => test(sh),
        Task::Faults { names } => faults::run(sh, &names),
        Task::Dist(options) => dist::build(sh, &options).map(drop),
        Task::Wheel(machines) => python::wheel(sh, machines).map(drop),
        Task::Python => python::check(sh),
        Task::GpuTests => gpu_tests::build(sh),
        Task::Graph => graph(sh),
        Task::Ptx => ptx::regenerate(sh),
        Task::Lint => lint::run(sh),
        Task::Examples { released } => examples(sh, released),
        Task::Package => package::check(sh),
    }
}

fn stress(sh: &Shell, options: &[OsString]) -> Result<()> {
    let mut cargo = Command::new("cargo");
    cargo.args([
        "run",
        "--release",
        "--package",
        "warpheap",
        "--manifest-path",
    ]);
    cargo.arg(sh.current_dir().join("Cargo.toml"));
    if options.iter().any(|option| option == "--sim") {
        cargo.args(["--", "stress"]);
    } else if toolchain::has_gpu(sh) {
        toolchain::need_all(sh)?;
        cargo.args(["--features", "cuda", "--", "stress"]);
    } else {
        eprintln!("nvidia-smi lists no GPU, so this runs on the simulator.");
        cargo.args(["--", "stress", "--sim"]);
    }
    // In this process's place, so that its exit status and the caller's folder stay as they are.
    Err(cargo.args(options).exec()).context("cannot run cargo")
}

fn test(sh: &Shell) -> Result<()> {
    toolchain::need_all(sh)?;
    ptx::check(sh)?;
    cmd!(sh, "cargo test --workspace --no-fail-fast").run()?;
    cmd!(
        sh,
        "cargo test --package warpheap-host-mock-tests --all-features"
    )
    .run()?;
    // These are ignored only for want of rust-src.
    cmd!(
        sh,
        "cargo test --package warpheap-build --test compile -- --ignored"
    )
    .run()?;
    cmd!(
        sh,
        "cargo test --package warpheap-model --test ptx -- --ignored"
    )
    .run()?;
    Ok(())
}

fn graph(sh: &Shell) -> Result<()> {
    let dist = dist::build(sh, &dist::Options::with_program(false))?;
    let folder = workspace::fresh_folder(sh, "graph")?;
    let program = cpp::compile(sh, &dist, cpp::GRAPH, "warpheap", &folder)?;
    Ok(cmd!(sh, "{program}").run()?)
}

fn examples(sh: &Shell, with_released: bool) -> Result<()> {
    let dist = dist::build(sh, &dist::Options::with_program(true))?;
    cmd!(sh, "{dist}/bin/warpheap stress --sim --workload burst")
        .env("LD_LIBRARY_PATH", toolchain::stub_driver(sh)?)
        .run()?;
    cpp::check(sh, &dist)?;
    builds::check(sh)?;
    if with_released {
        released::build_examples(sh, &dist)?;
    }
    let _examples = workspace::enter_examples(sh)?;
    cmd!(sh, "cargo build --all-targets").run()?;
    // With no stub of the driver, since a simulator test must start without one.
    cmd!(sh, "cargo test --package plain-rustc").run()?;
    Ok(())
}
