//! Hashes the code that gives the metadata its meaning, so that a host can refuse kernels that were
//! built from other code with the same version number. Also asks what the compiler has.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

/// The layers that read or write the metadata or the mailbox.
const LAYERS: [&str; 11] = [
    "layout", "mailbox", "summary", "pages", "growth", "slabs", "mixed", "cursors", "reclaim",
    "heap", "debug",
];

/// FNV-1a, which unlike the standard library's hashers is the same in every compiler.
fn mix(hash: u64, byte: u8) -> u64 {
    (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
}

/// Leaves out comments and white space. No string in these layers has two slashes.
fn hash_file(mut hash: u64, file: &Path) -> io::Result<u64> {
    for line in fs::read_to_string(file)?.lines() {
        let code = line.split_once("//").map_or(line, |(code, _)| code);
        hash = code.split_whitespace().flat_map(str::bytes).fold(hash, mix);
    }
    Ok(hash)
}

fn hash_folder(hash: u64, folder: &Path) -> io::Result<u64> {
    let files = fs::read_dir(folder)?.map(|file| Ok(file?.path()));
    let mut files = files.collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension() == Some("rs".as_ref()));
    files.sort();
    files.iter().try_fold(hash, |hash, it| hash_file(hash, it))
}

/// Rust 1.100 renames the ABI of LLVM's intrinsics. A version would misjudge the nightlies before.
fn has_llvm_intrinsic_abi() -> io::Result<bool> {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    let names = rustc.arg("--print=calling-conventions").output()?.stdout;
    let names = String::from_utf8_lossy(&names);
    Ok(names.lines().any(|name| name == "llvm-intrinsic"))
}

fn main() -> io::Result<()> {
    println!("cargo::rustc-check-cfg=cfg(warpheap_sanitize)");
    println!("cargo::rerun-if-env-changed=WARPHEAP_SANITIZE");
    match env::var("WARPHEAP_SANITIZE").as_deref().map(str::trim) {
        Ok("1") => println!("cargo::rustc-cfg=warpheap_sanitize"),
        Ok("0" | "") | Err(_) => {}
        Ok(other) => {
            println!("cargo::error=WARPHEAP_SANITIZE cannot be {other:?}: expected 1 or 0")
        }
    }
    // warpheap-build sets the last two for that architecture and all later ones.
    println!("cargo::rustc-check-cfg=cfg(has_llvm_intrinsic_abi, warpheap_sm_80, warpheap_sm_90)");
    if has_llvm_intrinsic_abi()? {
        println!("cargo::rustc-cfg=has_llvm_intrinsic_abi");
    }
    // Some thresholds, such as the largest class, are part of the layout.
    println!("cargo::rerun-if-changed=src/policy.rs");
    let mut hash = hash_file(0xcbf2_9ce4_8422_2325, Path::new("src/policy.rs"))?;
    for layer in LAYERS {
        println!("cargo::rerun-if-changed=src/{layer}");
        hash = hash_folder(hash, &Path::new("src").join(layer))?;
    }
    println!("cargo::rustc-env=WARPHEAP_LAYOUT_HASH={hash:016X}");
    Ok(())
}
