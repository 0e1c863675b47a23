//! Turns what kernels left in the mailbox into errors.

use warpheap_device::internal::{
    self as device, Denial, Geometry, Mailbox, Report, Supply, ThreadId,
};

use crate::{Cause, DeviceAddress, Error, LaterRefusals, Refusal, Thread};

/// A heap with less than one part in this many unused is full, however that part lies.
const FULL_BELOW_ONE_IN: u64 = 10;

/// What bounds a heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    /// It does not grow.
    Size,
    Ceiling,
    Device,
}

/// What is needed to explain a refusal once the metadata is out of reach.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub heap_bytes: u64,
    pub page_bytes: u64,
    pub pages: u32,
    /// The longest run of pages in the heap when it is empty.
    pub longest_piece: u32,
    pub limit: Limit,
}

impl Extent {
    /// For a heap with no gaps, or none but those that it `grows` into.
    pub fn of(geometry: Geometry, grows: bool) -> Self {
        let (pages, page_bytes) = (geometry.pages(), geometry.page_bytes());
        Self {
            heap_bytes: geometry.metadata_bytes() + u64::from(pages) * page_bytes,
            page_bytes,
            pages,
            longest_piece: pages,
            limit: if grows { Limit::Ceiling } else { Limit::Size },
        }
    }

    pub fn refusal(self, mailbox: &Mailbox) -> Option<Refusal> {
        opened(mailbox.refusal).map(|record| self.explain(record, mailbox.supply))
    }

    /// `count` refusals, of which `latest` is the last.
    pub fn later(self, count: u64, latest: device::Refusal, supply: Supply) -> LaterRefusals {
        let latest = self.explain(latest, supply);
        LaterRefusals {
            count,
            request_bytes: latest.request_bytes,
            free_bytes: latest.free_bytes,
            idle_bytes: latest.idle_bytes,
            cause: latest.cause,
        }
    }

    fn explain(self, record: device::Refusal, supply: Supply) -> Refusal {
        let bytes = |pages: u32| u64::from(pages) * self.page_bytes;
        let grows = self.limit != Limit::Size;
        let unmapped = if grows {
            supply.gaps.min(self.pages - 1)
        } else {
            0
        };
        let capacity_bytes = bytes(self.pages - unmapped);
        let free_bytes = bytes(record.free_pages).min(capacity_bytes);
        let idle_bytes = bytes(record.idle_pages).min(capacity_bytes - free_bytes);
        let unused = free_bytes + idle_bytes + bytes(unmapped);
        let needed = record
            .size
            .saturating_add(record.align.saturating_sub(self.page_bytes));
        let cause = if !record.align.is_power_of_two() {
            Cause::BadAlignment
        } else if needed > bytes(self.longest_piece) {
            Cause::TooLarge
        } else if unused < needed.max(bytes(self.pages) / FULL_BELOW_ONE_IN) {
            Cause::Full
        } else {
            Cause::Fragmented
        };
        let cause = match (cause, self.limit, supply.denial()) {
            (Cause::BadAlignment, ..)
            | (_, Limit::Size, _)
            | (Cause::TooLarge, Limit::Ceiling, _) => cause,
            (Cause::TooLarge, ..) | (.., Some(Denial::DeviceFull)) => Cause::DeviceFull,
            (.., Some(Denial::Unanswered)) => Cause::HostUnresponsive,
            (Cause::Full, Limit::Ceiling, _) => Cause::Ceiling,
            (Cause::Full, ..) => Cause::DeviceFull,
            _ => cause,
        };
        Refusal {
            request_bytes: record.size,
            alignment: record.align,
            heap_bytes: self.heap_bytes,
            capacity_bytes,
            free_bytes,
            idle_bytes,
            longest_piece_bytes: bytes(self.longest_piece),
            cause,
            thread: thread(record.thread),
            later: None,
            fatal: None,
        }
    }
}

pub(crate) fn misuse(mailbox: &Mailbox) -> Option<Error> {
    opened(mailbox.misuse).map(|record| Error::Misuse {
        kind: record.kind,
        address: DeviceAddress::new(record.address),
        thread: thread(record.thread),
    })
}

fn opened<T>(report: Report<T>) -> Option<T> {
    (report.sent != 0).then_some(report.content)
}

fn thread(ThreadId { block, thread }: ThreadId) -> Thread {
    Thread { block, thread }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    fn refused(size: u64, free_pages: u32, idle_bytes: u64) -> Refusal {
        let extent = Extent {
            heap_bytes: 101 * MIB,
            page_bytes: MIB,
            pages: 100,
            longest_piece: 70,
            limit: Limit::Size,
        };
        let mut mailbox = Mailbox::default();
        assert_eq!(extent.refusal(&mailbox), None);
        mailbox.refusal.sent = 1;
        let record = &mut mailbox.refusal.content;
        (record.size, record.free_pages, record.idle_pages) =
            (size, free_pages, (idle_bytes / MIB) as u32);
        record.align = 16;
        extent.refusal(&mailbox).unwrap()
    }

    #[test]
    fn the_cause_follows_from_what_was_unused() {
        assert_eq!(refused(64, 0, MIB).cause, Cause::Full);
        assert_eq!(refused(60 * MIB, 50, 0).cause, Cause::Full);
        assert_eq!(refused(8 * MIB, 50, 0).cause, Cause::Fragmented);
        assert_eq!(refused(5000, 0, 50 * MIB).cause, Cause::Fragmented);
        assert_eq!(refused(71 * MIB, 100, 0).cause, Cause::TooLarge);
        assert_eq!(refused(u64::MAX, u32::MAX, u64::MAX).cause, Cause::TooLarge);
    }

    #[test]
    fn the_message_gives_the_numbers_and_the_setting() {
        assert_eq!(
            refused(5000, 0, 40 * MIB).to_string(),
            "out of heap memory: thread [0, 0, 0] of block [0, 0, 0] asked for 4.9 KiB \
             (5000 bytes), and the heap of 101.0 MiB (105906176 bytes) was 60.0% full but \
             fragmented, with 0 bytes in free pages and 40.0 MiB (41943040 bytes) between live \
             blocks, and no stretch long enough: \
             raise the size given to Heap::builder or warpheap_init"
        );
    }
}
