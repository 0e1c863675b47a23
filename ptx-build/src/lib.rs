//! Compiles a `no_std` kernel crate to PTX with plain rustc, from a build script.
//!
//! ```no_run
//! // build.rs
//! fn main() -> Result<(), warpheap_build::Error> {
//!     warpheap_build::Kernels::new("kernels").compile()?;
//!     Ok(())
//! }
//! ```
//!
//! For a library named `my_kernels`, the host then has the PTX as
//! `include_str!(concat!(env!("OUT_DIR"), "/my_kernels.ptx"))`.
//!
//! The kernel crate is an ordinary library. It is built with fat LTO and `panic = "abort"`, and may
//! use `#![feature]` on a stable compiler. `core` and `alloc` are compiled from `rust-src`.
//! Its warnings are shown with the build's, and `cargo clippy` on the host's package lints it too.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `RUST_SRC_PATH` | The `library` folder of `rust-src` | The one in rustc's sysroot |
//! | `WARPHEAP_CACHE_DIR` | Where builds are kept, so that crates share one `core` | `target/warpheap` |
//! | `WARPHEAP_GPUS` | The GPUs that [`Kernels::compile_image`] assembles for, as in `90,120`, or `none` | Those that `nvidia-smi` lists |
//! | `CUDA_PATH` | The toolkit that it uses | The one on the path, or in `/usr/local/cuda` |

mod allocator;
mod artifact;
mod error;
mod machine_code;
mod registers;
mod script;
mod split;
mod stack;
mod toolchain;

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use artifact::Artifact;
pub use error::Error;
use error::OnPath;
use machine_code::{GPUS_VARIABLE, Module, TOOLKIT_VARIABLES, Toolkit};
use script::{CLIPPY_VARIABLE, DOCS_VARIABLE, out_dir};
use toolchain::{Architecture, CACHE_VARIABLE, SOURCE_VARIABLE};

/// A kernel crate, and how to compile it.
#[derive(Clone, Debug)]
#[must_use = "nothing is built until `compile` is called"]
pub struct Kernels {
    folder: PathBuf,
    architecture: u32,
    max_registers: u32,
    features: Vec<String>,
    default_features: bool,
    gpus: Option<Vec<u32>>,
}

impl Kernels {
    /// The crate whose `Cargo.toml` is in `folder`. A build script runs in its own package's folder.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            architecture: 75,
            max_registers: registers::DEFAULT,
            features: Vec::new(),
            default_features: true,
            gpus: None,
        }
    }

    /// The oldest GPU that the PTX runs on: 90 for `sm_90`. The default is 75, and the least is 70.
    pub fn architecture(mut self, sm: u32) -> Self {
        self.architecture = sm;
        self
    }

    /// The most registers that a thread of each kernel may use, from 24 to 255. The default, 64, is
    /// the most with which a block of 1,024 threads can be launched. Left to itself, the assembler
    /// gives a kernel over 100 for the sake of the allocator's slow path.
    pub fn max_registers(mut self, count: u32) -> Self {
        self.max_registers = count;
        self
    }

    /// Turns on one of the kernel crate's features.
    pub fn feature(mut self, name: impl Into<String>) -> Self {
        self.features.push(name.into());
        self
    }

    /// Turns off the kernel crate's default features.
    pub fn no_default_features(mut self) -> Self {
        self.default_features = false;
        self
    }

    /// The GPUs that [`compile_image`](Self::compile_image) assembles for, in place of those of this
    /// machine: 90 for `sm_90`. `WARPHEAP_GPUS` overrules it.
    pub fn gpus(mut self, gpus: impl IntoIterator<Item = u32>) -> Self {
        self.gpus = Some(gpus.into_iter().collect());
        self
    }

    /// Writes `OUT_DIR/<library name>.image` and returns that path. It holds the PTX, and machine
    /// code for this machine's GPUs, so that it loads on those with no wait for the driver's compiler.
    ///
    /// `cust`'s `Module::from_fatbin`, `cudarc`'s `Ptx::from_binary` and `cuModuleLoadData` take it.
    /// With no GPU or no CUDA toolkit it holds the PTX alone, unless GPUs were asked for by name.
    pub fn compile_image(&self) -> Result<PathBuf, Error> {
        let out_dir = out_dir()?;
        let Artifact { name, ptx, .. } = self.build_for_script(&out_dir)?;
        script::watch_variables(TOOLKIT_VARIABLES.into_iter().chain([GPUS_VARIABLE]));
        let cache = toolchain::cache_or(&script::default_cache(&out_dir))?;
        let will_run = !script::is_for_docs() && script::clippy_arguments().is_none();
        let image = match machine_code::named_gpus()?.or(self.gpus.clone()) {
            _ if !will_run => self.image(&ptx, Vec::new(), &cache),
            Some(gpus) => self.image(&ptx, gpus, &cache),
            None => {
                let mut gpus = machine_code::gpus_at_hand();
                gpus.retain(|&gpu| gpu >= self.architecture);
                self.image(&ptx, gpus, &cache).or_else(|error| {
                    script::warn(&format!(
                        "{name} has no machine code, so the driver will take seconds to compile \
                         it after each change: {error}"
                    ));
                    self.image(&ptx, Vec::new(), &cache)
                })
            }
        };
        let path = out_dir.join(format!("{name}.image"));
        fs::write(&path, image?).on_path(&path)?;
        Ok(path)
    }

    /// Writes `OUT_DIR/<library name>.ptx` and returns that path. Cargo is told to run the build
    /// script again when the crate or one of its path dependencies changes.
    pub fn compile(&self) -> Result<PathBuf, Error> {
        let out_dir = out_dir()?;
        let artifact = self.build_for_script(&out_dir)?;
        let path = out_dir.join(format!("{}.ptx", artifact.name));
        fs::write(&path, artifact.ptx).on_path(&path)?;
        Ok(path)
    }

    /// Like [`compile`](Self::compile), but writes `OUT_DIR/<file_name>`, so that one crate can be
    /// built in several ways.
    pub fn compile_as(&self, file_name: impl AsRef<Path>) -> Result<PathBuf, Error> {
        let out_dir = out_dir()?;
        let path = out_dir.join(file_name);
        fs::write(&path, self.build_for_script(&out_dir)?.ptx).on_path(&path)?;
        Ok(path)
    }

    fn build_for_script(&self, out_dir: &Path) -> Result<Artifact, Error> {
        script::watch_variables([
            SOURCE_VARIABLE,
            CACHE_VARIABLE,
            DOCS_VARIABLE,
            CLIPPY_VARIABLE,
        ]);
        if script::is_for_docs() {
            return self.empty_artifact();
        }
        let cache = toolchain::cache_or(&script::default_cache(out_dir))?;
        let lints = script::clippy_arguments().map(|arguments| self.clippy(&cache, &arguments));
        let (lints, artifact) = (lints.transpose()?, self.build(&cache)?);
        script::warn(lints.as_ref().unwrap_or(&artifact.warnings));
        for input in &artifact.inputs {
            println!("cargo::rerun-if-changed={}", input.display());
        }
        Ok(artifact)
    }

    fn empty_artifact(&self) -> Result<Artifact, Error> {
        let (manifest, mut cargo) = (self.manifest()?, toolchain::isolated_cargo());
        cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
        let metadata = self
            .run(cargo.arg("--manifest-path").arg(&manifest))?
            .stdout;
        let name = artifact::library_name(&manifest, &metadata);
        Ok(Artifact {
            name: name.ok_or_else(|| Error::compile(manifest, "cargo reported no library"))?,
            ..Artifact::default()
        })
    }

    /// Returns the warnings.
    fn clippy(&self, cache: &Path, arguments: &[String]) -> Result<String, Error> {
        let mut cargo = self.cargo("clippy", cache)?;
        let output = self.run(cargo.args(["--release", "--"]).args(arguments))?;
        Ok(error::diagnostics(&String::from_utf8_lossy(&output.stderr)))
    }

    fn image(&self, ptx: &str, mut gpus: Vec<u32>, cache: &Path) -> Result<Vec<u8>, Error> {
        gpus.sort_unstable();
        gpus.dedup();
        let architecture = self.architecture;
        match gpus.first() {
            None => Ok([ptx.as_bytes(), &[0]].concat()),
            Some(&gpu) if gpu < architecture => Err(Error::GpuTooOld { gpu, architecture }),
            Some(_) => {
                let module = Module {
                    ptx,
                    architecture,
                    max_registers: self.max_registers,
                    work: &self.machine_code_folder(cache)?,
                };
                Toolkit::find()?.fat_binary(&module, &gpus)
            }
        }
    }

    fn build(&self, cache: &Path) -> Result<Artifact, Error> {
        if !registers::RANGE.contains(&self.max_registers) {
            return Err(Error::Registers(self.max_registers));
        }
        let mut artifact = self.emit(cache, false)?;
        if allocator::is_worth_inlining(&artifact.ptx) {
            artifact = self.emit(cache, true)?;
        }
        artifact.ptx = registers::limit(&artifact.ptx, self.max_registers)?;
        Ok(artifact)
    }

    /// `inline` has `install!` copy the allocator's fast paths into their callers.
    fn emit(&self, cache: &Path, inline: bool) -> Result<Artifact, Error> {
        let manifest = self.manifest()?;
        let mut cargo = self.cargo("rustc", cache)?;
        let target_dir = self.target_dir(cache)?;
        // Cargo lets go of its own lock before its output has been read.
        let _lock = toolchain::lock(&target_dir)?;
        // Cargo does not know of this file, and would leave another configuration's in place.
        let configuration = (
            self.architecture,
            &self.features,
            self.default_features,
            inline,
        );
        let ptx = target_dir.join(format!("{}.ptx", digest(configuration)));
        // One module with everything in it needs no linker.
        cargo
            .args(["--lib", "--release", "--crate-type=staticlib"])
            .args(["--message-format=json-render-diagnostics", "--"])
            .arg(format!("--emit=asm={}", ptx.display()))
            .args(inline.then_some("--cfg=warpheap_inline"))
            .env("CARGO_PROFILE_RELEASE_LTO", "fat")
            .env("CARGO_PROFILE_RELEASE_PANIC", "abort")
            .env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1")
            .env("CARGO_PROFILE_RELEASE_INCREMENTAL", "false");
        Artifact::read(&manifest, &self.run(&mut cargo)?, &ptx)
    }

    fn run(&self, cargo: &mut Command) -> Result<Output, Error> {
        let output = cargo.output().on_path(cargo.get_program())?;
        if !output.status.success() {
            let log = String::from_utf8_lossy(&output.stderr);
            return Err(Error::compile(self.manifest()?, &log));
        }
        Ok(output)
    }

    fn cargo(&self, subcommand: &str, cache: &Path) -> Result<Command, Error> {
        let manifest = self.manifest()?;
        let target_dir = self.target_dir(cache)?;
        let mut cargo = toolchain::cargo(subcommand, Architecture::new(self.architecture)?, cache)?;
        // A crate with no lock file is outside what the outer cargo was told to keep.
        let is_locked =
            script::cargo_has_flag("--locked") && artifact::lock_file(&manifest).is_some();
        cargo
            .args(is_locked.then_some("--locked"))
            .arg("--manifest-path")
            .arg(manifest)
            .args(self.features.iter().flat_map(|name| ["--features", name]))
            .args((!self.default_features).then_some("--no-default-features"))
            .env("CARGO_TARGET_DIR", &target_dir)
            .env("CARGO_BUILD_BUILD_DIR", &target_dir);
        Ok(cargo)
    }

    fn manifest(&self) -> Result<PathBuf, Error> {
        let path = self.folder.join("Cargo.toml");
        let path = std::path::absolute(&path).on_path(&path)?;
        path.canonicalize().on_path(&path)
    }

    fn machine_code_folder(&self, cache: &Path) -> Result<PathBuf, Error> {
        Ok(self.target_dir(cache)?.join("machine-code"))
    }

    /// Never the outer cargo's, which is locked.
    fn target_dir(&self, cache: &Path) -> Result<PathBuf, Error> {
        let key = digest((self.manifest()?, toolchain::version()?));
        Ok(cache.join("kernels").join(key))
    }
}

fn digest(value: impl Hash) -> String {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    format!("{:016x}", hasher.hash_one(value))
}

/// For warpheap's own tools, which are not build scripts. Not a stable interface.
#[doc(hidden)]
pub mod internal {
    use super::{Error, Kernels, Path, PathBuf, toolchain};

    /// The crate's PTX.
    pub fn ptx(kernels: &Kernels, default_cache: &Path) -> Result<String, Error> {
        Ok(kernels.build(&toolchain::cache_or(default_cache)?)?.ptx)
    }

    /// The same, with the files that it was made from.
    pub fn ptx_and_inputs(
        kernels: &Kernels,
        default_cache: &Path,
    ) -> Result<(String, Vec<PathBuf>), Error> {
        let artifact = kernels.build(&toolchain::cache_or(default_cache)?)?;
        Ok((artifact.ptx, artifact.inputs.into_iter().collect()))
    }

    /// Runs clippy on the crate, for the GPU, with warnings denied.
    pub fn clippy(kernels: &Kernels, default_cache: &Path) -> Result<(), Error> {
        let cache = toolchain::cache_or(default_cache)?;
        kernels.clippy(&cache, &["-Dwarnings".into()]).map(drop)
    }

    /// Where [`image`] works.
    pub fn machine_code_folder(kernels: &Kernels, default_cache: &Path) -> Result<PathBuf, Error> {
        kernels.machine_code_folder(&toolchain::cache_or(default_cache)?)
    }

    /// The crate as a fat binary for those GPUs.
    pub fn image(kernels: &Kernels, gpus: &[u32], default_cache: &Path) -> Result<Vec<u8>, Error> {
        let cache = toolchain::cache_or(default_cache)?;
        kernels.image(&kernels.build(&cache)?.ptx, gpus.into(), &cache)
    }
}
