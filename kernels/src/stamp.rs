//! Fills a block with a pattern that only its owner would write, and checks it.

/// Past its dense start a block is stamped at its end, and at up to this many places between:
/// fewer if the start is short.
const SAMPLES: usize = 16;
const LEAST_SAMPLE_STEP: usize = 512;

/// Volatile accesses keep the compiler from proving a check true or dropping the block.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub block: *mut u8,
    pub size: usize,
    pub tag: u32,
    pub dense_bytes: usize,
}

impl Stamp {
    /// # Safety
    /// The block is the caller's, aligned to 8 and `size` bytes long.
    #[inline]
    pub unsafe fn write(self) {
        // SAFETY: each index lies inside the block.
        unsafe {
            self.each_word(|word| self.words().add(word).write_volatile(self.pattern(word)));
            self.each_last_byte(|byte, value| self.block.add(byte).write_volatile(value));
        }
    }

    /// # Safety
    /// As for [`Stamp::write`].
    #[inline]
    pub unsafe fn is_whole(self) -> bool {
        let mut wrong = 0;
        // SAFETY: each index lies inside the block.
        unsafe {
            self.each_word(|word| {
                wrong |= self.words().add(word).read_volatile() ^ self.pattern(word)
            });
            self.each_last_byte(|byte, value| {
                wrong |= u64::from(self.block.add(byte).read_volatile() ^ value)
            });
        }
        wrong == 0
    }

    #[inline]
    fn words(self) -> *mut u64 {
        self.block.cast()
    }

    #[inline]
    fn pattern(self, word: usize) -> u64 {
        let start = u64::from(self.tag)
            .wrapping_add(1)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        start.wrapping_add((word as u64).wrapping_mul(0x0101_0101))
    }

    #[inline]
    fn each_word(self, mut visit: impl FnMut(usize)) {
        let words = self.size / 8;
        let dense = words.min(self.dense_bytes / 8);
        (0..dense).for_each(&mut visit);
        let mut end = words;
        while end > dense {
            visit(end - 1);
            end = end.saturating_sub(LEAST_SAMPLE_STEP.max(words / SAMPLES.min(dense + 1)));
        }
    }

    /// The bytes after the last whole word.
    #[inline]
    fn each_last_byte(self, mut visit: impl FnMut(usize, u8)) {
        let pattern = self.pattern(self.size / 8);
        for byte in self.size & !7..self.size {
            visit(byte, (pattern >> (byte % 8 * 8)) as u8);
        }
    }
}

/// The yardstick's stamp, for timed kernels: a tag in a block's first, middle and last word.
#[derive(Clone, Copy)]
pub(crate) struct SparseStamp {
    words: [*mut u32; 3],
    tag: u32,
}

impl SparseStamp {
    /// `size` is at least 4.
    #[inline]
    pub fn new(block: *mut u8, size: u32, tag: u32) -> Self {
        let word = |index: u32| block.cast::<u32>().wrapping_add(index as usize);
        let words = [word(0), word(size / 8), word(size / 4 - 1)];
        Self { words, tag }
    }

    /// # Safety
    /// As for [`Stamp::write`].
    #[inline]
    pub unsafe fn write(self) {
        for word in self.words {
            // SAFETY: the word lies inside the block.
            unsafe { word.write_volatile(self.tag) };
        }
    }

    /// # Safety
    /// As for [`Stamp::write`].
    #[inline]
    pub unsafe fn is_whole(self) -> bool {
        // SAFETY: each word lies inside the block.
        let [first, middle, last] = self.words.map(|word| unsafe { word.read_volatile() });
        (first == self.tag) & (middle == self.tag) & (last == self.tag)
    }
}

#[cfg(test)]
mod tests {
    use super::Stamp;

    #[test]
    fn a_dense_stamp_covers_every_byte_and_no_more() {
        let mut memory = [0_u64; 8];
        let block = memory.as_mut_ptr().cast::<u8>();
        let stamp = Stamp {
            block,
            size: 45,
            tag: 7,
            dense_bytes: 64,
        };
        // SAFETY: all accesses are inside `memory`.
        unsafe {
            stamp.write();
            assert!(!Stamp { tag: 8, ..stamp }.is_whole());
            for byte in 0..64 {
                *block.add(byte) ^= 1;
                assert_eq!(stamp.is_whole(), byte >= 45, "byte {byte}");
                *block.add(byte) ^= 1;
            }
            assert!((45..64).all(|byte| *block.add(byte) == 0));
        }
    }
}
