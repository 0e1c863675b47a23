//! Ends a launch, and says why.

use core::arch::asm;
use core::ffi::c_char;
use core::fmt::Write;
use core::panic::PanicInfo;

use super::record::HostPage;
use crate::platform::Platform;
use crate::platform::ptx::Gpu;

/// About a second. Only a speaker that panics again makes the others wait that long.
const PATIENCE_MILLISECONDS: u32 = 1000;

/// Set by the first thread to stop. The context dies with the launch, so it is never cleared.
static mut SPOKEN_FOR: u32 = 0;

unsafe extern "C" {
    fn __assertfail(
        message: *const c_char,
        file: *const c_char,
        line: u32,
        function: *const c_char,
        char_bytes: usize,
    );
}

/// Returns in one thread only. The rest wait, since their traps would cut its message short.
#[cold]
#[inline(never)]
fn become_speaker() {
    let flag = (&raw mut SPOKEN_FOR) as u64;
    let taken: u32;
    // SAFETY: every access to the flag is this atomic. It guards no data.
    unsafe {
        asm!("atom.relaxed.gpu.exch.b32 {}, [{}], 1;", out(reg32) taken, in(reg64) flag, options(nostack));
    }
    if taken != 0 {
        for _ in 0..PATIENCE_MILLISECONDS {
            // SAFETY: it only sleeps.
            unsafe { asm!("nanosleep.u32 1000000;", options(nostack)) };
        }
        Gpu.trap()
    }
}

/// With no heap there is no mailbox, so this goes through CUDA's assertions, which print.
#[cold]
#[inline(never)]
pub fn for_missing_heap() -> ! {
    for_missing_heap_inlined()
}

/// The same, for a kernel. A function that makes a system call keeps its return address above
/// register 31, so every kernel that could reach it would need more than 32.
#[inline(always)]
pub(super) fn for_missing_heap_inlined() -> ! {
    let message = c"a heap is attached: call Heap::attach on this module, or warpheap_init";
    become_speaker();
    // SAFETY: all three are C strings.
    unsafe {
        __assertfail(
            message.as_ptr(),
            c"warpheap".as_ptr(),
            0,
            c"allocate".as_ptr(),
            1,
        )
    };
    Gpu.trap()
}

#[cold]
#[inline(never)]
pub fn for_panic(info: &PanicInfo) -> ! {
    become_speaker();
    let descriptor = Gpu.descriptor();
    if descriptor.mailbox != 0 {
        // SAFETY: the host maps a whole `HostPage`, and only the speaker writes this part.
        let record = unsafe { &mut (*(descriptor.mailbox as *mut HostPage)).panic };
        let id = Gpu.thread_id();
        (record.block, record.thread) = (id.block, id.thread);
        // A message that cannot be formatted is no reason to hold back the trap.
        let _ = match info.location() {
            Some(place) => write!(
                record,
                "{}:{}: {}",
                place.file(),
                place.line(),
                info.message()
            ),
            None => write!(record, "{}", info.message()),
        };
        Gpu.fence_for_host();
    }
    Gpu.trap()
}
