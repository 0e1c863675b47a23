//! A snapshot as it is stored: in bytes and pages, with nothing of the metadata's layout.
//!
//! A field's name and meaning are for ever. Those with a default came with version 2.

use serde::{Deserialize, Serialize};
use warpheap_device::internal::{self as device, Census};
use warpheap_host::{Options, Snapshot, internal};

use crate::map::{self, Cells};

/// What is the same in all of a recording's snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dimensions {
    /// For a growing heap, these two are its ceiling's.
    pub size_bytes: u64,
    pub capacity_bytes: u64,
    pub page_bytes: u64,
    /// Gaps included.
    pub pages: u64,
    /// For the frames that have none of their own.
    pub pages_per_cell: u64,
    pub counted: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub growing: bool,
}

/// Why a growing heap could not grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Denial {
    Ceiling,
    DeviceFull,
    Unanswered,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    pub label: String,
    /// Its place among all that were taken, from 0.
    pub number: u64,
    /// The resets of the heap that came before it.
    pub run: u64,
    pub free_bytes: u64,
    pub longest_free_run_bytes: u64,
    pub largest_free_block: u64,
    /// These three cover the run so far.
    pub peak_bytes: u64,
    pub recommended_heap_bytes: Option<u64>,
    pub largest_refused_bytes: u64,
    /// Since the frame before.
    pub misuses: u64,
    /// Whether a refusal since the frame before is known to be for an alignment that is no power of
    /// two.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bad_alignment: bool,
    /// The size of the latest refusal since the frame before, if that was above every class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latest_refused_bytes: Option<u64>,
    /// The device memory that a growing heap has taken, metadata included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mapped_bytes: Option<u64>,
    /// Only if there were refusals since the frame before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub denial: Option<Denial>,
    /// Smallest first.
    pub classes: Vec<Row>,
    /// With this, the map ends at the last page that is used or, in a growing heap, mapped.
    /// Without, it covers the heap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pages_per_cell: Option<u64>,
    pub map: Vec<Cells>,
}

/// One size class in one frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    /// `None` gathers the blocks that are above every class.
    pub block_bytes: Option<u64>,
    /// A page of mixed sizes counts here, and in `idle_bytes`, for the class of its first block.
    pub slabs: u64,
    pub live_blocks: u64,
    pub live_bytes: u64,
    pub idle_bytes: u64,
    /// Whether a block of this size fits in a page that is in use.
    pub has_room: bool,
    /// Since the frame before.
    pub failed_requests: u64,
}

impl Dimensions {
    pub fn of(snapshot: &Snapshot) -> Self {
        let (origin, _) = internal::parts_of(snapshot);
        let growing = snapshot.stats().mapped_bytes.is_some();
        Self {
            size_bytes: origin.heap_bytes,
            capacity_bytes: match growing {
                true => origin.geometry.span(),
                false => snapshot.stats().capacity_bytes,
            },
            page_bytes: origin.geometry.page_bytes(),
            pages: origin.geometry.pages().into(),
            pages_per_cell: Census::pages_per_group(origin.geometry.pages()).into(),
            counted: origin.options.contains(Options::COUNTED),
            growing,
        }
    }
}

impl Row {
    /// Orders the classes.
    pub fn key(&self) -> u64 {
        self.block_bytes.unwrap_or(u64::MAX)
    }
}

impl Frame {
    /// Its failures and misuses are those of the whole run so far, and it has no place and no
    /// recommended size yet.
    pub fn of(label: String, snapshot: &Snapshot) -> Self {
        let (origin, words) = internal::parts_of(snapshot);
        let (geometry, census, stats) =
            (origin.geometry, Census(origin.geometry), snapshot.stats());
        let has_room = |bytes| bytes <= census.largest_hole(words);
        let classes = stats.classes.iter().map(|class| Row {
            block_bytes: class.block_bytes,
            slabs: class.slabs,
            live_blocks: class.live_blocks,
            live_bytes: class.live_bytes,
            idle_bytes: class.idle_bytes,
            has_room: class.block_bytes.is_some_and(has_room),
            failed_requests: class.failed_requests,
        });
        let latest = census.latest_refusal(words);
        let longest_run = census.free_runs(words).map(|run| run.len() as u64).max();
        let (pages_per_cell, map) = map::of(census, words);
        let latest_bytes = latest.map(|refusal| refusal.size);
        Self {
            label,
            number: 0,
            run: 0,
            free_bytes: stats.free_bytes,
            longest_free_run_bytes: longest_run.unwrap_or(0) * geometry.page_bytes(),
            largest_free_block: stats.largest_free_block,
            peak_bytes: snapshot.peak_bytes(),
            recommended_heap_bytes: None,
            largest_refused_bytes: census.largest_refusal(words),
            misuses: census.misuses(words),
            bad_alignment: latest.is_some_and(|refusal| !refusal.align.is_power_of_two()),
            latest_refused_bytes: latest_bytes.filter(|&size| size > geometry.class_limit().into()),
            mapped_bytes: stats.mapped_bytes,
            denial: census.denial(words).map(|denial| match denial {
                device::Denial::Ceiling => Denial::Ceiling,
                device::Denial::DeviceFull => Denial::DeviceFull,
                device::Denial::Unanswered => Denial::Unanswered,
            }),
            classes: classes.collect(),
            pages_per_cell: Some(pages_per_cell.into()),
            map,
        }
    }

    pub fn total(&self, figure: impl Fn(&Row) -> u64) -> u64 {
        self.classes.iter().map(figure).fold(0, u64::saturating_add)
    }

    pub fn live_bytes(&self) -> u64 {
        self.total(|row| row.live_bytes)
    }

    pub fn idle_bytes(&self) -> u64 {
        self.total(|row| row.idle_bytes)
    }

    pub fn unused_bytes(&self) -> u64 {
        self.free_bytes + self.idle_bytes()
    }

    pub fn failed_requests(&self) -> u64 {
        self.total(|row| row.failed_requests)
    }

    /// Whether requests since the frame before were refused for lack of room.
    pub fn was_short(&self) -> bool {
        self.failed_requests() != 0 && !self.bad_alignment
    }

    /// Those requests, as each class's size and count.
    pub fn refused_for_room(&self) -> Vec<(Option<u64>, u64)> {
        let rows = self.classes.iter().filter(|_| !self.bad_alignment);
        let refused = rows.filter(|row| row.failed_requests != 0);
        refused
            .map(|row| (row.block_bytes, row.failed_requests))
            .collect()
    }

    fn find(&self, like: &Row) -> Result<usize, usize> {
        self.classes.binary_search_by_key(&like.key(), Row::key)
    }

    /// This frame's row of another row's class, which is empty if it has none.
    pub fn row(&self, like: &Row) -> Row {
        let empty = Row {
            block_bytes: like.block_bytes,
            ..Row::default()
        };
        self.find(like).map_or(empty, |index| self.classes[index])
    }

    /// Takes over the failures and misuses of the frame before, which is dropped.
    pub fn absorb(&mut self, earlier: &Self) {
        self.misuses = self.misuses.saturating_add(earlier.misuses);
        self.bad_alignment |= earlier.bad_alignment;
        self.denial = self.denial.or(earlier.denial);
        self.latest_refused_bytes = self.latest_refused_bytes.or(earlier.latest_refused_bytes);
        for old in earlier
            .classes
            .iter()
            .filter(|row| row.failed_requests != 0)
        {
            let mut row = self.row(old);
            row.failed_requests = row.failed_requests.saturating_add(old.failed_requests);
            match self.find(old) {
                Ok(index) => self.classes[index] = row,
                Err(index) => self.classes.insert(index, row),
            }
        }
        if earlier.failed_requests() != 0 {
            self.largest_refused_bytes = self
                .largest_refused_bytes
                .max(earlier.largest_refused_bytes);
        }
    }
}
