//! Each call of the heap's interface, from threads that the test picks one by one.

use anyhow::Result;
use warpheap_host::{Error, Faults};
use warpheap_kernels::script::{Action, Call};

use crate::place::{GIB, MIB, Place, Rig, assert_disjoint};

crate::on_both!(
    every_size_takes_every_alignment,
    offsets_and_sizes_pass_4_gib,
    only_lanes_3_and_17_allocate,
    half_a_warp_allocates_while_half_frees,
    lanes_take_turns_between_two_sizes,
    blocks_of_any_shape_allocate,
    misuse_is_reported_and_changes_nothing,
    a_warp_that_frees_one_block_frees_it_once,
    empty_and_impossible_requests_act_as_in_c,
    reallocation_keeps_the_contents,
    zeroed_blocks_are_zero_when_reused,
);

pub const SKIP: Call = call(Action::Skip, 0, 0, 0);

pub const fn call(action: Action, address: u64, size: u64, detail: u64) -> Call {
    Call {
        action,
        address,
        size,
        detail,
    }
}

pub fn allocate(size: u64, align: u64) -> Call {
    call(Action::Allocate, 0, size, align)
}

pub fn free(block: u64) -> Call {
    call(Action::Free, block, 0, 0)
}

fn run_in(rig: &Rig, block: [u32; 3], calls: impl IntoIterator<Item = Call>) -> Result<Vec<u64>> {
    // SAFETY: these tests reach only into blocks that they have shown to be disjoint and live.
    unsafe { rig.script(block, &calls.into_iter().collect::<Vec<_>>()) }
}

pub fn run(rig: &Rig, calls: impl IntoIterator<Item = Call>) -> Result<Vec<u64>> {
    run_in(rig, [256, 1, 1], calls)
}

/// Stamps or checks each address and size, with its place in the list as the tag.
fn each(rig: &Rig, action: Action, blocks: &[(u64, u64)]) -> Result<Vec<u64>> {
    run(
        rig,
        blocks
            .iter()
            .zip(0..)
            .map(|(&(address, size), tag)| call(action, address, size, tag)),
    )
}

#[track_caller]
fn assert_whole(rig: &Rig, blocks: &[(u64, u64)]) -> Result<()> {
    assert_eq!(each(rig, Action::Check, blocks)?, vec![1; blocks.len()]);
    Ok(())
}

/// Runs the calls, and returns the blocks that they allocated, stamped.
#[track_caller]
fn allocated(rig: &Rig, block: [u32; 3], calls: &[Call]) -> Result<Vec<(u64, u64)>> {
    let answers = run_in(rig, block, calls.iter().copied())?
        .into_iter()
        .zip(calls);
    let answers = answers.filter(|(_, call)| call.action == Action::Allocate);
    let blocks: Vec<_> = answers
        .map(|(address, call)| (address, call.size))
        .collect();
    assert_disjoint(blocks.iter().copied());
    each(rig, Action::Stamp, &blocks)?;
    Ok(blocks)
}

/// The blocks are whole and are all that is live; freeing them empties the heap.
#[track_caller]
fn finish(rig: &Rig, block: [u32; 3], blocks: &[(u64, u64)]) -> Result<()> {
    assert_whole(rig, blocks)?;
    assert_eq!(rig.backend().stats()?.live_blocks, blocks.len() as u64);
    run_in(rig, block, blocks.iter().map(|&(address, _)| free(address)))?;
    rig.assert_clean()
}

const WARP: [u32; 3] = [32, 1, 1];

fn every_size_takes_every_alignment(place: Place) -> Result<()> {
    let aligned = |size| (0..=16_u32).flat_map(move |log2| [allocate(size, 1 << log2); 2]);
    let calls: Vec<_> = [1, 3, 17, 100, 5000]
        .into_iter()
        .flat_map(aligned)
        .collect();
    for heap_bytes in [4 * MIB, 64 * MIB, GIB] {
        let rig = place.heap(heap_bytes)?;
        let blocks = allocated(&rig, WARP, &calls)?;
        for (&(address, _), call) in blocks.iter().zip(&calls) {
            assert_eq!(address % call.detail.max(16), 0, "{call:?}");
        }
        finish(&rig, WARP, &blocks)?;
    }
    Ok(())
}

fn offsets_and_sizes_pass_4_gib(place: Place) -> Result<()> {
    let rig = place.heap(6 * GIB)?;
    let sizes = |large| [large, 48, 70_000, 3 * MIB + 1].map(|size| allocate(size, 16));
    let spread = allocated(&rig, WARP, &[sizes(80 * MIB); 60].concat())?;
    let addresses = || spread.iter().map(|&(address, _)| address);
    assert!(addresses().max().unwrap() - addresses().min().unwrap() > 4 * GIB);
    finish(&rig, WARP, &spread)?;

    // With the first 5 GiB taken, slabs too lie above 4 GiB.
    let mut blocks = allocated(&rig, WARP, &[allocate(5 * GIB, 16)])?;
    let usable = run(&rig, [call(Action::UsableSize, blocks[0].0, 0, 0)])?;
    assert_eq!(
        (usable[0], rig.backend().stats()?.live_bytes),
        (5 * GIB, 5 * GIB)
    );
    assert_whole(&rig, &blocks)?;
    blocks.extend(allocated(&rig, WARP, &[sizes(1000); 60].concat())?);
    assert_disjoint(blocks.iter().copied());
    each(&rig, Action::Stamp, &blocks)?;
    finish(&rig, WARP, &blocks)
}

fn only_lanes_3_and_17_allocate(place: Place) -> Result<()> {
    let rig = place.heap(8 * MIB)?;
    let by_lane = |thread: u32| match thread % 32 {
        3 => allocate(64, 16),
        17 => allocate(64_u64 << (thread / 32 % 2), 16),
        _ => SKIP,
    };
    let blocks = allocated(
        &rig,
        [256, 1, 1],
        &(0..4096).map(by_lane).collect::<Vec<_>>(),
    )?;
    assert_eq!(blocks.len(), 256);
    finish(&rig, WARP, &blocks)
}

fn half_a_warp_allocates_while_half_frees(place: Place) -> Result<()> {
    let rig = place.heap(8 * MIB)?;
    let mut blocks = allocated(&rig, WARP, &[allocate(80, 16); 1024])?;
    for run_length in [16, 1, 4, 16] {
        assert_whole(&rig, &blocks)?;
        let frees = blocks
            .chunks(run_length)
            .map(|run| run.iter().map(|&(address, _)| free(address)));
        let calls: Vec<_> = frees
            .flat_map(|frees| frees.chain(vec![allocate(80, 16); run_length]))
            .collect();
        blocks = allocated(&rig, [256, 1, 1], &calls)?;
    }
    finish(&rig, WARP, &blocks)
}

/// Each size's neighbouring slots are then freed by lanes that are not neighbours.
fn lanes_take_turns_between_two_sizes(place: Place) -> Result<()> {
    let rig = place.heap(64 * MIB)?;
    let calls = [allocate(32, 16), allocate(80, 16)].repeat(256);
    finish(&rig, WARP, &allocated(&rig, WARP, &calls)?)
}

fn blocks_of_any_shape_allocate(place: Place) -> Result<()> {
    let rig = place.heap(8 * MIB)?;
    for block in [[33, 1, 1], [8, 4, 3], [1, 1, 1], [3, 5, 7], [1, 31, 1]] {
        let threads = 9 * u64::from(block.iter().product::<u32>());
        let calls: Vec<_> = (0..threads)
            .map(|thread| allocate(16_u64 << (thread % 3), 16))
            .collect();
        finish(&rig, block, &allocated(&rig, block, &calls)?)?;
    }
    Ok(())
}

/// Has thread 37 of the second block make a bad call, and checks the report.
#[track_caller]
fn assert_misuse(rig: &Rig, bad: Call, expected: Faults) -> Result<()> {
    let before = rig.backend().stats()?;
    let error = run(rig, [SKIP; 256 + 37].into_iter().chain([bad])).unwrap_err();
    let Error::Misuse {
        kind,
        address,
        thread,
        ..
    } = error.downcast()?
    else {
        panic!("{bad:?} was not reported as misuse");
    };
    assert_eq!(
        (kind, address),
        (expected, warpheap_host::DeviceAddress::new(bad.address))
    );
    assert_eq!((thread.block, thread.thread), ([1, 0, 0], [37, 0, 0]));
    let after = rig.backend().stats()?;
    assert_eq!(
        (before.classes, before.free_bytes),
        (after.classes, after.free_bytes)
    );
    rig.backend().verify()
}

fn misuse_is_reported_and_changes_nothing(place: Place) -> Result<()> {
    let rig = place.heap(64 * MIB)?;
    let foreign = rig.backend().buffer(16)?;
    for size in [64, 5000, 4 * MIB] {
        let blocks = allocated(&rig, WARP, &[allocate(size, 16); 2])?;
        let (kept, freed) = (blocks[0].0, blocks[1].0);
        run(&rig, [free(freed), free(0)])?;
        assert_misuse(&rig, free(freed), Faults::DOUBLE_FREE)?;
        assert_misuse(
            &rig,
            call(Action::Reallocate, freed, 16, 16),
            Faults::DOUBLE_FREE,
        )?;
        for offset in [1, 16, size / 2] {
            assert_misuse(&rig, free(kept + offset), Faults::INNER_POINTER)?;
        }
        assert_misuse(&rig, free(foreign.address()), Faults::FOREIGN_POINTER)?;
        finish(&rig, WARP, &blocks[..1])?;
        assert_misuse(&rig, free(kept), Faults::DOUBLE_FREE)?;
    }
    Ok(())
}

fn a_warp_that_frees_one_block_frees_it_once(place: Place) -> Result<()> {
    let rig = place.heap(64 * MIB)?;
    let blocks = allocated(&rig, WARP, &[allocate(64, 16); 8])?;
    let error = run(&rig, [free(blocks[7].0); 64]).unwrap_err();
    assert!(matches!(
        error.downcast()?,
        Error::Misuse {
            kind: Faults::DOUBLE_FREE,
            ..
        }
    ));
    finish(&rig, WARP, &blocks[..7])
}

fn empty_and_impossible_requests_act_as_in_c(place: Place) -> Result<()> {
    let rig = place.heap(MIB)?;
    let blocks = allocated(
        &rig,
        WARP,
        &[allocate(0, 1), allocate(0, 1), allocate(100, 16)],
    )?;
    let sizes = [
        MIB,
        1 << 32,
        (1 << 32) + 16,
        1 << 48,
        1 << 63,
        u64::MAX - 15,
        u64::MAX,
    ];
    for size in sizes {
        let calls = [
            allocate(size, 16),
            allocate(size, 1 << 16),
            call(Action::AllocateZeroed, 0, size, 16),
            call(Action::Reallocate, blocks[2].0, size, 16),
        ];
        assert_eq!(run(&rig, calls)?, [0; 4], "{size} bytes");
    }
    assert_eq!(
        run(&rig, [allocate(16, 1 << 40), allocate(16, 1 << 63)])?,
        [0; 2]
    );
    finish(&rig, WARP, &blocks)
}

fn reallocation_keeps_the_contents(place: Place) -> Result<()> {
    let rig = place.heap(64 * MIB)?;
    let calls: Vec<_> = (0..96)
        .map(|thread| allocate(1 + 97 * thread, 16))
        .collect();
    let old = allocated(&rig, WARP, &calls)?;
    let resize = |sizes: &[u64]| {
        let calls = old
            .iter()
            .zip(sizes)
            .map(|(&(address, _), &size)| call(Action::Reallocate, address, size, 16));
        run(&rig, calls)
    };
    let usable = each(&rig, Action::UsableSize, &old)?;
    assert!(
        old.iter()
            .zip(&usable)
            .all(|(&(_, size), &usable)| usable >= size)
    );
    assert!(
        resize(&usable)?
            .iter()
            .eq(old.iter().map(|(address, _)| address)),
        "a block that fitted moved"
    );

    let larger: Vec<u64> = usable.iter().map(|size| 40 * size).collect();
    let moved = resize(&larger)?;
    assert_disjoint(moved.iter().copied().zip(larger));
    let kept: Vec<_> = moved
        .into_iter()
        .zip(old.iter().map(|&(_, size)| size))
        .collect();
    finish(&rig, WARP, &kept)
}

fn zeroed_blocks_are_zero_when_reused(place: Place) -> Result<()> {
    let rig = place.heap(MIB)?.grown()?;
    let capacity = rig.backend().stats()?.capacity_bytes;
    let dirt = allocated(
        &rig,
        WARP,
        &vec![allocate(4096, 16); capacity as usize / 4096],
    )?;
    assert!(!each(&rig, Action::CountNonZero, &dirt)?.contains(&0));
    finish(&rig, WARP, &dirt)?;

    let sizes = || (0..64).map(|thread| 1 + 131 * thread);
    let addresses = run(
        &rig,
        sizes().map(|size| call(Action::AllocateZeroed, 0, size, 16)),
    )?;
    let blocks: Vec<_> = addresses.into_iter().zip(sizes()).collect();
    assert_disjoint(blocks.iter().copied());
    assert_eq!(each(&rig, Action::CountNonZero, &blocks)?, [0; 64]);
    Ok(())
}
