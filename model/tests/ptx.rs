//! The emitted PTX has the orderings and scope that the source asks for. Compilers for this target
//! are known to drop both.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use warpheap_build::{Kernels, internal};

struct Module {
    sm: u32,
    ptx: String,
}

static MODULES: LazyLock<[Module; 2]> = LazyLock::new(|| {
    [75, 90].map(|sm| {
        let kernels = Kernels::new("kernels").architecture(sm);
        let ptx = internal::ptx(&kernels, Path::new(env!("CARGO_TARGET_TMPDIR"))).unwrap();
        assert!(ptx.contains(&format!(".target sm_{sm}")));
        Module { sm, ptx }
    })
});

/// An instruction, or a label as an opcode that ends with a colon.
struct Statement<'a> {
    is_guarded: bool,
    opcode: &'a str,
    operands: Vec<&'a str>,
}

fn statements(ptx: &str) -> Vec<Statement<'_>> {
    let lines = ptx.lines().filter_map(|line| line.split("//").next());
    let texts = lines.flat_map(|line| line.split([';', '{', '}']));
    texts.filter_map(statement).collect()
}

fn statement(text: &str) -> Option<Statement<'_>> {
    let mut words = text.split_whitespace().peekable();
    Some(Statement {
        is_guarded: words.next_if(|word| word.starts_with('@')).is_some(),
        opcode: words.next()?,
        operands: words.map(|word| word.trim_end_matches(',')).collect(),
    })
}

/// Whether an instruction orders memory, or is one of the accesses that threads may race with.
fn is_strong(opcode: &str) -> bool {
    let marks = [".relaxed", ".acquire", ".release"];
    let kinds = ["atom.", "red.", "fence.", "membar.", "bar."];
    kinds.iter().any(|kind| opcode.starts_with(kind))
        || marks.iter().any(|mark| opcode.contains(mark))
}

impl Module {
    fn function(&self, name: &str) -> Vec<Statement<'_>> {
        let header = format!(" {name}(");
        let is_named = |text: &&str| text.lines().next().is_some_and(|l| l.contains(&header));
        let text = self.ptx.split("\n.visible").filter(is_named).last();
        let text = text.unwrap_or_else(|| panic!("sm_{} has no {name}", self.sm));
        statements(text.split("\n}").next().unwrap())
    }

    /// Only sm_90 has a fence that releases and does not acquire.
    fn release_fence(&self) -> &'static str {
        match self.sm {
            90 => "fence.release.gpu",
            _ => "fence.acq_rel.gpu",
        }
    }

    /// The strong instructions along each way through a function, with no loop taken twice.
    fn paths(&self, name: &str) -> BTreeSet<Vec<&str>> {
        let body = self.function(name);
        let place_of = |label: &str| {
            let is_label = |other: &Statement| other.opcode.strip_suffix(':') == Some(label);
            body.iter().position(is_label).unwrap()
        };
        let (mut paths, mut seen) = (BTreeSet::new(), HashSet::new());
        let mut pending = vec![(0, Vec::new())];
        while let Some((at, mut path)) = pending.pop() {
            if path.contains(&at) || !seen.insert((at, path.clone())) {
                continue;
            }
            let statement = &body[at];
            if statement.is_guarded {
                pending.push((at + 1, path.clone()));
            }
            match statement.opcode {
                "ret" => _ = paths.insert(path.iter().map(|&at| body[at].opcode).collect()),
                "trap" => {}
                "bra" | "bra.uni" => pending.push((place_of(statement.operands[0]), path)),
                opcode => {
                    path.extend(is_strong(opcode).then_some(at));
                    pending.push((at + 1, path));
                }
            }
        }
        paths
    }
}

#[test]
#[ignore = "needs rust-src"]
fn each_operation_is_one_instruction_that_plain_stores_do_not_cross() {
    for module in &*MODULES {
        for (probe, expected) in [
            ("load_relaxed", "ld.relaxed.gpu.global.u64"),
            ("load_acquire", "ld.acquire.gpu.global.u64"),
            ("store_relaxed", "st.relaxed.gpu.global.u64"),
            ("store_release", "st.release.gpu.global.u64"),
            ("store_column", "st.relaxed.gpu.global.u64"),
            ("add_relaxed", "atom.relaxed.gpu.global.add.u64"),
            ("add_acquire", "atom.acquire.gpu.global.add.u64"),
            ("add_release", "atom.release.gpu.global.add.u64"),
            ("add_acq_rel", "atom.acq_rel.gpu.global.add.u64"),
            ("and_acq_rel", "atom.acq_rel.gpu.global.and.b64"),
            ("or_acquire", "atom.acquire.gpu.global.or.b64"),
            ("xor_relaxed", "atom.relaxed.gpu.global.xor.b64"),
            ("max_relaxed", "atom.relaxed.gpu.global.max.u64"),
            ("exchange_acq_rel", "atom.acq_rel.gpu.global.exch.b64"),
            ("swap_relaxed", "atom.relaxed.gpu.global.cas.b64"),
            ("swap_acquire", "atom.acquire.gpu.global.cas.b64"),
            ("post_add", "red.relaxed.gpu.global.add.u64"),
            ("post_and", "red.relaxed.gpu.global.and.b64"),
            ("post_or", "red.relaxed.gpu.global.or.b64"),
            ("post_xor", "red.relaxed.gpu.global.xor.b64"),
            ("post_max", "red.relaxed.gpu.global.max.u64"),
            ("fence_release", module.release_fence()),
            ("fence_acq_rel", "fence.acq_rel.gpu"),
            ("fence_for_host", "fence.acq_rel.sys"),
            ("warp_sync", "bar.warp.sync"),
        ] {
            let opcodes = module.function(probe).into_iter().map(|it| it.opcode);
            let effects: Vec<_> = opcodes
                .filter(|opcode| is_strong(opcode) || opcode.starts_with("st."))
                .map(|opcode| if is_strong(opcode) { opcode } else { "plain" })
                .collect();
            let sm = module.sm;
            // A column has a loop of four stores, and one for the rest.
            let mut wanted = vec!["plain"];
            wanted.extend(vec![expected; if probe == "store_column" { 5 } else { 1 }]);
            wanted.push("plain");
            assert_eq!(effects, wanted, "{probe}, sm_{sm}");
        }
    }
}

#[test]
#[ignore = "needs rust-src"]
fn every_atomic_in_the_allocator_names_its_ordering_and_the_device() {
    for Module { sm, ptx } in &*MODULES {
        let opcodes = statements(ptx).into_iter().map(|it| it.opcode);
        let strong: BTreeSet<_> = opcodes.filter(|opcode| is_strong(opcode)).collect();
        assert!(strong.contains("atom.acquire.gpu.global.cas.b64"));
        for opcode in strong {
            let parts: Vec<_> = opcode.split('.').collect();
            let is_sound = matches!(
                parts[..],
                ["bar", "warp", "sync"]
                    | ["fence", "acq_rel", "sys"]
                    | [_, "relaxed" | "acquire" | "release" | "acq_rel", "gpu", ..]
            );
            assert!(is_sound, "{opcode} on sm_{sm}");
        }
    }
}

#[test]
#[ignore = "needs rust-src"]
fn allocation_acquires_its_ticket_before_any_lane_sets_a_bit() {
    let [draw, set] = [
        "atom.acquire.gpu.global.add.u64",
        "red.relaxed.gpu.global.or.b64",
    ];
    let sync = "bar.warp.sync";
    for module in &*MODULES {
        let paths = module.paths("alloc_fast");
        assert!(paths.contains(&vec![draw, set]), "{paths:?}");
        assert!(paths.contains(&vec![draw, sync, set, sync]), "{paths:?}");
        assert!(paths.contains(&vec![sync, sync]), "{paths:?}");
        for opcode in paths.into_iter().flatten() {
            assert!([draw, set, sync].contains(&opcode), "{opcode}");
        }
    }
}

#[test]
#[ignore = "needs rust-src"]
fn no_way_through_free_writes_metadata_before_it_releases() {
    let [entry, clear, count] = [
        "ld.relaxed.gpu.global.u64",
        "atom.relaxed.gpu.global.and.b64",
        "atom.relaxed.gpu.global.add.u64",
    ];
    for module in &*MODULES {
        let (paths, fence) = (module.paths("free_fast"), module.release_fence());
        let together = vec![entry, "bar.warp.sync", fence, clear, count];
        assert!(paths.contains(&together), "{paths:?}");
        assert!(
            paths.contains(&vec![entry, fence, clear, count]),
            "{paths:?}"
        );
        for path in paths {
            let mut unreleased = path.iter().take_while(|&&opcode| opcode != fence);
            let only_looks = |it: &&str| it.starts_with("ld.") || it.starts_with("bar.");
            assert!(unreleased.all(only_looks), "{path:?}");
        }
    }
}

/// Whether every instruction that defines `mask` ORs the lane's own bit into it, or sets all bits.
fn has_own_bit<'a>(body: &[Statement<'a>], mask: &'a str, seen: &[&'a str]) -> bool {
    if ["-1", "%lanemask_eq"].contains(&mask) || seen.contains(&mask) {
        return true;
    }
    let has = |operand| has_own_bit(body, operand, &[seen, &[mask]].concat());
    let defines = |it: &&Statement| it.operands.len() > 1 && it.operands[0] == mask;
    let mut definitions = body.iter().filter(defines).peekable();
    definitions.peek().is_some()
        && definitions.all(|it| match it.opcode {
            "mov.b32" | "mov.u32" => has(it.operands[1]),
            "or.b32" => has(it.operands[1]) || has(it.operands[2]),
            _ => false,
        })
}

/// `ptxas` takes a mask straight from `activemask` or a vote to be the same in all lanes.
#[test]
#[ignore = "needs rust-src"]
fn no_warp_operation_has_a_mask_that_ptxas_takes_for_uniform() {
    let kinds = ["vote.sync", "match.any", "shfl.sync", "bar.warp"];
    for Module { sm, ptx } in &*MODULES {
        let mut met = BTreeSet::new();
        for body in ptx.split("\n}").map(statements) {
            for Statement {
                opcode, operands, ..
            } in &body
            {
                if let Some(kind) = kinds.iter().find(|&kind| opcode.starts_with(kind)) {
                    let mask = operands[operands.len() - 1];
                    assert!(has_own_bit(&body, mask, &[]), "{opcode} {mask} on sm_{sm}");
                    met.insert(kind);
                }
            }
        }
        assert_eq!(met.len(), kinds.len());
    }
}

#[test]
#[ignore = "needs rust-src"]
fn blocks_are_zeroed_and_copied_a_whole_grain_at_a_time() {
    for module in &*MODULES {
        for name in ["allocate_zeroed", "reallocate"] {
            let opcodes = module.function(name).into_iter().map(|it| it.opcode);
            let stores: BTreeSet<_> = opcodes.filter(|it| it.starts_with("st.")).collect();
            assert!(stores.contains("st.global.v2.u64"), "{name}: {stores:?}");
        }
    }
}
