//! The `warpheap` program.

mod cli;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

const USAGE_ERROR: u8 = 2;

/// A heap for code inside CUDA kernels.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Allocate and free from many threads, check every block, and report on the heap
    Stress(cli::stress::Arguments),
    /// Explain a recording: its leaks, its fragmentation, and the size of heap that it needs
    Report(cli::report::Arguments),
    /// Run a CUDA program that was built without warpheap, with its kernels' malloc on warpheap
    #[cfg(target_os = "linux")]
    Run(cli::run::Arguments),
}

fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) if error.kind() == ErrorKind::ValueValidation => {
            // The first line says all; the rest only points to --help.
            eprintln!("{}", error.to_string().lines().next().unwrap_or_default());
            return ExitCode::from(USAGE_ERROR);
        }
        Err(error) => error.exit(),
    };
    let outcome = match arguments.command {
        Command::Stress(arguments) => cli::stress::run(&arguments),
        Command::Report(arguments) => cli::report::run(&arguments),
        #[cfg(target_os = "linux")]
        Command::Run(arguments) => cli::run::run(&arguments).map(|never| match never {}),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
