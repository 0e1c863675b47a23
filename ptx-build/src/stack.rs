//! The stack that a linked module's kernels need before they reach the allocator's slow paths.
//!
//! Formatting a panic calls through pointers, so `nvlink` sizes no stack, and the driver knows only
//! each kernel's own frame. `warpheap-host` makes room for the largest frame of the kernels that a
//! module lists. So the module gets one more, never launched, as deep as its deepest chain of calls.

use std::collections::{BTreeMap, BTreeSet};

use crate::allocator::kernel_list;

pub type Calls<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// A module to link, whose list replaces the kernels' own. `header` is its version and target.
pub fn module_of_depth(header: &str, bytes: u64) -> String {
    let (bytes, last) = (bytes.max(1), bytes.max(1) - 1);
    let kernel = format!(
        ".visible .entry warpheap_deepest_stack()\n{{\n\
         .local .b8 frame[{bytes}]; .reg .b32 at; .reg .b64 byte, start;\n\
         mov.u32 at, %tid.x; min.u32 at, at, {last}; cvt.u64.u32 byte, at;\n\
         mov.u64 start, frame; add.u64 byte, byte, start; cvta.local.u64 byte, byte;\n\
         st.volatile.u8 [byte], at;\nret;\n}}\n"
    );
    format!("{header}{}\n{kernel}", kernel_list(&kernel))
}

/// `log` is what `ptxas --verbose` said. Recursion counts once, and calls through pointers not at all.
pub fn deepest(calls: &Calls, log: &str) -> Option<u64> {
    let frames = log.split("Function properties for ").skip(1).map(|part| {
        let mut words = part.split_whitespace();
        Some((words.next()?, words.next()?.parse().ok()?))
    });
    let frames = frames.collect::<Option<BTreeMap<_, _>>>()?;
    let mut known = BTreeMap::new();
    let depths = frames
        .keys()
        .map(|name| depth(name, calls, &frames, &mut known));
    depths.max()
}

fn depth<'a>(
    function: &'a str,
    calls: &Calls<'a>,
    frames: &BTreeMap<&str, u64>,
    known: &mut BTreeMap<&'a str, u64>,
) -> u64 {
    if let Some(&bytes) = known.get(function) {
        return bytes;
    }
    let own = frames.get(function).copied().unwrap_or(0);
    known.insert(function, own);
    let callees = calls.get(function).into_iter().flatten();
    let below = callees.map(|callee| depth(callee, calls, frames, known));
    let bytes = own + below.max().unwrap_or(0);
    known.insert(function, bytes);
    bytes
}

#[cfg(test)]
mod tests {
    #[test]
    fn frames_add_up_along_the_deepest_chain() {
        let calls = [("a", ["b", "c"]), ("c", ["d", "elsewhere"])];
        let calls = calls.map(|(name, callees)| (name, callees.into())).into();
        let frame = |(name, bytes)| format!("Function properties for {name}\n {bytes} bytes stack");
        let log = [("a", 8), ("b", 100), ("c", 60), ("d", 50)].map(frame);
        assert_eq!(super::deepest(&calls, &log.join("\n")), Some(118));
        assert_eq!(super::deepest(&calls, "another format"), None);
    }
}
