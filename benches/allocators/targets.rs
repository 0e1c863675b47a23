//! The yardstick's rows, and the limits of each.

use std::sync::LazyLock;

use clap::ValueEnum;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Set {
    /// A new, roomy heap
    Fresh,
    /// Some blocks outlive their neighbours
    Ageing,
    /// Little or no room to spare
    Tight,
    /// Lanes diverge, or sizes range widely
    Irregular,
}

#[derive(Deserialize)]
pub struct Target {
    pub set: Set,
    pub workload: String,
    pub max_us: f64,
    /// None in a row that is only timed.
    pub min_used_percent: Option<f64>,
}

pub static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
    csv::Reader::from_reader(&include_bytes!("../yardstick/targets.csv")[..])
        .deserialize()
        .collect::<Result<_, _>>()
        .expect("targets.csv is malformed")
});

/// The rows whose figure is a time, and not a share of the heap.
pub fn timed_workloads() -> impl DoubleEndedIterator<Item = &'static str> {
    let timed = TARGETS.iter().filter(|row| row.min_used_percent.is_none());
    timed.map(|row| &*row.workload)
}
