//! The size that a recording recommends, beside the smallest that serves the same workload.

use std::sync::Arc;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use warpheap::internal::{Gpu, Plan, Runner, Workload};
use warpheap_host::cust::module::Module;
use warpheap_host::{Backing, Heap, Options};

const RECORDED_HEAP_BYTES: u64 = 2 << 30;
const MOST_RATIO: f64 = 1.25;
/// Near the limit a size works in some runs and not in others.
const RUNS: usize = 8;
/// Each workload whose requests do not depend on the heap's size, and whether its peak is fixed.
/// How many vectors are long at once depends on how quickly the heap answers.
const WORKLOADS: [(Workload, bool); 4] = [
    (Workload::Burst, true),
    (Workload::Mixed, true),
    (Workload::Churn, true),
    (Workload::Grow, false),
];

struct Sizer<'a> {
    module: &'a Arc<Module>,
    plan: Plan,
}

impl Sizer<'_> {
    fn runner(&self, bytes: u64, options: Options) -> Result<Runner> {
        let builder = Heap::builder(bytes).backing(Backing::Buffer);
        let heap = builder.options(options).build()?;
        Runner::new(Gpu::with_module(heap, || Ok(Arc::clone(self.module)))?, 0)
    }

    fn recommended(&self, options: Options) -> Result<u64> {
        let mut runner = self.runner(RECORDED_HEAP_BYTES, options)?;
        runner.recorder = Some(Default::default());
        self.plan.run(&runner, || ())?;
        let mut recorder = runner.recorder.take().unwrap_or_default().into_inner();
        let size = recorder.recording()?.report().recommended_heap_size();
        size.context("no size is recommended")
    }

    fn works(&self, bytes: u64) -> Result<bool> {
        for _ in 0..RUNS {
            let outcome = self
                .plan
                .run(&self.runner(bytes, Options::empty())?, || ())?;
            if outcome.tally.failed != 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The last size that works, going down from `bytes` in steps of 2%. `None` if that does not.
    fn smallest(&self, mut bytes: u64) -> Result<Option<u64>> {
        let mut smallest = None;
        while self.works(bytes)? {
            (smallest, bytes) = (Some(bytes), bytes - bytes / 50);
        }
        Ok(smallest)
    }
}

pub fn compare(module: &Arc<Module>) -> Result<bool> {
    println!("\nHeap sizes (target: no refusal, and for a fixed peak at most {MOST_RATIO}):");
    println!("          threads  recommended    smallest  ratio  not counted");
    let mut meets_target = true;
    for (workload, is_fixed) in WORKLOADS {
        for threads in [1 << 14, 600_000, 1 << 20] {
            let plan = Plan::new(workload, threads);
            let sizer = Sizer { module, plan };
            let recommended = sizer.recommended(Options::COUNTED)?;
            let smallest = sizer.smallest(recommended)?;
            let smallest = smallest.with_context(|| format!("{plan:?} was refused memory"))?;
            let ratio = recommended as f64 / smallest as f64;
            let [recommended, smallest, generous] =
                [recommended, smallest, sizer.recommended(Options::empty())?]
                    .map(|size| ByteSize(size).to_string());
            println!(
                "{workload:8}{threads:>9}{recommended:>13}{smallest:>12}{ratio:>7.2}{generous:>13}"
            );
            meets_target &= ratio <= MOST_RATIO || !is_fixed;
        }
    }
    Ok(meets_target)
}
