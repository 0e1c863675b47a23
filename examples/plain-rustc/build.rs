fn main() -> Result<(), warpheap_build::Error> {
    warpheap_build::Kernels::new("kernels").compile_image()?;
    Ok(())
}
