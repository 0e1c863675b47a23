//! The platform of an NVIDIA GPU.
//!
//! Atomics are inline PTX because both Rust compilers for this target drop their orderings.

use core::arch::asm;
use core::mem::{MaybeUninit, offset_of};
use core::sync::atomic::Ordering;

use super::{Grain, LaneMask, Platform, ThreadId, Update};
use crate::layout::{Descriptor, Geometry, Options, ROW, Word};

/// The calling GPU thread.
#[derive(Clone, Copy)]
pub struct Gpu;

/// Runs instructions that define one register, `{0}`.
macro_rules! ptx {
    ($class:ident $type:ty, $($rest:tt)*) => {{
        let result: $type;
        ptx!(@with result $class $($rest)*);
        result
    }};
    (@with $result:ident $class:ident $text:expr $(, $($operands:tt)*)?) => {
        // SAFETY: the only memory named is the descriptor and the metadata that it points to.
        unsafe { asm!($text, out($class) $result $(, $($operands)*)?) }
    };
}

macro_rules! described {
    ($class:ident $type:ty, $($field:tt)+) => {
        ptx!($class $type, concat!("ld.const.", stringify!($type), " {0}, [WARPHEAP_DESCRIPTOR+{1}];"),
            const offset_of!(Descriptor, $($field)+), options(pure, nomem, nostack))
    };
}

macro_rules! described_geometry {
    ($($field:ident),+) => { Geometry { $($field: described!(reg32 u32, geometry.$field)),+ } };
}

macro_rules! special {
    ($name:literal) => {
        ptx!(reg32 u32, concat!("mov.u32 {0}, %", $name, ";"), options(pure, nomem, nostack))
    };
}

/// Runs instructions that read a word which other threads may write.
#[cfg(not(feature = "reconverge"))]
macro_rules! read {
    ($text:expr, $($class:ident $input:ident),+) => { ptx!(reg64 u64, $text, $(in($class) $input),+) };
}

/// `ptxas` takes such a read for a spin, and yields before it, unless it is in a counted loop of a
/// function that calls nothing. So this makes such a function, whose loop has a single turn. Even the
/// paths that otherwise call nothing then call it.
#[cfg(feature = "reconverge")]
macro_rules! read {
    (@type reg32) => { u32 };
    (@type reg64) => { u64 };
    ($text:expr, $($class:ident $input:ident),+) => {{
        #[inline(never)]
        #[allow(named_asm_labels, reason = "a PTX label is local to its braces")]
        fn read_without_yield($($input: read!(@type $class)),+) -> u64 {
            ptx!(reg64 u64, concat!(
                "{{ .reg .u32 left; .reg .pred more; mov.u32 left, 1; turn: .pragma \"nounroll\"; ",
                $text,
                " sub.u32 left, left, 1; setp.ne.u32 more, left, 0; @more bra.uni turn; }}"
            ), $(in($class) $input),+)
        }
        read_without_yield($($input),+)
    }};
}

macro_rules! atom {
    ($order:expr, $operation:literal, $($operands:tt)*) => {
        match $order {
            Ordering::Relaxed => read!(concat!("atom.relaxed.gpu.global.", $operation), $($operands)*),
            Ordering::Acquire => read!(concat!("atom.acquire.gpu.global.", $operation), $($operands)*),
            Ordering::Release => read!(concat!("atom.release.gpu.global.", $operation), $($operands)*),
            _ => read!(concat!("atom.acq_rel.gpu.global.", $operation), $($operands)*),
        }
    };
}

/// Runs instructions that define no register.
macro_rules! effect {
    ($($arguments:tt)*) => {
        // SAFETY: the only memory that is read or written is the metadata.
        unsafe { asm!($($arguments)*, options(nostack)) }
    };
}

/// As intrinsics, which LLVM knows to be convergent. It copies inline assembly into both arms of
/// a branch, which is correct but splits the warp.
mod warp {
    macro_rules! intrinsics {
        ($abi:literal) => {
            // SAFETY: the signatures are LLVM's, and a wrong mask hangs but corrupts nothing.
            unsafe extern $abi {
                #[link_name = "llvm.nvvm.vote.ballot.sync"]
                pub safe fn ballot(lanes: u32, vote: bool) -> u32;
                #[link_name = "llvm.nvvm.match.any.sync.i32"]
                pub safe fn matching(lanes: u32, key: u32) -> u32;
                #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
                pub safe fn shuffle(lanes: u32, value: u32, from: u32, last: u32) -> u32;
                #[cfg(warpheap_sm_80)]
                #[link_name = "llvm.nvvm.redux.sync.umax"]
                pub safe fn max(value: u32, lanes: u32) -> u32;
                #[cfg(warpheap_sm_80)]
                #[link_name = "llvm.nvvm.redux.sync.add"]
                pub safe fn sum(value: u32, lanes: u32) -> u32;
                #[link_name = "llvm.nvvm.bar.warp.sync"]
                pub safe fn sync(lanes: u32);
            }
        };
    }

    #[cfg(has_llvm_intrinsic_abi)]
    intrinsics!("llvm-intrinsic");
    #[cfg(not(has_llvm_intrinsic_abi))]
    intrinsics!("unadjusted");
}

/// A mask, as a warp operation takes it.
///
/// `ptxas` assumes that a mask from `activemask` or a vote is the same in all lanes that run
/// together, and checks only one lane's. But two teams of a warp can be rejoined in mid-call, and
/// then act on each other's lanes. The caller's own bit changes nothing, and ends the assumption.
#[inline(always)]
fn operand(lanes: LaneMask) -> u32 {
    lanes.0 | special!("lanemask_eq")
}

impl Gpu {
    #[inline(always)]
    fn address(self, word: Word) -> u64 {
        self.descriptor().metadata + 8 * u64::from(word.0)
    }
}

impl Platform for Gpu {
    const RECONVERGES: bool = cfg!(feature = "reconverge");

    #[inline(always)]
    fn descriptor(self) -> Descriptor {
        let descriptor = Descriptor {
            metadata: described!(reg64 u64, metadata),
            first_page: described!(reg64 u64, first_page),
            mailbox: described!(reg64 u64, mailbox),
            fast_span: described!(reg64 u64, fast_span),
            class_limit: described!(reg32 u32, class_limit),
            options: Options::from_bits_retain(described!(reg32 u32, options)),
            geometry: described_geometry!(
                page_shift, pages, class_bits, classes, shards, runs_at, holes_at, slabs_at,
                classes_at, cursors_at, cursor_row, counts_at, entries_at, states_at, rows_shift,
                live_at, live_words, cells_at
            ),
        };
        let Geometry {
            page_shift,
            class_bits,
            ..
        } = descriptor.geometry;
        // SAFETY: no geometry has more. Knowing it saves a mask before each shift.
        unsafe {
            core::hint::assert_unchecked(
                (9..=16).contains(&page_shift)
                    && class_bits <= 5
                    && descriptor.geometry.rows_shift < 32,
            )
        };
        descriptor
    }

    #[inline(always)]
    fn lane(self) -> u32 {
        let lane = special!("laneid");
        // SAFETY: a warp has 32 lanes.
        unsafe { core::hint::assert_unchecked(lane < 32) };
        lane
    }

    #[inline(always)]
    fn active_lanes(self) -> LaneMask {
        LaneMask(ptx!(reg32 u32, "activemask.b32 {0};"))
    }

    #[inline(always)]
    fn ballot(self, lanes: LaneMask, vote: bool) -> LaneMask {
        LaneMask(warp::ballot(operand(lanes), vote)) & lanes
    }

    #[inline(always)]
    fn matching(self, lanes: LaneMask, key: u32) -> LaneMask {
        LaneMask(warp::matching(operand(lanes), key)) & lanes
    }

    #[inline(always)]
    fn shuffle(self, lanes: LaneMask, value: u32, from: u32) -> u32 {
        warp::shuffle(operand(lanes), value, from, 31)
    }

    #[cfg(warpheap_sm_80)]
    #[inline(always)]
    fn max(self, lanes: LaneMask, value: u32) -> u32 {
        warp::max(value, operand(lanes))
    }

    #[cfg(warpheap_sm_80)]
    #[inline(always)]
    fn sum(self, lanes: LaneMask, value: u32) -> u32 {
        warp::sum(value, operand(lanes))
    }

    #[inline(always)]
    fn sync(self, lanes: LaneMask) {
        warp::sync(operand(lanes));
    }

    #[inline(always)]
    fn load(self, word: Word, order: Ordering) -> u64 {
        let at = self.address(word);
        match order {
            Ordering::Relaxed => {
                read!("ld.relaxed.gpu.global.u64 {0}, [{1}];", reg64 at)
            }
            _ => read!("ld.acquire.gpu.global.u64 {0}, [{1}];", reg64 at),
        }
    }

    /// With a predicate, since loads behind branches are made one after another.
    #[inline(always)]
    fn load_if(self, is_needed: bool, word: Word) -> u64 {
        let (at, is_needed) = (self.address(word), u32::from(is_needed));
        read!(
            "{{ .reg .pred needed; .reg .u64 value; setp.ne.u32 needed, {2}, 0; mov.u64 value, 0;
                @needed ld.relaxed.gpu.global.u64 value, [{1}]; mov.u64 {0}, value; }}",
            reg64 at, reg32 is_needed)
    }

    #[inline(always)]
    fn store(self, word: Word, value: u64, order: Ordering) {
        let at = self.address(word);
        match order {
            Ordering::Relaxed => {
                effect!("st.relaxed.gpu.global.u64 [{0}], {1};", in(reg64) at, in(reg64) value)
            }
            _ => effect!("st.release.gpu.global.u64 [{0}], {1};", in(reg64) at, in(reg64) value),
        }
    }

    /// Written out and unrolled by four: both compilers make it many times the size.
    #[inline(always)]
    #[allow(named_asm_labels, reason = "a PTX label is local to its braces")]
    fn store_column(self, first: Word, count: u32, value: u64, step: u64) {
        effect!(
            "{{ .reg .pred more; .reg .u64 at, value; .reg .s32 left;
                mov.u64 at, {0}; mov.s32 left, {1}; mov.u64 value, {2};
                setp.ge.s32 more, left, 4; @!more bra rest;
             four: .pragma \"nounroll\";
                st.relaxed.gpu.global.u64 [at], value; add.u64 value, value, {3};
                st.relaxed.gpu.global.u64 [at+{4}], value; add.u64 value, value, {3};
                st.relaxed.gpu.global.u64 [at+2*{4}], value; add.u64 value, value, {3};
                st.relaxed.gpu.global.u64 [at+3*{4}], value; add.u64 value, value, {3};
                add.u64 at, at, 4*{4}; sub.s32 left, left, 4; setp.ge.s32 more, left, 4; @more bra four;
             rest: setp.eq.s32 more, left, 0; @more bra done;
             next: .pragma \"nounroll\";
                st.relaxed.gpu.global.u64 [at], value; add.u64 value, value, {3};
                add.u64 at, at, {4}; sub.s32 left, left, 1; setp.ne.s32 more, left, 0; @more bra next;
             done: }}",
            in(reg64) self.address(first), in(reg32) count, in(reg64) value, in(reg64) step, const 8 * ROW
        );
    }

    #[inline(always)]
    fn fetch(self, word: Word, update: Update, order: Ordering) -> u64 {
        let at = self.address(word);
        match update {
            Update::Add(v) => atom!(order, "add.u64 {0}, [{1}], {2};", reg64 at, reg64 v),
            Update::And(v) => atom!(order, "and.b64 {0}, [{1}], {2};", reg64 at, reg64 v),
            Update::Or(v) => atom!(order, "or.b64 {0}, [{1}], {2};", reg64 at, reg64 v),
            Update::Xor(v) => atom!(order, "xor.b64 {0}, [{1}], {2};", reg64 at, reg64 v),
            Update::Swap(v) => atom!(order, "exch.b64 {0}, [{1}], {2};", reg64 at, reg64 v),
            Update::Max(v) => atom!(order, "max.u64 {0}, [{1}], {2};", reg64 at, reg64 v),
        }
    }

    #[inline(always)]
    fn post(self, word: Word, update: Update) {
        let at = self.address(word);
        match update {
            Update::Add(v) => {
                effect!("red.relaxed.gpu.global.add.u64 [{0}], {1};", in(reg64) at, in(reg64) v)
            }
            Update::And(v) => {
                effect!("red.relaxed.gpu.global.and.b64 [{0}], {1};", in(reg64) at, in(reg64) v)
            }
            Update::Or(v) => {
                effect!("red.relaxed.gpu.global.or.b64 [{0}], {1};", in(reg64) at, in(reg64) v)
            }
            Update::Xor(v) => {
                effect!("red.relaxed.gpu.global.xor.b64 [{0}], {1};", in(reg64) at, in(reg64) v)
            }
            Update::Swap(v) => self.store(word, v, Ordering::Relaxed),
            Update::Max(v) => {
                effect!("red.relaxed.gpu.global.max.u64 [{0}], {1};", in(reg64) at, in(reg64) v)
            }
        }
    }

    #[inline(always)]
    fn compare_swap(self, word: Word, expected: u64, new: u64, order: Ordering) -> u64 {
        let at = self.address(word);
        atom!(order, "cas.b64 {0}, [{1}], {2}, {3};", reg64 at, reg64 expected, reg64 new)
    }

    #[inline(always)]
    unsafe fn compare_swap_in_block(self, word: *mut u64, expected: u64, new: u64) -> u64 {
        let at = word as u64;
        read!("atom.relaxed.gpu.global.cas.b64 {0}, [{1}], {2}, {3};", reg64 at, reg64 expected, reg64 new)
    }

    #[inline(always)]
    fn fence(self, order: Ordering) {
        // A fence that only releases leaves the first-level cache alone.
        if cfg!(warpheap_sm_90) && order == Ordering::Release {
            effect!("fence.release.gpu;");
        } else {
            effect!("fence.acq_rel.gpu;");
        }
    }

    #[inline(always)]
    fn fence_for_host(self) {
        effect!("fence.acq_rel.sys;");
    }

    #[inline(always)]
    fn clear(self, first: Word) {
        let at = self.address(first);
        for pair in 0..u64::from(super::CLEARED_AT_ONCE / 2) {
            effect!("st.global.v2.u64 [{0}], {{0, 0}};", in(reg64) at + 16 * pair);
        }
    }

    #[inline(always)]
    unsafe fn load_grain(self, from: *const Grain) -> Grain {
        let (low, high): (u64, u64);
        // SAFETY: the caller's contract.
        unsafe {
            asm!("ld.global.v2.u64 {{{0}, {1}}}, [{2}];", out(reg64) low, out(reg64) high,
                in(reg64) from as u64, options(nostack));
        }
        Grain([MaybeUninit::new(low), MaybeUninit::new(high)])
    }

    /// The compiler would store zeros a byte at a time.
    #[inline(always)]
    unsafe fn store_grain(self, to: *mut Grain, Grain([low, high]): Grain) {
        // SAFETY: the caller's contract.
        unsafe {
            asm!("st.global.v2.u64 [{0}], {{{1}, {2}}};", in(reg64) to as u64, in(reg64) low,
                in(reg64) high, options(nostack));
        }
    }

    #[inline(always)]
    fn prefetch(self, grain: *const Grain) {
        effect!("prefetch.global.L1 [{0}];", in(reg64) grain as u64);
    }

    /// Each is 1,024 ns.
    #[inline(always)]
    fn microseconds(self) -> u32 {
        (ptx!(reg64 u64, "mov.u64 {0}, %globaltimer;") >> 10) as u32
    }

    #[inline(always)]
    fn trap(self) -> ! {
        // SAFETY: `trap` does not return.
        unsafe { asm!("trap;", options(noreturn)) }
    }

    #[inline(always)]
    fn pause(self) {
        self.back_off(0);
    }

    #[inline(always)]
    fn sleep(self, nanoseconds: u32) {
        effect!("nanosleep.u32 {0};", in(reg32) nanoseconds);
    }

    /// From the launch's shape and not the SM, so that a launch repeated meets the same cursors.
    #[inline(always)]
    fn warp_hint(self) -> u32 {
        let step = |outer: u32, size: u32, inner: u32| outer.wrapping_mul(size).wrapping_add(inner);
        let block = step(special!("ctaid.z"), 37, special!("ctaid.y"));
        let block = step(block, 37, special!("ctaid.x"));
        let row = step(special!("tid.z"), special!("ntid.y"), special!("tid.y"));
        let thread = step(row, special!("ntid.x"), special!("tid.x"));
        step(thread / 32, 67, block)
    }

    #[inline(always)]
    fn seed(self) -> u32 {
        let clock = ptx!(reg32 u32, "mov.u32 {0}, %clock;", options(nomem, nostack));
        (special!("smid") << 5 | self.lane()) ^ clock << 13
    }

    #[inline(always)]
    fn thread_id(self) -> ThreadId {
        ThreadId {
            block: [
                special!("ctaid.x"),
                special!("ctaid.y"),
                special!("ctaid.z"),
            ],
            thread: [special!("tid.x"), special!("tid.y"), special!("tid.z")],
        }
    }

    #[inline(always)]
    fn launch_id(self) -> u32 {
        ptx!(reg64 u64, "mov.u64 {0}, %gridid;", options(pure, nomem, nostack)) as u32
    }

    #[inline(always)]
    fn launch_scale(self) -> u32 {
        let threads = special!("ntid.x") * special!("ntid.y") * special!("ntid.z");
        let rows = special!("nctaid.y") * special!("nctaid.z");
        ((threads / 32) | 1).ilog2() + (special!("nctaid.x") | 1).ilog2() + (rows | 1).ilog2()
    }

    /// Adding a half keeps the true ratio 2^-21 of itself away from any integer. The reciprocal
    /// (1 ulp) and the product (half of one) err by less than 2^-22.
    #[inline(always)]
    fn small_quotient(self, dividend: u32, divisor: u32) -> u32 {
        ptx!(reg32 u32,
            "{{ .reg .f32 top, bottom; cvt.rn.f32.u32 top, {1}; cvt.rn.f32.u32 bottom, {2};
                add.rn.f32 top, top, 0f3F000000; rcp.approx.ftz.f32 bottom, bottom;
                mul.rn.f32 top, top, bottom; cvt.rzi.u32.f32 {0}, top; }}",
            in(reg32) dividend, in(reg32) divisor, options(pure, nomem, nostack))
    }
}
