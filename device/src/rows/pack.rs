//! What each thread does to pack rows into offsets and values.
//!
//! The first kernel sums the lengths of each group of rows, and the host turns the sums into the
//! groups' starts. The second writes each row's offset. The third copies, with a thread for each
//! piece of the output, so that one long row is as quick as many short ones.

use core::mem::MaybeUninit;

use super::Row;

/// The rows whose lengths are summed together.
pub const GROUP_ROWS: usize = 32;
/// The bytes of the values that one thread writes.
pub const PIECE_BYTES: usize = 16;

impl Row {
    /// Whether its elements lie in a live block, which has `rest` bytes from `data` on.
    #[inline(always)]
    pub fn fits(self, element_bytes: u64, rest: Option<u64>) -> bool {
        match rest {
            Some(rest) => self.length <= rest / element_bytes,
            None => self.data == 0 && self.length == 0,
        }
    }
}

/// A table and where it is packed to.
#[derive(Clone, Copy)]
pub struct Packing {
    pub rows: *const Row,
    pub count: usize,
    pub element_bytes: usize,
    /// One more than there are rows.
    pub offsets: *mut u64,
}

impl Packing {
    /// Writes the offset at which row `index` ends, and for the first row the zero before it.
    ///
    /// # Safety
    /// The table has that row, and `starts` has the elements that come before each group.
    #[inline(always)]
    pub unsafe fn write_offset(self, index: usize, starts: *const u64) {
        let group = index / GROUP_ROWS;
        // SAFETY: the caller's contract. Each offset has one writer.
        unsafe {
            let lengths = (group * GROUP_ROWS..index + 1).map(|it| (*self.rows.add(it)).length);
            *self.offsets.add(index + 1) = *starts.add(group) + lengths.sum::<u64>();
            if index == 0 {
                *self.offsets = 0;
            }
        }
    }

    /// Writes one piece of `values`, if they reach that far.
    ///
    /// # Safety
    /// Every row fits and has its offset, and `values` has room for them all, aligned to a piece.
    #[inline(always)]
    pub unsafe fn copy_piece(self, piece: usize, values: *mut u8) {
        // SAFETY: the caller's contract. Each copy lies within one row and within this piece.
        unsafe {
            let mut at = piece * PIECE_BYTES;
            let end = self.start_of(self.count).min(at + PIECE_BYTES);
            while at < end {
                let row = self.row_over(at);
                let from = (*self.rows.add(row)).data as usize + (at - self.start_of(row));
                let bytes = self.start_of(row + 1).min(end) - at;
                match from | at | bytes {
                    all if all % 16 == 0 => copy::<u128>(from, values.add(at), bytes),
                    all if all % 4 == 0 => copy::<u32>(from, values.add(at), bytes),
                    _ => copy::<u8>(from, values.add(at), bytes),
                }
                at += bytes;
            }
        }
    }

    /// In bytes.
    #[inline(always)]
    unsafe fn start_of(self, row: usize) -> usize {
        // SAFETY: the caller passes a row, or their count.
        unsafe { *self.offsets.add(row) as usize * self.element_bytes }
    }

    /// The row that has this byte of the values, however many empty ones come before it.
    #[inline(always)]
    unsafe fn row_over(self, byte: usize) -> usize {
        let (mut low, mut high) = (0, self.count);
        while high - low > 1 {
            let middle = low + (high - low) / 2;
            // SAFETY: it is below the count.
            if unsafe { self.start_of(middle) } <= byte {
                low = middle;
            } else {
                high = middle;
            }
        }
        low
    }
}

/// Volatile, or the compiler would make a loop over bytes of it.
#[inline(always)]
unsafe fn copy<T>(from: usize, to: *mut u8, bytes: usize) {
    let from = core::ptr::with_exposed_provenance::<MaybeUninit<T>>(from);
    for index in 0..bytes / size_of::<T>() {
        // SAFETY: the caller passes two aligned ranges of that size.
        unsafe {
            let to = to.cast::<MaybeUninit<T>>().add(index);
            to.write_volatile(from.add(index).read());
        }
    }
}

#[cfg(test)]
mod tests {
    extern crate std;
    use std::vec::Vec;
    use std::{iter, vec};

    use super::*;

    #[test]
    fn rows_of_any_element_and_length_are_packed_in_order() {
        let source: Vec<u128> = (1..2000).map(|it| it * (u128::MAX / 2003)).collect();
        // SAFETY: any memory of integers is bytes.
        let source = unsafe { source.align_to::<u8>().1 };
        for (element_bytes, skew) in [(1, 0), (3, 0), (4, 0), (4, 1), (12, 4), (16, 0), (40, 0)] {
            let lengths = (0..100).map(|it| if it % 50 < 20 { 0 } else { it * 7 % 13 });
            let lengths: Vec<usize> = lengths.chain([500, 0]).collect();
            let part = |(index, length)| &source[index * 16 + skew..][..length * element_bytes];
            let parts: Vec<&[u8]> = lengths.iter().copied().enumerate().map(part).collect();
            let row = |part: &&[u8]| Row {
                data: part.as_ptr().expose_provenance() as u64,
                length: (part.len() / element_bytes) as u64,
                capacity: 0,
            };
            let rows: Vec<_> = parts.iter().map(row).collect();
            let before = |row: usize| lengths[..row].iter().sum::<usize>() as u64;
            let starts: Vec<_> = (0..rows.len()).step_by(GROUP_ROWS).map(before).collect();
            let (mut offsets, mut values) = (vec![u64::MAX; rows.len() + 1], vec![0_u128; 4000]);
            let packing = Packing {
                rows: rows.as_ptr(),
                count: rows.len(),
                element_bytes,
                offsets: offsets.as_mut_ptr(),
            };
            // SAFETY: each buffer is as large as it must be.
            let values = unsafe {
                (0..rows.len()).for_each(|row| packing.write_offset(row, starts.as_ptr()));
                (0..4000).for_each(|piece| packing.copy_piece(piece, values.as_mut_ptr().cast()));
                values.align_to::<u8>().1
            };
            assert!(offsets.into_iter().eq((0..=rows.len()).map(before)));
            let expected = parts.concat().into_iter().chain(iter::repeat(0));
            assert!(expected.take(values.len()).eq(values.iter().copied()));
        }
    }

    #[test]
    fn a_row_fits_only_inside_its_block() {
        let row = |data, length| Row {
            data,
            length,
            capacity: 0,
        };
        assert!(row(0, 0).fits(4, None) && row(16, 4).fits(4, Some(16)));
        assert!(!row(0, 1).fits(4, None) && !row(16, 0).fits(4, None));
        assert!(!row(16, 5).fits(4, Some(16)) && !row(16, 1 << 62).fits(4, Some(16)));
    }
}
