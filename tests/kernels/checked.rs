//! Checked mode: it names overruns and writes after free, and changes nothing for a sound program.

use anyhow::Result;
use warpheap_host::{DeviceAddress, Error, Faults, Options};
use warpheap_kernels::script::{Action, Call};

use crate::interface::{SKIP, allocate, call, free, run};
use crate::place::{MIB, Place, Rig, assert_disjoint};

crate::on_both!(
    an_overrun_is_named_when_the_block_is_freed,
    verify_names_an_overrun_of_a_live_block,
    verify_names_a_write_after_free,
    a_write_after_free_is_named_before_the_block_is_reused,
    a_block_in_quarantine_cannot_be_freed_again,
    sound_use_of_every_call_is_not_reported,
    the_quarantine_is_emptied_before_a_refusal,
);

const SIZES: [u64; 7] = [1, 16, 24, 100, 4096, 70_000, 2 * MIB];

/// Has thread 37 of the second block make one call.
fn by_the_culprit(rig: &Rig, call: Call) -> Result<u64> {
    Ok(run(rig, [SKIP; 256 + 37].into_iter().chain([call]))?[256 + 37])
}

fn write(rig: &Rig, address: u64, bytes: u64) -> Result<()> {
    run(rig, [call(Action::Stamp, address, bytes, 1)]).map(drop)
}

#[track_caller]
fn assert_names<T>(result: Result<T>, expected: Faults, block: u64) -> Result<()> {
    let error = result.err().expect("a report").downcast()?;
    let Error::Misuse {
        kind,
        address,
        thread,
        ..
    } = error
    else {
        panic!("{error}");
    };
    assert_eq!((kind, address), (expected, DeviceAddress::new(block)));
    assert_eq!((thread.block, thread.thread), ([1, 0, 0], [37, 0, 0]));
    Ok(())
}

fn an_overrun_is_named_when_the_block_is_freed(place: Place) -> Result<()> {
    let rig = place.heap_with(64 * MIB, Options::CHECKED)?;
    for size in SIZES {
        // The longer one runs through the tag of a 16-byte block.
        for excess in [1, 48] {
            let block = run(&rig, [allocate(size, 1)])?[0];
            write(&rig, block, size + excess)?;
            assert_names(by_the_culprit(&rig, free(block)), Faults::OVERRUN, block)?;
        }
    }
    rig.assert_clean()
}

fn verify_names_an_overrun_of_a_live_block(place: Place) -> Result<()> {
    let mut rig = place.heap_with(64 * MIB, Options::CHECKED)?;
    for size in SIZES {
        run(&rig, [allocate(size, 1); 3])?;
        let block = by_the_culprit(&rig, allocate(size, 1))?;
        write(&rig, block, size)?;
        rig.backend().verify()?;
        write(&rig, block, size + 1)?;
        assert_names(rig.backend().verify(), Faults::OVERRUN, block)?;
        rig.reset()?;
    }
    Ok(())
}

fn verify_names_a_write_after_free(place: Place) -> Result<()> {
    let mut rig = place.heap_with(64 * MIB, Options::CHECKED)?;
    // Poison covers all of a block of up to 3 KiB, and a KiB at each end of a larger one.
    // Between those a write is seen if it is as long as the samples are apart.
    let last_words = [1, 16, 24, 100, 3000].map(|size| (size, (size - 1) / 8 * 8, 1));
    let in_large = [4096, 70_000, 2 * MIB].map(|size| (size, 1016, 1));
    let others = [(2 * MIB - 48, 2 * MIB - 1024, 1), (70_000, 30_000, 1300)];
    for (size, offset, bytes) in last_words.into_iter().chain(in_large).chain(others) {
        let block = run(&rig, [allocate(size, 1)])?[0];
        by_the_culprit(&rig, free(block))?;
        rig.assert_clean()?;
        write(&rig, block + offset, bytes)?;
        assert_names(rig.backend().verify(), Faults::WRITE_AFTER_FREE, block)?;
        rig.reset()?;
    }
    Ok(())
}

fn a_write_after_free_is_named_before_the_block_is_reused(place: Place) -> Result<()> {
    // The quarantine of a heap this small has 64 places, and a small block takes one.
    let rig = place.heap_with(MIB, Options::CHECKED)?;
    let block = run(&rig, [allocate(24, 1)])?[0];
    by_the_culprit(&rig, free(block))?;
    write(&rig, block + 16, 1)?;
    let others = run(&rig, [allocate(24, 1); 64])?;
    assert!(!others.contains(&block));
    run(&rig, others[1..].iter().map(|&other| free(other)))?;
    let eviction = run(&rig, [free(others[0])]);
    assert_names(eviction, Faults::WRITE_AFTER_FREE, block)?;
    rig.assert_clean()
}

fn a_block_in_quarantine_cannot_be_freed_again(place: Place) -> Result<()> {
    let rig = place.heap_with(64 * MIB, Options::CHECKED)?;
    let foreign = rig.backend().buffer(16)?;
    for size in [24, 2 * MIB] {
        let block = run(&rig, [allocate(size, 1)])?[0];
        for (address, kind) in [
            (block + 16, Faults::INNER_POINTER),
            (foreign.address(), Faults::FOREIGN_POINTER),
        ] {
            assert_names(by_the_culprit(&rig, free(address)), kind, address)?;
        }
        assert!(run(&rig, [free(block); 64]).is_err());
        rig.assert_clean()?;
        for again in [free(block), call(Action::Reallocate, block, 8, 1)] {
            assert_names(by_the_culprit(&rig, again), Faults::DOUBLE_FREE, block)?;
        }
    }
    rig.assert_clean()
}

fn sound_use_of_every_call_is_not_reported(place: Place) -> Result<()> {
    let rig = place.heap_with(64 * MIB, Options::CHECKED)?;
    let sizes = || (0..300).chain([1024, 4096, 12_288, 70_001]);
    let each = |action, blocks: &[u64], size: fn(u64) -> u64, detail| {
        let blocks = blocks.iter().zip(sizes());
        run(
            &rig,
            blocks.map(|(&at, n)| call(action, at, size(n), detail)),
        )
    };
    let mut blocks = each(Action::AllocateZeroed, &[0; 304], |n| n, 1)?;
    assert_disjoint(blocks.iter().copied().zip(sizes()));
    for (block, size) in blocks.iter().zip(sizes()).skip(1) {
        assert_eq!(block % (1 << size.trailing_zeros()).clamp(16, 4096), 0);
    }
    assert_eq!(each(Action::CountNonZero, &blocks, |n| n, 0)?, [0; 304]);
    let usable = each(Action::UsableSize, &blocks, |_| 0, 0)?;
    assert!(usable.into_iter().eq(sizes().map(|size| size.max(1))));
    blocks = each(Action::Reallocate, &blocks, |n| n + 5, 1)?;
    each(Action::Stamp, &blocks, |n| n + 5, 7)?;
    blocks = each(Action::Reallocate, &blocks, |n| n + 9, 1)?;
    assert_eq!(each(Action::Check, &blocks, |n| n + 5, 7)?, [1; 304]);
    // A stricter alignment moves most blocks, though they shrink.
    blocks = each(Action::Reallocate, &blocks, |n| n / 2, 512)?;
    assert_eq!(rig.backend().stats()?.live_blocks, 304);
    rig.backend().verify()?;
    each(Action::Free, &blocks, |_| 0, 0)?;
    rig.assert_clean()
}

fn the_quarantine_is_emptied_before_a_refusal(place: Place) -> Result<()> {
    let rig = place.heap_with(MIB, Options::CHECKED)?.grown()?;
    let capacity = rig.backend().stats()?.capacity_bytes;
    let mut refused = 0;
    // The last size fills the heap with its guard and tag.
    for (size, threads) in [(1000, 1100), (4000, 300), (capacity - 48, 2)] {
        let mut blocks = run(&rig, vec![allocate(size, 1); threads])?;
        blocks.retain(|&block| block != 0);
        assert!((1..threads).contains(&blocks.len()));
        refused += (threads - blocks.len()) as u64;
        // A block's room can be had again at once. Neighbours freed together may not pack as well.
        for block in blocks.iter_mut().take(8) {
            run(&rig, [free(*block)])?;
            *block = run(&rig, [allocate(size, 1)])?[0];
        }
        assert_disjoint(blocks.iter().map(|&block| (block, size)));
        run(&rig, blocks.into_iter().map(free))?;
        let stats = rig.backend().stats()?;
        assert_eq!(
            (stats.free_bytes, stats.failed_requests),
            (capacity, refused)
        );
        rig.assert_clean()?;
    }
    Ok(())
}
