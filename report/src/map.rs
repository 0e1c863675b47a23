//! The map of a snapshot's pages, as it is stored.

use serde::{Deserialize, Serialize};
use warpheap_device::internal::{Census, Class, PageGroup};

/// A number of cells of the map in a row, and what each is like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cells(pub u32, pub Cell);

/// Free pages, used pages, the live percentage of the used ones, and the smallest, typical and
/// largest size class there. A size of 0 is above every class.
pub type Cell = [u32; 6];

/// The pages in each cell, and the cells from the first page to the last that is used or, in a
/// growing heap, mapped.
pub fn of(census: Census, words: &[u64]) -> (u32, Vec<Cells>) {
    let (mut end, grows) = (census.0.pages(), census.mapped_bytes(words).is_some());
    let is_shown = |group: &PageGroup| group.used_pages != 0 || grows && group.free_pages != 0;
    loop {
        let length = Census::pages_per_group(end);
        let group = |index| census.group(words, index * length..(index + 1) * length);
        let mut groups: Vec<_> = (0..end.div_ceil(length)).map(group).collect();
        let last = groups.iter().rposition(is_shown);
        groups.truncate(last.map_or(0, |index| index + 1));
        end = end.min(groups.len() as u32 * length);
        if Census::pages_per_group(end) == length {
            let cells: Vec<_> = groups.iter().map(|group| cell(census, group)).collect();
            let alike = cells.chunk_by(PartialEq::eq);
            let cells = alike.map(|run| Cells(run.len() as u32, run[0]));
            return (length, cells.collect());
        }
    }
}

fn cell(census: Census, group: &PageGroup) -> Cell {
    let (geometry, free, used) = (census.0, group.free_pages, group.used_pages);
    if used == 0 {
        return [free, 0, 0, 0, 0, 0];
    }
    let size = |class: Class| match class.0 < geometry.classes() {
        true => geometry.stride(class),
        false => 0,
    };
    let used_bytes = u64::from(used) * geometry.page_bytes();
    let percent = (100 * u64::from(group.live_bytes)).div_ceil(used_bytes) as u32;
    let [smallest, typical, largest] =
        [group.lowest_class, group.mean_class, group.highest_class].map(size);
    [free, used, percent, smallest, typical, largest]
}
