//! Copies the PTX that rustc made of the two fast paths into a header, as inline assembly.

use anyhow::{Context, Result, ensure};
use regex_lite::{Captures, Regex};
use warpheap_device::internal::{AllocResult, FreeWork};

/// A fast path, whose result is two words.
struct Function {
    /// After `warpheap_internal_`.
    name: &'static str,
    parameter: &'static str,
    result: &'static str,
    /// The type of the first word.
    first: &'static str,
    /// The result's methods, each of which tests some bits of the second word.
    tests: &'static [(&'static str, u64)],
}

const FUNCTIONS: [Function; 2] = [
    Function {
        name: "alloc_fast",
        parameter: "size_t",
        result: "AllocResult",
        first: "void *",
        tests: &[
            ("is_unfinished", AllocResult::UNFINISHED),
            ("only_waits", AllocResult::ONLY_WAITS),
        ],
    },
    Function {
        name: "free_fast",
        parameter: "void *",
        result: "FreeWork",
        first: "uint64_t",
        tests: &[
            ("is_unfinished", FreeWork::UNFINISHED),
            ("is_elsewhere", FreeWork::ANY_ELSEWHERE),
        ],
    },
];

/// `modules` has the PTX of `capi/device` for each architecture, oldest first.
pub fn header(modules: &[(u32, String)]) -> Result<String> {
    let mut header = String::from(
        "// Generated from warpheap's Rust source by `cargo xtask dist`. Part of warpheap.cuh.\n\
         namespace warpheap_internal {\n\n\
         extern \"C\" __constant__ unsigned char WARPHEAP_DESCRIPTOR[];\n",
    );
    for Function {
        name,
        parameter,
        result,
        first,
        tests,
    } in FUNCTIONS
    {
        header += &format!("\nstruct {result} {{\n  {first} first;\n  uint32_t low, high;\n");
        for (test, bits) in tests {
            let (low, high) = (*bits as u32, bits >> 32);
            header += &format!(
                "  __device__ bool {test}() const {{ return (low & {low:#x}u) | (high & {high:#x}u); }}\n"
            );
        }
        header += "};\n";
        header += &format!(
            "\n__device__ __forceinline__ {result} {name}({parameter} argument) {{\n  \
             {first} first = 0;\n  uint32_t second = 0, third = 0;\n\
             #if !defined(__CUDA_ARCH__)\n  (void)argument;\n"
        );
        for (architecture, ptx) in modules.iter().rev() {
            let text = assembly(ptx, &format!("warpheap_internal_{name}"))?;
            // The last operand makes nvcc declare the symbol that the text names.
            header += &format!(
                "#elif __CUDA_ARCH__ >= {architecture}0\n  asm volatile(\n{text}    \
                 : \"=l\"(first), \"=r\"(second), \"=r\"(third)\n    \
                 : \"l\"(argument), \"l\"(WARPHEAP_DESCRIPTOR)\n    : \"memory\");\n"
            );
        }
        let (oldest, _) = modules.first().context("no architecture was given")?;
        header += &format!(
            "#else\n#error \"this warpheap package needs -arch=sm_{oldest} or newer\"\n\
             #endif\n  return {{first, second, third}};\n}}\n"
        );
    }
    Ok(header + "\n} // namespace warpheap_internal\n")
}

/// The body of `function` as C string literals, with its result in `%0` to `%2` and its parameter
/// in `%3`.
fn assembly(ptx: &str, function: &str) -> Result<String> {
    let definition = Regex::new(&format!(
        r"(?s)\.visible \.func [^\n]* {function}\([^;{{]*\{{\n(.*?)\n\}}\n"
    ))?;
    let found = definition.captures(ptx);
    let found = found.with_context(|| format!("the PTX does not define {function}"))?;
    let replace = |text: &str, pattern: &str, with: &str| -> Result<String> {
        Ok(Regex::new(pattern)?.replace_all(text, with).into_owned())
    };

    let body = replace(&found[1], "//.*", "")?;
    // Under their own names, these would hide the registers that nvcc passes as operands.
    let body = replace(&body, r"%(p|r|rd|rs|f|fd)([\d<])", "wh_$1$2")?.replace('%', "%%");
    let body = replace(
        &body,
        r"ld\.param\.[bu]64\s+(\w+), \[\w+_param_0\]",
        "mov.b64 $1, %3",
    )?;
    let body = replace(&body, r"\bret;", "bra wh_end;")?;
    let store = Regex::new(r"st\.param\.b(32|64)\s+\[func_retval0(\+\d+)?\], (\S+);")?;
    let body = store.replace_all(&body, |store: &Captures| {
        let (offset, value) = (store.get(2).map_or("", |offset| offset.as_str()), &store[3]);
        let narrow = if value.starts_with("wh_rd") {
            "cvt.u32.u64"
        } else {
            "mov.b32"
        };
        match (&store[1], offset) {
            ("64", "") => format!("mov.b64 %0, {value};"),
            ("64", "+8") => format!("mov.b64 wh_pair, {value}; mov.b64 {{%1, %2}}, wh_pair;"),
            ("32", "+8") => format!("{narrow} %1, {value};"),
            ("32", "+12") => format!("{narrow} %2, {value};"),
            _ => store[0].to_owned(),
        }
    });

    let mut literals = String::new();
    for line in format!("{{\n.reg .b64 wh_pair;\n{body}\nwh_end: }}").lines() {
        let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
        // A call, a stack frame or a static would all show as one of these.
        ensure!(
            ![".param", ".local", "_RN", "anon_"]
                .iter()
                .any(|mark| line.contains(mark)),
            "{function} cannot be inlined, because of `{line}`"
        );
        if !line.is_empty() {
            literals += &format!("    {:?}\n", line + "\n");
        }
    }
    Ok(literals)
}

#[cfg(test)]
mod tests {
    use super::assembly;

    fn module(body: &str) -> String {
        let signature = ".visible .func  (.param .align 8 .b8 func_retval0[16])";
        format!(
            "{signature} f_too(\n)\n{{\n\ttrap;\n}}\n{signature} f(\n\t.param .b64 f_param_0\n)\n{{\n{body}\n}}\n"
        )
    }

    #[test]
    fn parameters_and_results_become_operands() {
        let body = "\t.reg .b64 %rd<3>; // comment\n\tld.param.b64 \t%rd1, [f_param_0];\n\
                    \tmov.u32 %r1, %laneid;\n\tst.param.b64 \t[func_retval0], %rd1;\n\
                    \tst.param.b32 [func_retval0+8], %r1;\n\tst.param.b32 [func_retval0+12], %rd2;\n\tret;";
        let expected = [
            "{",
            ".reg .b64 wh_pair;",
            ".reg .b64 wh_rd<3>;",
            "mov.b64 wh_rd1, %3;",
            "mov.u32 wh_r1, %%laneid;",
            "mov.b64 %0, wh_rd1;",
            "mov.b32 %1, wh_r1;",
            "cvt.u32.u64 %2, wh_rd2;",
            "bra wh_end;",
            "wh_end: }",
        ];
        let expected = expected.map(|line| format!("    \"{line}\\n\"\n")).concat();
        assert_eq!(assembly(&module(body), "f").unwrap(), expected);
    }

    #[test]
    fn a_function_that_calls_another_is_refused() {
        assert!(
            assembly(
                &module("\t.param .b64 param0;\n\tcall.uni g, (param0);"),
                "f"
            )
            .is_err()
        );
    }
}
