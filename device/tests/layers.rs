//! Each module uses only the layers before it, in the order that `lib.rs` gives.

use std::fs;
use std::path::{Path, PathBuf};

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// The names in backticks in the first paragraph of `lib.rs` that tells of layers, after its colon.
fn layers() -> Vec<String> {
    let text = fs::read_to_string(source().join("lib.rs")).unwrap();
    let (_, paragraph) = text.split_once("Each layer uses only").unwrap();
    let (_, list) = paragraph.split_once(':').unwrap();
    let (list, _) = list.split_once('.').unwrap();
    list.split('`').skip(1).step_by(2).map(Into::into).collect()
}

fn files_in(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(files) => files.flat_map(|it| files_in(it.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

fn first_name(path: &str) -> &str {
    let mut names = path
        .trim_start()
        .split(|it: char| !it.is_alphanumeric() && it != '_');
    names.next().unwrap()
}

/// The first name of a path, or of each path in braces.
fn first_names(paths: &str) -> Vec<&str> {
    if !paths.starts_with('{') {
        return vec![first_name(paths)];
    }
    let (mut names, mut depth) = (Vec::new(), 0);
    for (at, letter) in paths.char_indices() {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        if depth == 0 {
            break;
        }
        if depth == 1 && "{,".contains(letter) && !paths[at + 1..].trim_start().starts_with('}') {
            names.push(first_name(&paths[at + 1..]));
        }
    }
    names
}

/// What the text of a module, `depth` levels below the crate's root, names in that root.
fn names_in_root(text: &str, mut depth: usize) -> Vec<String> {
    let mut names = Vec::new();
    // A file's tests are a module inside it.
    for part in text.split("\nmod tests {") {
        let lines = part.lines().map(|line| line.split("//").next().unwrap());
        let code = lines.collect::<Vec<_>>().join("\n");
        for root in ["crate::".into(), "super::".repeat(depth)] {
            let paths = code
                .match_indices(&root)
                .map(|(at, _)| &code[at + root.len()..]);
            names.extend(paths.flat_map(first_names).map(String::from));
        }
        depth += 1;
    }
    names
}

#[test]
fn no_module_uses_a_later_layer() {
    let (layers, mut faults) = (layers(), Vec::new());
    for file in files_in(source()) {
        let module = file.strip_prefix(source()).unwrap().with_extension("");
        let top = module.iter().next().unwrap();
        if top == "lib" {
            continue;
        }
        let place = layers.iter().position(|layer| top == layer.as_str());
        let place = place.unwrap_or_else(|| panic!("lib.rs gives {top:?} no place"));
        let depth = module.iter().filter(|&name| name != "mod").count();
        for name in names_in_root(&fs::read_to_string(&file).unwrap(), depth) {
            // The root's own exports lead to every layer, so only the last may use them.
            if !layers[..=place].contains(&name) && place + 1 != layers.len() {
                faults.push(format!("{} uses `{name}`", file.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_way_to_name_a_layer_is_seen() {
    let text = "use crate::a::X; // crate::no
use crate::{b::{No, no}, c,
};
use super::no;
fn f() { $crate::d::g(super::super::e::Y) }
mod tests {
    use super::super::no;
    use super::super::super::*;
}";
    assert_eq!(names_in_root(text, 2), ["a", "b", "c", "d", "e", ""]);
}
