//! Blocks that a run leaves behind.

use super::{Finding, Kind, LARGE};
use crate::frame::{Frame, Row};
use crate::recording::Series;
use crate::words::{bytes, count, moment, sizes};

/// Live bytes that rise for good this many times are no one-off.
const STEADY_RISES: usize = 3;

/// The blocks that a run ends with and did not start with.
pub struct Leftover<'a> {
    run: &'a [Frame],
    pub last: &'a Frame,
    /// For each class that grew, its growth.
    growth: Vec<Row>,
}

impl<'a> Leftover<'a> {
    pub fn of(run: &'a [Frame]) -> Option<Self> {
        let (first, last) = (run.first()?, run.last()?);
        let grown = |row: &Row| {
            let before = first.row(row);
            let live_blocks = row.live_blocks.saturating_sub(before.live_blocks);
            (live_blocks != 0).then_some(Row {
                live_blocks,
                live_bytes: row.live_bytes.saturating_sub(before.live_bytes),
                idle_bytes: row.idle_bytes.saturating_sub(before.idle_bytes),
                ..*row
            })
        };
        let growth: Vec<_> = last.classes.iter().filter_map(grown).collect();
        (!growth.is_empty()).then_some(Self { run, last, growth })
    }

    fn total(&self, figure: impl Fn(&Row) -> u64) -> u64 {
        self.growth.iter().map(figure).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.total(|row| row.live_bytes)
    }

    /// The steps at which the classes' live bytes rose and never came back down, latest first.
    fn rises(&self) -> Vec<usize> {
        let live = |frame: &Frame| self.total(|row| frame.row(row).live_bytes);
        let mut floor = live(self.last);
        let is_lower = |&step: &usize| {
            let before = live(&self.run[step - 1]);
            before < floor && {
                floor = before;
                true
            }
        };
        (1..self.run.len()).rev().filter(is_lower).collect()
    }

    /// Growth that stops well before the end is a program warming up.
    pub fn is_steady(&self) -> bool {
        let rises = self.rises();
        rises.len() >= STEADY_RISES && 3 * rises[0] >= 2 * self.run.len()
    }

    pub fn finding(&self, series: &Series) -> Finding {
        let (first, last) = (moment(series, &self.run[0]), moment(series, self.last));
        let blocks = format!(
            "{} {} ({})",
            count(self.total(|row| row.live_blocks), "block"),
            sizes(&self.growth, LARGE, |row| row.live_bytes),
            bytes(self.bytes())
        );
        let between = match self.total(|row| row.idle_bytes) {
            idle if idle >= self.bytes().max(1 << 20) => {
                format!(", with another {} idle between them", bytes(idle))
            }
            _ => String::new(),
        };
        let (kind, text) = if self.is_steady() {
            let steps = self.rises().len();
            let text = format!(
                "Leak: {blocks} piled up in {steps} steps from {first} to {last}{between}. \
                 Free them; in checked mode, a leak check names the threads that made them."
            );
            (Kind::Leak, text)
        } else {
            let text = format!(
                "Possible leak: {last} has {blocks} more than {first}{between}. \
                 Free them or, if they are meant to stay, take the first snapshot after making them."
            );
            (Kind::PossibleLeak, text)
        };
        Finding::new(kind, self.last, text)
    }
}
