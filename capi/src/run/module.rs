//! A module, as a program hands it to the driver.

use std::ffi::CStr;
use std::slice;

use object::LittleEndian;
use object::elf::{ELFMAG, FileHeader64};

use crate::fatbin::{self, Image, Kind};
use crate::symbols::Calls;

/// `__fatBinC_Wrapper_t` of fatbinary_section.h, which the CUDA runtime passes.
#[repr(C)]
struct Wrapper {
    magic: [u8; 4],
    version: u32,
    fatbin: *const u8,
    /// In `LINKED_VERSION`, a list that ends with null.
    objects: *const *const u8,
}

const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();
const LINKED_VERSION: u32 = 2;

pub struct Module<'a> {
    code: &'a [u8],
    /// What it was linked from, if it was built with `-rdc`.
    objects: Vec<&'a [u8]>,
}

impl<'a> Module<'a> {
    /// A fatbin, a cubin or PTX.
    pub fn whole(code: &'a [u8]) -> Self {
        let objects = Vec::new();
        Self { code, objects }
    }

    /// # Safety
    /// `image` is what `cuModuleLoadData` takes, and outlives the result.
    pub unsafe fn at(image: *const u8) -> Self {
        // SAFETY: the caller's contract, and the layouts that the magic numbers stand for.
        unsafe {
            if !begins_with(image, WRAPPER_MAGIC) {
                return Self::whole(bytes_at(image));
            }
            let wrapper = image.cast::<Wrapper>().read_unaligned();
            let mut module = Self::whole(bytes_at(wrapper.fatbin));
            if wrapper.version == LINKED_VERSION && !wrapper.objects.is_null() {
                let objects = (0..).map(|index| *wrapper.objects.add(index));
                let objects = objects.take_while(|object| !object.is_null());
                module.objects = objects.map(|object| bytes_at(object)).collect();
            }
            module
        }
    }

    /// What the code for any of these GPUs calls. `None` if some of it cannot be read.
    pub fn calls(&self, architectures: &[u32]) -> Option<Calls> {
        let mut all = Calls::default();
        for &architecture in architectures {
            // If the program has no linked code for this GPU, the driver links the objects.
            let images = match best_of(self.code, architecture, |_| true) {
                Some(image) => vec![image],
                None => self.objects_for(architecture).flatten().collect(),
            };
            for image in images {
                let calls = image.calls()?;
                all.uses_cuda_heap |= calls.uses_cuda_heap;
                all.defines_malloc |= calls.defines_malloc;
                all.kernel = all.kernel.or(calls.kernel);
            }
        }
        all.uses_cuda_heap &= !all.defines_malloc;
        Some(all)
    }

    fn objects_for(&self, architecture: u32) -> impl Iterator<Item = Option<Image<'a>>> {
        let objects = self.objects.iter();
        objects.map(move |object| best_of(object, architecture, |_| true))
    }

    /// What it can be linked from again. A cubin that was built without `-rdc` is no use: the
    /// linker takes it, and drops its kernels.
    pub fn linkable(&self, architecture: u32) -> Option<Vec<Image<'a>>> {
        if self.objects.is_empty() {
            let is_ptx = |image: &Image| image.kind == Kind::Ptx;
            return Some(vec![best_of(self.code, architecture, is_ptx)?]);
        }
        self.objects_for(architecture).collect()
    }
}

/// The image that a GPU would run: a cubin, or else the newest PTX.
pub fn best_of(code: &[u8], architecture: u32, is_wanted: fn(&Image) -> bool) -> Option<Image<'_>> {
    let images = fatbin::images(code).into_iter();
    let fitting = images.filter(|image| image.runs_on(architecture) && is_wanted(image));
    fitting.max_by_key(Image::rank)
}

/// Reads no further than a C string goes, since no magic number has a NUL.
unsafe fn begins_with(start: *const u8, magic: [u8; 4]) -> bool {
    // SAFETY: each byte before this one is not the last.
    (0..4).all(|index| unsafe { *start.add(index) } == magic[index])
}

/// A fatbin, a cubin or PTX, each of which tells its own length.
pub unsafe fn bytes_at<'a>(start: *const u8) -> &'a [u8] {
    // SAFETY: the caller passes one of those.
    unsafe {
        let length = if begins_with(start, fatbin::MAGIC) {
            fatbin::length(slice::from_raw_parts(start, fatbin::HEADER_BYTES)).unwrap_or(0)
        } else if begins_with(start, ELFMAG) {
            // A cubin ends with its tables.
            let (header, endian) = (&*start.cast::<FileHeader64<LittleEndian>>(), LittleEndian);
            let end = |offset: u64, count: u16, size: u16| {
                offset as usize + usize::from(count) * usize::from(size)
            };
            let sections = end(
                header.e_shoff.get(endian),
                header.e_shnum.get(endian),
                header.e_shentsize.get(endian),
            );
            sections.max(end(
                header.e_phoff.get(endian),
                header.e_phnum.get(endian),
                header.e_phentsize.get(endian),
            ))
        } else {
            CStr::from_ptr(start.cast()).count_bytes()
        };
        slice::from_raw_parts(start, length)
    }
}
