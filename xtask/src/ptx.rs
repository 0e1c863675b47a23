//! Builds the project's PTX, keeps the shipped copies current, and has `ptxas` assemble it all.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use warpheap_build::{Kernels, internal};
use xshell::{Shell, cmd};

use crate::bare_code::bare_code;
use crate::device_library::MAX_REGISTERS;
use crate::toolchain;
use crate::workspace::{features, fresh_folder};

const HOST_KERNELS: &str = "host/kernels";

pub fn compile(kernels: &Kernels) -> Result<String> {
    Ok(internal::ptx(kernels, &toolchain::cache()?)?)
}

pub fn regenerate(sh: &Shell) -> Result<()> {
    toolchain::need_rust_source(sh)?;
    for module in Shipped::build_all(sh)? {
        module.write_if_stale(sh)?;
    }
    Ok(())
}

pub fn check(sh: &Shell) -> Result<()> {
    eprintln!("Building the PTX");
    let folder = fresh_folder(sh, "ptx")?;
    let cubin = folder.join("last.cubin");
    for module in Shipped::build_all(sh)? {
        let path = &module.path;
        ensure!(
            module.is_current(sh)?,
            "{path} is out of date: run `cargo xtask ptx`"
        );
        cmd!(sh, "ptxas -arch=sm_75 {path} -o {cubin}").run()?;
    }
    let stress = Kernels::new(sh.current_dir().join("kernels"))
        .feature("on-warpheap")
        .max_registers(MAX_REGISTERS);
    for sm in [75, 90] {
        let (arch, path) = (
            format!("sm_{sm}"),
            folder.join(format!("stress.sm_{sm}.ptx")),
        );
        sh.write_file(&path, compile(&stress.clone().architecture(sm))?)?;
        cmd!(sh, "ptxas -arch={arch} {path} -o {cubin}").run()?;
    }
    // As the benchmark builds them, for the GPU that the targets are for.
    let path = folder.join("timed.ptx");
    sh.write_file(&path, compile(&stress.feature("without-vec"))?)?;
    let log = cmd!(sh, "ptxas --verbose -arch=sm_90 {path} -o {cubin}").read_stderr()?;
    require_no_spills(&log)
}

/// `log` is what `ptxas --verbose` said of the timed kernels.
fn require_no_spills(log: &str) -> Result<()> {
    for kernel in ["allocate_only", "free_only"] {
        let (_, rest) = log
            .split_once(&format!("Function properties for {kernel}\n"))
            .with_context(|| format!("ptxas says nothing of {kernel}"))?;
        let frame = rest.lines().next().unwrap_or_default().trim();
        ensure!(
            frame.contains(" 0 bytes spill stores"),
            "{kernel} has {frame}"
        );
    }
    Ok(())
}

/// A module of `host/ptx`, as this checkout builds it.
struct Shipped {
    path: String,
    ptx: String,
    inputs: Vec<PathBuf>,
}

impl Shipped {
    /// One module for each feature of the host's kernels, or one in all if they have none.
    fn build_all(sh: &Shell) -> Result<Vec<Self>> {
        let kernels = Kernels::new(sh.current_dir().join(HOST_KERNELS))
            .architecture(70)
            .max_registers(MAX_REGISTERS);
        let build = |name: &str, kernels: &Kernels| {
            let (ptx, inputs) = internal::ptx_and_inputs(kernels, &toolchain::cache()?)?;
            let path = format!("host/ptx/{name}.ptx");
            Ok(Self { path, ptx, inputs })
        };
        let features = features(sh, Path::new(HOST_KERNELS))?;
        if features.is_empty() {
            return Ok(vec![build("kernels", &kernels)?]);
        }
        let each = |name: &String| build(name, &kernels.clone().feature(name));
        features.iter().map(each).collect()
    }

    fn write_if_stale(&self, sh: &Shell) -> Result<()> {
        if !self.is_current(sh)? {
            let header = self.header(sh, &self.ptx)?;
            sh.write_file(&self.path, format!("{header}\n{}", self.ptx))?;
            eprintln!("Wrote {}", self.path);
        }
        Ok(())
    }

    /// Symbol names change with the compiler and the checkout's path, so the shipped file cannot be
    /// compared with this build. Its first line ties its text to the sources' code instead.
    fn is_current(&self, sh: &Shell) -> Result<bool> {
        let file = sh.read_file(&self.path).unwrap_or_default();
        let (header, ptx) = file.split_once('\n').unwrap_or_default();
        Ok(header == self.header(sh, ptx)?)
    }

    fn header(&self, sh: &Shell, ptx: &str) -> Result<String> {
        let sources = self
            .inputs
            .iter()
            .filter(|path| path.extension() == Some("rs".as_ref()));
        let sources: String = sources
            .map(|path| {
                bare_code(&sh.read_file(path)?)
                    .with_context(|| format!("parsing {}", path.display()))
            })
            .collect::<Result<_>>()?;
        let hash = cmd!(sh, "git hash-object --stdin")
            .stdin(format!("{MAX_REGISTERS}{sources}{ptx}"))
            .read()?;
        Ok(format!(
            "// Generated from {HOST_KERNELS} by `cargo xtask ptx`. Fingerprint: {hash}"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::{Result, Shell, Shipped};

    #[test]
    fn only_a_change_to_the_code_or_the_file_rewrites_it() -> Result<()> {
        let sh = &Shell::new()?;
        let folder = sh.create_temp_dir()?;
        sh.change_dir(folder.path());
        // No two builds are alike, as with the symbol names of two checkouts.
        let regenerate = |source: &str, ptx: &str| -> Result<String> {
            sh.write_file("lib.rs", source)?;
            let module = Shipped {
                path: "module.ptx".into(),
                ptx: ptx.into(),
                inputs: vec!["lib.rs".into()],
            };
            module.write_if_stale(sh)?;
            Ok(sh.read_file(&module.path)?)
        };
        let first = regenerate("fn f() -> u32 { 1 }", "first")?;
        let commented = "/// One.\nfn f() -> u32 {\n    1 // always\n}\n";
        assert_eq!(regenerate(commented, "second")?, first);

        let changed = regenerate("fn f() -> u32 { 2 }", "third")?;
        assert!(changed.ends_with("\nthird"), "{changed}");
        sh.write_file("module.ptx", changed + ", edited")?;
        assert!(regenerate("fn f() -> u32 { 2 }", "fourth")?.ends_with("\nfourth"));
        Ok(())
    }
}
