//! The executable and shared libraries that the dynamic loader has in this process.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{env, slice};

use libc::{Elf64_Phdr, PT_LOAD, PT_NOTE, RTLD_LAZY, RTLD_NODELETE, RTLD_NOLOAD, dl_phdr_info};
use object::NativeEndian;
use object::elf::FileHeader64;
use object::read::elf::NoteIterator;

const EXECUTABLE: &str = "/proc/self/exe";

pub struct Object {
    /// Empty for the executable.
    name: CString,
    base: usize,
    segments: Vec<Elf64_Phdr>,
}

/// The loader holds a lock meanwhile, so no object comes or goes, and no other thread is in here.
fn visit(mut visitor: &mut dyn FnMut(&dl_phdr_info)) {
    unsafe extern "C" fn next(info: *mut dl_phdr_info, _: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: the loader passes its own record, and the visitor below.
        unsafe { (*visitor.cast::<&mut dyn FnMut(&dl_phdr_info)>())(&*info) };
        0
    }
    // SAFETY: the visitor outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(next), (&raw mut visitor).cast()) };
}

pub fn objects() -> Vec<Object> {
    let mut objects = Vec::new();
    visit(&mut |info| {
        // SAFETY: the loader's record has a C string, and that many headers.
        objects.push(unsafe {
            Object {
                name: CStr::from_ptr(info.dlpi_name).to_owned(),
                base: info.dlpi_addr as usize,
                segments: slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()).to_vec(),
            }
        });
    });
    objects
}

/// Runs `work` under the lock on the loader's list, which all copies of this library share.
pub fn while_objects_stay<T>(work: impl Fn() -> T) -> T {
    let mut result = None;
    visit(&mut |_| _ = result.get_or_insert_with(&work));
    result.expect("the list has the executable")
}

pub fn object_at(address: *const c_void) -> Option<Object> {
    objects().into_iter().find(|object| object.has(address))
}

pub fn never_unload(address: *const c_void) {
    drop(object_at(address).and_then(|object| object.open(RTLD_NODELETE)));
}

impl Object {
    fn ranges(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u64)> {
        let of_kind = self.segments.iter().filter(move |it| it.p_type == kind);
        of_kind.map(|segment| {
            let start = self.base.wrapping_add(segment.p_vaddr as usize);
            (start..start + segment.p_memsz as usize, segment.p_align)
        })
    }

    pub fn has(&self, address: *const c_void) -> bool {
        self.ranges(PT_LOAD)
            .any(|(range, _)| range.contains(&address.addr()))
    }

    pub fn is_executable(&self) -> bool {
        self.name.is_empty()
    }

    /// For messages.
    pub fn name(&self) -> String {
        if self.is_executable() {
            let path = env::current_exe().unwrap_or_else(|_| EXECUTABLE.into());
            return path.display().to_string();
        }
        self.name.to_string_lossy().into_owned()
    }

    pub fn file(&self) -> PathBuf {
        if self.is_executable() {
            return EXECUTABLE.into();
        }
        OsStr::from_bytes(self.name.to_bytes()).into()
    }

    /// The contents of the note of this name.
    ///
    /// # Safety
    /// The object stays loaded while the result is in use.
    pub unsafe fn note<'a>(&self, name: &[u8]) -> Option<&'a [u8]> {
        self.ranges(PT_NOTE).find_map(|(range, align)| {
            // SAFETY: the caller's contract. Notes lie in a loaded segment.
            let bytes = unsafe { slice::from_raw_parts(range.start as *const u8, range.len()) };
            let endian = NativeEndian::default();
            let notes = NoteIterator::<FileHeader64<NativeEndian>>::new(endian, align, bytes);
            let mut notes = notes.ok()?.map_while(Result::ok);
            Some(notes.find(|note| note.name() == name)?.desc())
        })
    }

    /// Waits until no other thread is loading or unloading the object. `None` if it has then gone.
    pub fn hold(&self) -> Option<Held> {
        self.open(0)
    }

    fn open(&self, flags: c_int) -> Option<Held> {
        // SAFETY: the name is a C string, in which glibc takes "" for the executable. Nothing loads.
        let handle = unsafe { libc::dlopen(self.name.as_ptr(), RTLD_LAZY | RTLD_NOLOAD | flags) };
        (!handle.is_null()).then(|| Held(handle))
    }
}

/// Keeps an object loaded.
pub struct Held(*mut c_void);

impl Held {
    /// The address of a symbol that the object, or one that it needs, exports.
    pub fn symbol(&self, name: &CStr) -> *const c_void {
        // SAFETY: the handle is open.
        let address = unsafe { libc::dlsym(self.0, name.as_ptr()) };
        // SAFETY: it only clears the thread's error, which the program could take for its own.
        unsafe { libc::dlerror() };
        address
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { libc::dlclose(self.0) };
    }
}
