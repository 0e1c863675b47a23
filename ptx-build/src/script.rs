//! What a build script learns from the cargo that runs it, and what it tells that cargo.

use std::env;
use std::path::{Path, PathBuf};

use crate::Error;

pub const DOCS_VARIABLE: &str = "DOCS_RS";
pub const CLIPPY_VARIABLE: &str = "CLIPPY_ARGS";

pub fn out_dir() -> Result<PathBuf, Error> {
    env::var_os("OUT_DIR")
        .map(PathBuf::from)
        .ok_or(Error::NotInBuildScript)
}

/// `target/warpheap`, for `target/PROFILE/build/PACKAGE/out`. Each profile, each set of features
/// and clippy have an `OUT_DIR` of their own, and would each build `core`.
pub fn default_cache(out_dir: &Path) -> PathBuf {
    let mut above_package = out_dir.ancestors().skip(2).take(2);
    let builds = above_package.find(|folder| folder.ends_with("build"));
    let target = builds.and_then(|builds| builds.ancestors().nth(2));
    target.map_or_else(|| out_dir.to_owned(), |target| target.join("warpheap"))
}

/// docs.rs has no network and no `rust-src`, and never runs a kernel.
pub fn is_for_docs() -> bool {
    env::var_os(DOCS_VARIABLE).is_some()
}

/// What followed `--`, if this is `cargo clippy`.
pub fn clippy_arguments() -> Option<Vec<String>> {
    let joined = env::var(CLIPPY_VARIABLE).ok()?;
    let arguments = joined.split("__CLIPPY_HACKERY__");
    Some(
        arguments
            .filter(|it| !it.is_empty())
            .map(Into::into)
            .collect(),
    )
}

/// Whether cargo was given `flag`, or `--frozen`, which implies it. It passes neither on to a build
/// script, so they are read from its command line, where the system shows that.
pub fn cargo_has_flag(flag: &str) -> bool {
    #[cfg(unix)]
    let line = std::fs::read(format!(
        "/proc/{}/cmdline",
        std::os::unix::process::parent_id()
    ));
    #[cfg(not(unix))]
    let line = std::io::Result::Ok(Vec::new());
    let line = line.unwrap_or_default();
    let mut own = line.split(|&byte| byte == 0).take_while(|it| it != b"--");
    env::var_os("OUT_DIR").is_some() && own.any(|it| it == flag.as_bytes() || it == b"--frozen")
}

pub fn warn(text: &str) {
    for line in text.trim_end().lines() {
        println!("cargo::warning={line}");
    }
}

pub fn watch_variables<'a>(names: impl IntoIterator<Item = &'a str>) {
    for name in names {
        println!("cargo::rerun-if-env-changed={name}");
    }
}

#[cfg(test)]
mod tests {
    use super::{Path, default_cache};

    #[test]
    fn every_build_of_a_project_shares_one_cache() {
        for out_dir in ["/t/debug/build/a-1/out", "/t/release/build/a/2/out"] {
            assert_eq!(default_cache(out_dir.as_ref()), Path::new("/t/warpheap"));
        }
        let unknown = Path::new("/build/x/y/z/out");
        assert_eq!(default_cache(unknown), unknown);
    }
}
