//! `warpheap run`. The work is done by the library that it preloads, which is in `capi/`.

use std::convert::Infallible;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{self, Command};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::report::check_outputs;
use super::units;

const LIBRARY: &str = "libwarpheap_run.so";

/// As a shell gives them.
const CANNOT_EXECUTE: i32 = 126;
const NOT_FOUND: i32 = 127;

#[derive(Args)]
pub struct Arguments {
    /// The size of each device's heap, metadata included [default: a heap that grows]
    #[arg(long, value_name = "SIZE", value_parser = units::bytes, allow_hyphen_values = true)]
    heap: Option<u64>,

    /// Use a checked heap, which catches overruns and writes after free
    #[arg(long)]
    checked: bool,

    /// Save a snapshot after each launch, for `warpheap report`. The heap is then counted, and slower
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,

    /// Record likewise, and write the report's page
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// The program takes this process's place, so its exit status and its signals are its own.
pub fn run(arguments: &Arguments) -> Result<Infallible> {
    check_outputs(arguments.record.as_deref(), arguments.report.as_deref())?;
    let (program, rest) = arguments.command.split_first().context("no program")?;
    let mut command = Command::new(program);
    command.args(rest).env("WARPHEAP_RUN", "1");
    if let Some(bytes) = arguments.heap {
        warpheap_host::internal::geometry(bytes)?;
        command.env("WARPHEAP_SIZE", bytes.to_string());
    }
    if arguments.checked {
        command.env("WARPHEAP_CHECKED", "1");
    }
    for (name, file) in [
        ("WARPHEAP_RECORD", &arguments.record),
        ("WARPHEAP_REPORT", &arguments.report),
    ] {
        if let Some(file) = file {
            command.env(name, path::absolute(file)?);
        }
    }
    preload(&mut command, &library_folder()?)?;

    let error = command.exec();
    eprintln!("error: cannot run {}: {error}", program.display());
    let is_missing = error.kind() == std::io::ErrorKind::NotFound;
    process::exit(if is_missing {
        NOT_FOUND
    } else {
        CANNOT_EXECUTE
    })
}

fn library_folder() -> Result<PathBuf> {
    let own = env::current_exe().context("cannot find this program's own file")?;
    let package = own.ancestors().nth(2).unwrap_or(Path::new("/"));
    let folder = package.join("lib/warpheap");
    ensure!(
        folder.join(LIBRARY).exists(),
        "there is no {}: `run` works from the package that `cargo xtask dist` builds",
        folder.join(LIBRARY).display()
    );
    Ok(folder)
}

fn preload(command: &mut Command, folder: &Path) -> Result<()> {
    let mut add = |name: &str, first: &OsStr| {
        let others = env::var_os(name).filter(|others| !others.is_empty());
        let all: Vec<_> = [first].into_iter().chain(others.as_deref()).collect();
        command.env(name, all.join(OsStr::new(":")));
    };
    let text = folder.to_string_lossy();
    ensure!(
        !text.contains([':', ';']),
        "the loader cannot take a library from {text}: move the package to a path with no : or ;"
    );
    // A space ends a name in LD_PRELOAD, and cannot be quoted.
    if text.contains(' ') {
        add("LD_LIBRARY_PATH", folder.as_os_str());
        add("LD_PRELOAD", LIBRARY.as_ref());
    } else {
        add("LD_PRELOAD", folder.join(LIBRARY).as_os_str());
    }
    Ok(())
}
