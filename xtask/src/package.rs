//! Packages the public crates, and installs `warpheap` as its users do.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::workspace::{public_crates, target_dir};
use crate::{starter, toolchain};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn check(sh: &Shell) -> Result<()> {
    let crates = public_crates(sh)?;
    let selection = crates.iter().flat_map(|name| ["--package", name]);
    // Cargo would verify each package by building it, which the installs below do.
    cmd!(sh, "cargo package --no-verify --allow-dirty {selection...}").run()?;

    // Outside the checkout, so that nothing in it can fill a gap in a package.
    let scratch = sh.create_temp_dir()?;
    let scratch = scratch.path();
    unpack(sh, &crates, scratch)?;
    let unpacked = format!("--path={}/warpheap-{VERSION}", scratch.display());
    let git = format!("--git=file://{}", sh.current_dir().display());
    let sources: [&[&str]; 2] = [&[&unpacked], &[&git, "--locked", "warpheap"]];

    for source in sources {
        install_and_run(sh, source, false, scratch)?;
    }
    toolchain::need_all(sh)?;
    for source in sources {
        install_and_run(sh, source, true, scratch)?;
    }
    starter::check(sh, scratch)
}

/// Lays the packages out in `folder`, where cargo takes them for the published ones.
fn unpack(sh: &Shell, crates: &[String], folder: &Path) -> Result<()> {
    let packages = target_dir(sh)?.join("package");
    let mut config = String::from("[patch.crates-io]\n");
    for name in crates {
        let archive = packages.join(format!("{name}-{VERSION}.crate"));
        // With fresh times, or cargo would take an earlier run's build for this one's.
        cmd!(sh, "tar --touch -xzf {archive} -C {folder}")
            .quiet()
            .run()?;
        if name != "warpheap" {
            config += &format!("{name}.path = \"{name}-{VERSION}\"\n");
        }
    }
    Ok(sh.write_file(folder.join(".cargo/config.toml"), config)?)
}

fn install_and_run(sh: &Shell, source: &[&str], cuda: bool, scratch: &Path) -> Result<()> {
    let target = target_dir(sh)?;
    let _outside = sh.push_dir(scratch);
    let (features, backend) = (cuda.then_some("--features=cuda"), cuda.then_some("--sim"));
    // The dev profile and our target folder, so that the dependencies are not built again.
    cmd!(
        sh,
        "cargo install --debug --force --target-dir {target} --root {scratch} {features...} {source...}"
    )
    .run()?;
    // With no stub of the driver, since the program must start without one.
    let json = cmd!(
        sh,
        "{scratch}/bin/warpheap stress --threads 512 --json {backend...}"
    )
    .read()?;
    let run: Value = serde_json::from_str(&json)?;
    ensure!(
        run["allocations"].as_u64() > Some(0) && run["corrupt"] == 0,
        "the installed program printed {json}"
    );
    Ok(())
}
