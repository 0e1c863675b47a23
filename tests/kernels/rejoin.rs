//! The driver's compiler must check every lane's mask in a warp operation.

use anyhow::Result;
use warpheap::internal::{Allocator, Program};
use warpheap_kernels::{REJOINED_TEAMS, Rejoined};

#[test]
#[ignore = "needs a GPU"]
fn teams_that_were_rejoined_in_a_call_still_vote_whole() -> Result<()> {
    const WORDS: usize = size_of::<Rejoined>() / 8;
    let _turn = crate::place::gpu_turn()?;
    let program = Program::new(Allocator::Warpheap.load()?)?;
    let (stream, rows) = (&program.streams[0], Program::buffer(32 * WORDS)?);
    let (kernel, mut address) = (program.module.get_function("rejoin")?, rows.address());
    // SAFETY: the kernel takes the address of a row for each lane of one warp.
    unsafe { stream.launch(&kernel, 1, 32, 0, &[(&raw mut address).cast()]) }?;
    stream.synchronize()?;

    let words = rows.read()?;
    // SAFETY: a row is plain integers, no more aligned than the words.
    let rows = unsafe { words.as_ptr().cast::<[Rejoined; 32]>().read() };
    for (lane, row) in rows.iter().enumerate() {
        assert_eq!(row.voters, row.team, "lane {lane}: {row:08x?}");
    }
    let is_exposed = |row: &Rejoined| {
        let has_whole = |team: &u32| row.beside & team == *team;
        !has_whole(&row.team) && REJOINED_TEAMS.iter().any(has_whole)
    };
    assert!(
        rows.iter().any(is_exposed),
        "no part of a team ran beside the whole of another, so nothing was tested: {rows:08x?}"
    );
    Ok(())
}
