//! What can go wrong, worded for someone reading a failed build script's output.

use std::path::PathBuf;
use std::{fmt, io};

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
    #[error("cannot build `core` and `alloc` for the GPU: {0}")]
    Sysroot(String),
    /// The kernel crate does not compile.
    #[error("cannot compile {} for the GPU:\n\n{diagnostics}", manifest.display())]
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
         warpheap-build, and a compiler that this version lists as tested"
    )]
    UnexpectedPtx(&'static str),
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
    /// Leaves out of `log` the warning that our own flags bring on each crate.
    pub(crate) fn compile(manifest: PathBuf, log: &str) -> Self {
        let lines: Vec<_> = log.lines().collect();
        let messages = lines
            .split_inclusive(|line| line.is_empty())
            .filter(|message| !message[0].starts_with("warning: unstable feature specified"));
        Self::Compile {
            manifest,
            diagnostics: messages.collect::<Vec<_>>().concat().join("\n"),
        }
    }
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
