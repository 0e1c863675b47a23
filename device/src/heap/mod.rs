//! The heap's operations.

mod allocate;
mod attempt;
mod checked;
mod counted;
mod errand;
mod finish;
mod free;
mod insist;
mod large;
mod promise;
mod refuse;
mod resize;
mod retake;
mod share;
mod shortcut;

pub use attempt::Attempt;
pub use errand::Errand;

use crate::platform::Platform;

/// One thread's way into a heap. Any lanes of a warp may call it, together or apart.
#[derive(Clone, Copy)]
pub struct Heap<P>(P);

impl<P: Platform> Heap<P> {
    #[inline(always)]
    pub fn new(platform: P) -> Self {
        Self(platform)
    }
}
