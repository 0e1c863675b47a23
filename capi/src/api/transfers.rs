//! Moving blocks between the heap and the host.

use std::slice;

use warpheap_host::{DeviceAddress, StreamHandle};

use super::array;
use crate::driver::Handle;
use crate::process::heaps;
use crate::status::Failure;

pub unsafe fn read(host: *mut u8, block: DeviceAddress, bytes: usize) -> Result<(), Failure> {
    if bytes == 0 {
        return Ok(());
    }
    if host.is_null() {
        return Err(Failure::null("host"));
    }
    let heap = heaps::current()?;
    if bytes as u64 > heap.size() {
        return Err(Failure::argument(format!(
            "no block holds {bytes} bytes: the whole heap has {}",
            heap.size()
        )));
    }
    // SAFETY: the caller's promise.
    Ok(heap.read(block, unsafe { slice::from_raw_parts_mut(host, bytes) })?)
}

pub unsafe fn read_many(
    hosts: *const *mut u8,
    blocks: *const DeviceAddress,
    sizes: *const usize,
    count: usize,
    stream: Handle,
) -> Result<(), Failure> {
    // SAFETY: the caller's promise. Each result has the size that its host array has.
    unsafe {
        let (hosts, sizes) = (array(hosts, count, "hosts")?, array(sizes, count, "sizes")?);
        if hosts
            .iter()
            .zip(sizes)
            .any(|(host, &size)| host.is_null() && size != 0)
        {
            return Err(Failure::null("one of the hosts"));
        }
        let blocks = array(blocks, count, "blocks")?.iter().copied();
        let requests: Vec<_> = blocks.zip(sizes.iter().copied()).collect();
        let pending = heaps::current()?.read_async(StreamHandle::from_raw(stream), &requests)?;
        for (host, bytes) in hosts.iter().zip(pending.wait()?) {
            host.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
    }
    Ok(())
}

pub unsafe fn write_async(
    table: DeviceAddress,
    hosts: *const *const u8,
    sizes: *const usize,
    count: usize,
    stream: Handle,
) -> Result<(), Failure> {
    if table.is_null() && count != 0 {
        return Err(Failure::null("table"));
    }
    // SAFETY: the caller's promise.
    unsafe {
        let parts = array(hosts, count, "hosts")?
            .iter()
            .zip(array(sizes, count, "sizes")?);
        let contents = parts.map(|(&host, &size)| array(host, size, "one of the hosts"));
        let contents: Vec<_> = contents.collect::<Result<_, _>>()?;
        heaps::current()?.write_async(StreamHandle::from_raw(stream), &contents, table)?;
    }
    Ok(())
}

pub unsafe fn free_async(
    blocks: *const DeviceAddress,
    count: usize,
    stream: Handle,
) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    unsafe {
        let blocks = array(blocks, count, "blocks")?;
        Ok(heaps::current()?.free_async(StreamHandle::from_raw(stream), blocks)?)
    }
}
