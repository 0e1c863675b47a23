//! A snapshot as it is stored: in bytes and pages, with nothing of the metadata's layout.
//!
//! A field's name and meaning are for ever.

use serde::{Deserialize, Serialize};
use warpheap_device::internal::{Census, Class};
use warpheap_host::{Options, Snapshot, internal};

/// What is the same in all of a recording's snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dimensions {
    pub size_bytes: u64,
    pub capacity_bytes: u64,
    pub page_bytes: u64,
    /// Gaps included.
    pub pages: u64,
    pub pages_per_cell: u64,
    pub counted: bool,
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
    /// two. From version 2 on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bad_alignment: bool,
    /// Smallest first.
    pub classes: Vec<Row>,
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

/// A number of cells of the map in a row, and what each is like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cells(pub u32, pub Cell);

/// Free pages, used pages, the live percentage of the used ones, and the smallest, typical and
/// largest size class there. A size of 0 is above every class.
pub type Cell = [u32; 6];

impl Dimensions {
    pub fn of(snapshot: &Snapshot) -> Self {
        let (origin, _) = internal::parts_of(snapshot);
        Self {
            size_bytes: origin.heap_bytes,
            capacity_bytes: snapshot.stats().capacity_bytes,
            page_bytes: origin.geometry.page_bytes(),
            pages: origin.geometry.pages().into(),
            pages_per_cell: Census::pages_per_group(origin.geometry.pages()).into(),
            counted: origin.options.contains(Options::COUNTED),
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
    /// Its failures and misuses are those of the whole run so far, and it has no place yet.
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
        Self {
            label,
            number: 0,
            run: 0,
            free_bytes: stats.free_bytes,
            longest_free_run_bytes: longest_run.unwrap_or(0) * geometry.page_bytes(),
            largest_free_block: stats.largest_free_block,
            peak_bytes: snapshot.peak_bytes(),
            recommended_heap_bytes: snapshot.recommended_heap_size(),
            largest_refused_bytes: census.largest_refusal(words),
            misuses: census.misuses(words),
            bad_alignment: latest.is_some_and(|refusal| !refusal.align.is_power_of_two()),
            classes: classes.collect(),
            map: map(census, words),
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

    pub fn failed_requests(&self) -> u64 {
        self.total(|row| row.failed_requests)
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

fn map(census: Census, words: &[u64]) -> Vec<Cells> {
    let geometry = census.0;
    let size = |class: Class| {
        if class.0 < geometry.classes() {
            geometry.stride(class)
        } else {
            0
        }
    };
    let length = Census::pages_per_group(geometry.pages());
    let cell = |index| {
        let group = census.group(words, index * length..(index + 1) * length);
        if group.used_pages == 0 {
            return [group.free_pages, 0, 0, 0, 0, 0];
        }
        let used_bytes = u64::from(group.used_pages) * geometry.page_bytes();
        let percent = (100 * u64::from(group.live_bytes)).div_ceil(used_bytes) as u32;
        let [smallest, typical, largest] =
            [group.lowest_class, group.mean_class, group.highest_class].map(size);
        [
            group.free_pages,
            group.used_pages,
            percent,
            smallest,
            typical,
            largest,
        ]
    };
    let cells: Vec<Cell> = (0..geometry.pages().div_ceil(length)).map(cell).collect();
    let alike = cells.chunk_by(PartialEq::eq);
    alike.map(|run| Cells(run.len() as u32, run[0])).collect()
}
