//! The mailbox, and what the host can see of it.

use std::cell::Cell;

use loom::cell::UnsafeCell;
use warpheap_device::internal::{Mailbox, ThreadId};

/// What the host sees of one report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Seen {
    is_sent: bool,
    /// A size or an address, neither of which is zero.
    subject: u64,
    thread: ThreadId,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Refusal,
    Misuse,
}

pub struct Reports {
    mailbox: Box<Cell<Mailbox>>,
    /// Each kind as the last fence for the host left it, in a cell that loom watches.
    seen: [UnsafeCell<Seen>; 2],
    fenced: Cell<[Seen; 2]>,
}

impl Reports {
    pub fn new() -> Self {
        Self {
            mailbox: Box::default(),
            seen: [(); 2].map(|()| UnsafeCell::new(Seen::default())),
            fenced: Cell::default(),
        }
    }

    pub fn address(&self) -> u64 {
        self.mailbox.as_ptr() as u64
    }

    /// Shows the host the mailbox. Each report goes from nothing to its content, and then to sent.
    pub fn fence(&self) {
        let Mailbox {
            refusal, misuse, ..
        } = self.mailbox.get();
        let now = [
            (refusal.sent, refusal.content.size, refusal.content.thread),
            (misuse.sent, misuse.content.address, misuse.content.thread),
        ]
        .map(|(sent, subject, thread)| Seen {
            is_sent: sent != 0,
            subject,
            thread,
        });
        let before = self.fenced.replace(now);
        for kind in (0..2).filter(|&kind| now[kind] != before[kind]) {
            if before[kind] == Seen::default() {
                assert!(!now[kind].is_sent, "a report is sent before its content");
            } else {
                let sent = Seen {
                    is_sent: true,
                    ..before[kind]
                };
                assert_eq!(now[kind], sent, "a report was overwritten");
            }
            // SAFETY: loom checks this access.
            self.seen[kind].with_mut(|seen| unsafe { *seen = now[kind] });
        }
    }

    /// For a call that has reported, whose thread may now trap.
    pub fn assert_sent(&self, kind: Kind) {
        // SAFETY: loom checks this access.
        let seen = self.seen[kind as usize].with(|seen| unsafe { *seen });
        assert!(seen.is_sent, "a call ended before the report was sent");
    }
}
