//! Puts `target/dist` together: the command line, and the package for CUDA C++.

use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::device_library::{ARCHITECTURES, MAX_REGISTERS, Settings};
use crate::workspace::target_dir;
use crate::{libraries, toolchain};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What Rust's standard library needs at link time, and the driver, which users' code may call.
const SYSTEM_LIBRARIES: &str = "-lcuda -lpthread -ldl -lm";

#[derive(clap::Args)]
pub struct Options {
    /// Leave out bin/warpheap, and make no archive
    #[arg(long)]
    libraries: bool,
    #[command(flatten)]
    pub machines: Machines,
    /// The most registers that the libraries' device code may use
    #[arg(long, value_name = "COUNT", default_value_t = MAX_REGISTERS)]
    max_registers: u32,
    /// Where to put the package [default: target/dist]
    #[arg(long, value_name = "FOLDER")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Machines {
    /// The GPUs that the libraries have machine code for
    #[arg(long, value_name = "SM", value_delimiter = ',', default_values_t = ARCHITECTURES)]
    architectures: Vec<u32>,
}

impl Default for Machines {
    fn default() -> Self {
        let architectures = ARCHITECTURES.into();
        Self { architectures }
    }
}

impl Options {
    pub fn with_program(program: bool) -> Self {
        Self {
            libraries: !program,
            machines: Machines::default(),
            max_registers: MAX_REGISTERS,
            output: None,
        }
    }
}

/// Returns the folder that it made.
pub fn build(sh: &Shell, options: &Options) -> Result<PathBuf> {
    toolchain::need_all(sh)?;
    let target = target_dir(sh)?;
    let dist = sh.create_dir(match &options.output {
        Some(folder) => std::path::absolute(folder)?,
        None => target.join("dist"),
    })?;
    let settings = Settings {
        architectures: &options.machines.architectures,
        max_registers: options.max_registers,
        entry_registers: None,
    };
    package_files(sh, &dist)?;
    libraries::build(sh, &settings, &target, &dist)?;
    if !options.libraries {
        cmd!(
            sh,
            "cargo build --release --package warpheap --features cuda"
        )
        .run()?;
        let bin = sh.create_dir(dist.join("bin"))?;
        sh.copy_file(target.join("release/warpheap"), bin)?;
        let (archive, name) = (archive_path(sh)?, archive_folder());
        let rename = format!("--transform=s,^,{name}/,");
        cmd!(
            sh,
            "tar --create --gzip --owner=0 --group=0 --file {archive} {rename} -C {dist} bin include lib share"
        )
        .run()?;
        eprintln!("Built {}", archive.display());
    }
    eprintln!("Built {}", dist.display());
    Ok(dist)
}

/// The one folder in the archive.
pub fn archive_folder() -> String {
    format!("warpheap-{VERSION}-{OS}-{ARCH}")
}

pub fn archive_path(sh: &Shell) -> Result<PathBuf> {
    Ok(target_dir(sh)?.join(archive_folder() + ".tar.gz"))
}

fn package_files(sh: &Shell, dist: &Path) -> Result<()> {
    let mut files = sh.read_dir("capi/package")?;
    files.extend(sh.read_dir("capi/include")?);
    files.extend(["LICENSE-APACHE", "LICENSE-MIT"].map(PathBuf::from));
    for source in files {
        let folder = match source.extension().and_then(|ending| ending.to_str()) {
            Some("cuh") => "include",
            Some("pc") => "lib/pkgconfig",
            Some("cmake") => "lib/cmake/warpheap",
            _ => "share/doc/warpheap",
        };
        let text = sh
            .read_file(&source)?
            .replace("@VERSION@", VERSION)
            .replace("@SYSTEM_LIBRARIES@", SYSTEM_LIBRARIES);
        let name = source.file_name().unwrap_or_default();
        sh.write_file(dist.join(folder).join(name), text)?;
    }
    Ok(())
}
