//! The metadata as loom atomics, with PTX's rules where loom's are kinder.
//!
//! Loom's time grows with the number of atomics, and one must be made before the threads that use
//! it. So a word takes one from a pool when first touched, and the atomic holds the number of a
//! write, not its value.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::{self, Acquire, Relaxed};

use loom::sync::atomic::AtomicU32;
use warpheap_device::internal::{Word, global};

/// The number of no write, so that a compare-and-swap only reads.
const NEVER: u32 = u32::MAX;

/// Words that are right whichever of two stores comes last.
const HINTS: [Word; 2] = [global::RELEASED_AT_GRID, global::LAST_LARGE];

struct History {
    word: Word,
    values: Vec<u64>,
    /// The number of the last write that was no update.
    last_store: u32,
}

pub struct Memory {
    initial: Vec<u64>,
    atomics: Vec<AtomicU32>,
    histories: RefCell<Vec<History>>,
    /// For each word that the race is known to write, an atomic that its loads contend on. Loom
    /// remembers only a word's last access, so a thread's own load would hide another's from it.
    turnstiles: Vec<(Word, AtomicU32)>,
    stale_reads_left: Cell<u32>,
    changes: Cell<u32>,
}

/// Runs loom operations with no switch of thread and no choice among writes.
fn indivisibly<T>(operations: impl FnOnce() -> T) -> T {
    loom::stop_exploring();
    let result = operations();
    loom::explore();
    result
}

impl Memory {
    pub fn new(initial: Vec<u64>, pool: u32, written: &[Word], stale_reads: u32) -> Self {
        Self {
            initial,
            atomics: (0..pool).map(|_| AtomicU32::new(0)).collect(),
            histories: RefCell::default(),
            turnstiles: written
                .iter()
                .map(|&word| (word, AtomicU32::new(0)))
                .collect(),
            stale_reads_left: Cell::new(stale_reads),
            changes: Cell::new(0),
        }
    }

    fn index_of(&self, word: Word) -> usize {
        let mut histories = self.histories.borrow_mut();
        let known = histories.iter().position(|history| history.word == word);
        known.unwrap_or_else(|| {
            assert!(
                histories.len() < self.atomics.len(),
                "the pool is too small"
            );
            let values = vec![self.initial[word.0 as usize]];
            histories.push(History {
                word,
                values,
                last_store: 0,
            });
            histories.len() - 1
        })
    }

    fn last_write(&self, index: usize) -> u32 {
        self.histories.borrow()[index].values.len() as u32 - 1
    }

    fn read_last_write(&self, index: usize, order: Ordering) -> u32 {
        let result = self.atomics[index].compare_exchange(NEVER, NEVER, order, order);
        result.expect_err("no write has that number")
    }

    /// Loom's first choice is the oldest write that the thread may still read.
    fn read_oldest_write(&self, index: usize, order: Ordering) -> u32 {
        indivisibly(|| self.atomics[index].load(order))
    }

    pub fn load(&self, word: Word, order: Ordering) -> u64 {
        let index = self.index_of(word);
        if let Some((_, turnstile)) = self.turnstiles.iter().find(|(of, _)| *of == word) {
            turnstile.swap(0, Relaxed);
        }
        let write = if self.stale_reads_left.get() == 0 && self.last_write(index) != 0 {
            self.read_last_write(index, order)
        } else {
            self.atomics[index].load(order)
        };
        if write != self.last_write(index) {
            self.stale_reads_left.update(|left| left.saturating_sub(1));
        }
        self.histories.borrow()[index].values[write as usize]
    }

    /// Loom orders a word's writes as they were executed. PTX may put a store before another that
    /// its thread has not seen, and so lose it. It cannot part an update from the write that it read.
    pub fn store(&self, word: Word, value: u64, order: Ordering) {
        let index = self.index_of(word);
        let last_store = self.histories.borrow()[index].last_store;
        assert!(
            last_store == 0
                || HINTS.contains(&word)
                || self.read_oldest_write(index, Relaxed) >= last_store,
            "two stores to {word:?} are not ordered"
        );
        // Else loom leaves the store unordered with an earlier update, which may then undo it.
        let last = self.read_last_write(index, Relaxed);
        indivisibly(|| self.atomics[index].store(last + 1, order));
        self.record(index, value);
        self.histories.borrow_mut()[index].last_store = last + 1;
    }

    /// Returns the old value.
    pub fn update(&self, word: Word, order: Ordering, new: impl FnOnce(u64) -> u64) -> u64 {
        let index = self.index_of(word);
        let last = self.atomics[index].fetch_add(1, order);
        assert_eq!(last, self.last_write(index), "an update was not atomic");
        let old = self.histories.borrow()[index].values[last as usize];
        self.record(index, new(old));
        old
    }

    /// The acquiring half of a fence, for a word that the thread has read.
    ///
    /// Loom's own fence also acquires through a `red`, and through other threads' reads.
    pub fn acquire(&self, word: Word) {
        let index = self.index_of(word);
        if self.last_write(index) != 0 {
            self.read_oldest_write(index, Acquire);
        }
    }

    /// The number of writes so far that changed a word.
    pub fn changes(&self) -> u32 {
        self.changes.get()
    }

    fn record(&self, index: usize, value: u64) {
        let values = &mut self.histories.borrow_mut()[index].values;
        let is_change = values.last() != Some(&value);
        self.changes
            .update(|changes| changes + u32::from(is_change));
        values.push(value);
    }

    /// Adds to `words` those that have been written.
    pub fn list_written(&self, words: &mut Vec<Word>) {
        for history in self.histories.borrow().iter() {
            if history.values.len() > 1 && !words.contains(&history.word) {
                words.push(history.word);
            }
        }
    }

    /// Every word's last value.
    pub fn image(&self) -> Vec<u64> {
        let mut image = self.initial.clone();
        for History { word, values, .. } in self.histories.borrow().iter() {
            image[word.0 as usize] = values[values.len() - 1];
        }
        image
    }
}
