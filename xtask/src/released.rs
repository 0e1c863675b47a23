//! Builds the last release's examples against today's code, to show that its API still works.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use regex_lite::{Captures, Regex};
use xshell::{Shell, cmd};

use crate::cpp;
use crate::workspace::{fresh_folder, target_dir};

const RELEASE: &str = "b2748c8";

/// `dist` is today's package for CUDA C++.
pub fn build_examples(sh: &Shell, dist: &Path) -> Result<()> {
    let examples = unpack(sh)?;
    cpp::build_with_cmake(
        sh,
        &examples.join("cuda-cpp"),
        dist,
        &examples.join("cmake"),
    )?;
    let _shared = sh.push_env("CARGO_TARGET_DIR", target_dir(sh)?);
    let _in_examples = sh.push_dir(examples);
    Ok(cmd!(sh, "cargo build --all-targets").run()?)
}

/// Returns the release's `examples` folder, made to depend on this checkout.
fn unpack(sh: &Shell) -> Result<PathBuf> {
    let folder = fresh_folder(sh, "released")?;
    let archive = folder.join("examples.tar");
    // rust-cuda's example needs a compiler of its own.
    cmd!(
        sh,
        "git archive --output {archive} {RELEASE} examples :(exclude)examples/rust-cuda"
    )
    .run()
    .context(
        "the release must be in git's history: a shallow clone needs `git fetch --unshallow`",
    )?;
    cmd!(sh, "tar -xf {archive} -C {folder}").run()?;
    for file in cmd!(sh, "tar -tf {archive}").read()?.lines() {
        if file.ends_with("/Cargo.toml") {
            let path = folder.join(file);
            sh.write_file(&path, retarget(&sh.read_file(&path)?, &sh.current_dir())?)?;
        }
    }
    // With today's versions of the dependencies, none is built again.
    sh.copy_file("examples/Cargo.lock", folder.join("examples"))?;
    Ok(folder.join("examples"))
}

/// Points a manifest's dependencies on warpheap at `checkout`.
fn retarget(manifest: &str, checkout: &Path) -> Result<String> {
    let dependency = Regex::new(r#"(?m)^(warpheap\S* = \{ path = )"(?:\.\./)+([^"]+)""#)?;
    let manifest = dependency.replace_all(manifest, |parts: &Captures| {
        format!("{}{:?}", &parts[1], checkout.join(&parts[2]))
    });
    // In the shared target folder, cargo would otherwise take today's example for this one.
    let package = format!("[package]\nversion = \"0.0.0-release-{RELEASE}\"\n");
    Ok(manifest.replace("[package]\n", &package))
}
