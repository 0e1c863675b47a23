//! The blocks that are live, and their contents as cells that loom watches for data races.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use loom::cell::UnsafeCell;

/// The bytes that one cell stands for. Every block of a race starts at a multiple of it.
pub(crate) const UNIT: usize = 128;

/// Bytes that a call to `allocate` gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    pub address: usize,
    pub size: usize,
}

impl Block {
    pub(crate) fn new(pointer: *mut u8, size: usize) -> Option<Self> {
        let address = pointer as usize;
        (address != 0).then_some(Self { address, size })
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.address < other.address + other.size && other.address < self.address + self.size
    }
}

pub struct Blocks {
    live: RefCell<BTreeSet<Block>>,
    units: RefCell<BTreeMap<usize, UnsafeCell<()>>>,
}

impl Blocks {
    pub fn new(live: BTreeSet<Block>) -> Self {
        Self {
            live: RefCell::new(live),
            units: RefCell::default(),
        }
    }

    pub fn write(&self, block: Block) {
        assert!(block.address.is_multiple_of(UNIT), "{block:?} is too fine");
        let mut units = self.units.borrow_mut();
        for unit in (block.address..block.address + block.size).step_by(UNIT) {
            let cell = units.entry(unit).or_insert_with(|| UnsafeCell::new(()));
            cell.with_mut(|_| ());
        }
    }

    /// The new owner's first write.
    pub fn receive(&self, block: Block) {
        let mut live = self.live.borrow_mut();
        let rival = live.iter().find(|other| other.overlaps(block));
        assert_eq!(rival, None, "{block:?} overlaps a live block");
        live.insert(block);
        self.write(block);
    }

    /// The old owner's last write.
    pub fn give_up(&self, block: Block) {
        assert!(self.live.borrow_mut().remove(&block), "{block:?} is free");
        self.write(block);
    }

    pub fn live(&self) -> BTreeSet<Block> {
        self.live.borrow().clone()
    }
}
