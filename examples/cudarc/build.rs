fn main() -> Result<(), warpheap_build::Error> {
    warpheap_build::Kernels::new("../plain-rustc/kernels").compile()?;
    Ok(())
}
