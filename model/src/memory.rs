//! The metadata as loom atomics, with PTX's rules where loom's are kinder.
//!
//! Loom's time grows with its atomics and their accesses, and one must be made before the threads
//! that use it. So only a word that is written takes one, from a pool, and the atomic holds the
//! number of a write, not its value.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::{self, Acquire, Relaxed};

use loom::sync::atomic::AtomicU32;
use warpheap_device::internal::{Word, global};

/// The number of no write, so that a compare-and-swap only reads.
const NEVER: u32 = u32::MAX;

/// How often a thread's load of a word is explored while nothing changes. A search that meets a
/// lock goes round many times before it pauses.
const EXPLORED_POLLS: u32 = 2;

/// Words that only steer policy or feed statistics. They are always fresh, and order nothing.
fn is_statistic(word: Word) -> bool {
    [
        global::PEAK,
        global::QUEUE,
        global::LATEST_REFUSAL,
        global::LAST_TIDY,
        global::LAST_EXHAUSTED,
        global::LAST_FREEING,
        global::WANTED,
        global::CREDIT,
        global::LAST_DENIAL,
    ]
    .contains(&word)
        || (0..global::STRIPES).any(|stripe| word == global::idle(stripe))
}

/// The writes to one word.
#[derive(Default)]
struct Shared {
    atomic: AtomicU32,
    /// What its loads contend on. Loom remembers only a word's last access, so a thread's own load
    /// would hide another's from it.
    turnstile: AtomicU32,
    values: RefCell<Vec<u64>>,
    /// The number of the last write that was no update.
    last_store: Cell<u32>,
}

/// The fresh loads that one thread has made since any word changed.
#[derive(Default)]
pub struct Polls {
    changes: u32,
    words: Vec<Word>,
}

pub struct Memory {
    /// Every word's last value.
    image: RefCell<Vec<u64>>,
    pool: Vec<Shared>,
    /// The words that have the first places in the pool.
    written: RefCell<Vec<Word>>,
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

impl Shared {
    fn last_write(&self) -> u32 {
        self.values.borrow().len() as u32 - 1
    }

    fn read_last_write(&self, order: Ordering) -> u32 {
        let result = self.atomic.compare_exchange(NEVER, NEVER, order, order);
        result.expect_err("no write has that number")
    }

    /// Loom's first choice is the oldest write that the thread may still read.
    fn read_oldest_write(&self, order: Ordering) -> u32 {
        indivisibly(|| self.atomic.load(order))
    }
}

impl Memory {
    /// Loads are explored only for the words that the race is `known` to write. It may write
    /// `spare` more.
    pub fn new(initial: Vec<u64>, known: &[Word], spare: usize, stale_reads: u32) -> Self {
        let memory = Self {
            image: RefCell::new(initial),
            pool: (0..known.len() + spare)
                .map(|_| Shared::default())
                .collect(),
            written: RefCell::default(),
            stale_reads_left: Cell::new(stale_reads),
            changes: Cell::new(0),
        };
        known.iter().for_each(|&word| _ = memory.share(word));
        memory
    }

    fn shared(&self, word: Word) -> Option<&Shared> {
        let place = self.written.borrow().iter().position(|&it| it == word)?;
        Some(&self.pool[place])
    }

    /// For a word that is about to be written.
    fn share(&self, word: Word) -> Option<&Shared> {
        if !is_statistic(word) && self.shared(word).is_none() {
            let mut written = self.written.borrow_mut();
            let shared = self.pool.get(written.len()).expect("the pool is too small");
            shared.values.borrow_mut().push(self.latest(word));
            written.push(word);
        }
        self.shared(word)
    }

    fn latest(&self, word: Word) -> u64 {
        self.image.borrow()[word.0 as usize]
    }

    pub fn load(&self, word: Word, order: Ordering, polls: &mut Polls) -> u64 {
        let Some(shared) = self.shared(word) else {
            return self.latest(word);
        };
        if polls.changes != self.changes() {
            polls.changes = self.changes();
            polls.words.clear();
        }
        let repeats = polls.words.iter().filter(|&&it| it == word).count();
        if repeats as u32 >= EXPLORED_POLLS {
            // It stays a step of loom's, so that an endless loop is noticed.
            indivisibly(|| shared.read_last_write(order));
            return self.latest(word);
        }
        shared.turnstile.swap(0, Relaxed);
        let write = if self.stale_reads_left.get() == 0 && shared.last_write() != 0 {
            shared.read_last_write(order)
        } else {
            shared.atomic.load(order)
        };
        if write == shared.last_write() {
            polls.words.push(word);
        } else {
            self.stale_reads_left.update(|left| left.saturating_sub(1));
        }
        shared.values.borrow()[write as usize]
    }

    /// Loom orders a word's writes as they were executed. PTX may put a store before another that
    /// its thread has not seen, and so lose it. It cannot part an update from the write that it read.
    pub fn store(&self, word: Word, value: u64, order: Ordering) {
        if let Some(shared) = self.share(word) {
            let last_store = shared.last_store.get();
            assert!(
                last_store == 0 || shared.read_oldest_write(Relaxed) >= last_store,
                "two stores to {word:?} are not ordered"
            );
            // Else loom leaves the store unordered with an earlier update, which may then undo it.
            let last = shared.read_last_write(Relaxed);
            indivisibly(|| shared.atomic.store(last + 1, order));
            shared.last_store.set(last + 1);
        }
        self.record(word, value);
    }

    /// Returns the old value.
    pub fn update(&self, word: Word, order: Ordering, new: impl FnOnce(u64) -> u64) -> u64 {
        if let Some(shared) = self.share(word) {
            let last = shared.atomic.fetch_add(1, order);
            assert_eq!(last, shared.last_write(), "an update was not atomic");
        }
        let old = self.latest(word);
        self.record(word, new(old));
        old
    }

    /// The acquiring half of a fence, for a word that the thread has read.
    ///
    /// Loom's own fence also acquires through a `red`, and through other threads' reads.
    pub fn acquire(&self, word: Word) {
        if let Some(shared) = self.shared(word).filter(|it| it.last_write() != 0) {
            shared.read_oldest_write(Acquire);
        }
    }

    /// The number of writes so far that changed a word.
    pub fn changes(&self) -> u32 {
        self.changes.get()
    }

    fn record(&self, word: Word, value: u64) {
        let old = std::mem::replace(&mut self.image.borrow_mut()[word.0 as usize], value);
        self.changes
            .update(|changes| changes + u32::from(old != value));
        if let Some(shared) = self.shared(word) {
            shared.values.borrow_mut().push(value);
        }
    }

    /// Adds to `words` those that have been written.
    pub fn list_written(&self, words: &mut Vec<Word>) {
        for word in self.written.borrow().iter() {
            if !words.contains(word) {
                words.push(*word);
            }
        }
    }

    pub fn image(&self) -> Vec<u64> {
        self.image.borrow().clone()
    }
}
