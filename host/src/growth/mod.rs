//! The host's side of a heap that grows, on any source of memory: a device, or the simulator's.

mod ledger;

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub use ledger::{Ledger, Mapper};
use warpheap_device::internal::channel::{self, Ask};

/// The words that kernels and the host share. Kernels need its address, so it does not move.
#[derive(Default)]
#[repr(transparent)]
pub struct Channel([AtomicU64; channel::WORDS]);

impl Channel {
    /// Forgets any ask, for a heap that has just been formatted. No kernel may be running.
    pub fn restart(&self, patience_microseconds: u32, ledger: &mut Ledger<impl Mapper>) {
        ledger.forget_staged();
        self.0[channel::ASKED].store(0, Relaxed);
        self.0[channel::ANSWERED].store(0, Relaxed);
        self.0[channel::PATIENCE].store(patience_microseconds.into(), Relaxed);
        self.publish_mapped(ledger.mapped_bytes());
    }

    pub fn publish_mapped(&self, bytes: u64) {
        self.0[channel::MAPPED].store(bytes, Relaxed);
    }

    pub fn has_ask(&self) -> bool {
        self.0[channel::ASKED].load(Relaxed) != self.0[channel::ANSWERED].load(Relaxed)
    }

    /// Answers the open ask, if there is one.
    pub fn serve(&self, ledger: &mut Ledger<impl Mapper>) {
        // Pairs with the fence before a kernel's ask.
        let serial = self.0[channel::ASKED].load(Acquire);
        if serial == self.0[channel::ANSWERED].load(Relaxed) {
            return;
        }
        let words = std::array::from_fn(|nth| self.0[channel::ASK + nth].load(Relaxed));
        let ask = Ask::from_words(words);
        let grows = matches!(ask, Ask::Grow { .. });
        let answer = match ask {
            Ask::Grow { needed, step } => {
                ledger.grow(needed, self.0[channel::WANTED].load(Relaxed), step)
            }
            Ask::Unmap(pages) => ledger.unmap_piece(pages),
        };
        for (word, value) in self.0[channel::ANSWER..].iter().zip(answer.to_words()) {
            word.store(value, Relaxed);
        }
        self.publish_mapped(ledger.mapped_bytes());
        // Pairs with the fence after a kernel's poll.
        self.0[channel::ANSWERED].store(serial, Release);
        if grows {
            ledger.map_staged();
            self.publish_mapped(ledger.mapped_bytes());
        }
    }
}

fn length(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}
