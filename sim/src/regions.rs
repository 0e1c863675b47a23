//! The pages of every simulated heap, for blocks that leave their launch inside a `Vec` or `Box`.
//!
//! Safe code can drop such a block on any thread, and after its heap has gone.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::{self, ManuallyDrop};
use std::sync::{Mutex, PoisonError};

use memmap2::MmapRaw;

use crate::current::on_host;

struct Listed {
    end: usize,
    /// Blocks that were dropped outside the heap's launches.
    dropped: Vec<usize>,
}

/// By first address.
static REGIONS: Mutex<BTreeMap<usize, Listed>> = Mutex::new(BTreeMap::new());

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// `None` if `work` itself is freeing memory, which is always the system's.
fn with_regions<T>(work: impl FnOnce(&mut BTreeMap<usize, Listed>) -> T) -> Option<T> {
    if IS_INSIDE.replace(true) {
        return None;
    }
    let result = on_host(|| work(&mut REGIONS.lock().unwrap_or_else(PoisonError::into_inner)));
    IS_INSIDE.set(false);
    Some(result)
}

fn with_region_of<T>(address: usize, work: impl FnOnce(&mut Listed) -> T) -> Option<T> {
    with_regions(|regions| {
        let (_, region) = regions.range_mut(..=address).next_back()?;
        (address < region.end).then(|| work(region))
    })?
}

pub(crate) fn contain(block: *mut u8) -> bool {
    with_region_of(block.addr(), |_| ()).is_some()
}

/// Leaves a block for its heap to free. False if it is no simulated heap's.
pub(crate) fn give_back(block: *mut u8) -> bool {
    let address = block.expose_provenance();
    with_region_of(address, |region| region.dropped.push(address)).is_some()
}

/// One heap's pages.
pub(crate) struct Region {
    map: ManuallyDrop<MmapRaw>,
    /// If set, the pages stay mapped and listed for good.
    pub may_be_in_use: bool,
}

impl Region {
    pub fn new(map: MmapRaw) -> Self {
        let start = map.as_mut_ptr().addr();
        let (end, dropped) = (start + map.len(), Vec::new());
        with_regions(|regions| regions.insert(start, Listed { end, dropped }));
        Self {
            map: ManuallyDrop::new(map),
            may_be_in_use: false,
        }
    }

    pub fn start(&self) -> usize {
        self.map.as_mut_ptr().expose_provenance()
    }

    pub fn bytes(&self) -> usize {
        self.map.len()
    }

    pub fn take_dropped(&self) -> Vec<usize> {
        with_region_of(self.start(), |region| mem::take(&mut region.dropped)).unwrap_or_default()
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if !self.may_be_in_use {
            with_regions(|regions| regions.remove(&self.start()));
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.map) };
        }
    }
}
