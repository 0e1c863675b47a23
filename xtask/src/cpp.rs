//! Builds the C++ examples and tests as a user of `target/dist` would.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use xshell::{Shell, cmd};

use crate::device_library::DROP_IN_REGISTERS;
use crate::toolchain;
use crate::workspace::fresh_folder;

pub const GRAPH: &str = "examples/cuda-cpp/graph.cu";

/// Programs that check their own results on a GPU, each with its pkg-config package.
pub const GPU_PROGRAMS: &[(&str, &str)] = &[
    ("capi/tests/api.cu", "warpheap"),
    ("capi/tests/automatic.cu", "warpheap-malloc"),
    ("capi/tests/beside_cuda.cu", "warpheap"),
    ("capi/tests/drop_in.cu", "warpheap-malloc"),
    ("capi/tests/rows.cu", "warpheap"),
    ("capi/tests/snapshots.cu", "warpheap"),
    ("examples/cuda-cpp/bezier.cu", "warpheap"),
    ("examples/cuda-cpp/divisors.cu", "warpheap"),
    (GRAPH, "warpheap"),
    ("examples/cuda-cpp/shapes.cu", "warpheap-malloc"),
];

/// What device code calls to reach CUDA's own heap.
const CUDA_HEAP_CALLS: [&str; 3] = ["malloc", "free", "__cuda_syscall_aligned_malloc"];

/// Builds `source` into `folder`, for `sm_90`.
pub fn compile(
    sh: &Shell,
    dist: &Path,
    source: &str,
    package: &str,
    folder: &Path,
) -> Result<PathBuf> {
    let program = folder.join(Path::new(source).file_stem().unwrap_or_default());
    // From inside the package, so that no flag has a space in it.
    let source = sh.current_dir().join(source);
    let _in_dist = sh.push_dir(dist);
    let flags = cmd!(sh, "pkg-config --cflags --libs {package}")
        .env("PKG_CONFIG_PATH", "lib/pkgconfig")
        .read()?;
    let flags = flags.split_whitespace();
    cmd!(
        sh,
        "nvcc -O2 -std=c++17 -arch=sm_90 -rdc=true -Werror all-warnings -Xnvlink --suppress-stack-size-warning -Xcompiler -Wall,-Wextra,-Werror {source} {flags...} -o {program}"
    )
    .run()?;
    Ok(program)
}

/// All that can be checked with no GPU.
pub fn check(sh: &Shell, dist: &Path) -> Result<()> {
    let folder = fresh_folder(sh, "cpp")?;
    // The package must work wherever it is put.
    let moved = folder.join("moved package");
    cmd!(sh, "cp -R {dist} {moved}").run()?;

    for &(source, package) in GPU_PROGRAMS {
        let program = compile(sh, &moved, source, package, &folder)?;
        if package == "warpheap-malloc" {
            require_drop_in(sh, &program)?;
        }
    }
    require_few_registers(sh, &moved, &folder)?;
    let no_driver = compile(sh, &moved, "capi/tests/no_driver.cu", "warpheap", &folder)?;
    cmd!(sh, "{no_driver}")
        .env("LD_LIBRARY_PATH", toolchain::stub_driver(sh)?)
        .run()?;

    let build = folder.join("cmake");
    build_with_cmake(sh, Path::new("examples/cuda-cpp"), &moved, &build)?;

    let yardstick = folder.join("yardstick");
    let _in_dist = sh.push_env("PKG_CONFIG_PATH", dist.join("lib/pkgconfig"));
    Ok(cmd!(sh, "benches/yardstick/build {dist} {yardstick}").run()?)
}

/// Builds the C++ examples in `source` into the folder `build`.
pub fn build_with_cmake(sh: &Shell, source: &Path, dist: &Path, build: &Path) -> Result<()> {
    cmd!(
        sh,
        "cmake -S {source} -B {build} -DCMAKE_PREFIX_PATH={dist}"
    )
    .run()?;
    cmd!(sh, "cmake --build {build} --parallel").run()?;
    require_drop_in(sh, &build.join("shapes"))
}

/// Fails if the drop-in library touches a register that its callers expect to keep.
fn require_few_registers(sh: &Shell, dist: &Path, folder: &Path) -> Result<()> {
    let (library, source) = (
        dist.join("lib/libwarpheap_malloc.a"),
        folder.join("malloc.cu"),
    );
    let (lib, from_ptx) = (dist.join("lib"), folder.join("from_ptx.cubin"));
    // The package has no SASS for this GPU, so the linker assembles its PTX.
    sh.write_file(
        &source,
        "__global__ void renew(void **p) { free(*p); *p = malloc(1); }",
    )?;
    let object = source.with_extension("o");
    cmd!(sh, "nvcc -arch=sm_110 -dc {source} -o {object}").run()?;
    cmd!(sh, "nvcc -arch=sm_110 -dlink -cubin {object} -L {lib} -lwarpheap_malloc -lwarpheap -o {from_ptx}").run()?;

    let register = Regex::new(r"\bR(\d+)")?;
    for code in [library, from_ptx] {
        let sass = cmd!(sh, "cuobjdump --dump-sass {code}").read()?;
        let used = register
            .captures_iter(&sass)
            .filter_map(|name| name[1].parse::<u32>().ok());
        let highest = used.max().context("there is no SASS")?;
        ensure!(
            highest < DROP_IN_REGISTERS,
            "{} uses R{highest}",
            code.display()
        );
    }
    Ok(())
}

/// Fails if the program's kernels do not allocate, or can still reach CUDA's heap.
fn require_drop_in(sh: &Shell, program: &Path) -> Result<()> {
    let symbols = cmd!(sh, "cuobjdump --dump-elf-symbols {program}").read()?;
    let has = |ending: String| symbols.lines().any(|line| line.ends_with(&ending));
    let program = program.display();
    ensure!(has(" malloc".into()), "{program} does not call malloc");
    for call in CUDA_HEAP_CALLS {
        ensure!(
            !has(format!(" U {call}")),
            "{program} still calls CUDA's {call}"
        );
    }
    Ok(())
}
