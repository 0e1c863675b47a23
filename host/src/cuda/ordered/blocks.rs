//! Reading, making and freeing blocks from the host, many at a time.

use warpheap_device::internal::GRAIN;

use super::Pending;
use super::queue::{Kernel, Needs, Operation, Receipt};
use crate::{DeviceAddress, Error, Heap, StreamHandle};

const GRAIN_BYTES: usize = GRAIN as usize;

/// Blocks laid end to end, each from a whole grain.
///
/// A staging buffer's words are their addresses, then their sizes, then their starts in grains.
struct Packing {
    sizes: Vec<usize>,
    grains: usize,
}

impl Packing {
    fn new(sizes: impl Iterator<Item = usize>, heap: &Heap) -> Result<Self, Error> {
        let sizes: Vec<_> = sizes.collect();
        let requested = sizes
            .iter()
            .map(|&size| size as u64)
            .fold(0, u64::saturating_add);
        if requested > heap.size() {
            return Err(Error::BatchTooLarge {
                requested,
                heap_bytes: heap.size(),
            });
        }
        let grains = sizes.iter().map(|size| size.div_ceil(GRAIN_BYTES)).sum();
        Ok(Self { sizes, grains })
    }

    fn needs(&self) -> Needs {
        Needs {
            words: 3 * self.sizes.len(),
            data_bytes: self.grains * GRAIN_BYTES,
        }
    }

    /// Where each block's bytes lie in the data.
    fn places(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.sizes.iter().scan(0, |next, size| {
            let start = *next;
            *next += size.next_multiple_of(GRAIN_BYTES);
            Some(start..start + size)
        })
    }

    /// Writes the words. Any addresses that are not given are null.
    fn describe(&self, addresses: &[u64], words: &mut [u64]) {
        let count = self.sizes.len();
        for (index, place) in self.places().enumerate() {
            words[index] = addresses.get(index).copied().unwrap_or(0);
            words[count + index] = place.len() as u64;
            words[2 * count + index] = (place.start / GRAIN_BYTES) as u64;
        }
    }

    /// The addresses, the sizes and the count, as kernels take them.
    fn table(&self, operation: &Operation) -> [u64; 3] {
        let count = self.sizes.len();
        [operation.word(0), operation.word(count), count as u64]
    }

    /// # Safety
    /// The operation is of this packing, and each address will be null or have room for its size.
    unsafe fn transfer(&self, operation: &Operation, into_heap: bool) -> Result<(), Error> {
        let [table, _, count] = self.table(operation);
        let arguments = [table, count, operation.data(), into_heap.into()];
        // SAFETY: the caller's contract.
        unsafe { operation.launch(Kernel::Transfer, self.grains as u64, &arguments) }
    }
}

impl Heap {
    /// Queues work for a caller that does not hold the heap exclusively.
    fn send(
        &self,
        stream: StreamHandle,
        needs: Needs,
        work: impl FnOnce(&mut Operation) -> Result<usize, Error>,
    ) -> Result<Receipt, Error> {
        let _queueing = self.queueing.read();
        self.queue.send(stream, needs, work)
    }

    /// Copies out of many blocks at once, in stream order and on any backing. Each request is an
    /// address and a number of bytes, and gets a vector of the result.
    ///
    /// When its turn comes, each request must lie inside one live block or be of no bytes. If not,
    /// the result is [`Error::NotLive`] for the first such.
    pub fn read_async<'a>(
        &self,
        stream: impl Into<StreamHandle<'a>>,
        requests: &[(DeviceAddress, usize)],
    ) -> Result<Pending<Vec<Vec<u8>>>, Error> {
        let packing = Packing::new(requests.iter().map(|&(_, bytes)| bytes), self)?;
        let addresses: Vec<_> = requests.iter().map(|(from, _)| from.get()).collect();
        let count = addresses.len();
        let receipt = self.send(stream.into(), packing.needs(), |operation| {
            // SAFETY: loading comes first, and the check nulls any address that may not be read.
            unsafe {
                operation.load(|words, _| packing.describe(&addresses, words))?;
                operation.launch(Kernel::CheckBounds, count as u64, &packing.table(operation))?;
                packing.transfer(operation, false)?;
            }
            Ok(count)
        })?;
        Ok(Pending::new(receipt, move |checked, data| {
            let results = packing.places().zip(addresses).zip(checked);
            results
                .map(|((place, address), &checked)| match checked {
                    0 if !place.is_empty() => Err(Error::NotLive {
                        address: DeviceAddress::new(address),
                        bytes: place.len() as u64,
                    }),
                    _ => Ok(data[place].to_vec()),
                })
                .collect()
        }))
    }

    /// Waits for the GPU to check that the bytes lie inside one live block.
    pub(in crate::cuda) fn require_live(
        &self,
        address: DeviceAddress,
        bytes: usize,
    ) -> Result<(), Error> {
        let bytes = bytes as u64;
        let needs = Needs {
            words: 2,
            data_bytes: 0,
        };
        let mut receipt = self.queue.send(StreamHandle::DEFAULT, needs, |operation| {
            // SAFETY: loading comes first, and the words are one address and its size.
            unsafe {
                operation.load(|words, _| words.copy_from_slice(&[address.get(), bytes]))?;
                operation.launch(
                    Kernel::CheckBounds,
                    1,
                    &[operation.word(0), operation.word(1), 1],
                )?;
            }
            Ok(1)
        })?;
        match receipt.wait()?.0[0] {
            0 => Err(Error::NotLive { address, bytes }),
            _ => Ok(()),
        }
    }

    /// Copies `N` bytes, whole grains, from each address, and waits for them.
    ///
    /// # Safety
    /// All those bytes lie in the heap's pages.
    pub(in crate::cuda) unsafe fn gather<const N: usize>(
        &self,
        stream: StreamHandle,
        addresses: &[u64],
    ) -> Result<Vec<[u8; N]>, Error> {
        let packing = Packing::new(addresses.iter().map(|_| N), self)?;
        let mut receipt = self.queue.send(stream, packing.needs(), |operation| {
            // SAFETY: loading comes first, and the caller vouches for the addresses.
            unsafe {
                operation.load(|words, _| packing.describe(addresses, words))?;
                packing.transfer(operation, false)?;
            }
            Ok(0)
        })?;
        Ok(receipt.wait()?.1.as_chunks().0.to_vec())
    }

    /// Puts each of `contents` in a new block, in stream order, for kernels to own and free.
    ///
    /// The blocks are aligned to 16 bytes. Their addresses are the result, and also go to `table`,
    /// so that the stream's next kernel can have them with no wait on the host. A block that the
    /// heap refuses is null, and [`check`](Self::check) says why. `contents` is copied at once.
    ///
    /// # Safety
    /// `table` is null, or a device buffer with room for all the addresses, which is the caller's
    /// to overwrite at this point of the stream.
    pub unsafe fn write_async<'a>(
        &self,
        stream: impl Into<StreamHandle<'a>>,
        contents: &[impl AsRef<[u8]>],
        table: DeviceAddress,
    ) -> Result<Pending<Vec<DeviceAddress>>, Error> {
        let contents: Vec<&[u8]> = contents.iter().map(AsRef::as_ref).collect();
        let packing = Packing::new(contents.iter().map(|bytes| bytes.len()), self)?;
        let count = contents.len();
        let wants_table = !table.is_null() && count != 0;
        let receipt = self.send(stream.into(), packing.needs(), |operation| {
            // SAFETY: loading comes first, each block is null or of its size, and the caller
            // vouches for the table.
            unsafe {
                operation.load(|words, data| {
                    packing.describe(&[], words);
                    for (place, bytes) in packing.places().zip(contents) {
                        data[place].copy_from_slice(bytes);
                    }
                })?;
                // Nulls first, so that a table that the driver refuses costs no blocks.
                if wants_table {
                    operation.copy_words_to(table.get(), count)?;
                }
                operation.launch(
                    Kernel::AllocateEach,
                    count as u64,
                    &packing.table(operation),
                )?;
                packing.transfer(operation, true)?;
                if wants_table {
                    operation.copy_words_to(table.get(), count)?;
                }
            }
            Ok(count)
        })?;
        Ok(Pending::new(receipt, move |words, _| {
            Ok(words[..count]
                .iter()
                .copied()
                .map(DeviceAddress::new)
                .collect())
        }))
    }

    /// Frees blocks in stream order. As in a kernel, null does nothing, and an address that is no
    /// live block is misuse, which [`synchronize`](Self::synchronize) reports.
    ///
    /// # Safety
    /// Those that are live when their turn comes are the caller's to free.
    pub unsafe fn free_async<'a>(
        &self,
        stream: impl Into<StreamHandle<'a>>,
        blocks: &[DeviceAddress],
    ) -> Result<(), Error> {
        let needs = Needs {
            words: blocks.len(),
            data_bytes: 0,
        };
        let count = blocks.len() as u64;
        let work = |operation: &mut Operation| {
            // SAFETY: loading comes first, and the caller vouches for the blocks.
            unsafe {
                operation.load(|words, _| {
                    let pairs = words.iter_mut().zip(blocks);
                    pairs.for_each(|(word, block)| *word = block.get());
                })?;
                operation.launch(Kernel::FreeEach, count, &[operation.word(0), count])?;
            }
            Ok(0)
        };
        self.send(stream.into(), needs, work).map(drop)
    }

    /// Queues a look at every guard and all poison. Damage is reported as misuse.
    ///
    /// # Safety
    /// The heap is checked, and no kernel uses it until the device has been waited for.
    pub(in crate::cuda) unsafe fn audit(&self) -> Result<(), Error> {
        let needs = Needs {
            words: 0,
            data_bytes: 0,
        };
        let pages = self.queue.origin().geometry.pages().into();
        let work = |operation: &mut Operation| {
            // SAFETY: the caller's contract.
            unsafe { operation.launch(Kernel::Audit, pages, &[pages]) }.map(|()| 0)
        };
        self.queue
            .send(StreamHandle::DEFAULT, needs, work)
            .map(drop)
    }
}
