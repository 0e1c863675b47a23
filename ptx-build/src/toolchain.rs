//! A cargo that builds for the GPU, with a sysroot of its own.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustc_build_sysroot::{SysrootBuilder, SysrootConfig, encode_rustflags, rustc_sysroot_src};

use crate::error::{Error, OnPath};
use crate::script::cargo_has_flag;

pub const SOURCE_VARIABLE: &str = "RUST_SRC_PATH";
pub const CACHE_VARIABLE: &str = "WARPHEAP_CACHE_DIR";
const TARGET: &str = "nvptx64-nvidia-cuda";

/// The releases of Rust whose PTX has been built and assembled, by `.ci/run` or `.ci/other-rust`.
const TESTED: [&str; 2] = ["1.95", "1.96"];

/// These come after the flags of the user's profile, and so overrule them. `ptxas` rejects LLVM's
/// debug information, and the allocator is found in the PTX by what optimisation leaves of it.
const PROFILE_FLAGS: [&str; 2] = ["-Cdebuginfo=0", "-Copt-level=3"];

/// rustc's jump threading and LLVM's first simplification copy warp operations into both arms of a
/// branch that lanes take differently. That splits the warp, and has made an H100 hand out one
/// block twice.
const CONVERGENCE_FLAGS: [&str; 2] = [
    "-Zmir-enable-passes=-JumpThreading",
    "-Cllvm-args=-simplifycfg-max-small-block-size=0",
];

/// Each architecture, and the PTX version that has all the instructions the allocator uses on it.
const PTX_VERSIONS: [(u32, u32); 13] = [
    (70, 78),
    (72, 78),
    (75, 78),
    (80, 78),
    (86, 78),
    (87, 78),
    (89, 78),
    (90, 86),
    (100, 86),
    (103, 88),
    (110, 90),
    (120, 87),
    (121, 88),
];

pub fn known_architectures() -> [u32; PTX_VERSIONS.len()] {
    PTX_VERSIONS.map(|(sm, _)| sm)
}

#[derive(Clone, Copy)]
pub struct Architecture {
    sm: u32,
    ptx: u32,
}

impl Architecture {
    pub fn new(sm: u32) -> Result<Self, Error> {
        PTX_VERSIONS
            .into_iter()
            .find_map(|(known, ptx)| (known == sm).then_some(Self { sm, ptx }))
            .ok_or(Error::Architecture(sm))
    }

    fn rustflags(self) -> Vec<String> {
        let target = [
            format!("-Ctarget-cpu=sm_{}", self.sm),
            format!("-Ctarget-feature=+ptx{}", self.ptx),
        ];
        [target, PROFILE_FLAGS.map(Into::into)].concat()
    }

    /// rustc gives no `target_feature` at all for an architecture that is newer than its own list.
    fn cfgs(self) -> impl Iterator<Item = String> {
        let reached = [80, 90].into_iter().filter(move |&sm| sm <= self.sm);
        reached.map(|sm| format!("--cfg=warpheap_sm_{sm}"))
    }
}

pub fn cache_or(default: &Path) -> Result<PathBuf, Error> {
    let chosen = path_in(CACHE_VARIABLE).unwrap_or_else(|| default.to_owned());
    std::path::absolute(&chosen).on_path(&chosen)
}

/// `cargo SUBCOMMAND --target nvptx64-nvidia-cuda`, after building `core` and `alloc` if need be.
pub fn cargo(subcommand: &str, architecture: Architecture, cache: &Path) -> Result<Command, Error> {
    let mut flags = vec!["--sysroot".into(), sysroot(architecture, cache)?.into()];
    let own = architecture.rustflags().into_iter();
    flags.extend(own.chain(architecture.cfgs()).map(Into::into));
    flags.extend(CONVERGENCE_FLAGS.map(Into::into));
    let mut cargo = isolated_cargo();
    cargo
        .args([subcommand, "--target", TARGET])
        .env("CARGO_ENCODED_RUSTFLAGS", encode_rustflags(&flags));
    Ok(cargo)
}

pub fn version() -> Result<Vec<u8>, Error> {
    let mut rustc = rustc();
    let output = rustc.arg("-vV").output().on_path(rustc.get_program())?;
    Ok(output.stdout)
}

/// A last paragraph for a failure, or nothing if this compiler is a tested one.
pub fn untested_note() -> String {
    note_for(&String::from_utf8_lossy(&version().unwrap_or_default()))
}

fn note_for(version: &str) -> String {
    let release = version.split(' ').nth(1).unwrap_or_default();
    let is_tested = |series: &&str| release.starts_with(&format!("{series}."));
    if release.is_empty() || TESTED.iter().any(is_tested) && !release.contains('-') {
        return String::new();
    }
    format!(
        "\n\nnote: this warpheap was tested with Rust {}, and not with {release}. Kernels need \
         unstable features, which any release may change. Unless the fault is in your own code, \
         try `cargo +{}`, or a newer warpheap.",
        TESTED.join(" and "),
        TESTED[TESTED.len() - 1],
    )
}

/// Makes `folder`, and keeps other processes out of it until the result is dropped.
pub fn lock(folder: &Path) -> Result<File, Error> {
    fs::create_dir_all(folder).on_path(folder)?;
    let path = folder.join("lock");
    let file = File::create(&path).on_path(&path)?;
    file.lock().on_path(&path)?;
    Ok(file)
}

fn sysroot(architecture: Architecture, cache: &Path) -> Result<PathBuf, Error> {
    let source = rust_source()?;
    let key = crate::digest((version()?, &source, PROFILE_FLAGS));
    let folder = cache.join(format!("sysroots/sm_{}-{key}", architecture.sm));
    // Build scripts run in parallel: the others wait here, and then find it built.
    let _lock = lock(&folder)?;
    SysrootBuilder::new(&folder, TARGET)
        .sysroot_config(SysrootConfig::NoStd)
        .rustflags(architecture.rustflags())
        .rustflags(["-Cdebug-assertions=no", "-Coverflow-checks=no"])
        .cargo(isolated_cargo())
        .build_from_source(&source)
        .map_err(|error| Error::Sysroot(format!("{error:#}")))?;
    Ok(folder)
}

fn rust_source() -> Result<PathBuf, Error> {
    let source = match path_in(SOURCE_VARIABLE) {
        Some(path) => path,
        None => rustc_sysroot_src(rustc()).map_err(|error| Error::Sysroot(format!("{error:#}")))?,
    };
    if !source.join("core/Cargo.toml").exists() {
        return Err(Error::NoRustSource(source));
    }
    source.canonicalize().on_path(&source)
}

/// Cargo, without what the outer cargo set for the host's build. The job server is kept.
pub fn isolated_cargo() -> Command {
    const HOST_ONLY: [&str; 10] = [
        "CARGO_BUILD_TARGET",
        "CARGO_CFG_",
        "CARGO_FEATURE_",
        "CARGO_INCREMENTAL",
        "CARGO_PROFILE_",
        "CLIPPY_ARGS",
        "DEP_",
        "OUT_DIR",
        "RUSTC_WORKSPACE_WRAPPER",
        "RUSTFLAGS",
    ];
    let mut cargo = Command::new(path_in("CARGO").unwrap_or_else(|| "cargo".into()));
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if HOST_ONLY.iter().any(|prefix| text.starts_with(prefix)) {
            cargo.env_remove(&name);
        }
    }
    // Kernel entry points, inline PTX and building `core` are all unstable.
    cargo.env("RUSTC_BOOTSTRAP", "1");
    // The output is read, and shown inside an error or a warning.
    cargo.env("CARGO_TERM_COLOR", "never");
    // As a variable, since the flag does not reach `cargo clippy`.
    cargo.env("CARGO_TERM_QUIET", "true");
    if cargo_has_flag("--offline") {
        cargo.env("CARGO_NET_OFFLINE", "true");
    }
    cargo
}

fn rustc() -> Command {
    Command::new(path_in("RUSTC").unwrap_or_else(|| "rustc".into()))
}

pub fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use super::note_for;

    #[test]
    fn only_an_untested_compiler_is_named() {
        assert_eq!(note_for("rustc 1.96.1 (abc 2026-06-01)"), "");
        for release in ["1.100.0", "1.96.0-nightly", "1.950.0"] {
            let note = note_for(&format!("rustc {release} (abc)"));
            assert!(note.contains(&format!("and not with {release}.")), "{note}");
        }
    }
}
