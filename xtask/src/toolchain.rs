//! Finds the CUDA toolkit and `rust-src`, or installs them, and tells child processes where they are.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use xshell::{Shell, cmd};

const CUDA_VERSION: &str = "13.0";
const CUDA_PACKAGES: [&str; 6] = [
    "cuda-nvcc-impl",
    "cuda-nvcc-tools",
    "cuda-nvvm-impl",
    "cuda-cudart-dev",
    "cuda-driver-dev",
    "cuda-cuobjdump",
];
const CONDA_CLIENTS: [&str; 3] = ["micromamba", "mamba", "conda"];
const LIBRARY_IN_SYSROOT: &str = "lib/rustlib/src/rust/library";

/// Where installed tools and the GPU's `core` are kept, for every checkout.
pub fn cache() -> Result<PathBuf> {
    path_in("WARPHEAP_CACHE_DIR")
        .or_else(|| Some(path_in("XDG_CACHE_HOME")?.join("warpheap")))
        .or_else(|| Some(env::home_dir()?.join(".cache/warpheap")))
        .context("there is no home folder: set WARPHEAP_CACHE_DIR")
}

pub fn need_all(sh: &Shell) -> Result<()> {
    need_rust_source(sh)?;
    need_cuda(sh)
}

/// After this, `warpheap-build` works here and in child processes.
pub fn need_rust_source(sh: &Shell) -> Result<()> {
    export("WARPHEAP_CACHE_DIR", cache()?);
    if path_in("RUST_SRC_PATH").is_none() {
        export("RUST_SRC_PATH", find_or_install_rust_source(sh)?);
    }
    Ok(())
}

/// After this, `nvcc` and `ptxas` are on the path and `cust` builds.
fn need_cuda(sh: &Shell) -> Result<()> {
    let toolkit = find_or_install_cuda(sh)?;
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = [toolkit.join("bin")]
        .into_iter()
        .chain(env::split_paths(&path));
    export("PATH", env::join_paths(folders)?);
    export("CUDA_PATH", &toolkit);
    export("CUDA_LIBRARY_PATH", &toolkit);
    Ok(())
}

/// A folder for `LD_LIBRARY_PATH` that lets a program linked with the driver start without one.
/// Each of its driver calls then fails.
pub fn stub_driver(sh: &Shell) -> Result<PathBuf> {
    let toolkit = find_or_install_cuda(sh)?;
    let stub = ["lib64", "lib", "lib/x86_64-linux-gnu"]
        .map(|lib| toolkit.join(lib).join("stubs/libcuda.so"))
        .into_iter()
        .find(|stub| stub.exists())
        .with_context(|| format!("{} has no stubs/libcuda.so", toolkit.display()))?;
    let folder = sh.create_dir(crate::workspace::target_dir(sh)?.join("stub-driver"))?;
    sh.write_file(folder.join("libcuda.so.1"), sh.read_binary_file(stub)?)?;
    Ok(folder)
}

/// A folder with the `include` and `lib` of NVRTC and nvJitLink, unless the toolkit has them.
pub fn run_time_compilers(sh: &Shell) -> Result<Option<PathBuf>> {
    let toolkit = find_or_install_cuda(sh)?;
    let of_target = format!(
        "targets/{}-linux",
        env::consts::ARCH.replace("aarch64", "sbsa")
    );
    let has_them = |folder: &Path| folder.join("include/nvJitLink.h").exists();
    if has_them(&toolkit) || has_them(&toolkit.join(&of_target)) {
        return Ok(None);
    }
    let prefix = cache()?.join(format!("cuda-jit-{CUDA_VERSION}"));
    let pin = format!("cuda-version={CUDA_VERSION}");
    // That pin alone allows a later nvJitLink, whose programs do not start beside this toolkit's.
    let linker = format!("libnvjitlink-dev={CUDA_VERSION}");
    conda_prefix(sh, &prefix, &[&pin, "cuda-nvrtc-dev", &linker])
        .context("the CUDA toolkit lacks NVRTC and nvJitLink")?;
    Ok(Some(prefix.join(of_target)))
}

/// An interpreter of this version.
pub fn python(version: &str, sh: &Shell) -> Result<PathBuf> {
    let prefix = cache()?.join(format!("python-{version}"));
    conda_prefix(sh, &prefix, &[&format!("python={version}")])?;
    Ok(prefix.join("bin/python"))
}

pub fn has_gpu(sh: &Shell) -> bool {
    cmd!(sh, "nvidia-smi --list-gpus")
        .ignore_stderr()
        .read()
        .is_ok_and(|list| list.starts_with("GPU "))
}

fn find_or_install_rust_source(sh: &Shell) -> Result<PathBuf> {
    let installed = Path::new(&cmd!(sh, "rustc --print sysroot").read()?).join(LIBRARY_IN_SYSROOT);
    if installed.exists() {
        return Ok(installed);
    }
    let banner = cmd!(sh, "rustc --version").read()?;
    let version = banner.split(' ').nth(1).context("rustc has no version")?;
    let prefix = cache()?.join(format!("rust-src-{version}"));
    // conda-forge first, since it leaves the user's toolchain as it is. It has stable releases only.
    let Err(conda) = conda_prefix(sh, &prefix, &[&format!("rust-src={version}")]) else {
        return Ok(prefix.join(LIBRARY_IN_SYSROOT));
    };
    cmd!(sh, "rustup component add rust-src")
        .run()
        .with_context(|| {
            format!(
                "cannot install rust-src {version} from conda-forge ({conda}) or with rustup: \
                 install it, and set RUST_SRC_PATH to its `library` folder"
            )
        })?;
    Ok(installed)
}

fn find_or_install_cuda(sh: &Shell) -> Result<PathBuf> {
    let has_nvcc = |folder: &PathBuf| folder.join("bin/nvcc").exists();
    for variable in ["CUDA_PATH", "CUDA_HOME"] {
        if let Some(folder) = path_in(variable) {
            ensure!(
                has_nvcc(&folder),
                "{variable} is {}, which has no bin/nvcc: correct it or unset it",
                folder.display()
            );
            return Ok(folder);
        }
    }
    let beside_nvcc = which("nvcc").and_then(|nvcc| Some(nvcc.parent()?.parent()?.to_owned()));
    let usual = ["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from);
    if let Some(folder) = beside_nvcc.into_iter().chain(usual).find(has_nvcc) {
        return Ok(folder);
    }
    let prefix = cache()?.join(format!("cuda-{CUDA_VERSION}"));
    let pin = format!("cuda-version={CUDA_VERSION}");
    conda_prefix(sh, &prefix, &[&[&*pin], &CUDA_PACKAGES[..]].concat()).context(
        "there is no CUDA toolkit: install NVIDIA's (12.8 or newer) and set CUDA_PATH, \
         or install micromamba and run this again",
    )?;
    Ok(prefix)
}

/// Installs `packages` from conda-forge in `prefix`, unless an earlier run finished doing so.
fn conda_prefix(sh: &Shell, prefix: &Path, packages: &[&str]) -> Result<()> {
    let finished = prefix.join(".installed");
    if finished.exists() {
        return Ok(());
    }
    let Some(client) = CONDA_CLIENTS.into_iter().find_map(which) else {
        bail!("none of {} is on the path", CONDA_CLIENTS.join(", "));
    };
    eprintln!("Installing {} in {}", packages.join(" "), prefix.display());
    sh.remove_path(prefix)?;
    // Standard output is kept for the job's own results.
    cmd!(
        sh,
        "{client} create --quiet --yes --prefix {prefix} --override-channels --channel conda-forge {packages...}"
    )
    .ignore_stdout()
    .run()?;
    Ok(sh.write_file(finished, "")?)
}

fn which(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .find_map(|folder| folder.join(program).canonicalize().ok())
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

fn export(variable: &str, value: impl AsRef<OsStr>) {
    // SAFETY: this program has one thread.
    unsafe { env::set_var(variable, value) }
}
