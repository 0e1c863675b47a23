//! Limits the registers of each kernel, which Rust has no attribute for.

use std::ops::RangeInclusive;

use crate::allocator;

/// The calling convention needs 24.
pub const RANGE: RangeInclusive<u32> = 24..=255;

/// With more than this, the allocator's slow path leaves its caller enough.
const PLENTY: u32 = 128;

/// Puts `.maxnreg` between the parameters and the body of every kernel.
pub fn limit(ptx: &str, registers: u32) -> String {
    let mut limited = String::with_capacity(ptx.len());
    let mut in_signature = false;
    for line in ptx.lines() {
        in_signature |= line.starts_with(".visible .entry ") || line.starts_with(".entry ");
        if in_signature && line == "{" {
            limited += &format!(".maxnreg {registers}\n");
        }
        in_signature &= line != "{" && !line.ends_with(';');
        limited += line;
        limited.push('\n');
    }
    if registers <= PLENTY && ptx.contains(".entry ") {
        limited = allocator::with_slow_paths_apart(&limited);
    }
    limited
}

#[cfg(test)]
mod tests {
    #[test]
    fn kernel_bodies_are_limited_and_nothing_else_is() {
        let ptx = ".visible .entry later\n()\n;\n.func f()\n{\n}\n\
                   .visible .entry a(\n\t.param .u64 p\n)\n@{\n{\n}\n}\n.entry b()\n@{\n}\n";
        assert_eq!(
            super::limit(&ptx.replace('@', ""), 40),
            ptx.replace('@', ".maxnreg 40\n")
        );
    }
}
