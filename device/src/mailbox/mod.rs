//! Reports to the host, kept in its own memory so that they outlive a trap.

mod latest;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub use latest::LatestRefusal;

use crate::layout::{Options, Word, global};
use crate::platform::{Platform, ThreadId, Update};

bitflags::bitflags! {
    /// Kinds of misuse that the heap catches.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct Faults: u32 {
        /// The block was already free.
        const DOUBLE_FREE = 1;
        /// The pointer is in the heap, but not at the start of a block.
        const INNER_POINTER = 1 << 1;
        /// The pointer is not in the heap.
        const FOREIGN_POINTER = 1 << 2;
        /// Bytes past the block's end were written. Only a checked heap sees this.
        const OVERRUN = 1 << 3;
        /// The block was written after it was freed. Only a checked heap sees this.
        const WRITE_AFTER_FREE = 1 << 4;
    }
}

/// A request that was refused.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Refusal {
    pub size: u64,
    pub align: u64,
    pub free_pages: u32,
    /// About how many pages' worth of holes there were.
    pub idle_pages: u32,
    pub thread: ThreadId,
}

/// Why a heap could not grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    /// It has no addresses left for the request.
    Ceiling = 1,
    DeviceFull,
    /// The host was silent, or its driver failed.
    Unanswered,
}

impl Denial {
    #[inline(always)]
    pub fn code(denial: Option<Self>) -> u32 {
        denial.map_or(0, |it| it as u32)
    }

    #[inline(always)]
    pub fn from_code(code: u32) -> Option<Self> {
        match code {
            1 => Some(Self::Ceiling),
            2 => Some(Self::DeviceFull),
            3 => Some(Self::Unanswered),
            _ => None,
        }
    }
}

/// How far a heap had grown.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Supply {
    pub gaps: u32,
    /// The code of the last [`Denial`].
    pub denial: u32,
}

impl Supply {
    /// What keeps a growing heap from growing, if it has met anything.
    pub fn denial(self) -> Option<Denial> {
        match self.gaps {
            0 => Some(Denial::Ceiling),
            _ => Denial::from_code(self.denial),
        }
    }
}

/// A call that was ignored, or damage to a checked block.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Misuse {
    pub address: u64,
    pub kind: Faults,
    pub thread: ThreadId,
}

/// A record, and whether it is complete.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Report<T> {
    /// Written last.
    pub sent: u64,
    pub content: T,
}

/// The first report of each kind. To hear of another, the host clears the report and its latch.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Mailbox {
    pub refusal: Report<Refusal>,
    pub misuse: Report<Misuse>,
    /// Part of the refusal.
    pub supply: Supply,
}

const WRITING: u64 = 1;
const WRITTEN: u64 = 2;

/// Sends the report if it is the first. Returns only once some report is complete, because the
/// caller may trap and so stop the writer. The writer waits for nobody.
#[inline(always)]
fn send<P: Platform, T>(platform: P, latch: Word, offset: usize, content: impl Fn() -> T) {
    let mailbox = platform.descriptor().mailbox;
    if mailbox == 0 {
        return;
    }
    // Acquire pairs with the writer's release, below.
    while platform.load(latch, Acquire) != WRITTEN {
        if platform.compare_swap(latch, 0, WRITING, Relaxed) != 0 {
            platform.pause();
            continue;
        }
        let report = (mailbox as usize + offset) as *mut Report<T>;
        // SAFETY: the descriptor points at a mailbox, and the latch admits one writer.
        unsafe {
            (&raw mut (*report).content).write(content());
            platform.fence_for_host();
            (&raw mut (*report).sent).write_volatile(1);
        }
        platform.fence_for_host();
        platform.store(latch, WRITTEN, Release);
    }
}

#[inline(always)]
pub fn report_refusal<P: Platform>(platform: P, refusal: impl Fn() -> Refusal) {
    send(
        platform,
        global::REFUSAL_LATCH,
        core::mem::offset_of!(Mailbox, refusal),
        || {
            let mailbox = platform.descriptor().mailbox as *mut Mailbox;
            let [gaps, denial] =
                [global::GAPS, global::LAST_DENIAL].map(|word| platform.load(word, Relaxed) as u32);
            // SAFETY: this runs in the refusal's one writer.
            unsafe { (&raw mut (*mailbox).supply).write(Supply { gaps, denial }) };
            refusal()
        },
    );
}

#[inline(always)]
pub fn report_misuse<P: Platform>(platform: P, kind: Faults, address: u64) {
    report_misuse_by(platform, kind, address, || platform.thread_id());
}

#[inline(always)]
pub fn report_misuse_by<P: Platform>(
    platform: P,
    kind: Faults,
    address: u64,
    thread: impl Fn() -> ThreadId,
) {
    let descriptor = platform.descriptor();
    if !descriptor.is_attached() {
        return;
    }
    platform.post(global::MISUSES, Update::Add(1));
    send(
        platform,
        global::MISUSE_LATCH,
        core::mem::offset_of!(Mailbox, misuse),
        || Misuse {
            address,
            kind,
            thread: thread(),
        },
    );
    if descriptor.options.contains(Options::TRAP_ON_MISUSE) {
        platform.trap();
    }
}
