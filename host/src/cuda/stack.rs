//! Room on the stack for the allocator's slow paths.
//!
//! The driver enlarges the stack for each launch, but for a kernel that may recurse it knows only
//! the kernel's own frame. `warpheap-build` lists the kernels of such a module.

use cust::context::ResourceLimit;
use cust::function::FunctionAttribute;
use cust::memory::CopyDestination;
use cust::module::Module;

use super::driver::{self, During};
use super::limits::{self, Limits};
use crate::Error;

/// The deepest, in a checked heap, takes about 770 bytes on `sm_90`.
const SLOW_PATH_BYTES: u64 = 1024;

/// Raises the stack limit, if need be, to hold the largest listed frame and a slow path.
pub(super) fn make_room(module: &Module) -> Result<(), Error> {
    let list = module.get_global::<[u64; 2]>(c"WARPHEAP_UNSIZED_KERNELS");
    let list = list.during("cuModuleGetGlobal")?;
    let mut place = [0; 2];
    list.copy_to(&mut place).during("cuMemcpyDtoH")?;
    if place[1] == 0 {
        return Ok(());
    }
    let mut names = vec![0_u8; place[1] as usize];
    driver::download(place[0], &mut names)?;

    let mut needed = 0;
    for name in String::from_utf8_lossy(&names).split_whitespace() {
        let kernel = module.get_function(name).during("cuModuleGetFunction")?;
        let frame = kernel.get_attribute(FunctionAttribute::LocalSizeBytes);
        needed = needed.max(frame.during("cuFuncGetAttribute")? as u64 + SLOW_PATH_BYTES);
    }
    if needed > Limits::read()?.stack_bytes {
        limits::set(ResourceLimit::StackSize, "stack_size", needed)?;
    }
    Ok(())
}
