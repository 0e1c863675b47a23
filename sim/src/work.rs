//! What one thread has done, so that a test can bound a single call.

/// The most accesses before a pause that count as one turn of a waiting loop.
const MOST_POLLS_A_PAUSE: u64 = 64;

/// One thread's accesses to metadata.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// Those that are not `polls`.
    pub accesses: u64,
    /// Those made while waiting for another thread. The schedule decides how many they are.
    pub polls: u64,
    since_pause: u64,
}

impl Work {
    pub(crate) fn after_access(self) -> Self {
        Self {
            accesses: self.accesses + 1,
            since_pause: self.since_pause + 1,
            ..self
        }
    }

    pub(crate) fn after_pause(self) -> Self {
        let turn = self.since_pause.min(MOST_POLLS_A_PAUSE);
        Self {
            accesses: self.accesses - turn,
            polls: self.polls + turn,
            since_pause: 0,
        }
    }
}
