//! Limits the registers of each kernel, which Rust has no attribute for.

use std::ops::RangeInclusive;

use crate::{Error, allocator};

/// The calling convention needs 24.
pub const RANGE: RangeInclusive<u32> = 24..=255;

/// With more than this, the allocator's slow path leaves its caller enough.
const PLENTY: u32 = 128;

/// The most with which a block of 1,024 threads launches.
pub const DEFAULT: u32 = 64;

/// The most with which a GPU holds all the threads that it can.
const FULL_OCCUPANCY: u32 = 32;

/// For the slow paths, when they are assembled apart. A kernel needs at least as many, so they take
/// more only if the kernels' `limit` was raised, which shows that occupancy is not the aim.
pub fn for_allocator(limit: u32) -> u32 {
    match limit {
        ..=DEFAULT => limit.min(FULL_OCCUPANCY),
        _ => limit,
    }
}

/// Puts `.maxnreg` between the parameters and the body of every kernel.
pub fn limit(ptx: &str, registers: u32) -> Result<String, Error> {
    let mut limited = String::with_capacity(ptx.len());
    let (mut in_signature, mut kernels) = (false, 0);
    for line in ptx.lines() {
        in_signature |= line.starts_with(".visible .entry ") || line.starts_with(".entry ");
        if in_signature && line == "{" {
            limited += &format!(".maxnreg {registers}\n");
            kernels += 1;
        }
        in_signature &= line != "{" && !line.ends_with(';');
        limited += line;
        limited.push('\n');
    }
    if kernels == 0 && ptx.contains(".entry ") {
        return Err(Error::UnexpectedPtx("the start of any kernel's body"));
    }
    if kernels != 0 && (registers <= PLENTY || allocator::must_be_linked(ptx)) {
        return allocator::with_slow_paths_apart(&limited);
    }
    Ok(limited)
}

#[cfg(test)]
mod tests {
    #[test]
    fn kernel_bodies_are_limited_and_nothing_else_is() {
        let ptx = ".visible .entry later\n()\n;\n.func f()\n{\n}\n\
                   .visible .entry a(\n\t.param .u64 p\n)\n@{\n{\n}\n}\n.entry b()\n@{\n}\n";
        assert_eq!(
            super::limit(&ptx.replace('@', ""), 40).unwrap(),
            ptx.replace('@', ".maxnreg 40\n")
        );
    }

    #[test]
    fn ptx_with_nothing_to_edit_is_an_error() {
        let kernel = |body: &str| format!(".entry k()\n{{\n{body}\n}}\n");
        let call = |name: &str| format!("call.uni _R15warpheap_device{}{name}, ();", name.len());
        let lacks = |ptx: &str| super::limit(ptx, 40).unwrap_err().to_string();
        assert!(lacks(".entry k() {\n}\n").contains("any kernel's body"));
        assert!(lacks(&kernel(&call("find_room"))).contains("slow path"));
        let slow = call("alloc_slow_outlined");
        assert!(lacks(&kernel(&format!("{slow} .callprototype"))).contains("list of kernels"));
        assert!(
            super::limit(&kernel(&slow), 40)
                .unwrap()
                .contains("mov.b64 apart")
        );
    }
}
