//! Writing the faults into the allocator's source, each behind a switch.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use xshell::Shell;

use super::Fault;

/// The environment variable that names the fault to switch on.
pub const SWITCH: &str = "WARPHEAP_FAULT";

/// The new text of each file that changes, by path. It names every fault that has lost its place.
pub fn all(sh: &Shell, faults: &[Fault]) -> Result<BTreeMap<String, String>> {
    let (mut edits, mut lost) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for fault in faults {
        let path = format!("device/src/{}", fault.place.0);
        let source = sh.read_file(&path).map_err(anyhow::Error::from);
        match source.and_then(|source| find(&source, fault.place.1, fault.anchor)) {
            Ok(range) => edits.entry(path).or_default().push((range, fault)),
            Err(error) => lost.push(format!("{}: {path}: {error}", fault.name)),
        }
    }
    let lost = lost.join("\n");
    ensure!(lost.is_empty(), "update xtask/src/faults/list.rs:\n{lost}");

    let root = "device/src/lib.rs";
    let mut files = BTreeMap::from([(root.to_owned(), sh.read_file(root)? + &switch())]);
    for (path, mut edits) in edits {
        let mut source = sh.read_file(&path)?;
        let mut untouched = source.len();
        edits.sort_by_key(|(range, _)| range.start);
        for (range, Fault { name, faulty, .. }) in edits.into_iter().rev() {
            ensure!(range.end <= untouched, "{name} overlaps another fault");
            untouched = range.start;
            let sound = &source[range.clone()];
            let either = format!(
                "core::convert::identity(if crate::is_planted({name:?}) {{ \
                 #[allow(unused_imports)] use core::sync::atomic::Ordering::*; {faulty} \
                 }} else {{ {sound} }})"
            );
            source.replace_range(range, &either);
        }
        files.insert(path, source);
    }
    Ok(files)
}

/// The host reads the switch when it runs. For the GPU, it is read when a test compiles the kernels.
fn switch() -> String {
    format!(
        r#"
#[cfg(target_arch = "nvptx64")]
#[inline(always)]
fn is_planted(name: &str) -> bool {{
    option_env!({SWITCH:?}) == Some(name)
}}

#[cfg(not(target_arch = "nvptx64"))]
fn is_planted(name: &str) -> bool {{
    extern crate std;
    static FAULT: std::sync::OnceLock<std::string::String> = std::sync::OnceLock::new();
    FAULT.get_or_init(|| std::env::var({SWITCH:?}).unwrap_or_default()) == name
}}
"#
    )
}

/// Code without its spaces and comments, and where each of its bytes came from.
fn squeeze(source: &str) -> (String, Vec<usize>) {
    let (mut code, mut places, mut start) = (String::new(), Vec::new(), 0);
    for line in source.split_inclusive('\n') {
        let bytes = line.split("//").next().unwrap_or(line).bytes().enumerate();
        for (at, byte) in bytes.filter(|(_, byte)| byte.is_ascii_graphic()) {
            code.push(byte.into());
            places.push(start + at);
        }
        start += line.len();
    }
    (code, places)
}

/// The bytes of `source` that the anchor marks, in the one item that starts with `item`.
fn find(source: &str, item: &str, anchor: &str) -> Result<Range<usize>> {
    let ((code, places), header) = (squeeze(source), squeeze(item).0);
    let is_whole = |at: &usize| code[at + header.len()..].starts_with(['(', '<', '{']);
    let headers = code.match_indices(&header).map(|(at, _)| at);
    let start = only(headers.filter(is_whole), item)?;
    let mut depth = 0;
    let length = code[start..].find(|it| {
        depth += i32::from(it == '{') - i32::from(it == '}');
        it == '}' && depth == 0
    });
    let body = &code[start..=start + length.context("the item has no end")?];

    let parts: Vec<_> = anchor.split(['«', '»']).map(|it| squeeze(it).0).collect();
    let [before, marked, _] = &parts[..] else {
        bail!("`{anchor}` does not mark one expression");
    };
    let matches = body
        .match_indices(&parts.concat())
        .map(|(at, _)| at)
        .collect::<Vec<_>>();
    let first = start + only(matches.into_iter(), anchor)? + before.len();
    Ok(places[first]..places[first + marked.len() - 1] + 1)
}

fn only(places: impl Iterator<Item = usize>, text: &str) -> Result<usize> {
    match places.collect::<Vec<_>>()[..] {
        [place] => Ok(place),
        ref places => bail!("`{text}` occurs {} times", places.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::find;

    const SOURCE: &str = "
        fn free_all() { fence(Release); }
        fn free() {
            // fence(Release) comes first.
            if ready { sync(); }
            fence(
                Release
            );
            sync();
        }
        fn draw() { load(Acquire); }";

    #[test]
    fn an_anchor_is_found_in_its_item_whatever_the_layout() {
        let found = |anchor| &SOURCE[find(SOURCE, "fn free", anchor).unwrap()];
        assert_eq!(found("fence(«Release»)"), "Release");
        assert!(found("«fence(Release)»").starts_with("fence(\n"));
    }

    #[test]
    fn an_anchor_that_is_missing_or_ambiguous_is_an_error() {
        let error = |item, anchor| find(SOURCE, item, anchor).unwrap_err().to_string();
        assert_eq!(error("fn free", "«Acquire»"), "`«Acquire»` occurs 0 times");
        assert_eq!(error("fn free", "«sync()»"), "`«sync()»` occurs 2 times");
        assert_eq!(error("fn gone", "«sync()»"), "`fn gone` occurs 0 times");
    }
}
