//! A heap's hold on its device.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::driver::{self, Context, Entered};
use crate::Error;

/// The context of each device's heap.
static CLAIMED: Mutex<BTreeMap<u32, Arc<Context>>> = Mutex::new(BTreeMap::new());

/// Keeps a device's primary context alive, and other heaps off the device until it is reset.
pub(super) struct DeviceGuard {
    pub context: Arc<Context>,
    pub ordinal: u32,
}

impl DeviceGuard {
    /// `None` is the current context's device, or else the first.
    pub fn claim(ordinal: Option<u32>) -> Result<Self, Error> {
        driver::init()?;
        let current = Context::current_device()?;
        let ordinal = ordinal.or(current).unwrap_or(0);
        let count = driver::device_count()?;
        if ordinal >= count {
            return Err(Error::NoSuchDevice {
                device: ordinal,
                count,
            });
        }
        let context = Arc::new(Context::retain(ordinal)?);
        if current.is_none() {
            // The caller's modules and streams will land in this context and may outlive the
            // heap, so it stays for good, as under the CUDA runtime.
            Context::retain(ordinal)?.keep_current()?;
        } else if current == Some(ordinal) && !context.is_current()? {
            return Err(Error::WrongContext { device: ordinal });
        }
        let mut claimed = CLAIMED.lock();
        if claimed.get(&ordinal).is_some_and(|held| !held.was_reset()) {
            return Err(Error::HeapExists { device: ordinal });
        }
        claimed.insert(ordinal, Arc::clone(&context));
        Ok(Self { context, ordinal })
    }

    pub fn enter(&self) -> Result<Entered<'_>, Error> {
        self.context.enter()
    }

    /// Refuses memory that this context's kernels could not reach.
    pub fn require_own(&self, address: u64) -> Result<(), Error> {
        if self.context.is_foreign(address)? {
            return Err(Error::WrongContext {
                device: self.ordinal,
            });
        }
        Ok(())
    }
}

impl Drop for DeviceGuard {
    fn drop(&mut self) {
        // After a reset, the device's entry may be a newer heap's.
        CLAIMED
            .lock()
            .retain(|_, held| !Arc::ptr_eq(held, &self.context));
    }
}
