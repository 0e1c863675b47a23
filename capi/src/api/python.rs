//! What the Python package needs beyond `warpheap.cuh`. `python/warpheap/_native.py` declares it.

use std::ffi::c_char;

use object::elf::ELFMAG;
use warpheap_host::internal::{Holdings, parse_bytes};
use warpheap_host::{DeviceAddress, StreamHandle};

use super::rows::Rows;
use super::snapshots::{require_no_leaks, text};
use super::{answer, array};
use crate::fatbin::{self, Image, Kind};
use crate::process::heaps;
use crate::status::Failure;
use crate::symbols::Calls;

/// What the heap held as a scope began.
pub enum Mark {
    ToCheck(Box<Holdings>),
    ToFree(Vec<DeviceAddress>),
}

#[repr(C)]
pub struct Code {
    uses_cuda_heap: bool,
    defines_malloc: bool,
    has_descriptor: bool,
    may_recurse: bool,
}

pub unsafe fn parse_size(typed: *const c_char, bytes: *mut u64) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    unsafe {
        let typed = text(typed, "the size")?.to_string_lossy();
        answer(bytes, "bytes", || {
            parse_bytes(&typed).map_err(Failure::argument)
        })
    }
}

/// `start` is that of a cubin, or of PTX.
pub unsafe fn read_code(start: *const u8, bytes: usize, code: *mut Code) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    let image = unsafe { array(start, bytes, "the code") }?;
    let calls = match image.starts_with(&ELFMAG) {
        true => Calls::of_cubin(image),
        false => str::from_utf8(image).ok().map(Calls::of_ptx),
    };
    let calls = calls.ok_or_else(|| Failure::argument("the code is no cubin or PTX".into()))?;
    let found = Code {
        uses_cuda_heap: calls.uses_cuda_heap,
        defines_malloc: calls.defines_malloc,
        has_descriptor: calls.has_descriptor,
        may_recurse: calls.may_recurse,
    };
    // SAFETY: the caller's promise.
    unsafe { answer(code, "the answer", || Ok(found)) }
}

/// `start` is that of a fatbin.
pub unsafe fn has_machine_code(
    start: *const u8,
    bytes: usize,
    architecture: u32,
    has: *mut bool,
) -> Result<(), Failure> {
    let fits = |image: &Image| image.kind == Kind::Cubin && image.runs_on(architecture);
    // SAFETY: the caller's promise.
    unsafe {
        let images = fatbin::images(array(start, bytes, "the fatbin")?);
        answer(has, "the answer", || Ok(images.iter().any(fits)))
    }
}

pub unsafe fn begin_scope(mark: *mut Box<Mark>, frees: bool) -> Result<(), Failure> {
    let make = || {
        let heap = heaps::current()?;
        Ok(Box::new(match frees {
            true => Mark::ToFree(heap.live_blocks()?),
            false => Mark::ToCheck(Box::new(heap.holdings()?)),
        }))
    };
    // SAFETY: the caller's promise.
    unsafe { answer(mark, "the mark", make) }
}

/// Reports the blocks that are newer than the mark, or frees those that are in none of `tables`.
pub unsafe fn end_scope(
    mark: Option<&Mark>,
    tables: *const &Rows,
    count: usize,
) -> Result<(), Failure> {
    let heap = heaps::current()?;
    let older = match mark.ok_or_else(|| Failure::null("the mark"))? {
        Mark::ToCheck(before) => return require_no_leaks(&heap, before),
        Mark::ToFree(older) => older,
    };
    let (mut leaked, mut kept) = (heap.live_blocks()?, older.clone());
    // SAFETY: the caller's promise.
    for rows in unsafe { array(tables, count, "the tables") }? {
        kept.extend(rows.blocks(&heap)?);
    }
    kept.sort_unstable();
    leaked.retain(|block| kept.binary_search(block).is_err());
    // SAFETY: the caller has given these blocks up.
    unsafe { heap.free_async(StreamHandle::DEFAULT, &leaked) }?;
    Ok(heap.synchronize()?)
}
