//! Rows that kernels leave for a later launch and for the host.

use warpheap_device::{Rows, thread_index};
use warpheap_sim::{Options, SimHeap, Then};

warpheap_sim::install!();

fn count_up(rows: Rows<u16>) {
    rows.put(thread_index(), (0..thread_index() as u16 % 5).collect());
}

#[test]
fn rows_last_across_launches_until_they_are_freed() {
    let heap = SimHeap::with_options(4 << 20, Options::CHECKED);
    let table = heap.rows::<u16>(70);
    let rows = table.argument();
    let live_blocks = || heap.snapshot().stats().live_blocks;
    heap.assert_no_leaks(|| {
        // The second launch replaces, and so frees, the rows of the first.
        (0..2).for_each(|seed| _ = heap.launch(70, seed, |_| count_up(rows)));
        let kept = table.to_host(Then::Keep);
        assert_eq!(kept.offsets[..7], [0, 0, 1, 3, 6, 10, 10]);
        assert_eq!((&kept[69], live_blocks()), (&[0, 1, 2, 3][..], 56));
        heap.launch(70, 2, |_| {
            let mut row = rows.take(69 - thread_index());
            row.push(9);
            rows.put(69 - thread_index(), row);
        });
        let longer = kept.iter().map(|row| [row, &[9]].concat());
        assert!(longer.eq(table.to_host(Then::Free).iter()));
    });
    assert_eq!(table.to_host(Then::Keep).offsets, [0; 71]);
    heap.launch(70, 3, |_| count_up(rows));
    drop(table);
    assert_eq!(live_blocks(), 0);
    heap.verify().unwrap();
}

#[test]
#[should_panic(expected = "thread 3 panicked: the table has no row at this index")]
fn a_row_past_the_end_is_a_panic() {
    let heap = SimHeap::new(1 << 20);
    let table = heap.rows(3);
    heap.launch(4, 0, |_| count_up(table.argument()));
}
