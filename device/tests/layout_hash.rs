//! The hash by which a host refuses kernels that read the metadata differently.

use std::fs;
use std::path::Path;
use std::process::Command;

use warpheap_device::internal::VERSION_SYMBOL;

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if file.path().is_dir() {
            copy(&file.path(), &to.join(file.file_name()));
        } else {
            fs::copy(file.path(), to.join(file.file_name())).unwrap();
        }
    }
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Runs the build script on copies of the source.
#[test]
fn the_hash_changes_with_the_layout_and_not_with_a_comment() {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("layout-hash");
    let (source, script) = (folder.join("src"), folder.join("script"));
    _ = fs::remove_dir_all(&folder);
    copy(&package.join("src"), &source);
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.arg("--edition=2024").arg(package.join("build.rs"));
    output_of(rustc.arg("-o").arg(&script));

    let is_ours_after = |file: &str, old: &str, new: &str| {
        let path = source.join(file);
        let text = fs::read_to_string(&path).unwrap();
        assert!(text.contains(old), "{file} has no `{old}`");
        fs::write(&path, text.replacen(old, new, 1)).unwrap();
        let output = output_of(Command::new(&script).current_dir(&folder));
        fs::write(&path, text).unwrap();
        let (_, hash) = output.split_once("WARPHEAP_LAYOUT_HASH=").unwrap();
        VERSION_SYMBOL.ends_with(&format!("_{}", hash.lines().next().unwrap()))
    };
    assert!(is_ours_after("layout/geometry.rs", "\n", "\n\n// New.\n"));
    for (file, constant) in [
        ("layout/global.rs", "const STRIPES: u32 = "),
        ("slabs/header.rs", "Field::first("),
        ("policy.rs", "const CLASS_PAGES: u32 = "),
    ] {
        let doubled = format!("{constant}2 * ");
        assert!(!is_ours_after(file, constant, &doubled), "{file}");
    }
}
