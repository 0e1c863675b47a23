//! Gives the test program the driver's name, and exports its `cu*` functions. The dynamic loader
//! looks among the objects that are loaded before it looks for a file, so it finds the mock even on
//! a machine that has a driver.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-tests=-Wl,-soname,libcuda.so.1,--export-dynamic-symbol=cu*");
}
