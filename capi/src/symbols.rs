//! What a module's symbols say of it.

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, elf};
use warpheap_device::internal::DESCRIPTOR_SYMBOL;

/// What device code calls to reach CUDA's own heap.
const CUDA_HEAP_CALLS: [&str; 3] = ["malloc", "free", "__cuda_syscall_aligned_malloc"];
/// The kernel by which a heap takes its pages from CUDA's.
const TAKEOVER_KERNEL: &str = "warpheap_cuda_malloc";
/// In `st_other`.
const KERNEL_FLAG: u8 = 0x10;

/// In the section `.nv.info`, as `cuobjdump -elf` shows it.
const FORMAT_WITH_LENGTH: u8 = 4;
const MIN_STACK_SIZE: u8 = 0x12;
const UNKNOWN_STACK_SIZE: [u8; 4] = [0xff; 4];

#[derive(Default)]
pub struct Calls {
    pub uses_cuda_heap: bool,
    pub defines_malloc: bool,
    /// The rest are known only of a linked cubin.
    pub has_descriptor: bool,
    pub may_recurse: bool,
    /// The kernel with the shortest name.
    pub kernel: Option<String>,
}

impl Calls {
    /// For messages. A module has no name of its own.
    pub fn name(&self) -> String {
        match &self.kernel {
            Some(kernel) => format!("the module of kernel {}", demangled(kernel)),
            None => "a module".into(),
        }
    }

    pub fn of_cubin(cubin: &[u8]) -> Option<Self> {
        let cubin = ElfFile64::<LittleEndian>::parse(cubin).ok()?;
        let (mut functions, mut has_descriptor) = (Vec::new(), false);
        for symbol in cubin.symbols() {
            let (name, raw) = (symbol.name().ok()?, symbol.elf_symbol());
            has_descriptor |= name.as_bytes() == DESCRIPTOR_SYMBOL.to_bytes();
            functions.push(match () {
                () if raw.st_type() != elf::STT_FUNC => continue,
                () if symbol.is_undefined() => (name, Role::Imported),
                () if raw.st_other & KERNEL_FLAG != 0 => (name, Role::Kernel),
                () => (name, Role::Defined),
            });
        }
        let attributes = cubin.section_by_name(".nv.info");
        let attributes = attributes.and_then(|section| section.data().ok());
        Some(Self {
            has_descriptor,
            may_recurse: !attributes.is_some_and(has_every_stack_size),
            ..Self::of(&functions)
        })
    }

    pub fn of_ptx(ptx: &str) -> Self {
        let code = ptx.lines().filter_map(|line| line.split("//").next());
        let mut words = code
            .flat_map(|line| line.split(|it: char| it.is_whitespace() || "();,".contains(it)))
            .filter(|word| !word.is_empty() && !word.starts_with(|it: char| it.is_ascii_digit()));
        let (mut functions, mut previous) = (Vec::new(), "");
        while let Some(word) = words.next() {
            let role = match (std::mem::replace(&mut previous, word), word) {
                (".extern", ".func") => Role::Imported,
                (_, ".func") => Role::Defined,
                (_, ".entry") => Role::Kernel,
                _ => continue,
            };
            let mut name = words.next();
            if name.is_some_and(|word| word.starts_with('.')) {
                // A result, with a name of its own, comes first.
                name = words.by_ref().filter(|word| !word.starts_with('.')).nth(1);
            }
            functions.extend(name.map(|name| (name, role)));
        }
        Self::of(&functions)
    }

    fn of(functions: &[(&str, Role)]) -> Self {
        let all = |role| {
            let in_role = functions.iter().filter(move |function| function.1 == role);
            in_role.map(|function| function.0)
        };
        let is_takeover = all(Role::Kernel).any(|name| name == TAKEOVER_KERNEL);
        let imports = all(Role::Imported).any(|name| CUDA_HEAP_CALLS.contains(&name));
        Self {
            uses_cuda_heap: imports && !is_takeover,
            defines_malloc: all(Role::Defined).any(|name| name == "malloc"),
            kernel: all(Role::Kernel)
                .min_by_key(|name| name.len())
                .map(String::from),
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Imported,
    Defined,
    Kernel,
}

/// False also if the attributes are in a form that is not known here.
fn has_every_stack_size(mut attributes: &[u8]) -> bool {
    let mut has_any = false;
    while let Some((&[format, name, low, high], rest)) = attributes.split_first_chunk() {
        let length = u16::from_le_bytes([low, high]) * u16::from(format == FORMAT_WITH_LENGTH);
        let Some((value, rest)) = rest.split_at_checked(length.into()) else {
            return false;
        };
        if name == MIN_STACK_SIZE && value.ends_with(&UNKNOWN_STACK_SIZE) {
            return false;
        }
        (has_any, attributes) = (has_any || name == MIN_STACK_SIZE, rest);
    }
    has_any
}

/// A kernel's name as its source has it.
pub fn demangled(name: &str) -> String {
    // Under -rdc, a static kernel's name follows its file's.
    let of_file = name.strip_prefix("__nv_static_").and(name.find("__Z"));
    let name = of_file.map_or(name, |end| &name[end + 1..]);
    let options = cpp_demangle::DemangleOptions::new();
    let symbol = cpp_demangle::Symbol::new(name).ok();
    let symbol = symbol.filter(|_| name.starts_with("_Z"));
    let plain = symbol.and_then(|it| it.demangle(&options.no_params().no_return_type()).ok());
    plain.unwrap_or_else(|| name.into())
}

#[cfg(test)]
mod tests {
    use super::{Calls, demangled};

    #[test]
    fn only_an_import_of_cudas_heap_counts() {
        let uses = |ptx: &str| Calls::of_ptx(ptx).uses_cuda_heap;
        assert!(uses(
            ".extern .func  (.param .b64 func_retval0) malloc\n(\n.param .b64 p\n)\n;"
        ));
        assert!(uses(
            ".extern .func (.param .align 8 .b8 out[8]) malloc(.param .b64 p);"
        ));
        assert!(uses("\r\n.extern\t.func free(.param .b64 p);\r\n"));
        assert!(!uses("// .extern .func free(.param .b64 p);"));
        assert!(!uses(".extern .func free_list(.param .b64 free);"));
        assert!(!uses(".visible .func free(.param .b64 p) { ret; }"));
        assert!(!uses(
            ".extern .func free(); .visible .entry warpheap_cuda_malloc() {}"
        ));
    }

    #[test]
    fn kernels_get_their_names_in_the_source() {
        assert_eq!(demangled("_Z1kIfEvT_"), "k<float>");
        assert_eq!(demangled("__nv_static_9__7_unit_cu__Z5touchPPi"), "touch");
        assert_eq!(demangled("f"), "f");
    }
}
