//! Addresses in a GPU's memory.

use std::fmt;

/// An address in device memory, which the host can pass on but not dereference.
///
/// It has the layout of a 64-bit pointer, so it can be a kernel's argument or an element of a
/// device buffer.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct DeviceAddress(u64);

impl DeviceAddress {
    /// Wraps a `CUdeviceptr`, or a pointer that a kernel wrote out.
    pub const fn new(address: u64) -> Self {
        Self(address)
    }

    /// The address as a `CUdeviceptr`.
    pub const fn get(self) -> u64 {
        self.0
    }

    /// Whether this is what a refused request returns.
    pub const fn is_null(self) -> bool {
        self.0 == 0
    }
}

impl fmt::Display for DeviceAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Debug for DeviceAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceAddress({self})")
    }
}
