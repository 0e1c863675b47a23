//! Turns a Rust kernel crate into a relocatable CUDA object, with code for many architectures.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use warpheap_build::Kernels;
use xshell::{Shell, cmd};

use crate::ptx;

/// The most registers that the allocator may use. A kernel that calls it needs at least as many.
pub const MAX_REGISTERS: u32 = 32;

/// ptxas takes `malloc` and `free` for system calls, and keeps values in R32 and up across them.
pub const DROP_IN_REGISTERS: u32 = 32;

/// SASS for each generation: code for `sm_80` also runs on `sm_86` and `sm_89`.
pub const ARCHITECTURES: [u32; 5] = [75, 80, 90, 100, 120];

/// The allocator uses instructions of this architecture where it can, so it gets PTX of its own.
const HOPPER: u32 = 90;

pub struct Settings<'a> {
    pub architectures: &'a [u32],
    pub max_registers: u32,
}

impl Settings<'_> {
    /// The architectures in groups that share their PTX, each with the architecture of that PTX.
    fn families(&self) -> impl Iterator<Item = (u32, Vec<u32>)> {
        let (old, new): (Vec<u32>, _) = self.architectures.iter().partition(|&&sm| sm < HOPPER);
        let oldest = old.iter().copied().fold(75, u32::min);
        [(oldest, old), (HOPPER, new)]
            .into_iter()
            .filter(|(_, members)| !members.is_empty())
    }

    /// nvcc's options for the same architectures, for code that has no PTX of Rust's.
    pub fn gencode(&self) -> Vec<String> {
        let families = self.families();
        families.map(|(ptx, all)| gencode(ptx, &all)).collect()
    }
}

/// Builds `<work>/<name>.o` from the crate in `folder`, after `edit` has had each PTX module,
/// with its architecture, oldest first.
pub fn object(
    sh: &Shell,
    settings: &Settings,
    folder: &Path,
    work: &Path,
    name: &str,
    mut edit: impl FnMut(u32, String) -> Result<String>,
) -> Result<PathBuf> {
    let _in_work = sh.push_dir(work);
    let mut modules = Vec::new();
    for (architecture, members) in settings.families() {
        let file = format!("{name}.sm_{architecture}.ptx");
        let kernels = Kernels::new(folder).architecture(architecture);
        sh.write_file(&file, edit(architecture, ptx::compile(&kernels)?)?)?;
        modules.push((file, architecture, members));
    }
    let registers = format!("-maxrregcount={}", settings.max_registers);

    // nvcc takes one PTX module for an object, so the others are assembled here and added to it.
    let (file, architecture, members) = modules.pop().context("no architecture was given")?;
    let mut images = Vec::new();
    for (file, architecture, members) in modules {
        images.push(image("ptx", architecture, &file));
        for sm in members {
            let (arch, cubin) = (format!("-arch=sm_{sm}"), format!("{name}.sm_{sm}.cubin"));
            cmd!(
                sh,
                "ptxas --compile-only {arch} {registers} {file} -o {cubin}"
            )
            .run()?;
            images.push(image("elf", sm, &cubin));
        }
    }
    let (gencode, object) = (gencode(architecture, &members), format!("{name}.o"));
    cmd!(
        sh,
        "nvcc -dc --threads 0 -Xcompiler -fPIC {gencode} {registers} {images...} {file} -o {object}"
    )
    .run()?;
    Ok(work.join(object))
}

fn gencode(ptx: u32, members: &[u32]) -> String {
    let sass: Vec<_> = members.iter().map(|sm| format!("sm_{sm}")).collect();
    format!(
        "-gencode=arch=compute_{ptx},code=[{},compute_{ptx}]",
        sass.join(",")
    )
}

/// Quoted, or nvcc splits it at the commas.
fn image(kind: &str, sm: u32, file: &str) -> String {
    format!("-Xfatbin=\"--image3=kind={kind},sm={sm},file={file}\"")
}
