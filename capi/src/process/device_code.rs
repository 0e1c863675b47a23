//! What the device code in the process's files shows: whose `malloc` it calls, and if it recurses.

use std::ffi::c_void;
use std::fs::File;

use object::read::elf::ElfFile64;
use object::{NativeEndian, Object as _, ObjectSection};

use crate::fatbin::{self, Image};
use crate::loader::{self, Object};
use crate::symbols::Calls;
use crate::{hub, run};

/// A library that does not link warpheap is not searched if it has more device code than this.
/// NVIDIA's math libraries have hundreds of MiB, which would take seconds to unpack.
const MOST_FOREIGN_BYTES: u64 = 4 << 20;

/// Of each module in the object that can be read.
fn modules_of(object: &Object, most_bytes: u64) -> Option<Vec<Calls>> {
    // SAFETY: the loader has mapped the same file, so nobody may change it.
    let file = unsafe { memmap2::Mmap::map(&File::open(object.file()).ok()?) }.ok()?;
    let elf = ElfFile64::<NativeEndian>::parse(&*file).ok()?;
    let section = elf.section_by_name(".nv_fatbin")?;
    let section = (section.size() <= most_bytes).then_some(section.data().ok()?)?;
    let calls = |module| {
        fatbin::images(module)
            .into_iter()
            .max_by_key(Image::rank)?
            .calls()
    };
    Some(fatbin::all_in(section).filter_map(calls).collect())
}

/// True unless the linker found how much stack each of the object's kernels on warpheap needs.
pub fn may_recurse(object: &Object) -> bool {
    let mut modules = modules_of(object, u64::MAX).unwrap_or_default();
    modules.retain(|module| module.has_descriptor);
    modules.is_empty() || modules.iter().any(|module| module.may_recurse)
}

fn warning_for(object: &Object, most_bytes: u64) -> Option<String> {
    let mut modules = modules_of(object, most_bytes)?.into_iter();
    let user = modules.find(|module| module.uses_cuda_heap && module.kernel.is_some())?;
    Some(format!(
        "{} in {} calls CUDA's own malloc or free, so it stays on CUDA's heap and must not share \
         blocks with warpheap: to move it, compile it with -rdc=true (in CMake, \
         CUDA_SEPARABLE_COMPILATION) and link it with warpheap-malloc",
        user.name(),
        object.name()
    ))
}

/// Warns of code that is on CUDA's heap, in the executable or library at `address`.
pub fn warning_beside(address: *const c_void) -> Option<String> {
    warning_for(
        &loader::object_at(address).filter(|_| !run::is_on())?,
        u64::MAX,
    )
}

/// The same, anywhere in the process.
pub fn warning() -> Option<String> {
    let mut objects = loader::objects().into_iter().filter(|_| !run::is_on());
    objects.find_map(|object| {
        let _held = object.hold()?;
        // SAFETY: the object is held.
        let is_ours = object.is_executable() || unsafe { hub::word_of(&object) }.is_some();
        warning_for(
            &object,
            if is_ours {
                u64::MAX
            } else {
                MOST_FOREIGN_BYTES
            },
        )
    })
}
