//! Reserved addresses and the memory mapped into them. Touching any other address there is a fault
//! of the process, and neither is freed by a reset of the device.

use std::collections::BTreeMap;

use super::{INVALID_VALUE, OUT_OF_MEMORY};

pub const DEVICE_BYTES: u64 = 16 << 30;
pub const GRANULE: u64 = 2 << 20;

const NO_ACCESS: i32 = 0;
const READ_WRITE: i32 = 3;
const PRIVATE_ANONYMOUS_UNRESERVED: i32 = 0x4022;

unsafe extern "C" {
    fn mmap(start: u64, bytes: u64, access: i32, flags: i32, file: i32, offset: i64) -> u64;
    fn mprotect(start: u64, bytes: u64, access: i32) -> i32;
}

#[derive(Default)]
pub struct Mappings {
    /// What other processes have of the device.
    pub taken_elsewhere: u64,
    pub reservations: usize,
    pub registered: usize,
    /// Each piece's start and size.
    pieces: BTreeMap<u64, u64>,
}

impl Mappings {
    pub fn mapped_bytes(&self) -> u64 {
        self.pieces.values().sum()
    }

    /// Its start and size.
    pub fn last_piece(&self) -> (u64, u64) {
        let (&start, &bytes) = self.pieces.last_key_value().unwrap();
        (start, bytes)
    }

    pub fn free_bytes(&self) -> u64 {
        (DEVICE_BYTES - self.mapped_bytes()).saturating_sub(self.taken_elsewhere)
    }

    /// The addresses are kept, so that none is used twice.
    pub fn reserve(&mut self, bytes: u64) -> u64 {
        self.reservations += 1;
        // SAFETY: the system chooses the place.
        let start = unsafe {
            mmap(
                0,
                bytes + GRANULE,
                NO_ACCESS,
                PRIVATE_ANONYMOUS_UNRESERVED,
                -1,
                0,
            )
        };
        start.next_multiple_of(GRANULE)
    }

    pub fn free(&mut self, start: u64, bytes: u64) -> Result<(), u32> {
        require(self.pieces.range(start..start + bytes).next().is_none())?;
        self.reservations -= 1;
        Ok(())
    }

    /// The handle is the size.
    pub fn create(&self, bytes: u64) -> Result<u64, u32> {
        require(bytes != 0 && bytes.is_multiple_of(GRANULE))?;
        (bytes <= self.free_bytes())
            .then_some(bytes)
            .ok_or(OUT_OF_MEMORY)
    }

    pub fn map(&mut self, start: u64, bytes: u64, memory: u64) -> Result<(), u32> {
        let earlier = self.pieces.range(..start + bytes).next_back();
        let is_clear = earlier.is_none_or(|(first, size)| first + size <= start);
        require(is_clear && memory == bytes && start.is_multiple_of(GRANULE))?;
        self.pieces.insert(start, bytes);
        Ok(())
    }

    pub fn open(&self, start: u64, bytes: u64) -> Result<(), u32> {
        // SAFETY: the addresses are reserved.
        require(
            self.cover(start, bytes as usize) && unsafe { mprotect(start, bytes, READ_WRITE) } == 0,
        )
    }

    pub fn unmap(&mut self, start: u64, bytes: u64) -> Result<(), u32> {
        require(self.pieces.get(&start) == Some(&bytes))?;
        self.pieces.remove(&start);
        // SAFETY: the addresses are reserved.
        require(unsafe { mprotect(start, bytes, NO_ACCESS) } == 0)
    }

    /// Whether pieces side by side hold all these bytes.
    pub fn cover(&self, mut start: u64, bytes: usize) -> bool {
        let end = start + bytes as u64;
        while start < end {
            match self.pieces.range(..=start).next_back() {
                Some((first, size)) if first + size > start => start = first + size,
                _ => return false,
            }
        }
        true
    }
}

fn require(holds: bool) -> Result<(), u32> {
    holds.then_some(()).ok_or(INVALID_VALUE)
}
