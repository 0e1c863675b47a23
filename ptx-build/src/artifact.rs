//! Reads what cargo built, and from which files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Output;

use serde_json::Value;

use crate::error::{Error, OnPath, diagnostics};

#[derive(Default)]
pub struct Artifact {
    /// The library's name.
    pub name: String,
    pub ptx: String,
    /// Sources and manifests of the crate and its path dependencies, and its lock file.
    pub inputs: BTreeSet<PathBuf>,
    pub warnings: String,
}

impl Artifact {
    /// `output` is cargo's, with messages in JSON, for the crate at `manifest`.
    pub fn read(manifest: &Path, output: &Output, ptx: &Path) -> Result<Self, Error> {
        // A procedural macro may print lines of its own among cargo's.
        let local_artifacts: Vec<Value> = (output.stdout)
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<Value>(line).ok())
            .filter(|message| message["reason"] == "compiler-artifact")
            .filter(|message| text(&message["package_id"]).starts_with("path+"))
            .collect();
        let library = local_artifacts
            .iter()
            .filter(|built| Path::new(text(&built["manifest_path"])) == manifest)
            .find(|built| built["target"]["crate_types"][0] == "staticlib")
            .ok_or_else(|| Error::compile(manifest.to_owned(), "cargo reported no library"))?;

        let dep_info = Path::new(text(&library["filenames"][0])).with_extension("d");
        let mut inputs = prerequisites(&fs::read_to_string(&dep_info).on_path(&dep_info)?);
        let manifests = local_artifacts.iter().map(|built| &built["manifest_path"]);
        inputs.extend(manifests.map(|path| PathBuf::from(text(path))));
        inputs.extend(lock_file(manifest));

        Ok(Self {
            name: text(&library["target"]["name"]).to_owned(),
            ptx: fs::read_to_string(ptx).on_path(ptx)?,
            inputs,
            warnings: diagnostics(&String::from_utf8_lossy(&output.stderr)),
        })
    }
}

pub fn lock_file(manifest: &Path) -> Option<PathBuf> {
    let mut locks = manifest.ancestors().map(|folder| folder.join("Cargo.lock"));
    locks.find(|lock| lock.exists())
}

/// The name of the crate's library, from the output of `cargo metadata`.
pub fn library_name(manifest: &Path, metadata: &[u8]) -> Option<String> {
    let metadata: Value = serde_json::from_slice(metadata).ok()?;
    let mut packages = metadata["packages"].as_array()?.iter();
    let package = packages.find(|it| Path::new(text(&it["manifest_path"])) == manifest)?;
    let mut targets = package["targets"].as_array()?.iter();
    let library = targets.find(|it| text(&it["kind"][0]).ends_with("lib"))?;
    Some(text(&library["name"]).into())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The paths after the colon of cargo's one Makefile rule, in which a space is `\ `.
fn prerequisites(rule: &str) -> BTreeSet<PathBuf> {
    rule.trim_end()
        .replace("\\ ", "\0")
        .split(' ')
        .skip(1)
        .map(|path| path.replace('\0', " ").into())
        .collect()
}
