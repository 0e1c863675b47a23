//! The benchmark's ageing, ragged and crowded workloads, on the simulator.

#[path = "../benches/allocators/ageing.rs"]
mod ageing;

use std::cell::Cell;

use anyhow::Result;
use warpheap::internal::{Backend, Kernel, Launch, Simulator};
use warpheap_host::Options;
use warpheap_kernels::tally::{self, Tally};
use warpheap_kernels::{Job, Sizes};

const MIB: u64 = 1 << 20;

fn run_to_end(heap: &Simulator, launch: Launch) -> Result<()> {
    // SAFETY: each caller's job has a tally, and a table if its kernel needs one.
    unsafe { heap.launch(launch) }?;
    heap.synchronize()
}

/// Runs a kernel that needs no table, and leaves nothing behind.
fn tally_of(heap: &Simulator, kernel: Kernel, job: Job) -> Result<Tally> {
    let buffer = heap.buffer(tally::WORDS)?;
    let tally = buffer.address();
    run_to_end(heap, Launch::new(kernel, Job { tally, ..job }))?;
    assert_eq!(heap.stats()?.live_blocks, 0);
    heap.verify()?;
    Ok(Tally::sum(&buffer.read()?))
}

#[test]
fn each_ageing_workload_runs_out_and_reports_no_more_than_was_live() -> Result<()> {
    for (kind, n) in ageing::KINDS.into_iter().zip([10, 100, 100, 2]) {
        let heap = Simulator::new(2 * MIB, Options::empty(), 1)?;
        let most_live = Cell::new(0);
        let timer = |launch| {
            run_to_end(&heap, launch)?;
            most_live.set(heap.stats()?.live_bytes.max(most_live.get()));
            Ok(1.0)
        };
        let aged = ageing::run(&heap, &timer, kind, n, Sizes::new(256, 4096))?;
        let (end, most) = (heap.stats()?, most_live.get() as f64 / (2 * MIB) as f64);
        assert!(
            0.0 < aged.used_percent && aged.used_percent <= 100.0 * most,
            "{kind}: {}% of at most {most}",
            aged.used_percent
        );
        assert!(end.failed_requests > 0 && aged.micros >= 3.0, "{kind}");
        assert_eq!((aged.corrupt, end.live_blocks), (0, 0), "{kind}");
        heap.verify()?;
    }
    Ok(())
}

#[test]
fn keep_some_keeps_its_share_and_sees_an_overwritten_block() -> Result<()> {
    const SLOTS: u32 = 4000;
    let heap = Simulator::new(2 * MIB, Options::empty(), 1)?;
    let (table, tally) = (heap.buffer(2 * SLOTS as usize)?, heap.buffer(tally::WORDS)?);
    let launch = |kernel, kept_per_mille| {
        let job = Job {
            table: table.address(),
            tally: tally.address(),
            slots: SLOTS,
            kept_per_mille,
            ..Job::new(SLOTS, Sizes::only(64))
        };
        run_to_end(&heap, Launch::new(kernel, job))?;
        anyhow::Ok(Tally::sum(&tally.read()?))
    };
    launch(Kernel::MakeMissing, 0)?;
    let kept = launch(Kernel::KeepSome, 100)?.live_bytes() / 64;
    assert!((320..480).contains(&kept), "{kept}");
    assert_eq!(heap.stats()?.live_blocks, kept);

    let mut blocks = table.read()?.into_iter().step_by(2);
    let block = blocks.find(|&block| block != 0).unwrap();
    // SAFETY: the block is live, and a simulated heap is in this process's memory.
    unsafe { *(block as *mut u32) ^= 1 };
    let end = launch(Kernel::KeepSome, 0)?;
    assert_eq!((end.corrupt, end.live_bytes()), (1, 0));
    Ok(())
}

#[test]
fn ragged_lists_are_freed_and_their_refusals_counted() -> Result<()> {
    let roomy = Simulator::new(16 * MIB, Options::CHECKED, 1)?;
    let job = Job::new(512, Sizes::new(16, 256));
    assert_eq!(tally_of(&roomy, Kernel::Ragged, job)?, Tally::default());

    let small = Simulator::new(MIB, Options::empty(), 1)?;
    let tally = tally_of(&small, Kernel::Ragged, Job::new(64, Sizes::only(1 << 17)))?;
    assert!(tally.failed > 0 && tally.corrupt == 0, "{tally:?}");
    assert_eq!(tally.failed, small.stats()?.failed_requests);
    Ok(())
}

#[test]
fn a_crowd_is_refused_and_then_served() -> Result<()> {
    let heap = Simulator::new(MIB, Options::empty(), 1)?;
    let job = Job::new(256, Sizes::only(1 << 16));
    assert_eq!(tally_of(&heap, Kernel::Crowd, job)?, Tally::default());
    assert!(heap.stats()?.failed_requests > 0);
    Ok(())
}
