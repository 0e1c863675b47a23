//! The wheel, and its trial in new environments.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::workspace::{fresh_folder, target_dir};
use crate::{dist, toolchain};

/// The versions that `install()` is tested with.
const FRAMEWORKS: [&str; 4] = [
    "cupy-cuda13x==14.2.*",
    "numba-cuda==0.30.*",
    "numba-cuda-mlir==0.6.*",
    "cuda-toolkit[nvvm]==13.0.*",
];
const TOOLS: [&str; 3] = ["pytest", "pytest-xdist", "pyelftools"];
const MOCK_DRIVER: [&str; 3] = [
    "capi/tests/builds/mock/driver.cpp",
    "capi/tests/builds/mock/modules.cpp",
    "python/tests/mock_driver.cpp",
];

/// Returns the wheel's file.
pub fn wheel(sh: &Shell, machines: dist::Machines) -> Result<PathBuf> {
    let mut options = dist::Options::with_program(true);
    options.machines = machines;
    let dist = dist::build(sh, &options)?;
    let wheels = fresh_folder(sh, "wheels")?;
    cmd!(sh, "python3 -m pip wheel --quiet --no-deps -w {wheels} .")
        .env("WARPHEAP_DIST", dist)
        .run()?;
    let wheel = sh.read_dir(&wheels)?.pop().context("pip made no wheel")?;
    eprintln!("Built {}", wheel.display());
    Ok(wheel)
}

/// All that can be checked with no GPU, from outside the checkout.
pub fn check(sh: &Shell) -> Result<()> {
    let (wheel, scratch) = (wheel(sh, dist::Machines::default())?, sh.create_temp_dir()?);
    let (checkout, scratch) = (sh.current_dir(), scratch.path());
    let mock = sh.create_dir(scratch.join("driver"))?;
    cmd!(
        sh,
        "c++ -std=c++17 -shared -fPIC -fvisibility=hidden -Wl,-Bsymbolic,-soname=libcuda.so.1
            -I capi/tests/builds/mock {MOCK_DRIVER...} -o {mock}/libcuda.so.1"
    )
    .run()?;

    let package = format!("{}[cu13]", wheel.display());
    let packages = [&[&*package], &FRAMEWORKS[..], &["mypy==2.3.*"]].concat();
    let python = environment(sh, "python3".as_ref(), &scratch.join("wheel"), &packages)?;
    let sources = ["warpheap", "build_hook.py", "benchmark.py"].map(|it| format!("python/{it}"));
    cmd!(sh, "{python} -m mypy {sources...}").run()?;
    test(sh, &python, &mock, &[])?;

    // The oldest Python and CUDA, with no framework. pip builds what is committed.
    // Python 3.10's pip refuses a URL with no host.
    let url = format!("git+file://localhost{}", checkout.display());
    let package = format!("warpheap[cu12] @ {url}");
    let _shared = sh.push_env("CARGO_TARGET_DIR", target_dir(sh)?.join("from-git"));
    let oldest = toolchain::python("3.10", sh)?;
    let python = environment(sh, &oldest, &scratch.join("git"), &[&package])?;
    test(sh, &python, &mock, &["-k", "not cupy and not numba"])
}

/// Returns its interpreter.
fn environment(sh: &Shell, python: &Path, folder: &Path, packages: &[&str]) -> Result<PathBuf> {
    cmd!(sh, "{python} -m venv {folder}").run()?;
    let python = folder.join("bin/python");
    cmd!(
        sh,
        "{python} -m pip install --quiet --disable-pip-version-check {packages...} {TOOLS...}"
    )
    .run()?;
    Ok(python)
}

fn test(sh: &Shell, python: &Path, mock: &Path, options: &[&str]) -> Result<()> {
    // Or NVRTC's headers could be found in the toolkit, which users may lack.
    Ok(cmd!(sh, "{python} -m pytest --quiet -n auto {options...}")
        .env("LD_LIBRARY_PATH", mock)
        .env_remove("CUDA_PATH")
        .env_remove("CUDA_HOME")
        .run()?)
}
