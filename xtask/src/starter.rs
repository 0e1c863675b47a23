//! Uses a copy of the starter project as its guide says to.

use std::path::Path;

use anyhow::{Result, ensure};
use regex_lite::Regex;
use xshell::{Shell, cmd};

use crate::workspace::target_dir;

const STARTER: &str = "examples/starter";
const KERNELS: &str = "kernels/src/lib.rs";
const TIDY: &str = "routes.put(index, map::corners(&route));";
const FAT_BINARY_MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();

/// Cargo takes the packaged crates for the published ones anywhere under `scratch`.
pub fn check(sh: &Shell, scratch: &Path) -> Result<()> {
    let copy = scratch.join("starter");
    for file in cmd!(sh, "git -C {STARTER} ls-files").read()?.lines() {
        sh.write_file(
            copy.join(file),
            sh.read_file(Path::new(STARTER).join(file))?,
        )?;
    }
    let target = target_dir(sh)?;
    let _shared = sh.push_env("CARGO_TARGET_DIR", &target);
    let _hopper = sh.push_env("WARPHEAP_GPUS", "90");
    let _in_copy = sh.push_dir(copy);
    let paths = Regex::new(r#", path = "\.\./[^"]+""#)?;
    sh.write_file(
        "Cargo.toml",
        &*paths.replace_all(&sh.read_file("Cargo.toml")?, ""),
    )?;

    cmd!(sh, "cargo clippy --all-targets -- -D warnings").run()?;
    cmd!(sh, "cargo test --package routes-kernels").run()?;
    cmd!(sh, "cargo build").run()?;
    let program = sh.read_binary_file(target.join("debug/routes"))?;
    let has_machine_code = program.windows(4).any(|bytes| bytes == FAT_BINARY_MAGIC);
    ensure!(has_machine_code, "the starter has no fat binary");
    fails_with_a_leak(sh)
}

fn fails_with_a_leak(sh: &Shell) -> Result<()> {
    let source = sh.read_file(KERNELS)?;
    ensure!(source.contains(TIDY), "{KERNELS} no longer has `{TIDY}`");
    let leaky = format!("{TIDY} core::mem::forget(route);");
    sh.write_file(KERNELS, source.replace(TIDY, &leaky))?;
    let test = cmd!(sh, "cargo test --package routes-kernels --test simulated");
    let output = test.ignore_status().output()?;
    let log = String::from_utf8_lossy(&output.stdout);
    ensure!(
        !output.status.success() && log.contains("blocks were left behind"),
        "the starter's test missed a planted leak:\n{log}"
    );
    eprintln!("The starter's test caught a planted leak");
    Ok(())
}
