//! Compiles small kernel crates for real, as a build script would.

mod script;

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use warpheap_build::{Error, Kernels, internal};

const KERNEL: &str = r#"
#![no_std]
#![feature(abi_ptx)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn store(out: *mut u32) {
    unsafe { *out = if cfg!(feature = "other") { 777002 } else { numbers::NUMBER } }
}
"#;

fn write_crate(folder: &Path, name: &str, manifest_tail: &str, source: &str) {
    fs::create_dir_all(folder.join("src")).unwrap();
    let manifest = format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n{manifest_tail}");
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    fs::write(folder.join("src/lib.rs"), source).unwrap();
}

fn write_number(root: &Path, number: &str) {
    let source = format!("#![no_std]\npub const NUMBER: u32 = {number};");
    write_crate(&root.join("numbers"), "numbers", "", &source);
}

/// A kernel crate with a path dependency, under a path with a space in it.
fn project(number: &str) -> TempDir {
    let root = TempDir::with_prefix("warpheap build").unwrap();
    let tail = "[features]\nother = []\n[dependencies]\nnumbers.path = \"../numbers\"\n";
    write_crate(&root.path().join("kernels"), "my-kernels", tail, KERNEL);
    write_number(root.path(), number);
    root
}

fn cache() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
}

#[test]
#[ignore = "needs rust-src"]
fn each_configuration_gets_its_own_ptx() {
    let root = project("777001");
    let plain = Kernels::new(root.path().join("kernels"));
    let other = plain.clone().feature("other").architecture(90);
    for (kernels, number, target) in [
        (&plain, "777001", ".target sm_75"),
        (&other, "777002", ".target sm_90"),
        (&plain, "777001", ".target sm_75"),
    ] {
        let ptx = internal::ptx(kernels, cache()).unwrap();
        assert!(
            ptx.contains(".entry store") && ptx.contains(".maxnreg 64\n{"),
            "{ptx}"
        );
        assert!(ptx.contains(number) && ptx.contains(target), "{ptx}");
    }
}

/// A crate that has these kernels, on warpheap.
fn on_warpheap_in(folder: &Path, kernels: &str) -> Kernels {
    let device = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("device");
    let tail = format!("[dependencies]\nwarpheap-device.path = {device:?}\n");
    let source = format!(
        "#![no_std] #![feature(abi_ptx)] #![deny(warnings)] extern crate alloc;
        warpheap_device::install!(panic_handler); {kernels}"
    );
    write_crate(folder, "on-warpheap", &tail, &source);
    Kernels::new(folder)
}

/// Its PTX.
fn on_warpheap(kernels: &str, registers: u32) -> String {
    let root = TempDir::new().unwrap();
    let kernels = on_warpheap_in(root.path(), kernels);
    internal::ptx(&kernels.max_registers(registers), cache()).unwrap()
}

/// The same, with this many kernels that each free a block.
fn freeing(kernels: usize, registers: u32) -> String {
    let kernel = |index| {
        format!(
            "#[unsafe(no_mangle)] unsafe extern \"ptx-kernel\" fn free_{index}(all: *mut *mut u8) {{
                drop(unsafe {{ alloc::boxed::Box::from_raw(*all.add({index})) }})
            }}"
        )
    };
    on_warpheap(&(0..kernels).map(kernel).collect::<String>(), registers)
}

#[test]
#[ignore = "needs rust-src"]
fn the_fast_paths_are_copied_only_into_few_places() {
    let copies = |ptx: String| ptx.matches("activemask").count();
    assert_eq!([3, 30].map(|kernels| copies(freeing(kernels, 64))), [3, 1]);
    let pushing = "#[unsafe(no_mangle)] unsafe extern \"ptx-kernel\" fn push(all: *mut u8) {
        unsafe { (*all.cast::<alloc::vec::Vec<u8>>()).push(1) }
    }";
    // One each to allocate, to free and to reallocate.
    assert_eq!(copies(on_warpheap(pushing, 64)), 3);
}

#[test]
#[ignore = "needs rust-src"]
fn the_slow_paths_are_kept_apart_where_registers_are_short() {
    let is_apart = |registers| freeing(1, registers).contains("mov.b64 apart");
    assert_eq!([64, 255].map(is_apart), [true, false]);
}

#[test]
#[ignore = "needs rust-src and the CUDA toolkit"]
fn a_kernel_that_only_allocates_or_frees_takes_32_registers() {
    let root = TempDir::new().unwrap();
    let kernels = "use alloc::alloc::{Layout, alloc, dealloc};
        #[unsafe(no_mangle)] unsafe extern \"ptx-kernel\" fn take(own: *mut *mut u8, size: usize) {
            unsafe { *own = alloc(Layout::from_size_align_unchecked(size, 16)) }
        }
        #[unsafe(no_mangle)] unsafe extern \"ptx-kernel\" fn give(own: *mut *mut u8) {
            unsafe { dealloc(*own, Layout::new::<u128>()) }
        }";
    let kernels = on_warpheap_in(root.path(), kernels).architecture(90);
    let image = root.path().join("image");
    fs::write(&image, internal::image(&kernels, &[90], cache()).unwrap()).unwrap();
    let mut dump = Command::new("cuobjdump");
    let usage = dump.arg("-res-usage").arg(&image).output().unwrap().stdout;
    let usage = String::from_utf8(usage).unwrap();
    for kernel in ["take", "give"] {
        let wanted = format!("Function {kernel}:\n  REG:32 ");
        assert!(usage.contains(&wanted), "{usage}");
    }
}

/// It rests on how `ptxas` places `YIELD`, which a new toolkit may change.
#[test]
#[ignore = "needs rust-src and the CUDA toolkit"]
fn only_checked_and_growing_heaps_yield_when_built_to_reconverge() {
    let root = TempDir::new().unwrap();
    // It may panic, and so recurse, and has registers enough to be assembled whole.
    let plain = on_warpheap_in(root.path(), &pushing(1)).max_registers(255);
    let yielding = |kernels: Kernels| -> Vec<String> {
        let image = root.path().join("image");
        fs::write(&image, internal::image(&kernels, &[90], cache()).unwrap()).unwrap();
        let code = Command::new("cuobjdump").arg("-sass").arg(&image).output();
        let code = String::from_utf8(code.unwrap().stdout).unwrap();
        assert!(code.contains("ATOMG"), "{code}");
        let functions = code.split("Function : ").filter(|it| it.contains("YIELD"));
        let names = functions.map(|function| function.lines().next().unwrap());
        let is_seldom = |name: &str| {
            ["checked", "growth", "stop"]
                .iter()
                .any(|it| name.contains(it))
        };
        names
            .filter(|name| !is_seldom(name))
            .map(Into::into)
            .collect()
    };
    assert_ne!(yielding(plain.clone()), [""; 0]);
    assert_eq!(
        yielding(plain.feature("warpheap-device/reconverge")),
        [""; 0]
    );
}

#[test]
#[ignore = "needs rust-src"]
fn kernels_that_may_format_a_panic_are_listed() {
    let ptx = on_warpheap(
        "#[unsafe(no_mangle)] unsafe extern \"ptx-kernel\" fn ab(out: *mut *const u8, size: usize) {
            unsafe { *out = alloc::vec![1; size].leak().as_ptr() }
        }",
        64,
    );
    assert!(ptx.contains("warpheap_kernel_names[2] = {97, 98};"));
    assert!(ptx.contains("WARPHEAP_UNSIZED_KERNELS[2] = {warpheap_kernel_names, 2};"));
}

#[test]
#[ignore = "needs rust-src"]
fn a_compile_error_reads_like_the_compilers() {
    let root = project("\"text\"");
    let error = internal::ptx(&Kernels::new(root.path().join("kernels")), cache()).unwrap_err();
    let shown = format!("{error:?}");
    assert!(
        shown.contains("\nerror[E0308]: mismatched types\n"),
        "{shown}"
    );
    assert!(
        !shown.contains("Compiling") && !shown.contains("unstable"),
        "{shown}"
    );
}

#[test]
#[ignore = "needs rust-src"]
fn an_architecture_that_rustc_does_not_know_gets_the_newer_fence() {
    let root = TempDir::new().unwrap();
    let kernels = on_warpheap_in(root.path(), &pushing(1));
    let has_it = |sm| {
        let ptx = internal::ptx(&kernels.clone().architecture(sm), cache()).unwrap();
        ["fence.release.gpu", "redux.sync"].map(|instruction| ptx.contains(instruction))
    };
    assert_eq!([75, 121].map(has_it), [[false; 2], [true; 2]]);
}

#[test]
#[ignore = "needs rust-src"]
fn a_vote_is_not_copied_into_both_arms_of_a_branch() {
    let kernel = "use warpheap_device::internal::{Gpu, LaneMask, Platform};
        fn vote(gpu: impl Platform, word: &mut u32) {
            let is_first = if gpu.lane() == 0 { *word = gpu.seed(); true } else { false };
            if gpu.ballot(LaneMask(!0), true).0 == 5 { gpu.pause() }
            if is_first { *word = 7 }
        }
        #[unsafe(no_mangle)] extern \"ptx-kernel\" fn entry(word: &mut u32) { vote(Gpu, word) }";
    assert_eq!(on_warpheap(kernel, 64).matches("vote.sync").count(), 1);
}

fn pushing(value: u8) -> String {
    format!(
        "#[unsafe(no_mangle)] extern \"ptx-kernel\" fn push(bytes: &mut alloc::vec::Vec<u8>) {{
            bytes.push({value})
        }}"
    )
}

#[test]
#[ignore = "needs rust-src and a CUDA toolkit"]
fn an_edit_does_not_assemble_the_allocator_again() {
    let root = TempDir::new().unwrap();
    let panicking =
        "#[unsafe(no_mangle)] extern \"ptx-kernel\" fn added(n: u32) { assert!(n < 7) }";
    let [first, second] = [pushing(1), pushing(2) + panicking].map(|source| {
        internal::image(&on_warpheap_in(root.path(), &source), &[90], cache()).unwrap()
    });
    assert!(first != second && second.starts_with(&0xba55_ed50_u32.to_le_bytes()));
    let kernels = on_warpheap_in(root.path(), "");
    let work = internal::machine_code_folder(&kernels, cache()).unwrap();
    let files = fs::read_dir(&work)
        .unwrap()
        .map(|it| it.unwrap().file_name());
    let kept = files.filter(|name| name.to_string_lossy().starts_with("allocator-"));
    assert_eq!(kept.count(), 1);
    let size = |name| fs::metadata(work.join(name)).unwrap().len();
    assert!(size("allocator.ptx") > 3 * size("kernels.ptx"));
}

#[test]
fn a_missing_crate_is_named() {
    let error = internal::ptx(&Kernels::new("no-such-folder"), cache()).unwrap_err();
    assert!(error.to_string().contains("no-such-folder"), "{error}");
}

#[test]
fn an_architecture_before_volta_is_refused() {
    let root = project("1");
    let kernels = Kernels::new(root.path().join("kernels")).architecture(61);
    let error = internal::ptx(&kernels, cache()).unwrap_err();
    assert!(matches!(error, Error::Architecture(61)), "{error}");
}

#[test]
fn an_impossible_register_count_is_refused() {
    let error = internal::ptx(&Kernels::new(".").max_registers(256), cache()).unwrap_err();
    assert!(error.to_string().contains("24..=255"), "{error}");
}
