//! Figures, in the yardstick's CSV format.

use std::io::Read;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub const RUST: &str = "warpheap-rust";
pub const CUDA_MALLOC: &str = "cuda-malloc-rust";
pub const FLOOR: &str = "floor-rust";
/// warpheap as the yardstick's C++ program reaches it.
pub const CPP: &str = "warpheap";
pub const CPP_CUDA_MALLOC: &str = "cuda-malloc";
const CPP_FLOOR: &str = "floor";

/// The two kernels of the part `realloc`.
pub const GROWTH: [&str; 2] = ["realloc", "copy"];

/// A sweep's workload is its name, its series and its x, with spaces between.
#[derive(Debug, Deserialize, Serialize)]
pub struct Record {
    pub allocator: String,
    pub workload: String,
    pub figure: String,
    pub value: Option<f64>,
    pub nulls: Option<u64>,
    pub corrupt: Option<u64>,
}

#[derive(Default)]
pub struct Results(pub Vec<Record>);

impl Results {
    pub fn recorded_peers() -> Result<Self> {
        let mut results = Self::default();
        results.extend(&include_bytes!("../yardstick/peers-h100.csv")[..])?;
        Ok(results)
    }

    pub fn read(&mut self, path: &Path) -> Result<()> {
        self.extend(std::fs::File::open(path)?)
    }

    fn extend(&mut self, csv: impl Read) -> Result<()> {
        for record in csv::Reader::from_reader(csv).deserialize() {
            self.0.push(record?);
        }
        Ok(())
    }

    /// The latest such figure, unless its run had a corrupt block or a needless null.
    pub fn figure(&self, allocator: &str, workload: &str, figure: &str) -> Option<f64> {
        let is_it = |record: &&Record| {
            (&*record.allocator, &*record.workload, &*record.figure)
                == (allocator, workload, figure)
        };
        let record = self.0.iter().rfind(is_it)?;
        record
            .value
            .filter(|_| (record.nulls, record.corrupt) == (Some(0), Some(0)))
    }

    /// A run's whole time.
    pub fn micros(&self, allocator: &str, workload: &str) -> Option<f64> {
        let figures = ["malloc_us", "free_us", "kernel_us", "fill_us"].into_iter();
        figures
            .filter_map(|figure| self.figure(allocator, workload, figure))
            .reduce(|sum, time| sum + time)
    }

    /// The peer that filled most of the heap or, among equals, was quickest.
    pub fn best_peer(&self, workload: &str) -> Option<&str> {
        let rank = |peer| {
            Some((
                -self.figure(peer, workload, "used_percent").unwrap_or(0.0),
                self.micros(peer, workload)?,
            ))
        };
        let runs = self
            .0
            .iter()
            .filter(|record| record.workload == workload)
            .map(|record| &*record.allocator);
        let peers = runs
            .filter(|allocator| ![RUST, CUDA_MALLOC, FLOOR, CPP, CPP_FLOOR].contains(allocator));
        let ranked = peers.filter_map(|peer| Some((rank(peer)?, peer)));
        ranked
            .reduce(|best, next| if next.0 < best.0 { next } else { best })
            .map(|(_, peer)| peer)
    }
}

/// One quantity against another.
pub struct Sweep {
    pub name: &'static str,
    pub title: &'static str,
    pub x: &'static str,
    pub y: &'static str,
}

pub const SIZES: Sweep = Sweep {
    name: "sizes",
    title: "Allocating and freeing one size",
    x: "request, bytes",
    y: "ns a request",
};
pub const THREADS: Sweep = Sweep {
    name: "threads",
    title: "One block for each thread",
    x: "threads",
    y: "µs",
};
pub const HEAPS: Sweep = Sweep {
    name: "heaps",
    title: "16,384 blocks from heaps of each size",
    x: "heap, MiB",
    y: "µs",
};
pub const FULLNESS: Sweep = Sweep {
    name: "fullness",
    title: "Churn as an 8 GiB heap fills",
    x: "% full",
    y: "µs",
};
pub const CAPACITY: Sweep = Sweep {
    name: "capacity",
    title: "Filling 512 MiB with one size",
    x: "request, bytes",
    y: "% served",
};
pub const SWEEPS: [Sweep; 5] = [SIZES, THREADS, HEAPS, FULLNESS, CAPACITY];

/// One allocator's part of a sweep, by rising x.
pub struct Series {
    pub allocator: &'static str,
    pub label: String,
    pub points: Vec<(f64, f64)>,
}

impl Sweep {
    pub fn series(&self, results: &Results) -> Vec<Series> {
        let mut all: Vec<Series> = Vec::new();
        for allocator in [RUST, CUDA_MALLOC, FLOOR] {
            for record in results
                .0
                .iter()
                .filter(|record| record.allocator == allocator)
            {
                let Some((sizes, point)) = self.point(results, record) else {
                    continue;
                };
                let label = format!("{allocator} {sizes}");
                match all.iter_mut().find(|series| series.label == label) {
                    Some(series) => series.points.push(point),
                    None => all.push(Series {
                        allocator,
                        label,
                        points: vec![point],
                    }),
                }
            }
        }
        for series in &mut all {
            series
                .points
                .sort_by(|left, right| left.0.total_cmp(&right.0));
            series.points.dedup();
        }
        all
    }

    fn point<'a>(&self, results: &Results, record: &'a Record) -> Option<(&'a str, (f64, f64))> {
        let Record {
            allocator,
            workload,
            ..
        } = record;
        let (series, x) = workload
            .strip_prefix(self.name)?
            .strip_prefix(' ')?
            .rsplit_once(' ')?;
        let y = match self.name {
            "sizes" => results.figure(allocator, workload, "request_ns"),
            "capacity" => results.figure(allocator, workload, "used_percent"),
            _ => results.micros(allocator, workload),
        };
        Some((series, (x.parse().ok()?, y?)))
    }
}
