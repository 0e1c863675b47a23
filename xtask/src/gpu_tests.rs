//! Gathers everything that needs a GPU in one folder, which runs on a machine with only a driver.

use std::path::Path;

use anyhow::Result;
use cargo_metadata::{Message, Package};
use xshell::{Shell, cmd};

use crate::workspace::{enter_examples, fresh_folder, metadata};
use crate::{builds, cpp, dist, toolchain};

pub fn build(sh: &Shell) -> Result<()> {
    let dist = dist::build(sh, &dist::Options::with_program(true))?;
    let out = fresh_folder(sh, "gpu-tests")?;
    let _stub = sh.push_env("LD_LIBRARY_PATH", toolchain::stub_driver(sh)?);
    // This machine may have no GPU to assemble for.
    let gpus = sh.var("WARPHEAP_GPUS").unwrap_or_else(|_| "90".into());
    let _gpus = sh.push_env("WARPHEAP_GPUS", gpus);

    let mut packages = metadata(sh)?.packages;
    packages.retain(|package| package.features.contains_key("cuda"));
    gather(sh, &packages, &["--features=cuda"], &out)?;
    {
        let _examples = enter_examples(sh)?;
        gather(sh, &metadata(sh)?.packages, &[], &out)?;
        let _starter = sh.push_dir("starter");
        gather(sh, &metadata(sh)?.packages, &[], &out)?;
    }
    let programs = sh.create_dir(out.join("programs"))?;
    for (source, package) in cpp::GPU_PROGRAMS {
        let program = cpp::compile(sh, &dist, source, package, &programs)?;
        cmd!(sh, "strip {program}").quiet().run()?;
    }
    builds::for_gpu(sh, &dist, &out.join("builds"))?;
    sh.copy_file("xtask/run-gpu-tests", out.join("run"))?;
    eprintln!(
        "Built {}: copy it anywhere, and start its `run`",
        out.display()
    );
    Ok(())
}

/// Builds every target of `packages`, and files those that use a GPU under `out`.
fn gather(sh: &Shell, packages: &[Package], features: &[&str], out: &Path) -> Result<()> {
    let selection = packages
        .iter()
        .flat_map(|package| ["--package", &package.name]);
    let messages = cmd!(
        sh,
        "cargo build --release --all-targets {selection...} {features...} --message-format=json-render-diagnostics"
    )
    .read()?;
    for message in Message::parse_stream(messages.as_bytes()) {
        let Message::CompilerArtifact(built) = message? else {
            continue;
        };
        let package = packages
            .iter()
            .find(|package| package.id == built.package_id);
        let (Some(package), Some(path)) = (package, &built.executable) else {
            continue;
        };
        let (package, target) = (&package.name, &built.target);
        let name = if target.is_bench() {
            format!("benches/{package}-{}", target.name)
        } else if built.profile.test {
            if cmd!(sh, "{path} --list --ignored --format terse")
                .read()?
                .is_empty()
            {
                continue;
            }
            format!("tests/{package}-{}", target.name)
        } else if target.name == "warpheap" {
            "bin/warpheap".into()
        } else {
            format!("programs/{}", target.name)
        };
        let copy = out.join(name);
        sh.create_dir(copy.with_file_name(""))?;
        cmd!(sh, "strip {path} -o {copy}").quiet().run()?;
    }
    Ok(())
}
