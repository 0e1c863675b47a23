//! The host of a growing heap with one gap. It takes its turns when a thread polls it.

use std::cell::Cell;
use std::ops::Range;

use loom::cell::UnsafeCell;
use warpheap_device::internal::channel::{self, Answer, Ask};
use warpheap_device::internal::{Denial, Geometry, Page, Slot, Word};

/// The polls that a thread makes before it gives up.
const PATIENCE: u64 = 2;

/// How the host answers an ask for pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    /// At the first poll.
    Quick,
    /// At the last poll of a thread that waits.
    Slow,
    Silent,
    /// The device has no room.
    Failing,
}

/// A growing heap's last pages, which are one piece.
#[derive(Clone)]
pub(crate) struct Piece {
    pub pages: Range<u32>,
    pub is_mapped: bool,
    pub manner: Manner,
}

impl Piece {
    fn end(&self) -> u32 {
        if self.is_mapped {
            self.pages.end
        } else {
            self.pages.start
        }
    }

    /// The word that stands for all the metadata that is mapped with it.
    pub fn dirty_word(&self, geometry: Geometry) -> Word {
        geometry.live_bits(Page(self.pages.start), Slot(0))
    }
}

struct Books {
    piece: Piece,
    words: [u64; channel::WORDS],
    polls: u64,
}

pub(crate) struct Host {
    /// This cell makes loom check that the lock orders all use of the channel.
    books: UnsafeCell<Books>,
    geometry: Geometry,
    /// The page after the last that is mapped, which any thread may ask for.
    pub end: Cell<u32>,
}

impl Host {
    pub fn new(piece: Piece, geometry: Geometry) -> Self {
        let (mut words, polls) = ([0; channel::WORDS], 0);
        words[channel::PATIENCE] = PATIENCE;
        let end = Cell::new(piece.end());
        let books = UnsafeCell::new(Books {
            piece,
            words,
            polls,
        });
        Self {
            books,
            geometry,
            end,
        }
    }

    fn with_books<T>(&self, work: impl FnOnce(&mut Books) -> T) -> T {
        // SAFETY: loom checks this access.
        self.books.with_mut(|books| work(unsafe { &mut *books }))
    }

    /// The channel's address is zero.
    pub fn store(&self, address: u64, value: u64) {
        self.with_books(|books| books.words[address as usize / 8] = value);
    }

    pub fn load(&self, address: u64) -> u64 {
        self.with_books(|books| {
            if address as usize / 8 == channel::ANSWERED {
                books.poll(self.geometry);
                self.end.set(books.piece.end());
            }
            books.words[address as usize / 8]
        })
    }
}

impl Books {
    fn poll(&mut self, geometry: Geometry) {
        if self.words[channel::ASKED] == self.words[channel::ANSWERED] {
            return;
        }
        self.polls += 1;
        match self.piece.manner {
            Manner::Silent => return,
            Manner::Slow if self.polls <= PATIENCE => return,
            _ => self.polls = 0,
        }
        let ask = Ask::from_words([0, 1].map(|nth| self.words[channel::ASK + nth]));
        let (piece, mut answer) = (&mut self.piece, Answer::default());
        match ask {
            Ask::Unmap(pages) => {
                assert!(piece.is_mapped && pages == piece.pages);
                piece.is_mapped = false;
            }
            Ask::Grow { .. } if piece.manner == Manner::Failing => {
                answer.denial = Some(Denial::DeviceFull);
            }
            Ask::Grow { .. } => {
                assert!(!piece.is_mapped, "a heap with no gap asked for pages");
                let Word(dirty) = piece.dirty_word(geometry);
                (answer.pages, answer.dirty[0]) = (piece.pages.clone(), dirty..dirty + 1);
                piece.is_mapped = true;
            }
        }
        answer.end = piece.end();
        self.words[channel::ANSWER..][..Answer::WORDS].copy_from_slice(&answer.to_words());
        self.words[channel::ANSWERED] = self.words[channel::ASKED];
    }
}
