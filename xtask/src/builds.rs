//! Tries the ways in which C++ projects are put together: see `capi/tests/builds`.

use std::path::{Path, PathBuf};
use std::{env, thread};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::workspace::{fresh_folder, target_dir};
use crate::{dist, toolchain};

const SOURCE: &str = "capi/tests/builds";

/// All that can be checked with no GPU, on the package as its archive has it.
pub fn check(sh: &Shell) -> Result<()> {
    let folder = fresh_folder(sh, "builds")?;
    let archive = dist::archive_path(sh)?;
    cmd!(sh, "tar -xf {archive} -C {folder}").run()?;
    let package = folder.join(dist::archive_folder());

    let mocked = folder.join("on the mock");
    make(sh, &package, &mocked, &["MOCK=1"])?;
    cmd!(sh, "{mocked}/check").run()?;

    // NVIDIA's runtime registers device code before `main`, whatever the driver.
    let real = folder.join("on the stub");
    let libraries = env::join_paths([&toolchain::stub_driver(sh)?, &real])?;
    let _stub = sh.push_env("LD_LIBRARY_PATH", libraries);
    make(sh, &package, &real, &["linked"])?;
    cmd!(sh, "{real}/linked").run()?;

    cmake_routes(sh, &package, &folder)?;
    require_flag_named(sh, &package, &folder)
}

/// Builds the programs for a GPU, and their `check`, in `folder`.
pub fn for_gpu(sh: &Shell, package: &Path, folder: &Path) -> Result<()> {
    make(sh, package, folder, &[])?;
    cmake_routes(sh, package, folder)?;
    cmd!(sh, "find {folder} ( -name *.o -o -type l ) -delete").run()?;
    let scraps = "( -name CMakeFiles -o -name _deps ) -prune -exec rm -r {} +".split(' ');
    cmd!(sh, "find {folder} {scraps...}").run()?;
    Ok(())
}

fn make(sh: &Shell, package: &Path, folder: &Path, arguments: &[&str]) -> Result<()> {
    sh.create_dir(folder)?;
    // By links, since make takes a space for the end of a name.
    let mut links = vec![("checkout", sh.current_dir()), ("dist", package.into())];
    links.extend(toolchain::run_time_compilers(sh)?.map(|folder| ("jit", folder)));
    for (name, place) in &links {
        std::os::unix::fs::symlink(place, folder.join(name))?;
    }
    let jit = folder.join("jit").exists().then_some("JIT=jit");
    let (jobs, makefile) = (
        jobs()?,
        PathBuf::from("checkout").join(SOURCE).join("Makefile"),
    );
    let make = cmd!(
        sh,
        "make --silent --jobs={jobs} -C {folder} -f {makefile} DIST=dist {jit...} {arguments...}"
    );
    Ok(make.run()?)
}

fn cmake_routes(sh: &Shell, package: &Path, folder: &Path) -> Result<()> {
    let found = format!("-DCMAKE_PREFIX_PATH={}", package.display());
    let fetched = [
        format!("-DFROM={}", sh.current_dir().display()),
        format!("-DWARPHEAP_TARGET_DIR={}", target_dir(sh)?.display()),
    ];
    cmake(sh, &folder.join("found"), &[&found])?;
    cmake(sh, &folder.join("alone"), &[&found, "-DCUDA_ALONE=ON"])?;
    cmake(sh, &folder.join("fetched"), &[&fetched[0], &fetched[1]])
}

fn cmake(sh: &Shell, build: &Path, options: &[&str]) -> Result<()> {
    let jobs = jobs()?;
    cmd!(
        sh,
        "cmake -S {SOURCE} -B {build} -DCMAKE_CUDA_ARCHITECTURES=90 --log-level=NOTICE {options...}"
    )
    .run()?;
    cmd!(sh, "cmake --build {build} --parallel {jobs}").run()?;
    let starts = cmd!(
        sh,
        "ctest --test-dir {build} --no-tests=error --output-on-failure"
    );
    Ok(starts.run()?)
}

fn jobs() -> Result<String> {
    Ok(thread::available_parallelism()?.to_string())
}

/// Fails unless a kernel that calls `warpheap_malloc` without `-rdc` is refused in so many words.
fn require_flag_named(sh: &Shell, package: &Path, folder: &Path) -> Result<()> {
    let source = folder.join("no_rdc.cu");
    let kernel = "__global__ void make(void **block) { *block = warpheap_malloc(1); }";
    sh.write_file(&source, format!("#include <warpheap.cuh>\n{kernel}"))?;
    let compile = cmd!(sh, "nvcc -c -I {package}/include {source} -o {source}.o");
    let output = compile.ignore_status().output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        !output.status.success() && said.contains("rdc_true"),
        "without -rdc, nvcc said: {said}"
    );
    Ok(())
}
