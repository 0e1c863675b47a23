fn main() -> Result<(), warpheap_build::Error> {
    if cfg!(feature = "cuda") {
        warpheap_build::Kernels::new("kernels").compile_image()?;
    }
    Ok(())
}
