//! Differences between snapshots, and leak checks.

use warpheap_host::Options;
use warpheap_sim::{Shape, SimHeap};

use crate::program::{KIB, MIB, allocate, free};

#[test]
fn a_difference_lists_the_classes_that_changed() {
    let heap = SimHeap::new(16 * MIB);
    let going = allocate(&heap, 3, 1024);
    allocate(&heap, 9, 256);
    let before = heap.snapshot();
    assert_eq!(heap.snapshot().since(&before).to_string(), "no change");
    free(&heap, &going);
    assert!(!heap.snapshot().since(&before).has_growth());
    allocate(&heap, 10, 60);
    allocate(&heap, 1, 512 * KIB);
    let difference = heap.snapshot().since(&before);
    assert!(difference.has_growth());
    assert_eq!(
        difference.to_string(),
        "+10 blocks of 64 bytes (+640 B)\n-3 blocks of 1024 bytes (-3.0 KiB)\n+1 large block (+512.0 KiB)"
    );
}

#[test]
fn a_tidy_scope_passes_in_every_mode() {
    for options in [Options::empty(), Options::CHECKED, Options::COUNTED] {
        let heap = SimHeap::with_options(16 * MIB, options);
        allocate(&heap, 5, 64);
        let freed = heap.assert_no_leaks(|| {
            let blocks = allocate(&heap, 500, 64);
            free(&heap, &blocks);
            blocks.len()
        });
        assert_eq!(freed, 500);
    }
}

#[test]
#[should_panic(expected = "blocks were left behind:\n  +1 block of 64 bytes")]
fn one_block_left_behind_fails_the_assertion() {
    let heap = SimHeap::new(16 * MIB);
    heap.assert_no_leaks(|| free(&heap, &allocate(&heap, 500, 64)[1..]));
}

#[test]
fn a_checked_heap_names_each_leak_even_when_the_counts_balance() {
    let heap = SimHeap::with_options(16 * MIB, Options::CHECKED);
    let older = allocate(&heap, 3, 100);
    let leaks = heap.leaks_in(|| {
        free(&heap, &older[1..]);
        for culprit in [70, 13] {
            heap.launch(Shape::linear(128, 64), 0, |thread| {
                let block = thread.heap().allocate(100, 16);
                if thread.index() != culprit {
                    // SAFETY: the block is this thread's.
                    unsafe { thread.heap().free(block) };
                }
            });
        }
    });
    let [first, second] = leaks.blocks[..] else {
        panic!("{leaks}");
    };
    assert!(leaks.classes.is_empty() && !leaks.is_empty());
    assert_eq!(second.launch, first.launch + 1);
    assert_eq!(
        (second.thread.block, second.thread.thread),
        ([0, 0, 0], [13, 0, 0])
    );
    let line = format!(
        "100 bytes at {}, from thread [6, 0, 0] of block [1, 0, 0] in launch {}",
        first.address, first.launch
    );
    assert!(leaks.to_string().contains(&line), "{leaks}");
}
