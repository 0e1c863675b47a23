//! Finds the allocator's functions in a module, by the names that `warpheap-device` gives them.

use warpheap_device::internal::KERNEL_LIST;
use warpheap_device::internal::names::{
    COLD_MODULES, FAST_PATHS, LAYER_BELOW, REALLOC, SLOW_PATHS, SMALL_PATHS, UNYIELDING,
};

use crate::Error;

/// Each copy of a fast path is about 400 lines of PTX. In `serde_json`, which has hundreds of
/// places that allocate or free, copies take longer than calls.
const MOST_COPIES: usize = 24;

const CALL: &str = "call.uni";
/// Takes the address of the function whose name follows.
pub const APART: &str = ".reg .b64 apart; mov.b64 apart, ";

fn is_one_of(function: &str, names: &[&str]) -> bool {
    // A mangled name has each part's length before it.
    let has = |name: &str| function.contains(&format!("{}{name}", name.len()));
    has("warpheap_device") && names.iter().copied().any(has)
}

/// Whether a function is one of the allocator's that run seldom enough to be called by the ABI.
pub fn is_cold(function: &str) -> bool {
    is_one_of(function, COLD_MODULES) && !is_one_of(function, FAST_PATHS)
}

/// The function that a call names, if it is the allocator's and has one of `names`.
fn callee<'a>(operands: &'a str, names: &[&str]) -> Option<&'a str> {
    let mut words = operands.split(|letter: char| letter.is_whitespace() || letter == ',');
    let callee = words.find(|word| !word.is_empty() && !word.starts_with('('))?;
    is_one_of(callee, names).then_some(callee)
}

fn calls(ptx: &str, names: &[&str]) -> usize {
    ptx.split(CALL)
        .skip(1)
        .filter_map(|call| callee(call, names))
        .count()
}

/// Whether the fast paths are called in few enough places to be copied into each. A copy inside
/// the code that grows a `Vec` would leave that code's caller too few registers.
pub fn is_worth_inlining(ptx: &str) -> bool {
    (1..=MOST_COPIES).contains(&calls(ptx, FAST_PATHS)) && calls(ptx, REALLOC) == 0
}

/// Whether the allocator has the feature `reconverge`. In a whole module that may recurse, `ptxas`
/// yields before every atomic all the same.
pub fn must_be_linked(ptx: &str) -> bool {
    calls(ptx, UNYIELDING) != 0
}

/// Takes the address of each slow path where it is called, so that it saves the registers that it
/// uses. `ptxas` would otherwise give it all of a kernel's, and keep the kernel's own variables in
/// memory from start to end.
pub fn with_slow_paths_apart(ptx: &str) -> Result<String, Error> {
    if calls(ptx, LAYER_BELOW) != 0 && calls(ptx, SLOW_PATHS) == 0 {
        return Err(Error::UnexpectedPtx("a call of the allocator's slow path"));
    }
    let is_inlined = calls(ptx, FAST_PATHS) == 0;
    let paths = [SLOW_PATHS, if is_inlined { &[] } else { SMALL_PATHS }].concat();
    let mut parts = ptx.split(CALL);
    let mut edited = parts.next().unwrap_or_default().to_owned();
    for call in parts {
        if let Some(name) = callee(call, &paths) {
            edited += &format!("{APART}{name};\n\t");
        }
        edited += CALL;
        edited += call;
    }
    // Formatting calls through pointers, which may recurse, and `ptxas` then sizes no stack.
    if edited.len() > ptx.len() && ptx.contains(".callprototype") {
        let empty = format!("{KERNEL_LIST};");
        if !edited.contains(&empty) {
            return Err(Error::UnexpectedPtx("the list of kernels"));
        }
        edited = edited.replacen(&empty, &kernel_list(ptx), 1);
    }
    Ok(edited)
}

/// The address and length of the kernels' names, by which `warpheap-host` makes room for the slow
/// paths on their stacks.
pub fn kernel_list(ptx: &str) -> String {
    let signatures = ptx.split(".entry ").skip(1);
    let names: Vec<_> = signatures.filter_map(|it| it.split('(').next()).collect();
    let names = names.join(" ");
    let bytes: Vec<_> = names.bytes().map(|byte| byte.to_string()).collect();
    let (length, bytes) = (names.len(), bytes.join(", "));
    format!(
        ".global .b8 warpheap_kernel_names[{length}] = {{{bytes}}};\n\
         {KERNEL_LIST} = {{warpheap_kernel_names, {length}}};"
    )
}
