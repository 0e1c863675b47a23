//! Assembles a module for the GPUs that will run it, so that the driver has nothing to compile.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use warpheap_device::internal::KERNEL_LIST;

use crate::error::{Error, OnPath};
use crate::split::{Halves, split};
use crate::toolchain::{lock, path_in};
use crate::{registers, stack};

pub const GPUS_VARIABLE: &str = "WARPHEAP_GPUS";
pub const TOOLKIT_VARIABLES: [&str; 2] = ["CUDA_PATH", "CUDA_HOME"];

/// The GPUs that the environment names, if it does.
pub fn named_gpus() -> Result<Option<Vec<u32>>, Error> {
    let list = env::var(GPUS_VARIABLE).unwrap_or_default();
    match list.trim() {
        "" => Ok(None),
        "none" => Ok(Some(Vec::new())),
        _ => parse_gpus(&list).map(Some).ok_or(Error::Gpus(list)),
    }
}

pub fn gpus_at_hand() -> Vec<u32> {
    let query = ["--query-gpu=compute_cap", "--format=csv,noheader"];
    let output = Command::new("nvidia-smi").args(query).output().ok();
    let list = output.and_then(|output| parse_gpus(&String::from_utf8_lossy(&output.stdout)));
    list.unwrap_or_default()
}

/// `90`, `9.0` and `sm_90` are all one GPU.
fn parse_gpus(list: &str) -> Option<Vec<u32>> {
    let names = list.split([',', ';', ' ', '\r', '\n']);
    let number = |name: &str| name.trim_start_matches("sm_").replace('.', "").parse().ok();
    let plausible = |name| number(name).filter(|sm| (50..1000).contains(sm));
    names.filter(|it| !it.is_empty()).map(plausible).collect()
}

/// The folder of `ptxas`, `nvlink` and `fatbinary`.
pub struct Toolkit(PathBuf);

impl Toolkit {
    pub fn find() -> Result<Self, Error> {
        let named = TOOLKIT_VARIABLES.into_iter().filter_map(path_in);
        let path = env::var_os("PATH").unwrap_or_default();
        let mut folders = (named.map(|root| root.join("bin")))
            .chain(env::split_paths(&path))
            .chain(["/usr/local/cuda/bin", "/opt/cuda/bin"].map(PathBuf::from));
        let program = format!("nvlink{}", env::consts::EXE_SUFFIX);
        let folder = folders.find(|folder| folder.join(&program).exists());
        folder.map(Self).ok_or(Error::NoToolkit)
    }

    /// A fat binary with `ptx`, which is for `architecture`, and its machine code for each GPU.
    pub fn fat_binary(&self, module: &Module, gpus: &[u32]) -> Result<Vec<u8>, Error> {
        let _lock = lock(module.work)?;
        module.write("whole.ptx", module.ptx)?;
        let oldest = module.architecture;
        let mut arguments = ["--64", "--create=module.fatbin"]
            .map(String::from)
            .to_vec();
        arguments.push(format!("--image3=kind=ptx,sm={oldest},file=whole.ptx"));
        let halves = split(module.ptx);
        for &sm in gpus {
            let (arch, cubin) = (format!("-arch=sm_{sm}"), format!("sm_{sm}.cubin"));
            if let Some(halves) = &halves {
                self.link(module, halves, &arch, &cubin)?;
            } else {
                self.run(module, "ptxas", [&arch, "whole.ptx", "-o", &cubin])?;
            }
            arguments.push(format!("--image3=kind=elf,sm={sm},file={cubin}"));
        }
        self.run(module, "fatbinary", arguments)?;
        let path = module.work.join("module.fatbin");
        fs::read(&path).on_path(&path)
    }

    fn link(&self, module: &Module, halves: &Halves, arch: &str, to: &str) -> Result<(), Error> {
        let assemble = |name: &str, ptx: &str, registers: u32| {
            let registers = format!("-maxrregcount={registers}");
            let (source, object) = (format!("{name}.ptx"), format!("{name}.cubin"));
            module.write(&source, ptx)?;
            self.run(
                module,
                "ptxas",
                ["-c", "-v", arch, &registers, &source, "-o", &object],
            )
        };
        let version = self.run(module, "ptxas", ["--version"])?.stdout;
        let frugal = registers::for_allocator(module.max_registers);
        let key = crate::digest((&halves.library, arch, frugal, version));
        let library = format!("allocator-{key}.cubin");
        if !module.work.join(&library).exists() {
            assemble("allocator", &halves.library, frugal)?;
            // Only a whole file gets this name.
            let (from, to) = (
                module.work.join("allocator.cubin"),
                module.work.join(&library),
            );
            fs::rename(from, &to).on_path(&to)?;
        }
        let is_unsized = halves.kernels.contains(".callprototype");
        let lines = halves.kernels.split_inclusive('\n');
        let kernels = lines.filter(|line| !(is_unsized && line.starts_with(KERNEL_LIST)));
        let log = assemble(
            "kernels",
            &kernels.collect::<String>(),
            module.max_registers,
        )?
        .stderr;
        let mut arguments = vec![arch, "-o", to, "kernels.cubin", &library];
        if is_unsized {
            let bytes = stack::deepest(&halves.calls, &String::from_utf8_lossy(&log));
            let bytes = bytes.ok_or(Error::UnexpectedPtx("the size of any frame"))?;
            assemble(
                "stack",
                &stack::module_of_depth(&halves.header, bytes),
                frugal,
            )?;
            arguments.push("stack.cubin");
        }
        self.run(module, "nvlink", arguments).map(drop)
    }

    fn run(
        &self,
        module: &Module,
        program: &str,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<Output, Error> {
        let program = std::path::absolute(self.0.join(program)).on_path(&self.0)?;
        let mut command = Command::new(&program);
        command.args(arguments).current_dir(module.work);
        let output = command.output().on_path(&program)?;
        if !output.status.success() {
            let log = String::from_utf8_lossy(&output.stderr).trim().into();
            return Err(Error::Assemble { program, log });
        }
        Ok(output)
    }
}

pub struct Module<'a> {
    pub ptx: &'a str,
    pub architecture: u32,
    pub max_registers: u32,
    /// Keeps the assembled allocator from one build to the next.
    pub work: &'a Path,
}

impl Module<'_> {
    fn write(&self, name: &str, text: &str) -> Result<(), Error> {
        fs::write(self.work.join(name), text).on_path(self.work.join(name))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn gpus_are_read_as_people_and_nvidia_smi_write_them() {
        let parse = super::parse_gpus;
        assert_eq!(parse("90, sm_120;8.6\r\n"), Some(vec![90, 120, 86]));
        assert_eq!([parse("H100"), parse("9")], [None, None]);
    }
}
