//! A host package whose build script compiles the kernels, under each of cargo's commands.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::{KERNEL, cache, project, write_crate, write_number};

struct Host<'a>(&'a Path);

impl Host<'_> {
    fn write(&self) {
        let (host, build) = (self.0.join("host"), env!("CARGO_MANIFEST_DIR"));
        let tail = format!("[build-dependencies]\nwarpheap-build.path = {build:?}\n");
        write_crate(&host, "host", &tail, "");
        let script = r#"fn main() {
            warpheap_build::Kernels::new("../kernels").compile_image().unwrap();
        }"#;
        let main = r#"fn main() {
            print!("{}", include_str!(concat!(env!("OUT_DIR"), "/my_kernels.image")))
        }"#;
        fs::write(host.join("build.rs"), script).unwrap();
        fs::write(host.join("src/main.rs"), main).unwrap();
    }

    fn add_to_kernel(&self, code: &str) {
        fs::write(self.0.join("kernels/src/lib.rs"), format!("{KERNEL}{code}")).unwrap();
    }

    /// The program's output and cargo's, or cargo's alone if it failed.
    fn cargo(&self, arguments: &str, variables: &[(&str, &str)]) -> Result<[String; 2], String> {
        let shared = std::env::var_os("WARPHEAP_CACHE_DIR").unwrap_or_else(|| cache().into());
        let output = Command::new(env!("CARGO"))
            .args(arguments.split(' '))
            .current_dir(self.0.join("host"))
            .env("RUSTFLAGS", "--cfg host_only")
            .env("CARGO_TARGET_DIR", cache().join("host"))
            .env("WARPHEAP_CACHE_DIR", shared)
            .env("WARPHEAP_GPUS", "none")
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        let [out, log] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        if output.status.success() {
            Ok([out, log])
        } else {
            Err(log)
        }
    }

    fn ptx(&self, variables: &[(&str, &str)]) -> String {
        let [ptx, _] = self.cargo("run", variables).unwrap();
        ptx
    }
}

/// One test, since its steps would only wait for each other's target folder.
#[test]
#[ignore = "needs rust-src"]
fn the_nested_build_follows_the_outer_one() {
    let root = project("777001");
    let host = Host(root.path());
    host.write();
    ignores_the_hosts_flags_and_profile(&host);
    write_number(root.path(), "777003");
    assert!(host.ptx(&[]).contains("777003"));
    shows_warnings_and_lints(&host);
    names_bad_gpus(&host);
    assert_eq!(
        host.ptx(&[("DOCS_RS", "1"), ("RUST_SRC_PATH", "/nowhere")]),
        "\0"
    );
    keeps_to_the_lock_file_and_off_the_network(&host);
}

fn ignores_the_hosts_flags_and_profile(host: &Host) {
    host.add_to_kernel("#[cfg(host_only)] compile_error!(\"got the host's flags\");");
    let config = host.0.join("host/.cargo");
    fs::create_dir(&config).unwrap();
    let profile = "[profile.release.package.my-kernels]\ndebug = true\nopt-level = 0\n";
    fs::write(config.join("config.toml"), profile).unwrap();
    let ptx = host.ptx(&[("CARGO_PROFILE_RELEASE_DEBUG", "true")]);
    assert!(ptx.contains("777001") && !ptx.contains(".loc"), "{ptx}");
    fs::remove_dir_all(config).unwrap();
}

fn shows_warnings_and_lints(host: &Host) {
    host.add_to_kernel("fn idle() {}");
    let [_, log] = host.cargo("build", &[]).unwrap();
    assert!(log.contains("function `idle` is never used"), "{log}");
    assert!(!log.contains("target-feature"), "{log}");
    host.add_to_kernel("pub fn roundabout() -> u32 { return 1; }");
    let log = host
        .cargo("clippy -- -D clippy::needless_return", &[])
        .unwrap_err();
    assert!(log.contains("unneeded `return`"), "{log}");
    host.add_to_kernel("");
    let [_, log] = host.cargo("clippy", &[]).unwrap();
    assert!(!log.contains("warning: host@0.0.0: warning: `"), "{log}");
    assert_eq!(log.matches("Finished").count(), 1, "{log}");
}

fn names_bad_gpus(host: &Host) {
    for (gpus, text) in [("H100", "as in `90,120`"), ("7.0", "does not run on sm_70")] {
        let log = host.cargo("build", &[("WARPHEAP_GPUS", gpus)]).unwrap_err();
        assert!(log.contains(text), "{log}");
    }
}

fn keeps_to_the_lock_file_and_off_the_network(host: &Host) {
    let manifest = host.0.join("kernels/Cargo.toml");
    let plain = fs::read_to_string(&manifest).unwrap();
    for (dependency, flag, text) in [
        ("bitflags = \"2\"", "--locked", "--locked was passed"),
        ("bitflags = \"999\"", "--offline", "offline mode"),
    ] {
        fs::write(&manifest, format!("{plain}{dependency}")).unwrap();
        let log = host.cargo(&format!("build {flag}"), &[]).unwrap_err();
        assert!(log.contains(text), "{log}");
    }
}
