//! The workloads of `warpheap stress`, and the soak.

use anyhow::Result;
use clap::ValueEnum;
use warpheap::internal::{Outcome, Plan, Workload};
use warpheap_host::Options;
use warpheap_kernels::script::{Action, Call};
use warpheap_kernels::{ALL, Sizes};

use crate::place::{GIB, MIB, Place, Rig};

crate::on_both!(
    burst,
    mixed,
    churn,
    grow,
    fill,
    fragment,
    an_overwritten_block_is_a_fault,
    every_byte_has_one_owner,
    every_workload_is_clean_in_checked_mode,
    soak
);

/// Runs a plan on a heap that may have been used, and holds the heap's counts against the kernels'.
fn run(rig: &Rig, plan: Plan) -> Result<Outcome> {
    let failed_before = rig.backend().stats()?.failed_requests;
    let outcome = plan.run(rig, || ())?;
    assert_eq!(outcome.fault(), None);
    assert_eq!(
        outcome.end.failed_requests - failed_before,
        outcome.tally.failed
    );
    Ok(outcome)
}

fn usual(place: Place, workload: Workload) -> Result<(u64, Outcome)> {
    let threads = place.pick(2048, 1 << 20);
    let rig = place.heap(place.pick(8 * MIB, 2 * GIB))?;
    Ok((threads.into(), run(&rig, Plan::new(workload, threads))?))
}

fn every_workload_is_clean_in_checked_mode(place: Place) -> Result<()> {
    let rig = place.heap_with(place.pick(MIB, 64 * MIB), Options::CHECKED)?;
    for &workload in Workload::value_variants() {
        run(&rig, Plan::new(workload, place.pick(256, 1 << 16)))?;
        rig.assert_clean()?;
    }
    Ok(())
}

fn burst(place: Place) -> Result<()> {
    let (threads, Outcome { tally, peak, .. }) = usual(place, Workload::Burst)?;
    assert_eq!((tally.allocations, tally.failed), (threads, 0));
    assert_eq!(
        peak.map(|peak| (peak.live_blocks, peak.live_bytes)),
        Some((threads, 64 * threads))
    );
    Ok(())
}

fn mixed(place: Place) -> Result<()> {
    let (threads, Outcome { tally, peak, .. }) = usual(place, Workload::Mixed)?;
    assert_eq!((peak.unwrap().live_blocks, tally.failed), (threads, 0));
    assert!((threads * 14 / 10..threads * 16 / 10).contains(&tally.allocations));
    Ok(())
}

fn churn(place: Place) -> Result<()> {
    let (threads, Outcome { tally, .. }) = usual(place, Workload::Churn)?;
    assert_eq!((tally.allocations, tally.failed), (32 * threads, 0));
    Ok(())
}

fn grow(place: Place) -> Result<()> {
    let (threads, Outcome { tally, .. }) = usual(place, Workload::Grow)?;
    assert_eq!(tally.failed, 0);
    assert!(
        tally.allocations > 2 * threads,
        "the vectors did not grow: {tally:?}"
    );
    Ok(())
}

fn fill(place: Place) -> Result<()> {
    let (_, Outcome { tally, peak, .. }) = usual(place, Workload::Fill)?;
    let peak = peak.unwrap();
    assert!(tally.failed > 0);
    assert_eq!(peak.live_blocks, tally.allocations);
    assert!((tally.bytes..=peak.capacity_bytes).contains(&peak.live_bytes));
    assert!(peak.free_bytes < peak.capacity_bytes / 20, "{peak:?}");
    Ok(())
}

fn fragment(place: Place) -> Result<()> {
    let (_, Outcome { tally, peak, .. }) = usual(place, Workload::Fragment)?;
    let peak = peak.unwrap();
    assert!(
        tally.failed > 0 && peak.idle_bytes > peak.capacity_bytes / 50,
        "{peak:?}"
    );
    Ok(())
}

fn an_overwritten_block_is_a_fault(place: Place) -> Result<()> {
    let rig = place.heap(MIB)?;
    let batch = rig.batch(100, 100, Sizes::new(64, 1024))?;
    batch.fill()?;
    let (block, _) = batch.blocks()?[42];
    let scribble = Call {
        action: Action::Stamp,
        address: block + 24,
        size: 8,
        detail: 0,
    };
    crate::interface::run(&rig, [scribble])?;
    batch.empty(ALL)?;
    let outcome = Outcome {
        tally: rig.take_tally()?,
        peak: None,
        end: rig.backend().stats()?,
    };
    assert_eq!(outcome.fault().as_deref(), Some("corrupt blocks: 1"));
    Ok(())
}

fn every_byte_has_one_owner(place: Place) -> Result<()> {
    let (threads, rounds) = place.pick((1000, 40), (100_000, 500));
    let rig = place.heap(place.pick(MIB, 128 * MIB))?;
    rig.churn(threads, Sizes::new(8, 200), rounds)?;
    let tally = rig.take_tally()?;
    assert_eq!(
        (tally.allocations, tally.corrupt),
        (u64::from(threads * rounds), 0)
    );
    rig.assert_clean()
}

/// Drives each heap to full and back with three ranges of sizes, then churns it among blocks that
/// stay, again and again. Only allocations that were served, and their frees, count as operations.
fn soak(place: Place) -> Result<()> {
    let cycles = place.pick(1, 8);
    let small = (
        place.pick(2 * MIB, 8 * MIB),
        place.pick(1024, 8192),
        place.pick(100_000, 100_000_000),
    );
    let large = (
        place.pick(8 * MIB, 2 * GIB),
        place.pick(2048, 1 << 18),
        place.pick(200_000, 10_000_000_000_u64),
    );
    for (heap_bytes, threads, wanted) in [small, large] {
        let (rig, start) = (place.heap(heap_bytes)?, std::time::Instant::now());
        let (mut across_streams, mut churned, mut refusals) = (0, 0, 0);
        for _ in 0..cycles {
            for sizes in [
                Sizes::new(16, 4096),
                Sizes::new(8, 1 << 18),
                Sizes::new(600, 2400),
            ] {
                let plan = Plan {
                    sizes,
                    ..Plan::new(Workload::Soak, threads)
                };
                let Outcome { tally, .. } = run(&rig, plan)?;
                assert!(tally.failed > 0, "the heap never filled with {sizes:?}");
                across_streams += tally.allocations + tally.frees;
                refusals += tally.failed;
            }
            let staying = rig.batch(threads, threads, Sizes::new(16, 1024))?;
            staying.fill()?;
            let rounds = wanted.div_ceil(2 * cycles * u64::from(threads));
            rig.churn(threads, Sizes::new(8, 128), rounds as u32)?;
            staying.empty(ALL)?;
            let tally = rig.take_tally()?;
            assert_eq!(
                (tally.corrupt, tally.failed, tally.frees),
                (0, 0, tally.allocations)
            );
            churned += tally.allocations + tally.frees;
            println!(
                "{heap_bytes} bytes, {:.1?}: {across_streams} operations across streams, {refusals} refusals, {churned} in churn",
                start.elapsed()
            );
        }
        assert!(churned >= wanted);
        let end = rig.backend().stats()?;
        assert_eq!(end.largest_free_block, end.capacity_bytes);
        rig.assert_clean()?;
    }
    Ok(())
}
