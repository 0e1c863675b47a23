//! The device's part in giving a growing heap's unused pieces back.

use core::ops::Range;

use crate::cursors::Shard;
use crate::growth::Growth;
use crate::layout::Class;
use crate::platform::Platform;

/// Frees the slots that the `nth` cursor holds, which may be all that keeps a piece in use.
#[inline(always)]
pub fn drain_cursor(platform: impl Platform, nth: u32) {
    let geometry = platform.descriptor().geometry;
    let (class, index) = (Class(nth % geometry.classes), nth / geometry.classes);
    if index <= geometry.shards {
        let shard = Shard {
            platform,
            class,
            index,
        };
        shard.drain(None);
    }
}

/// Has the host unmap each of its `pieces` whose pages are all free. One thread calls it.
#[inline(always)]
pub fn give_back(platform: impl Platform, pieces: impl Iterator<Item = Range<u32>>) {
    Growth(platform).give_back(pieces);
}
