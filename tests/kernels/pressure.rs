//! Heaps that are full, or have been.

use anyhow::Result;
use warpheap::internal::Batch;
use warpheap_host::Options;
use warpheap_kernels::{ALL, Sizes};

use crate::interface::{allocate, free, run};
use crate::place::{GIB, MIB, Place, Rig, assert_disjoint};

crate::on_both!(
    a_full_heap_answers_every_call_while_a_few_free,
    churn_among_scattered_blocks_loses_nothing,
    an_emptied_heap_serves_what_a_new_one_would,
    endless_refusals_never_turn_into_a_success,
    many_threads_ask_for_large_blocks,
    a_leak_shows_in_its_class_and_a_reset_clears_it,
);

fn a_full_heap_answers_every_call_while_a_few_free(place: Place) -> Result<()> {
    let (heap_bytes, threads) = place.pick((MIB, 2048), (64 * MIB, 1 << 20));
    let rig = place.heap(heap_bytes)?;
    // One slot in twenty holds a block, so one request in twenty is followed by a free.
    let sizes = Sizes::new(16, 1024);
    let batch = rig.batch(20 * heap_bytes as u32 / sizes.mean(), threads, sizes)?;
    batch.fill()?;
    rig.take_tally()?;
    batch.exchange(8, ALL)?;
    let tally = rig.take_tally()?;
    assert_eq!(tally.allocations + tally.failed, 8 * u64::from(threads));
    assert!(
        0 < tally.allocations && tally.allocations < tally.failed && tally.corrupt == 0,
        "{tally:?}"
    );
    batch.empty(ALL)?;
    rig.assert_clean()
}

fn churn_among_scattered_blocks_loses_nothing(place: Place) -> Result<()> {
    let (heap_bytes, threads) = place.pick((2 * MIB, 256), (512 * MIB, 1 << 16));
    for options in [Options::empty(), Options::COUNTED] {
        let rig = place.heap_with(heap_bytes, options)?;
        let batch = rig.batch(heap_bytes as u32 / 48, threads, Sizes::only(48))?;
        batch.fill()?;
        batch.empty(ALL / 4)?;
        assert_eq!(rig.take_tally()?.corrupt, 0);
        rig.churn(threads, Sizes::only(48), 32)?;
        let tally = rig.take_tally()?;
        assert_eq!((tally.failed, tally.corrupt), (0, 0));
        batch.empty(ALL)?;
        rig.assert_clean()?;
    }
    Ok(())
}

/// Only a quiet heap promises its last bytes, so this asks until a launch gets nothing.
fn fill_to_the_end(rig: &Rig, batch: &Batch) -> Result<()> {
    loop {
        let before = rig.tally()?.allocations;
        batch.fill()?;
        if rig.tally()?.allocations == before {
            return Ok(());
        }
    }
}

/// Fills the heap with one size, frees it all, and returns the bytes that were served.
fn fill_and_free(rig: &Rig, threads: u32, size: u32) -> Result<u64> {
    let batch = rig.batch(
        rig.backend().heap_bytes() as u32 / size + 1,
        threads,
        Sizes::only(size),
    )?;
    fill_to_the_end(rig, &batch)?;
    batch.empty(ALL)?;
    let tally = rig.take_tally()?;
    assert!(tally.failed > 0 && tally.corrupt == 0, "{tally:?}");
    Ok(tally.bytes)
}

fn an_emptied_heap_serves_what_a_new_one_would(place: Place) -> Result<()> {
    let (heap_bytes, threads) = place.pick((4 * MIB, 1024), (512 * MIB, 1 << 20));
    let mut rig = place.heap(heap_bytes)?;
    let when_new = fill_and_free(&rig, threads, 5000)?;
    rig.reset()?;
    let small = fill_and_free(&rig, threads, 64)?;
    assert_eq!(small, rig.backend().stats()?.capacity_bytes);
    // This size leaves tails, whose sum depends on which blocks lie in slabs.
    let again = fill_and_free(&rig, threads, 5000)?;
    assert!(again >= when_new - when_new / 20, "{again} of {when_new}");
    assert_eq!(fill_and_free(&rig, threads, 64)?, small);
    let block = run(&rig, [allocate(heap_bytes * 9 / 10, 16)])?[0];
    assert_ne!(block, 0);
    run(&rig, [free(block)])?;
    rig.assert_clean()
}

/// On a GPU there are more refusals than 32 bits can count.
fn endless_refusals_never_turn_into_a_success(place: Place) -> Result<()> {
    let (threads, rounds) = place.pick((1024, 64), (1 << 20, 4100));
    let rig = place.heap(MIB)?;
    let batch = rig.batch(1 << 14, 1024, Sizes::only(64))?;
    fill_to_the_end(&rig, &batch)?;
    let before = rig.take_tally()?.failed;
    rig.churn(threads, Sizes::only(64), rounds)?;
    let (tally, asked) = (rig.take_tally()?, u64::from(threads) * u64::from(rounds));
    assert_eq!((tally.allocations, tally.failed), (0, asked));
    assert_eq!(rig.backend().stats()?.failed_requests, before + asked);
    batch.empty(ALL)?;
    rig.assert_clean()
}

fn many_threads_ask_for_large_blocks(place: Place) -> Result<()> {
    let rig = place.heap(8 * GIB)?;
    let mut rng = fastrand::Rng::with_seed(1);
    let sizes: Vec<u64> = (0..27_000).map(|_| rng.u64(1..=256_000)).collect();
    let blocks = run(&rig, sizes.iter().map(|&size| allocate(size, 16)))?;
    assert_disjoint(blocks.iter().copied().zip(sizes));
    run(&rig, blocks.into_iter().map(free))?;
    rig.assert_clean()
}

fn a_leak_shows_in_its_class_and_a_reset_clears_it(place: Place) -> Result<()> {
    let mut rig = place.heap(MIB)?.grown()?;
    let new = rig.backend().stats()?;
    let mut launches = 0;
    while !run(&rig, [allocate(256, 16); 10])?.contains(&0) {
        launches += 1;
        if launches % 100 == 0 {
            let classes = rig.backend().stats()?.classes;
            let live = classes.iter().filter(|class| class.live_blocks != 0);
            let live: Vec<_> = live
                .map(|class| (class.block_bytes, class.live_blocks))
                .collect();
            assert_eq!(live, [(Some(256), 10 * launches)]);
        }
    }
    assert_eq!(launches, new.capacity_bytes / 2560);
    rig.reset()?;
    assert_eq!(rig.backend().stats()?, new);
    assert_ne!(run(&rig, [allocate(new.capacity_bytes, 16)])?, [0]);
    Ok(())
}

#[cfg(feature = "cuda")]
#[test]
#[ignore = "needs a GPU"]
fn a_fill_stays_inside_the_callers_odd_buffer() -> Result<()> {
    use warpheap_host::cust::memory::DeviceBuffer;
    use warpheap_host::{DeviceAddress, Heap};

    const BYTES: usize = 10_000_019;
    const MARGIN: usize = 70_001;
    const CANARY: u8 = 0xa5;
    let _turn = crate::place::gpu_turn()?;
    let memory = DeviceBuffer::from_slice(&vec![CANARY; MARGIN + BYTES + MARGIN])?;
    let start = DeviceAddress::new(memory.as_device_ptr().as_raw() + MARGIN as u64);
    // SAFETY: `memory` outlives the heap, and nothing else uses it meanwhile.
    let rig = Rig::on_gpu(
        unsafe { Heap::builder(BYTES as u64).build_in(start)? },
        None,
    )?;
    for size in [16, 1040, 4096] {
        assert!(fill_and_free(&rig, 1 << 16, size)? > BYTES as u64 * 8 / 10);
    }
    rig.assert_clean()?;
    drop(rig);
    let bytes = memory.as_host_vec()?;
    assert!(
        bytes[..MARGIN]
            .iter()
            .chain(&bytes[MARGIN + BYTES..])
            .all(|&byte| byte == CANARY)
    );
    Ok(())
}
