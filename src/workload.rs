//! The stress workloads, as sequences of launches.

use std::fmt;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use warpheap_host::Stats;
use warpheap_kernels::tally::Tally;
use warpheap_kernels::{ALL, Sizes, mix};

use crate::runner::{Batch, Runner};

const HALF: u32 = ALL / 2;
const CHURN_ROUNDS: u32 = 32;
/// Each slot takes 8 bytes beside the heap.
const MAX_SLOTS: u64 = 1 << 30;
const SMALLEST_BLOCK: u32 = 16;
/// Short stamps, since a soak is after many operations.
const SOAK_STAMP_BYTES: u32 = 32;
/// Visiting random slots this many times each reaches 95% of them.
const SOAK_VISITS: u32 = 3;
/// About a tenth of the blocks of each phase of ageing stay.
const AGEING_FREED: u32 = ALL * 9 / 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Workload {
    /// Every thread allocates a block, and a later launch frees it
    Burst,
    /// Many sizes at once; a random half is freed and allocated again
    Mixed,
    /// Every thread keeps four blocks and replaces the oldest, 32 times
    Churn,
    /// Every thread pushes words onto a Vec
    Grow,
    /// Asks for 1.25 heaps, so that requests are refused
    Fill,
    /// Fills the heap, frees a random half, and asks for four times the sizes
    Fragment,
    /// Four streams free each other's blocks, to a full heap and back
    Soak,
    /// Sizes change between phases, and a tenth of each outlives it, until a request is refused
    Ageing,
}

impl Workload {
    /// Whether it goes on until the heap refuses.
    fn fills_the_heap(self) -> bool {
        matches!(
            self,
            Self::Fill | Self::Fragment | Self::Soak | Self::Ageing
        )
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A workload and its settings.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub workload: Workload,
    pub threads: u32,
    pub sizes: Sizes,
    /// How often the whole workload is repeated.
    pub rounds: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub tally: Tally,
    /// The heap at the height of the last round. None if no block outlives a launch.
    pub peak: Option<Stats>,
    /// The heap once every block has been freed.
    pub end: Stats,
}

impl Plan {
    /// One round at the workload's usual sizes.
    pub fn new(workload: Workload, threads: u32) -> Self {
        let sizes = match workload {
            Workload::Burst => Sizes::only(64),
            Workload::Mixed | Workload::Fill | Workload::Soak => Sizes::new(16, 4096),
            Workload::Churn => Sizes::new(16, 1024),
            Workload::Grow => Sizes::new(4, 512),
            Workload::Fragment => Sizes::new(128, 2048),
            Workload::Ageing => Sizes::new(64, 16384),
        };
        Self {
            workload,
            threads,
            sizes,
            rounds: 1,
        }
    }

    /// About the most slots that its tables have at once.
    pub fn slots(&self, heap_bytes: u64) -> u64 {
        match self.workload {
            // It keeps the table of every phase, and may take some forty phases to fill the heap.
            Workload::Ageing => {
                let phases =
                    (0..4 * ALL / (ALL - AGEING_FREED)).map(|phase| self.phase_sizes(phase));
                phases.map(|sizes| slots_of_phase(heap_bytes, sizes)).sum()
            }
            workload if workload.fills_the_heap() => slots_to_overfill(heap_bytes, self.sizes),
            _ => self.threads.into(),
        }
    }

    /// Refuses a plan that is beyond the limits, before any work is done.
    pub fn check(&self, heap_bytes: u64) -> Result<()> {
        ensure!(
            !self.workload.fills_the_heap() || self.slots(heap_bytes) <= MAX_SLOTS,
            "{} would need more than {MAX_SLOTS} blocks to fill {}: choose larger sizes or a smaller heap",
            self.workload,
            ByteSize(heap_bytes),
        );
        Ok(())
    }

    /// Runs the workload, calls `after_round` after each round, and verifies the heap at the end.
    pub fn run(&self, runner: &Runner, after_round: impl FnMut()) -> Result<Outcome> {
        Ok(self.run_with_share(runner, after_round)?.0)
    }

    /// As [`Plan::run`]. If the workload fills the heap, it also returns the share that was served:
    /// the bytes asked for and live at the peak, over the heap's.
    pub fn run_with_share(
        &self,
        runner: &Runner,
        mut after_round: impl FnMut(),
    ) -> Result<(Outcome, Option<f64>)> {
        self.check(runner.backend().heap_bytes())?;
        let (mut peak, mut served_bytes) = (None, 0);
        runner.name_stage(self.workload.to_string());
        runner.record("start")?;
        for round in 1..=self.rounds {
            if self.rounds > 1 {
                runner.name_stage(format!("{}, round {round}", self.workload));
            }
            self.round(runner, &mut || {
                if round == self.rounds {
                    peak = Some(runner.backend().stats()?);
                    served_bytes = runner.tally()?.live_bytes();
                }
                Ok(())
            })?;
            after_round();
        }
        runner.backend().verify()?;
        let outcome = Outcome {
            tally: runner.take_tally()?,
            peak,
            end: runner.backend().stats()?,
        };
        let share = served_bytes as f64 / runner.backend().heap_bytes() as f64;
        Ok((outcome, self.workload.fills_the_heap().then_some(share)))
    }

    fn round(&self, runner: &Runner, at_peak: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let Self { threads, sizes, .. } = *self;
        let overfill = |sizes| slots_to_overfill(runner.backend().heap_bytes(), sizes) as u32;
        let filled = |slots, sizes| -> Result<Batch> {
            let batch = runner.batch(slots, threads, sizes)?;
            batch.fill()?;
            Ok(batch)
        };
        match self.workload {
            Workload::Churn => runner.churn(threads, sizes, CHURN_ROUNDS),
            Workload::Grow => runner.grow(threads, sizes),
            Workload::Burst => {
                let batch = filled(threads, sizes)?;
                at_peak()?;
                batch.empty(ALL)
            }
            Workload::Mixed => {
                let batch = filled(threads, sizes)?;
                batch.empty(HALF)?;
                batch.fill()?;
                at_peak()?;
                batch.empty(ALL)
            }
            Workload::Fill => {
                let batch = filled(overfill(sizes), sizes)?;
                at_peak()?;
                batch.empty(ALL)
            }
            Workload::Fragment => {
                let first = filled(overfill(sizes), sizes)?;
                first.empty(HALF)?;
                let [least, most] = [sizes.least(), sizes.most()]
                    .map(|size| size.saturating_mul(4).min(Sizes::MAX));
                let larger = Sizes::new(least, most);
                let second = filled(overfill(larger) / 2, larger)?;
                at_peak()?;
                first.empty(ALL)?;
                second.empty(ALL)
            }
            Workload::Soak => {
                let slots = overfill(sizes);
                let batch = runner
                    .batch(slots, threads, sizes)?
                    .with_stamp_bytes(SOAK_STAMP_BYTES);
                let rounds = (SOAK_VISITS * slots).div_ceil(threads);
                batch.exchange(rounds, ALL)?;
                at_peak()?;
                batch.exchange(rounds, HALF)?;
                batch.empty(ALL)
            }
            Workload::Ageing => {
                let (refusals, mut batches) = (runner.tally()?.failed, Vec::new());
                for phase in 0.. {
                    let sizes = self.phase_sizes(phase);
                    let slots = slots_of_phase(runner.backend().heap_bytes(), sizes);
                    let batch = batches.push_mut(filled(slots as u32, sizes)?);
                    if runner.tally()?.failed > refusals {
                        break;
                    }
                    batch.empty(AGEING_FREED)?;
                }
                at_peak()?;
                batches.iter().try_for_each(|batch| batch.empty(ALL))
            }
        }
    }

    /// One doubling of the sizes. The order decides the share served, so no seed changes it.
    fn phase_sizes(&self, phase: u32) -> Sizes {
        self.sizes.one_doubling(mix(phase + 1))
    }
}

/// The requests that ask for a quarter of the heap.
fn slots_of_phase(heap_bytes: u64, sizes: Sizes) -> u64 {
    heap_bytes / 4 / u64::from(sizes.mean().max(SMALLEST_BLOCK)) + 1
}

/// The requests that ask for 1.25 heaps, and some more in case they are few and come out small.
fn slots_to_overfill(heap_bytes: u64, sizes: Sizes) -> u64 {
    heap_bytes / u64::from(sizes.mean().max(SMALLEST_BLOCK)) * 5 / 4 + 32
}

impl Outcome {
    /// What went wrong, if anything did. A refusal is not wrong.
    pub fn fault(&self) -> Option<String> {
        let Tally {
            allocations,
            frees,
            corrupt,
            ..
        } = self.tally;
        if corrupt != 0 {
            Some(format!("corrupt blocks: {corrupt}"))
        } else if allocations != frees {
            Some(format!(
                "{allocations} blocks were allocated, but {frees} freed"
            ))
        } else if self.end.live_bytes != 0 {
            Some(format!(
                "{} bytes were live after every block was freed",
                self.end.live_bytes
            ))
        } else {
            None
        }
    }
}
