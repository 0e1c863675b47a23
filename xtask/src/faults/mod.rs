//! Plants faults in a copy of the allocator, and sees each caught with no GPU.
//!
//! The copy has every fault, each behind a switch, so the tests are built only once.

mod list;
mod plant;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::Message;
use xshell::{Shell, cmd};

use crate::toolchain;
use crate::workspace::target_dir;
use list::FAULTS;

/// A change to one expression in `device/src`, and the test that must then fail.
struct Fault {
    name: &'static str,
    /// The file, and the start of an item in it.
    place: (&'static str, &'static str),
    /// Code that occurs once in the item, with the expression between « and ». Spaces and comments
    /// do not count.
    anchor: &'static str,
    /// What takes the expression's place. Nothing, for a call that is dropped.
    faulty: &'static str,
    test: Test,
}

/// A test of `warpheap-model`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Test {
    target: &'static str,
    name: &'static str,
}

/// The test programs, by target.
struct Programs(BTreeMap<String, PathBuf>);

impl Programs {
    fn build(sh: &Shell) -> Result<Self> {
        let cargo = cmd!(sh, "cargo test --package warpheap-model --tests --no-run");
        let messages = cargo
            .arg("--message-format=json-render-diagnostics")
            .read()?;
        let mut programs = BTreeMap::new();
        for message in Message::parse_stream(messages.as_bytes()) {
            if let Message::CompilerArtifact(artifact) = message? {
                programs.extend(
                    artifact
                        .executable
                        .map(|it| (artifact.target.name, it.into())),
                );
            }
        }
        Ok(Self(programs))
    }

    /// The test's first complaint with that fault switched on, or `None` if it passes.
    fn run(&self, sh: &Shell, Test { target, name }: Test, fault: &str) -> Result<Option<String>> {
        let program = self.0.get(target).context("no such test program")?;
        let output = cmd!(sh, "{program} --include-ignored --nocapture --exact {name}")
            .env(plant::SWITCH, fault)
            .env("RUST_BACKTRACE", "0")
            .quiet()
            .ignore_status()
            .output()?;
        let has_run = String::from_utf8_lossy(&output.stdout).contains("running 1 test");
        ensure!(has_run, "there is no test {name}");
        if output.status.success() {
            return Ok(None);
        }
        let log = String::from_utf8_lossy(&output.stderr);
        ensure!(!log.contains("could not compile"), "{log}");
        let panic = log.split_once("panicked at");
        let (_, panic) = panic.with_context(|| format!("{name} ended with {}", output.status))?;
        let complaint = panic.lines().nth(1).unwrap_or_default();
        Ok(Some(complaint.chars().take(100).collect()))
    }
}

pub fn run(sh: &Shell, names: &[String]) -> Result<()> {
    let faults = choose(names)?;
    let planted = plant::all(sh, FAULTS)?;
    toolchain::need_rust_source(sh)?;

    let scratch = target_dir(sh)?.join("faults");
    copy_tree(sh, &scratch.join("tree"), planted)?;
    let _in_copy = sh.push_dir(scratch.join("tree/model"));
    let _apart = sh.push_env("CARGO_TARGET_DIR", scratch.join("target"));
    let programs = Programs::build(sh)?;
    for test in BTreeSet::from_iter(faults.iter().map(|fault| fault.test)) {
        if let Some(complaint) = programs.run(sh, test, "")? {
            bail!("{} fails with no fault: {complaint}", test.name);
        }
    }

    let mut missed = Vec::new();
    for fault in &faults {
        let (name, test) = (fault.name, fault.test.name);
        match programs.run(sh, fault.test, name).context(name)? {
            Some(complaint) => println!("{name}: caught by {test}: {complaint}"),
            None => {
                println!("{name}: MISSED by {test}");
                missed.push(name);
            }
        }
    }
    ensure!(missed.is_empty(), "not caught: {}", missed.join(", "));
    Ok(())
}

/// Copies the tracked files, but for the `changed` ones. A file that is as it was last time keeps
/// its date, so cargo rebuilds only what it must.
fn copy_tree(sh: &Shell, copy: &Path, mut changed: BTreeMap<String, String>) -> Result<()> {
    let stale = copy.with_extension("old");
    sh.remove_path(&stale)?;
    if copy.exists() {
        std::fs::rename(copy, &stale)?;
    }
    for file in cmd!(sh, "git ls-files").read()?.lines() {
        let bytes = match changed.remove(file) {
            Some(text) => text.into_bytes(),
            None => sh.read_binary_file(file)?,
        };
        let (old, new) = (stale.join(file), copy.join(file));
        sh.write_file(&new, &bytes)?;
        if sh.read_binary_file(&old).is_ok_and(|it| it == bytes) {
            std::fs::rename(old, new)?;
        }
    }
    Ok(sh.remove_path(stale)?)
}

fn choose(names: &[String]) -> Result<Vec<&'static Fault>> {
    if names.is_empty() {
        return Ok(FAULTS.iter().collect());
    }
    let known: Vec<_> = FAULTS.iter().map(|fault| fault.name).collect();
    let find = |name: &String| {
        let fault = FAULTS.iter().find(|fault| fault.name == name);
        fault.with_context(|| format!("no fault is called {name}: choose from {known:?}"))
    };
    names.iter().map(find).collect()
}
