//! What can go wrong, worded for someone reading a failed build script's output.

use std::path::PathBuf;
use std::{fmt, io};

use crate::toolchain::untested_note;

/// Why a kernel crate was not compiled. `Debug` prints the same text as `Display`, so `?` and
/// `unwrap` in a build script are readable.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// `OUT_DIR` is not set.
    #[error("OUT_DIR is not set: call warpheap-build from a build script")]
    NotInBuildScript,
    /// The architecture is older than warpheap supports, or not known.
    #[error("cannot build for sm_{0}: choose one of {known:?}", known = crate::toolchain::known_architectures())]
    Architecture(u32),
    /// No GPU gives a thread this many registers.
    #[error("max_registers cannot be {0}: choose from {range:?}", range = crate::registers::RANGE)]
    Registers(u32),
    /// The source of `core` and `alloc` is not in this folder.
    #[error(
        "the source of `core` is not in {}: run `rustup component add rust-src`, or set \
         RUST_SRC_PATH to the `library` folder of this compiler's rust-src",
        .0.display()
    )]
    NoRustSource(PathBuf),
    /// `core` and `alloc` could not be built.
    #[error("cannot build `core` and `alloc` for the GPU: {0}{note}", note = untested_note())]
    Sysroot(String),
    /// The kernel crate does not compile.
    #[error("cannot compile {} for the GPU:\n\n{diagnostics}{}", manifest.display(), untested_note())]
    #[non_exhaustive]
    Compile {
        /// The kernel crate's `Cargo.toml`.
        manifest: PathBuf,
        /// What the compiler said.
        diagnostics: String,
    },
    /// The compiler's PTX lacks something that has to be edited.
    #[error(
        "cannot find {0} in this compiler's PTX: use the same version of warpheap-device and \
         warpheap-build{note}", note = untested_note()
    )]
    UnexpectedPtx(&'static str),
    /// `WARPHEAP_GPUS` cannot be read.
    #[error("WARPHEAP_GPUS is {0:?}: give compute capabilities, as in `90,120`, or `none`")]
    Gpus(String),
    /// A GPU is older than the PTX's architecture.
    #[error("PTX for sm_{architecture} does not run on sm_{gpu}: lower Kernels::architecture")]
    #[non_exhaustive]
    GpuTooOld {
        /// The GPU's compute capability.
        gpu: u32,
        /// The PTX's.
        architecture: u32,
    },
    /// Machine code needs a CUDA toolkit.
    #[error(
        "cannot find ptxas and nvlink: install a CUDA toolkit, and set CUDA_PATH to its folder"
    )]
    NoToolkit,
    /// One of the toolkit's programs failed.
    #[error("{} failed:\n{log}{}", program.display(), untested_note())]
    #[non_exhaustive]
    Assemble {
        /// `ptxas`, `nvlink` or `fatbinary`.
        program: PathBuf,
        /// What it said.
        log: String,
    },
    /// A file could not be read or written, or a program could not be started.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file or program.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn compile(manifest: PathBuf, log: &str) -> Self {
        Self::Compile {
            manifest,
            diagnostics: diagnostics(log),
        }
    }
}

/// Leaves out of `log` the warning that our own flags bring on each crate.
pub(crate) fn diagnostics(log: &str) -> String {
    let lines: Vec<_> = log.lines().collect();
    let messages = lines
        .split_inclusive(|line| line.is_empty())
        .filter(|message| !message[0].contains("feature specified for `-Ctarget-feature`"));
    messages.collect::<Vec<_>>().concat().join("\n")
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// Names the path in an I/O error.
pub(crate) trait OnPath<T> {
    fn on_path(self, path: impl Into<PathBuf>) -> Result<T, Error>;
}

impl<T> OnPath<T> for io::Result<T> {
    fn on_path(self, path: impl Into<PathBuf>) -> Result<T, Error> {
        self.map_err(|cause| Error::Io {
            path: path.into(),
            cause,
        })
    }
}
