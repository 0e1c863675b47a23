//! Why a launch failed.

use std::fmt;

/// A launch that failed, with the seed that replays it. It prints as a sentence, under `{:?}` too.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("simulated launch failed at step {step} of seed {seed}: {cause}")]
#[non_exhaustive]
pub struct Failure {
    /// The schedule's seed.
    pub seed: u64,
    /// The steps that had run.
    pub step: u64,
    /// What went wrong.
    pub cause: Cause,
}

// `unwrap` prints this form.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What went wrong in a launch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// A thread panicked.
    #[error("thread {thread} panicked: {message}")]
    #[non_exhaustive]
    Panic {
        /// Its index in the launch.
        thread: u64,
        /// The panic's message.
        message: String,
    },
    /// A mask names a lane that has ended, or that waits with another mask or operation.
    #[error("a warp operation can never complete\n{0}")]
    Deadlock(String),
    /// Threads still run, but none gets anywhere.
    #[error("no thread is making progress\n{0}")]
    NoProgress(String),
    /// Misuse, a refused request or damage, as the host of a GPU would be told of it.
    #[error(transparent)]
    Heap(warpheap_host::Error),
}
