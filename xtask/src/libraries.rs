//! The libraries of the package for CUDA C++.
//!
//! | In `lib/` | Made of |
//! |---|---|
//! | `libwarpheap.a` | `capi/src`, `capi/device`, and the glue that makes a part of the program |
//! | `libwarpheap_malloc.a` | `capi/drop-in` |
//! | `libwarpheap_sanitize.a` | `libwarpheap.a`, with `sanitize.cu` for `capi/device` |
//! | `warpheap/*.fatbin` | The device code of the first two, to link at run time |
//! | `warpheap/libwarpheap_host.so` | `capi/src` alone, for other languages |
//! | `warpheap/libwarpheap_run.so` | `capi/src`, and the glue that `warpheap run` preloads |

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use warpheap_device::internal::{Descriptor, KERNEL_LIST, VERSION_SYMBOL};
use xshell::{Shell, cmd};

use crate::device_library::{self, DROP_IN_ENTRY_REGISTERS, DROP_IN_REGISTERS, Settings};
use crate::fast_paths;

/// What the glue and the Python package call, beside what the header declares.
const HUB_FUNCTIONS: [&str; 13] = [
    "warpheap_internal_attach",
    "warpheap_internal_parse_size",
    "warpheap_internal_read_code",
    "warpheap_internal_has_machine_code",
    "warpheap_internal_begin_scope",
    "warpheap_internal_end_scope",
    "warpheap_internal_drop_mark",
    "warpheap_internal_join",
    "warpheap_internal_leave",
    "warpheap_internal_before_launch",
    "warpheap_internal_after_launch",
    "warpheap_internal_before_reset",
    "warpheap_internal_after_reset",
];

/// The glue needs nothing of libstdc++.
const GLUE_FLAGS: &str = "-fPIC,-fvisibility=hidden,-fno-exceptions,-Wall,-Wextra";

/// nvcc gives these the same names in every program. Unless they are hidden, a second shared
/// library registers its device code with the first one's runtime, which crashes.
const REGISTRATION_PREFIXES: [&str; 3] = [
    "__cudaRegisterLinkedBinary",
    "__fatbinwrap",
    "WARPHEAP_DESCRIPTOR",
];

struct Build<'a> {
    sh: &'a Shell,
    settings: &'a Settings<'a>,
    work: PathBuf,
    dist: &'a Path,
}

/// The header must be in `dist` already.
pub fn build(sh: &Shell, settings: &Settings, target: &Path, dist: &Path) -> Result<()> {
    let work = sh.create_dir(target.join("dist-objects"))?;
    let lib = dist.join("lib");
    let at_run_time = sh.create_dir(lib.join("warpheap"))?;
    let build = Build {
        sh,
        settings,
        work,
        dist,
    };

    let (device, drop_in) = (build.device()?, build.drop_in()?);
    build.extract_fatbin(&device, &at_run_time.join("device.fatbin"))?;
    build.extract_fatbin(&drop_in, &at_run_time.join("malloc.fatbin"))?;

    cmd!(
        sh,
        "cargo rustc --release --package warpheap-capi --crate-type staticlib"
    )
    .run()?;
    let rust = target.join("release/libwarpheap_capi.a");
    let host = build.host_object(&rust)?;
    let hooks = build.glue("hooks.cpp", &[])?;
    let for_any_link = [
        host.clone(),
        hooks.clone(),
        build.glue("static_runtime.cpp", &[])?,
        build.glue("shared_runtime.cpp", &[])?,
    ];

    let part = build.part("part", "0")?;
    let device = build.merge("device", &device, &[])?;
    build.archive(
        &lib.join("libwarpheap.a"),
        &[&for_any_link, &[part, device]],
    )?;

    let marker = build.glue("drop_in.cpp", &[])?;
    let drop_in = build.merge("malloc", &drop_in, &["warpheap_internal_drop_in"])?;
    build.archive(&lib.join("libwarpheap_malloc.a"), &[&[drop_in, marker]])?;

    let part = build.part("sanitized_part", "DROP_IN|SANITIZED")?;
    let device = build.merge("sanitize", &build.glue("sanitize.cu", &[])?, &[])?;
    build.archive(
        &lib.join("libwarpheap_sanitize.a"),
        &[&for_any_link, &[part, device]],
    )?;

    let shared = at_run_time.join("libwarpheap_host.so");
    build.shared_library(&shared, &[host], "warpheap_*")?;
    let preload = [
        build.glue("preload.cpp", &[])?,
        build.glue("preload_exports.cpp", &[])?,
        hooks,
        rust,
    ];
    let preloaded = at_run_time.join("libwarpheap_run.so");
    build.shared_library(&preloaded, &preload, "cu*; dlsym")
}

impl Build<'_> {
    /// Also writes the header of fast paths.
    fn device(&self) -> Result<PathBuf> {
        let (sh, mut modules) = (self.sh, Vec::new());
        let folder = sh.current_dir().join("capi/device");
        let keep = |architecture, ptx: String| {
            modules.push((architecture, ptx.clone()));
            for_linking(&ptx)
        };
        let name = "warpheap_device";
        let object = device_library::object(sh, self.settings, &folder, &self.work, name, keep)?;
        let header = self.dist.join("include/warpheap_fast_paths.cuh");
        sh.write_file(header, fast_paths::header(&modules)?)?;
        Ok(object)
    }

    fn drop_in(&self) -> Result<PathBuf> {
        let frugal = Settings {
            max_registers: DROP_IN_REGISTERS.min(self.settings.max_registers),
            entry_registers: Some(DROP_IN_ENTRY_REGISTERS),
            ..*self.settings
        };
        let folder = self.sh.current_dir().join("capi/drop-in");
        let edit = |_, ptx: String| for_linking(&ptx);
        let name = "warpheap_malloc";
        device_library::object(self.sh, &frugal, &folder, &self.work, name, edit)
    }

    fn extract_fatbin(&self, object: &Path, fatbin: &Path) -> Result<()> {
        let extract = cmd!(
            self.sh,
            "objcopy --output-target=binary --only-section=__nv_relfatbin {object} {fatbin}"
        );
        Ok(extract.quiet().run()?)
    }

    fn glue(&self, file: &str, definitions: &[String]) -> Result<PathBuf> {
        let (source, object) = (
            Path::new("capi/glue").join(file),
            self.work.join(file).with_extension("o"),
        );
        let mut flags = Vec::new();
        if file.ends_with(".cu") {
            flags = self.settings.gencode();
            flags.extend(["-rdc=true".into(), "--threads=0".into()]);
            flags.push(format!("-maxrregcount={}", self.settings.max_registers));
        }
        let include = self.dist.join("include");
        cmd!(
            self.sh,
            "nvcc -c -O2 -std=c++17 -Xcompiler {GLUE_FLAGS} -I {include} {flags...} {definitions...} {source} -o {object}"
        )
        .run()?;
        Ok(object)
    }

    /// The descriptor. A device link takes every CUDA object of an archive, so this, and the hooks
    /// that it needs, are in each program that has warpheap's device code.
    fn part(&self, name: &str, flags: &str) -> Result<PathBuf> {
        let definitions = [
            format!("-DWARPHEAP_DESCRIPTOR_BYTES={}", size_of::<Descriptor>()),
            format!("-DWARPHEAP_LAYOUT={VERSION_SYMBOL}"),
            format!("-DWARPHEAP_PART_FLAGS={flags}"),
        ];
        let runtime = self.glue("runtime.cu", &definitions)?;
        let hooks = [
            "warpheap_internal_static_runtime",
            "warpheap_internal_shared_runtime",
        ];
        self.merge(name, &runtime, &hooks)
    }

    /// The object, with its registration hidden, and made to bring `needs` into a link.
    fn merge(&self, name: &str, object: &Path, needs: &[&str]) -> Result<PathBuf> {
        let symbols = cmd!(self.sh, "nm --extern-only --portability {object}").read()?;
        let names = symbols.lines().filter_map(|line| line.split(' ').next());
        let registers = |name: &&str| REGISTRATION_PREFIXES.iter().any(|it| name.starts_with(it));
        let mut text = String::from(".section .note.GNU-stack, \"\", %progbits\n");
        for name in names.filter(registers).chain(needs.iter().copied()) {
            text += &format!(".globl {name}\n.hidden {name}\n");
        }
        let merged = self.work.join(format!("warpheap_{name}.linked.o"));
        let directives = merged.with_extension("s");
        self.sh.write_file(&directives, text)?;
        let merge = cmd!(self.sh, "cc -r -nostdlib {object} {directives} -o {merged}");
        merge.quiet().run()?;
        Ok(merged)
    }

    /// The host side as one object that exports the C functions alone, so that its copy of Rust's
    /// standard library cannot clash with another in the user's program.
    fn host_object(&self, library: &Path) -> Result<PathBuf> {
        let (sh, object) = (self.sh, self.work.join("warpheap_host.o"));
        let header = sh.read_file("capi/include/warpheap.cuh")?;
        let exports = host_functions(&header).chain(HUB_FUNCTIONS);
        let exports = exports.map(|name| format!("--require-defined={name}"));
        cmd!(
            sh,
            "ld --relocatable --gc-sections --force-group-allocation {exports...} {library} -o {object}"
        )
        .quiet()
        .run()?;
        cmd!(
            sh,
            "objcopy --wildcard --keep-global-symbol=warpheap_* --strip-unneeded --remove-section=.llvm* {object}"
        )
        .quiet()
        .run()?;
        Ok(object)
    }

    fn archive(&self, path: &Path, objects: &[&[PathBuf]]) -> Result<()> {
        let objects = objects.concat();
        self.sh.remove_path(path)?;
        Ok(cmd!(self.sh, "ar rcsD {path} {objects...}").quiet().run()?)
    }

    /// `exports` has patterns, as a version script takes them.
    fn shared_library(&self, path: &Path, objects: &[PathBuf], exports: &str) -> Result<()> {
        let script = self.work.join("exports.map");
        let text = format!("{{ global: {exports}; local: *; }};");
        self.sh.write_file(&script, text)?;
        let link = cmd!(
            self.sh,
            "cc -shared -s -Wl,--gc-sections,-z,defs,-Bsymbolic -Xlinker --version-script={script} {objects...} -lpthread -ldl -lm -lgcc_s -o {path}"
        );
        Ok(link.quiet().run()?)
    }
}

/// Drops the list of kernels that may recurse. Nothing fills it in for C++, and the host makes room
/// on the stack of a module that has none.
fn for_linking(ptx: &str) -> Result<String> {
    let list = format!("{KERNEL_LIST};");
    ensure!(ptx.contains(&list), "the PTX has no `{list}`");
    Ok(ptx.replacen(&list, "", 1))
}

/// The names of the host functions that the header declares.
fn host_functions(header: &str) -> impl Iterator<Item = &str> {
    header
        .lines()
        .filter_map(|line| {
            line.strip_prefix("int ")
                .or(line.strip_prefix("void "))
                .or(line.strip_prefix("const char *"))
        })
        .filter_map(|rest| rest.split('(').next())
}
