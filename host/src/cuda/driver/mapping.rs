//! Reserved addresses, and device memory that is mapped into them. Neither belongs to a context, so
//! both outlive a reset of the device.

use std::ffi::{c_int, c_uint, c_void};
use std::ops::Range;
use std::ptr;

use super::{api, stored};
use crate::Error;

const ALLOCATION_TYPE_PINNED: c_uint = 1;
const LOCATION_TYPE_DEVICE: c_uint = 1;
const ACCESS_READ_WRITE: c_uint = 3;
const GRANULARITY_MINIMUM: c_uint = 0;

/// `CUmemLocation`.
#[repr(C)]
struct Location(c_uint, c_int);

/// `CUmemAllocationProp`.
#[repr(C)]
pub struct Properties {
    kind: c_uint,
    handle_types: c_uint,
    location: Location,
    win32_metadata: *mut c_void,
    flags: u64,
}

/// `CUmemAccessDesc`.
#[repr(C)]
pub struct Access(Location, c_uint);

fn properties(device: u32) -> Properties {
    Properties {
        kind: ALLOCATION_TYPE_PINNED,
        handle_types: 0,
        location: Location(LOCATION_TYPE_DEVICE, device as c_int),
        win32_metadata: ptr::null_mut(),
        flags: 0,
    }
}

/// The unit in which a device's memory is mapped.
pub fn granule(device: u32) -> Result<u64, Error> {
    // SAFETY: the call reads the properties, and stores a number.
    let bytes = stored(|bytes| unsafe {
        api::cuMemGetAllocationGranularity(bytes, &properties(device), GRANULARITY_MINIMUM)
    });
    Ok(bytes? as u64)
}

/// Addresses for one device's memory. Each range given to it is whole granules inside it.
pub struct Reservation {
    addresses: Range<u64>,
    device: u32,
}

fn size(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}

impl Reservation {
    pub fn new(device: u32, bytes: u64, granule: u64) -> Result<Self, Error> {
        // SAFETY: the call only stores an address.
        let start = stored(|start| unsafe {
            api::cuMemAddressReserve(start, bytes as usize, granule as usize, 0, 0)
        })?;
        let addresses = start..start + bytes;
        Ok(Self { addresses, device })
    }

    pub fn start(&self) -> u64 {
        self.addresses.start
    }

    /// Maps one new allocation, which lasts until it is unmapped.
    pub fn map(&self, piece: Range<u64>) -> Result<(), Error> {
        // SAFETY: the driver refuses addresses that are mapped already.
        unsafe {
            let memory = stored(|memory| {
                api::cuMemCreate(memory, size(&piece), &properties(self.device), 0)
            })?;
            let mapped = api::cuMemMap(piece.start, size(&piece), 0, memory, 0);
            // The mapping holds it from here on, whatever this returns.
            let _ = api::cuMemRelease(memory);
            mapped
        }
    }

    /// Lets the device use what is mapped there.
    pub fn open(&self, pieces: Range<u64>) -> Result<(), Error> {
        let access = Access(properties(self.device).location, ACCESS_READ_WRITE);
        // SAFETY: the call reads one description.
        unsafe { api::cuMemSetAccess(pieces.start, size(&pieces), &access, 1) }
    }

    /// # Safety
    /// `piece` was mapped by one call, and nothing will use it again.
    pub unsafe fn unmap(&self, piece: Range<u64>) -> Result<(), Error> {
        // SAFETY: the caller's contract.
        unsafe { api::cuMemUnmap(piece.start, size(&piece)) }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: the addresses are ours. The driver refuses while any are mapped.
        let _ = unsafe { api::cuMemAddressFree(self.addresses.start, size(&self.addresses)) };
    }
}
