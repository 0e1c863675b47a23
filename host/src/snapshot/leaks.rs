//! What a stretch of work left behind.

use std::collections::BTreeMap;
use std::fmt;

use warpheap_device::Options;
use warpheap_device::internal::{Metadata, Readable, Tag};

use super::{ClassChange, Origin, Snapshot, census_of};
use crate::{DeviceAddress, Thread};

/// The most blocks that are printed.
const PRINTED_BLOCKS: usize = 20;

/// The blocks that some work allocated and did not free. It prints as a list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leaks {
    /// The size classes that grew, smallest first.
    pub classes: Vec<ClassChange>,
    /// With [`Options::CHECKED`], each new block, by launch and then by thread. Otherwise none.
    pub blocks: Vec<LeakedBlock>,
}

/// A block of a checked heap, and the call that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeakedBlock {
    /// Where it starts.
    pub address: DeviceAddress,
    /// The size asked for.
    pub bytes: u64,
    /// The launch's `%gridid`, which rises with each launch of a context.
    pub launch: u64,
    /// The thread that asked.
    pub thread: Thread,
}

/// What is live in a quiet heap.
#[doc(hidden)]
pub struct Holdings {
    snapshot: Snapshot,
    blocks: BTreeMap<DeviceAddress, LeakedBlock>,
}

impl Holdings {
    /// For a heap that is not checked.
    pub fn counted(snapshot: Snapshot) -> Self {
        let blocks = BTreeMap::new();
        Self { snapshot, blocks }
    }

    /// `read` gets a checked heap's tags from their addresses.
    pub fn listed<W: Readable, E>(
        origin: Origin,
        words: &[W],
        first_page: u64,
        read: impl FnOnce(&[u64]) -> Result<Vec<[u8; Tag::BYTES]>, E>,
    ) -> Result<Self, E> {
        let metadata = Metadata::new(origin.geometry, words).expect("all the metadata");
        let snapshot = Snapshot::new(origin, census_of(metadata, None));
        if !origin.options.contains(Options::CHECKED) {
            return Ok(Self::counted(snapshot));
        }
        let (starts, tags): (Vec<_>, Vec<_>) = (metadata.blocks().map(|block| block.bytes()))
            .map(|slot| {
                (
                    first_page + slot.start,
                    first_page + slot.end - Tag::BYTES as u64,
                )
            })
            .unzip();
        let describe = |(start, tag)| {
            let (address, made) = (DeviceAddress::new(start), Tag::from_bytes(tag).origin()?);
            let (block, thread) = (made.thread.block, made.thread.thread);
            let block = LeakedBlock {
                address,
                bytes: made.size,
                launch: made.launch.into(),
                thread: Thread { block, thread },
            };
            Some((address, block))
        };
        let blocks = starts
            .into_iter()
            .zip(read(&tags)?)
            .filter_map(describe)
            .collect();
        Ok(Self { snapshot, blocks })
    }

    /// Of a checked heap's blocks, in order.
    pub fn addresses(self) -> Vec<DeviceAddress> {
        self.blocks.into_keys().collect()
    }

    pub fn leaks_since(self, earlier: &Self) -> Leaks {
        let mut classes = self.snapshot.since(&earlier.snapshot).classes;
        classes.retain(ClassChange::is_growth);
        let is_new = |block: &LeakedBlock| earlier.blocks.get(&block.address) != Some(block);
        let mut blocks: Vec<_> = self.blocks.into_values().filter(is_new).collect();
        blocks.sort_by_key(|leaked| {
            let ([bx, by, bz], [x, y, z]) = (leaked.thread.block, leaked.thread.thread);
            (leaked.launch, [bz, by, bx, z, y, x])
        });
        Leaks { classes, blocks }
    }
}

impl Leaks {
    /// Whether nothing was left behind.
    pub fn is_empty(&self) -> bool {
        self.classes.is_empty() && self.blocks.is_empty()
    }
}

impl fmt::Display for LeakedBlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            address,
            bytes,
            launch,
            thread,
        } = self;
        write!(
            f,
            "{bytes} bytes at {address}, from {thread} in launch {launch}"
        )
    }
}

impl fmt::Display for Leaks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("no block was left behind");
        }
        f.write_str("blocks were left behind:")?;
        self.classes
            .iter()
            .try_for_each(|class| write!(f, "\n  {class}"))?;
        let mut printed = self.blocks.iter().take(PRINTED_BLOCKS);
        printed.try_for_each(|block| write!(f, "\n  {block}"))?;
        match self.blocks.len() {
            0 => f.write_str("\n  (Options::CHECKED names the launch and thread of each)"),
            1..=PRINTED_BLOCKS => Ok(()),
            all => write!(f, "\n  and {} more", all - PRINTED_BLOCKS),
        }
    }
}
