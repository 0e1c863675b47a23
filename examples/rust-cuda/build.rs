use std::{env, error::Error, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    for source in ["kernels", "../../device", "../../kernels"] {
        println!("cargo::rerun-if-changed={source}");
    }
    cuda_builder::CudaBuilder::new("kernels")
        // Or rustc may copy a warp operation into both arms of a branch.
        .build_args(&[
            "-Zprofile-rustflags",
            "--config=profile.release.rustflags=['-Zmir-enable-passes=-JumpThreading']",
        ])
        .copy_to(Path::new(&env::var("OUT_DIR")?).join("kernels.ptx"))
        .build()
        .map_err(|error| error.to_string())?;
    Ok(())
}
