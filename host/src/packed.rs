//! Ragged rows, laid end to end.

use std::ops::Index;

/// What becomes of the rows on the heap once they are packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Then {
    /// They stay, for a later launch.
    Keep,
    /// They are freed, and every row of the table is empty again.
    Free,
}

/// Rows in the layout of Arrow's `LargeList`: row `i` is `values[offsets[i]..offsets[i + 1]]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Packed<T> {
    /// One more than there are rows, rising from zero.
    pub offsets: Vec<i64>,
    /// The elements of every row.
    pub values: Vec<T>,
}

impl<T> Packed<T> {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.offsets.len().saturating_sub(1)
    }

    /// Whether there are no rows at all.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each row in turn.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[T]> {
        (0..self.len()).map(|row| &self[row])
    }
}

impl<T> Default for Packed<T> {
    fn default() -> Self {
        Self {
            offsets: vec![0],
            values: Vec::new(),
        }
    }
}

impl<T> Index<usize> for Packed<T> {
    type Output = [T];

    fn index(&self, row: usize) -> &[T] {
        &self.values[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }
}
