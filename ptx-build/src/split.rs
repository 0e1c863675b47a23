//! Cuts a module in two, so that the allocator's slow paths are assembled once and then only linked.
//!
//! They are nine tenths of a small module, and `ptxas` would compile them anew for each kernel.

use std::collections::{BTreeMap, BTreeSet};

use crate::allocator::{APART, is_cold};
use crate::stack::Calls;

/// The only variable that the halves share.
const DESCRIPTOR: &str = "WARPHEAP_DESCRIPTOR";

pub struct Halves<'a> {
    /// The version and target of both.
    pub header: String,
    pub calls: Calls<'a>,
    /// The user's code, with the allocator's fast paths.
    pub kernels: String,
    /// Its text does not depend on where its functions stood in the module, so it is a cache key.
    pub library: String,
}

struct Function<'a> {
    text: &'a str,
    /// Up to the body.
    signature: &'a str,
    /// The module's functions and variables that it names.
    uses: BTreeSet<&'a str>,
}

/// Each one's name and line.
type Tables<'a> = BTreeMap<&'a str, &'a str>;

enum Item<'a> {
    Declaration(&'a str, &'a str),
    Definition(&'a str, &'a str),
    Other(&'a str),
}

/// `None` if the module has no slow path that is called as a function of its own.
pub fn split(ptx: &str) -> Option<Halves<'_>> {
    if !ptx.contains(APART) {
        return None;
    }
    let items = items(ptx);
    let functions = functions(&items)?;
    let tables = tables(&items);
    let movable = movable(&functions, &tables);
    let is_export = |name: &str| movable.contains(name) && is_cold(name);

    let named_by_others = items.iter().flat_map(|item| match *item {
        Item::Other(text) => Some(words(text)),
        _ => None,
    });
    let roots = functions.keys().filter(|name| !movable.contains(*name));
    let roots = roots.copied().chain(named_by_others.flatten());
    let reached = reach(&functions, roots, |name| !is_export(name));
    let (exports, kept): (BTreeSet<_>, BTreeSet<_>) =
        reached.into_iter().partition(|name| is_export(name));
    if exports.is_empty() {
        return None;
    }

    let mut kernels = String::new();
    let mut declared = BTreeSet::new();
    for item in &items {
        match *item {
            Item::Other(text) => kernels += text,
            Item::Declaration(name, text) | Item::Definition(name, text) => {
                if !exports.contains(name) {
                    kernels += if kept.contains(name) { text } else { "" };
                } else if declared.insert(name) {
                    kernels += &format!(".extern {};\n", functions[name].signature);
                }
            }
        }
    }
    // A function of another module is called by the ABI in any case.
    for name in &exports {
        kernels = kernels.replace(&format!("{APART}{name};"), "");
    }
    let starting = |starts: &[&str]| -> String {
        let lines = ptx.split_inclusive('\n');
        lines
            .filter(|line| starts.iter().any(|it| line.starts_with(it)))
            .collect()
    };
    let header = starting(&[".version", ".target", ".address_size"]);
    let descriptor = ptx.lines().find(|it| symbol(it) == Some(DESCRIPTOR))?;
    let descriptor = descriptor.replace(".weak", ".extern");
    let library = library(&functions, &tables, &exports);
    Some(Halves {
        library: format!("{header}{descriptor}\n{library}"),
        calls: functions
            .into_iter()
            .map(|(name, it)| (name, it.uses))
            .collect(),
        header,
        kernels,
    })
}

fn library(
    functions: &BTreeMap<&str, Function>,
    tables: &Tables,
    exports: &BTreeSet<&str>,
) -> String {
    let members = reach(functions, exports.iter().copied(), |_| true);
    let (mut declarations, mut definitions, mut copied) =
        (String::new(), String::new(), Vec::new());
    for name in members {
        let linkage = if exports.contains(name) {
            ".visible "
        } else {
            ""
        };
        let Function {
            text, signature, ..
        } = functions[name];
        declarations += &format!("{linkage}{signature};\n");
        definitions += linkage;
        // A table's name has its place in the module, so the copy is named by its first use.
        for piece in without_numbering(text).split_inclusive(ends_word) {
            let word = piece.trim_end_matches(ends_word);
            let Some((&table, line)) = tables.get_key_value(word) else {
                definitions += piece;
                continue;
            };
            let known = copied.iter().position(|&it| it == table);
            let copy = format!("warpheap_table_{}", known.unwrap_or(copied.len()));
            if known.is_none() {
                copied.push(table);
                declarations += &line.replace(table, &copy);
            }
            definitions += &piece.replace(table, &copy);
        }
    }
    declarations + &definitions
}

/// LLVM puts the function's number in its labels and its frame, and each call's in a comment.
fn without_numbering(function: &str) -> String {
    let mut plain = function.to_owned();
    for prefix in ["$L__BB", "__local_depot", "// callseq "] {
        let mut parts = plain.split(prefix);
        let first = parts.next().unwrap_or_default();
        let rest = parts.map(|part| part.trim_start_matches(|it: char| it.is_ascii_digit()));
        plain = Vec::from_iter([first].into_iter().chain(rest)).join(prefix);
    }
    plain
}

/// The compiler's unnamed constants that hold only numbers, which each half may have a copy of.
fn tables<'a>(items: &[Item<'a>]) -> Tables<'a> {
    let table = |item: &Item<'a>| {
        let &Item::Other(text) = item else {
            return None;
        };
        let name = symbol(text).filter(|it| it.starts_with("anon_$") || it.contains("$_table"))?;
        let (_, values) = text.split_once('=').unwrap_or_default();
        (!values.contains(char::is_alphabetic)).then_some((name, text))
    };
    items.iter().filter_map(table).collect()
}

/// The allocator's functions that name nothing but the descriptor, tables and each other.
fn movable<'a>(functions: &BTreeMap<&'a str, Function<'a>>, tables: &Tables) -> BTreeSet<&'a str> {
    let is_candidate = |name: &str, function: &Function| {
        name.contains("warpheap_device")
            && function.text.starts_with(".func")
            && !function.text.contains(".callprototype")
    };
    let candidates = functions.iter().filter(|(name, it)| is_candidate(name, it));
    let mut movable: BTreeSet<_> = candidates.map(|(&name, _)| name).collect();
    loop {
        let before = movable.clone();
        let is_inside =
            |used: &&str| *used == DESCRIPTOR || tables.contains_key(used) || before.contains(used);
        movable.retain(|name| functions[name].uses.iter().all(is_inside));
        if movable.len() == before.len() {
            return movable;
        }
    }
}

/// The functions that `roots` lead to, by way of those for which `goes_on` holds.
fn reach<'a>(
    functions: &BTreeMap<&'a str, Function<'a>>,
    roots: impl Iterator<Item = &'a str>,
    goes_on: impl Fn(&str) -> bool,
) -> BTreeSet<&'a str> {
    let (mut waiting, mut reached): (Vec<_>, _) = (roots.collect(), BTreeSet::new());
    while let Some(name) = waiting.pop() {
        if let Some(function) = functions.get(name)
            && reached.insert(name)
            && goes_on(name)
        {
            waiting.extend(&function.uses);
        }
    }
    reached
}

fn functions<'a>(items: &[Item<'a>]) -> Option<BTreeMap<&'a str, Function<'a>>> {
    let symbols = items.iter().flat_map(|item| match *item {
        Item::Declaration(name, _) | Item::Definition(name, _) => Some(name),
        Item::Other(text) => symbol(text),
    });
    let symbols: BTreeSet<_> = symbols.collect();
    let definitions = items.iter().flat_map(|item| match *item {
        Item::Definition(name, text) => Some((name, text)),
        _ => None,
    });
    let function = |(name, text): (&'a str, &'a str)| {
        let (signature, body) = text.split_once("\n{\n")?;
        let uses = words(body).filter(|word| symbols.contains(word)).collect();
        let function = Function {
            text,
            signature,
            uses,
        };
        Some((name, function))
    };
    definitions.map(function).collect()
}

/// A function runs from a line that names it to the `;` of its signature or the end of its body.
fn items(ptx: &str) -> Vec<Item<'_>> {
    let (mut items, mut lines, mut at) = (Vec::new(), ptx.split_inclusive('\n'), 0);
    while let Some(first) = lines.next() {
        let start = at;
        at += first.len();
        let is_function = first.starts_with('.')
            && (first.split_whitespace().take(2)).any(|word| matches!(word, ".func" | ".entry"));
        let Some(name) = symbol(first).filter(|_| is_function) else {
            items.push(Item::Other(first));
            continue;
        };
        let (mut line, mut depth, mut has_body) = (first, 0, false);
        loop {
            let code = line.split_once("//").map_or(line, |(code, _)| code);
            depth += code.matches('{').count() as i32 - code.matches('}').count() as i32;
            has_body |= depth > 0;
            if depth == 0 && (has_body || code.trim_end().ends_with(';')) {
                break;
            }
            let Some(next) = lines.next() else { break };
            (line, at) = (next, at + next.len());
        }
        let text = &ptx[start..at];
        items.push(match () {
            () if has_body => Item::Definition(name, text),
            () if first.starts_with(".extern") => Item::Other(text),
            () => Item::Declaration(name, text),
        });
    }
    items
}

/// What a line at the top level declares: its first word that is no directive, number or result.
fn symbol(line: &str) -> Option<&str> {
    let mut names = words(line).filter(|word| {
        !word.starts_with(|it: char| it == '.' || it.is_ascii_digit()) && *word != "func_retval0"
    });
    names.next().filter(|_| line.starts_with('.'))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(ends_word).filter(|word| !word.is_empty())
}

fn ends_word(letter: char) -> bool {
    !letter.is_ascii_alphanumeric() && !"_$.%".contains(letter)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOW: &str = "_R15warpheap_device3api19alloc_slow_outlined";
    const FAST: &str = "_R15warpheap_device3api17allocate_outlined";
    const BELOW: &str = "_R15warpheap_device9find_room";
    const STOP: &str = "_R15warpheap_device4stop";

    fn module(number: u32, below: &str) -> String {
        format!(
            ".version 7.8\n.weak .const .b8 {DESCRIPTOR}[8];\n.global .b8 text[1] = {{1}};\n\
             .global .b8 anon_$_{number}[1] = {{2}};\n\
             .func  (.param .b64 func_retval0) {SLOW}\n()\n;\n\
             .visible .entry kernel()\n{{\ncall.uni {FAST}; call.uni {STOP}; // {number}\n}}\n\
             .func {FAST}()\n{{\n{APART}{SLOW};\ncall.uni {SLOW};\n}}\n\
             .func {STOP}()\n{{\nmov text;\n}}\n\
             .func  (.param .b64 func_retval0) {SLOW}()\n{{\n$L__BB{number}_2:\n\
             {{ // callseq {number}\ncall.uni {BELOW};\n}}\n}}\n\
             .func {BELOW}()\n{{\nld [{below}+8]; mov anon_$_{number};\n}}\n"
        )
    }

    #[test]
    fn the_library_has_the_slow_paths_whatever_the_kernels_are() {
        let ptx = module(3, DESCRIPTOR);
        let Halves {
            kernels, library, ..
        } = split(&ptx).unwrap();
        let declaration = format!(".func  (.param .b64 func_retval0) {SLOW}();");
        assert_eq!(
            kernels.matches(&format!(".extern {declaration}")).count(),
            1
        );
        assert!(library.contains(&format!(".visible {declaration}")));
        for name in [FAST, STOP, BELOW] {
            let definition = format!(".func {name}()\n{{");
            let places = [&kernels, &library].map(|half| half.contains(&definition));
            assert_eq!(places, [name != BELOW, name == BELOW], "{name}");
        }
        assert_eq!(split(&module(14, DESCRIPTOR)).unwrap().library, library);
    }

    #[test]
    fn what_names_another_variable_stays_with_it() {
        assert!(split(&module(3, "text")).is_none());
    }
}
