//! A test program that lacks `install!`.

use warpheap_sim::SimHeap;

#[test]
#[should_panic(expected = "put `warpheap_sim::install!();` in this test program")]
fn a_leak_check_that_saw_nothing_says_so() {
    let heap = SimHeap::new(1 << 20);
    heap.assert_no_leaks(|| heap.launch(32, 0, |_| std::mem::forget(vec![1_u8; 64])));
}
