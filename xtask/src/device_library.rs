//! Turns a Rust kernel crate into a relocatable CUDA object, with code for many architectures.

use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use warpheap_build::Kernels;
use xshell::{Shell, cmd};

use crate::ptx;

/// The most registers that the allocator may use. A kernel that calls it needs at least as many.
pub const MAX_REGISTERS: u32 = 32;

/// ptxas takes `malloc` and `free` for system calls, and keeps values in R32 and up across them.
pub const DROP_IN_REGISTERS: u32 = 32;

/// The fewest that `ptxas` allows. `malloc` and `free` then save 7 on the stack, and not 13 and 10
/// [1M × 64 B through the drop-in: 17% slower].
pub const DROP_IN_ENTRY_REGISTERS: u32 = 24;

/// SASS for each generation: code for `sm_80` also runs on `sm_86` and `sm_89`.
pub const ARCHITECTURES: [u32; 5] = [75, 80, 90, 100, 120];

/// The allocator uses instructions of this architecture where it can, so it gets PTX of its own.
const HOPPER: u32 = 90;

/// The first PTX that can limit one function's registers. The PTX that is shipped stays older.
const LOCAL_LIMIT_VERSION: &str = "8.8";

pub struct Settings<'a> {
    pub architectures: &'a [u32],
    pub max_registers: u32,
    /// A lower limit for the exported functions alone. It holds from `sm_90` on, since older code
    /// would spill, and with the `ptxas` of CUDA 12.9 or newer.
    pub entry_registers: Option<u32>,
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
    let (mut modules, mut images) = (Vec::new(), Vec::new());
    for (architecture, members) in settings.families() {
        let file = format!("{name}.sm_{architecture}.ptx");
        let kernels = Kernels::new(folder).architecture(architecture);
        sh.write_file(&file, edit(architecture, ptx::compile(&kernels)?)?)?;
        let assemble = |sm| assemble(settings, work, &file, sm);
        thread::scope(|scope| {
            let jobs = Vec::from_iter(members.iter().map(|&sm| scope.spawn(move || assemble(sm))));
            jobs.into_iter().try_for_each(|job| {
                images.push(job.join().expect("assembling does not panic")?);
                anyhow::Ok(())
            })
        })?;
        modules.push((architecture, file));
    }

    // nvcc takes one PTX module for an object, so the others are added to it as the machine code is.
    let (architecture, file) = modules.pop().context("no architecture was given")?;
    images.extend(modules.iter().map(|(sm, file)| image("ptx", *sm, file)));
    let gencode = format!("-gencode=arch=compute_{architecture},code=compute_{architecture}");
    // For the driver's compiler. nvcc warns that it has no use for it itself.
    let registers = format!("-maxrregcount={}", settings.max_registers);
    let object = format!("{name}.o");
    cmd!(
        sh,
        "nvcc -dc -w -Xcompiler -fPIC {gencode} {registers} {images...} {file} -o {object}"
    )
    .run()?;
    Ok(work.join(object))
}

/// Makes relocatable machine code of the PTX in `file`, and returns the option that embeds it.
fn assemble(settings: &Settings, work: &Path, file: &str, sm: u32) -> Result<String> {
    let sh = Shell::new()?;
    sh.change_dir(work);
    let (mut source, cubin) = (file.to_owned(), format!("{file}.{sm}.cubin"));
    if let Some(registers) = settings.entry_registers.filter(|_| sm >= HOPPER)
        && (cmd!(sh, "ptxas --list-version").read()?).contains(LOCAL_LIMIT_VERSION)
    {
        source = format!("{cubin}.ptx");
        sh.write_file(
            &source,
            with_exports_limited(&sh.read_file(file)?, registers)?,
        )?;
    }
    let registers = format!("-maxrregcount={}", settings.max_registers);
    let arch = format!("-arch=sm_{sm}");
    cmd!(
        sh,
        "ptxas --compile-only {arch} {registers} {source} -o {cubin}"
    )
    .run()?;
    Ok(image("elf", sm, &cubin))
}

/// Gives each exported function the directive of nvcc's `__local_maxnreg__`. To assemble them apart
/// is no substitute: `nvlink --relocatable-link` 13.0 puts every function's jump table in one place.
fn with_exports_limited(ptx: &str, registers: u32) -> Result<String> {
    let export = Regex::new(r"(\n\.visible \.func [^;{]*)\{")?;
    let version = Regex::new(r"\n\.version \S+")?;
    ensure!(
        export.is_match(ptx) && version.is_match(ptx),
        "the PTX has no version, or exports no function"
    );
    let ptx = export.replace_all(ptx, format!("${{1}}.local_maxnreg {registers}\n{{"));
    Ok((version.replace(&ptx, format!("\n.version {LOCAL_LIMIT_VERSION}"))).into_owned())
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
