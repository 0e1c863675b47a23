use warpheap_build::{Error, Kernels};

fn main() -> Result<(), Error> {
    // These kernels are large and their blocks small, so they get every register.
    let kernels = Kernels::new("kernels").max_registers(255);
    kernels.compile_image()?;
    for baseline in ["arena", "cuda-malloc"] {
        let variant = kernels.clone().feature(baseline);
        variant.compile_as(format!("{baseline}.ptx"))?;
    }
    Ok(())
}
