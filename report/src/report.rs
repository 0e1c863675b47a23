//! A recording explained: as text, as JSON, and as a page.

use std::fmt;
use std::path::Path;

use askama::Template;
use serde::{Serialize, Serializer};
use thousands::Separable;

use crate::findings::{self, Finding, Kind};
use crate::frame::Frame;
use crate::recommendation::{Basis, Recommendation};
use crate::recording::Series;
use crate::words::{bytes, count, exact_bytes, percent};
use crate::{Error, file};

const JSON_VERSION: u32 = 1;
const STYLE: &str = include_str!("../templates/report.css");
const SCRIPT: &str = include_str!("../templates/report.js");

/// What a recording shows. It prints as a summary, and serializes as `warpheap report --json`.
#[derive(Clone, Debug)]
pub struct Report<'a> {
    series: &'a Series,
    recommended: Recommendation,
    summary: Summary<'a>,
}

/// A field's name is for ever.
#[derive(Clone, Debug, Serialize)]
struct Summary<'a> {
    version: u32,
    findings: Vec<Finding>,
    heap_bytes: u64,
    capacity_bytes: u64,
    counted: bool,
    growing: bool,
    peak_bytes: u64,
    recommended_heap_bytes: Option<u64>,
    recommended_heap_basis: Basis,
    failed_requests: u64,
    snapshots_taken: u64,
    snapshots: Vec<Moment<'a>>,
}

#[derive(Clone, Debug, Serialize)]
struct Moment<'a> {
    number: u64,
    label: &'a str,
    live_blocks: u64,
    live_bytes: u64,
    idle_bytes: u64,
    free_bytes: u64,
    mapped_bytes: Option<u64>,
    largest_free_block: u64,
    failed_requests: u64,
    classes: Vec<Class>,
}

#[derive(Clone, Debug, Serialize)]
struct Class {
    block_bytes: Option<u64>,
    live_blocks: u64,
    live_bytes: u64,
    idle_bytes: u64,
    failed_requests: u64,
}

impl<'a> Moment<'a> {
    fn of(frame: &'a Frame) -> Self {
        let classes = frame.classes.iter().map(|row| Class {
            block_bytes: row.block_bytes,
            live_blocks: row.live_blocks,
            live_bytes: row.live_bytes,
            idle_bytes: row.idle_bytes,
            failed_requests: row.failed_requests,
        });
        Self {
            number: frame.number,
            label: &frame.label,
            live_blocks: frame.total(|row| row.live_blocks),
            live_bytes: frame.live_bytes(),
            idle_bytes: frame.idle_bytes(),
            free_bytes: frame.free_bytes,
            mapped_bytes: frame.mapped_bytes,
            largest_free_block: frame.largest_free_block,
            failed_requests: frame.failed_requests(),
            classes: classes.collect(),
        }
    }
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    series: &'a Series,
    findings: &'a [Finding],
    figures: Vec<(&'static str, String)>,
}

impl<'a> Report<'a> {
    pub(crate) fn of(series: &'a Series) -> Self {
        let recommended = Recommendation::of(series);
        let summary = Summary {
            version: JSON_VERSION,
            findings: findings::find(series, recommended),
            heap_bytes: series.heap.size_bytes,
            capacity_bytes: series.heap.capacity_bytes,
            counted: series.heap.counted,
            growing: series.heap.growing,
            peak_bytes: series.peak_bytes(),
            recommended_heap_bytes: recommended.bytes,
            recommended_heap_basis: recommended.basis,
            failed_requests: series.failed_requests(),
            snapshots_taken: series.last().number + 1,
            snapshots: series.snapshots.iter().map(Moment::of).collect(),
        };
        Self {
            series,
            recommended,
            summary,
        }
    }

    /// In a sentence or two, what is wrong and what to do, or that nothing is.
    pub fn headline(&self) -> &str {
        &self.summary.findings[0].text
    }

    /// The size that the recorded work needs, as
    /// [`recommended_heap_size`](warpheap_host::Snapshot::recommended_heap_size) finds it. After
    /// a refusal or a stop it is a guess. `None` if no heap is large enough.
    pub fn recommended_heap_size(&self) -> Option<u64> {
        self.summary.recommended_heap_bytes
    }

    /// Writes one page that works offline. If that fails, any file that was there stays whole.
    pub fn save_html(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let page = Page {
            series: self.series,
            findings: &self.summary.findings,
            figures: self.figures(),
        };
        file::replace(path.as_ref(), |out| page.write_into(out))
    }

    fn figures(&self) -> Vec<(&'static str, String)> {
        let (summary, last) = (&self.summary, self.series.last());
        let refused = summary.failed_requests.separate_with_commas();
        let refused = match self.series.stop {
            Some(_) if summary.failed_requests != 0 => format!("{refused} or more"),
            _ => refused,
        };
        let (peak, kept) = (summary.peak_bytes, summary.snapshots.len() as u64);
        let live_blocks = count(last.total(|row| row.live_blocks), "block");
        let snapshots = match summary.snapshots_taken {
            taken if taken == kept => kept.separate_with_commas(),
            taken => format!(
                "{} kept of {}",
                kept.separate_with_commas(),
                taken.separate_with_commas()
            ),
        };
        let size = exact_bytes(summary.heap_bytes);
        let mut figures = match self.series.most_mapped_bytes().zip(last.mapped_bytes) {
            Some((most, at_end)) => vec![
                ("Heap", format!("grows, up to {size}")),
                (
                    "Mapped",
                    format!("{} at most, {} at the end", bytes(most), bytes(at_end)),
                ),
                ("High-water mark", bytes(peak)),
            ],
            None => {
                let share = percent(peak, summary.capacity_bytes);
                vec![
                    ("Heap", size),
                    ("High-water mark", format!("{} ({share})", bytes(peak))),
                ]
            }
        };
        figures.extend([
            ("Recommended size", self.recommended.figure(self.series)),
            ("Refused requests", refused),
            (
                "Live at the end",
                format!("{} in {live_blocks}", bytes(last.live_bytes())),
            ),
            ("Snapshots", snapshots),
        ]);
        figures
    }
}

impl Finding {
    /// Its class on the page.
    fn tone(&self) -> &'static str {
        match self.kind {
            Kind::None => "fine",
            Kind::NothingRecorded | Kind::PossibleLeak => "unsure",
            _ => "fault",
        }
    }
}

impl Serialize for Report<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.summary.serialize(serializer)
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.summary.findings {
            writeln!(f, "{}\n", finding.text)?;
        }
        let line = |(name, value)| format!("{name:18}{value}");
        let lines: Vec<_> = self.figures().into_iter().map(line).collect();
        f.write_str(&lines.join("\n"))
    }
}
