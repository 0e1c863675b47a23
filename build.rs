//! With the feature `cuda`, compiles `kernels/` to PTX: for the program, and for each allocator.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "cuda")]
    {
        let folder = std::env::var("DEP_WARPHEAP_KERNELS_FOLDER")?;
        let kernels = |allocator| {
            warpheap_build::Kernels::new(&folder)
                .feature(allocator)
                .max_registers(32)
        };
        kernels("on-warpheap")
            .feature("stress-only")
            .compile_as("stress.ptx")?;
        kernels("on-warpheap")
            .feature("without-vec")
            .compile_as("without-vec.ptx")?;
        for allocator in ["on-warpheap", "on-cuda-malloc", "on-bump"] {
            kernels(allocator).compile_as(format!("{allocator}.ptx"))?;
        }
    }
    Ok(())
}
