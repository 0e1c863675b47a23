//! Ragged rows on a real device. A device has one heap at a time, so this is one test.

use waits::{IMAGE, Result, launch};
use warpheap_host::cust::memory::{DevicePointer, DeviceSlice};
use warpheap_host::cust::prelude::*;
use warpheap_host::{Backing, Error, Heap, Options, Then};

type On<'a> = (&'a Module, &'a Stream);

#[test]
#[ignore = "needs a GPU"]
fn rows_are_packed_on_every_kind_of_heap() -> Result {
    for (backing, options) in [
        (Backing::CudaHeap, Options::empty()),
        (Backing::Buffer, Options::CHECKED),
        (Backing::Growing, Options::empty()),
    ] {
        let builder = Heap::builder(256 << 20).backing(backing);
        let heap = builder.options(options).build()?;
        let module = heap.attach(Module::from_fatbin(IMAGE, &[])?)?;
        let stream = Stream::new(StreamFlags::NON_BLOCKING, None)?;
        for check in [any_count, on_the_device, contended, from_a_deep_stack] {
            check(&heap, (&module, &stream))?;
            heap.check()?;
            assert_eq!(heap.stats()?.live_blocks, 0);
        }
        heap.verify()?;
        overstated(&heap, (&module, &stream))?;
    }
    a_panic_is_explained()
}

fn any_count(heap: &Heap, on: On) -> Result {
    for (count, period) in [(0, 1), (1, 1), (33, 7), (5000, 1), (5000, 300)] {
        let mut rows = heap.rows::<[u8; 3]>(count)?;
        // SAFETY: the types agree.
        unsafe { launch(on, "fill_triples", 512, (rows.argument(), period)) }?;
        let row = |index| (index..index + index % period).map(|it| [it as u8, 1, 2]);
        let expected: Vec<Vec<_>> = (0..count).map(|index| row(index).collect()).collect();
        let kept = rows.to_host(on.1, Then::Keep)?;
        assert!(kept.iter().eq(&expected));
        assert_eq!(rows.to_host(on.1, Then::Free)?, kept);
        assert_eq!(rows.to_host(on.1, Then::Keep)?.offsets, vec![0; count + 1]);
    }
    Ok(())
}

/// Also leaves the rows for the table's drop.
fn on_the_device(heap: &Heap, on: On) -> Result {
    let mut rows = heap.rows::<u32>(1000)?;
    // SAFETY: the types agree.
    unsafe { launch(on, "fill_words", 1024, (rows.argument(), 50)) }?;
    let packed = rows.to_device(on.1, Then::Keep)?;
    let expected = rows.to_host(on.1, Then::Keep)?;
    // SAFETY: the buffers have those lengths, and the stream is idle.
    unsafe {
        let offsets = DevicePointer::<i64>::from_raw(packed.offsets().get());
        let offsets = DeviceSlice::from_raw_parts(offsets, 1001);
        assert_eq!(offsets.as_host_vec()?, expected.offsets);
        let values = DevicePointer::<u32>::from_raw(packed.values().get());
        let values = DeviceSlice::from_raw_parts(values, packed.value_count());
        assert_eq!(values.as_host_vec()?, expected.values);
    }
    assert_eq!(expected[999], Vec::from_iter(999..1048));
    Ok(())
}

fn contended(heap: &Heap, on: On) -> Result {
    let mut rows = heap.rows::<u32>(2049)?;
    // SAFETY: the types agree.
    unsafe { launch(on, "contend", 2048, (rows.argument(), 3)) }?;
    let mut values = rows.to_host(on.1, Then::Free)?.values;
    values.sort_unstable();
    assert!(values.into_iter().eq((0..2048).flat_map(|it| [it; 3])));
    Ok(())
}

fn from_a_deep_stack(heap: &Heap, on: On) -> Result {
    let mut rows = heap.rows::<u32>(512)?;
    // SAFETY: the types agree.
    unsafe { launch(on, "push_from_deep", 512, (rows.argument(), 2048)) }?;
    let values = rows.to_host(on.1, Then::Free)?.values;
    assert!(values.into_iter().eq((0..512).flat_map(|_| 0..2048)));
    Ok(())
}

fn overstated(heap: &Heap, on: On) -> Result {
    let mut rows = heap.rows::<u32>(512)?;
    // SAFETY: the types agree.
    unsafe { launch(on, "overstate", 512, (rows.argument(), 1000)) }?;
    let error = rows.to_host(on.1, Then::Free).unwrap_err();
    assert!(
        matches!(error, Error::NotLive { bytes: 4000, .. }),
        "{error}"
    );
    assert_eq!(heap.stats()?.live_blocks, 512);
    Ok(())
}

/// It kills the context, so it comes last.
fn a_panic_is_explained() -> Result {
    let heap = Heap::builder(64 << 20).backing(Backing::Buffer).build()?;
    let module = heap.attach(Module::from_fatbin(IMAGE, &[])?)?;
    let (mut rows, stream) = (
        heap.rows::<u32>(1)?,
        Stream::new(StreamFlags::DEFAULT, None)?,
    );
    // SAFETY: the types agree.
    unsafe { launch((&module, &stream), "contend", 512, (rows.argument(), 1)) }?;
    let error = rows.to_host(&stream, Then::Free).unwrap_err().to_string();
    assert!(
        error.ends_with("the table has no row at this index"),
        "{error}"
    );
    Ok(())
}
