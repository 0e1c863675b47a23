//! The results of `warpheap stress`, as a table or as JSON. A field's name is for ever.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use comfy_table::{CellAlignment, Table, presets};
use indicatif::HumanCount;
use serde::Serialize;
use warpheap::internal::{Backend, Outcome, Plan, Workload};

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Summary {
    version: u32,
    backend: &'static str,
    device: String,
    heap_bytes: u64,
    threads: u32,
    seed: u64,
    #[serde(flatten)]
    total: Figures,
    workloads: Vec<Row>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Figures {
    allocations: u64,
    failed: u64,
    corrupt: u64,
    live_bytes: u64,
    fragmentation: f64,
}

#[derive(Serialize)]
struct Row {
    workload: Workload,
    min_size: u32,
    max_size: u32,
    #[serde(flatten)]
    figures: Figures,
    peak_live_bytes: Option<u64>,
    peak_idle_bytes: Option<u64>,
    /// A share of the heap. None unless the workload fills it.
    served: Option<f64>,
    /// None in the simulator, whose time says nothing of a GPU's and differs from run to run.
    seconds: Option<f64>,
}

impl Summary {
    pub fn new(backend: &dyn Backend, threads: u32, seed: u64) -> Result<Self> {
        Ok(Self {
            version: FORMAT_VERSION,
            backend: backend.name(),
            device: backend.device()?,
            heap_bytes: backend.heap_bytes(),
            threads,
            seed,
            total: Figures::default(),
            workloads: Vec::new(),
        })
    }

    pub fn add(&mut self, plan: &Plan, outcome: &Outcome, served: Option<f64>, elapsed: Duration) {
        let Outcome { tally, peak, end } = outcome;
        let figures = Figures {
            allocations: tally.allocations,
            failed: tally.failed,
            corrupt: tally.corrupt,
            live_bytes: end.live_bytes,
            fragmentation: peak.as_ref().unwrap_or(end).fragmentation,
        };
        self.total.allocations += figures.allocations;
        self.total.failed += figures.failed;
        self.total.corrupt += figures.corrupt;
        self.total.live_bytes += figures.live_bytes;
        self.total.fragmentation = self.total.fragmentation.max(figures.fragmentation);
        self.workloads.push(Row {
            workload: plan.workload,
            min_size: plan.sizes.least(),
            max_size: plan.sizes.most(),
            figures,
            peak_live_bytes: peak.as_ref().map(|stats| stats.live_bytes),
            peak_idle_bytes: peak.as_ref().map(|stats| stats.idle_bytes),
            served,
            seconds: (self.backend == "gpu").then_some(elapsed.as_secs_f64()),
        });
    }
}

impl Row {
    fn cells(&self) -> Vec<String> {
        let count = |count| HumanCount(count).to_string();
        let bytes =
            |bytes: Option<u64>| bytes.map_or("-".into(), |bytes| ByteSize(bytes).to_string());
        let percent = |share: f64| format!("{:.1}%", 100.0 * share);
        let mut cells = vec![
            self.workload.to_string(),
            match (self.min_size, self.max_size) {
                (least, most) if least == most => least.to_string(),
                (least, most) => format!("{least}..{most}"),
            },
            count(self.figures.allocations),
            count(self.figures.failed),
            count(self.figures.corrupt),
            bytes(self.peak_live_bytes),
            bytes(self.peak_idle_bytes),
            percent(self.figures.fragmentation),
            self.served.map_or("-".into(), percent),
        ];
        cells.extend(self.seconds.map(|seconds| format!("{seconds:.3} s")));
        cells
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut header = vec![
            "workload",
            "sizes",
            "allocations",
            "failed",
            "corrupt",
            "peak live",
            "peak idle",
            "fragmentation",
            "served",
        ];
        header.extend((self.backend == "gpu").then_some("wall time"));
        let mut table = Table::new();
        table
            .load_preset(presets::NOTHING)
            .set_header(header)
            .add_rows(self.workloads.iter().map(Row::cells));
        table
            .column_iter_mut()
            .skip(1)
            .for_each(|column| column.set_cell_alignment(CellAlignment::Right));

        let Self {
            backend,
            device,
            seed,
            total,
            ..
        } = self;
        let (heap, threads) = (ByteSize(self.heap_bytes), HumanCount(self.threads.into()));
        writeln!(
            f,
            "backend {backend} ({device}), heap {heap}, {threads} threads, seed {seed}"
        )?;
        writeln!(f, "\n{}\n", table.trim_fmt())?;
        write!(
            f,
            "{} allocations, {} corrupt, {} bytes live once all were freed",
            HumanCount(total.allocations),
            HumanCount(total.corrupt),
            HumanCount(total.live_bytes),
        )
    }
}
