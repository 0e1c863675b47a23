//! The dynamic graph of `examples/cuda-cpp`, which times itself on warpheap, in preallocated room
//! and on CUDA's `malloc`.

use std::process::Command;

use anyhow::{Context, Result, ensure};

fn main() -> Result<()> {
    // `cargo test --all-targets` runs this program too, without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        eprintln!("nothing is measured without --bench");
        return Ok(());
    }
    let status = Command::new(env!("CARGO"))
        .args(["xtask", "graph"])
        .status()
        .context("running cargo")?;
    ensure!(status.success(), "`cargo xtask graph` failed");
    Ok(())
}
