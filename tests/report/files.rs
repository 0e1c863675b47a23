//! Saving and loading recordings.

use std::fs;

use serde_json::{Value, json};
use warpheap_host::internal;
use warpheap_report::{Error, Recording};

use crate::program::{MIB, Program, allocate, misalign};

/// Every later version must read this file.
pub const VERSION_1: &str = include_str!("version-1.json");
/// And this, of 2 MiB live in 8 GiB.
pub const SPARSE_VERSION_1: &str = include_str!("version-1-sparse.json");

pub fn load(bytes: impl AsRef<[u8]>) -> Result<Recording, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Recording::load(&file)
}

fn edited(pointer: &str, value: Value) -> Result<Recording, Error> {
    let mut whole: Value = serde_json::from_str(VERSION_1).unwrap();
    *whole.pointer_mut(pointer).unwrap() = value;
    load(whole.to_string())
}

#[test]
fn a_recording_comes_back_as_it_was_saved() {
    let mut program = Program::new(MIB);
    allocate(&program.heap, 900, 2000);
    program.record("naïve \"label\"\n\0 🦀");
    let file = tempfile::NamedTempFile::new().unwrap();
    program.recorder.save(&file).unwrap();
    assert_eq!(
        Recording::load(&file).unwrap(),
        *program.recorder.recording().unwrap()
    );
}

#[test]
fn version_1_still_reads() {
    let recording = load(VERSION_1).unwrap();
    let report = serde_json::to_value(recording.report()).unwrap();
    assert_eq!(report["heap_bytes"], 128 << 10);
    assert_eq!(report["snapshots"][1]["label"], "burst: fill_slots");
    assert_eq!(report["snapshots"][1]["live_bytes"], 100 * 64);
    assert_eq!(report["findings"][0]["kind"], "none");
}

pub fn saved(recording: &Recording) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    recording.save(&file).unwrap();
    serde_json::from_slice(&fs::read(&file).unwrap()).unwrap()
}

#[test]
fn version_1_loses_nothing_and_a_new_recording_is_version_2() {
    for text in [VERSION_1, SPARSE_VERSION_1] {
        let original: Value = serde_json::from_str(text).unwrap();
        assert_eq!(saved(&load(text).unwrap()), original);
    }
    let file = version_2();
    assert_eq!(file["version"], 2);
    assert_eq!(saved(&load(file.to_string()).unwrap()), file);
}

/// It has every field.
fn version_2() -> Value {
    let mut program = Program::new(MIB);
    misalign(&program.heap);
    program.record("misaligned");
    allocate(&program.heap, 3, 400_000);
    program.record("refused");
    let error = internal::check(program.heap.geometry(), &{
        program.heap.take_mailbox();
        allocate(&program.heap, 1, 400_000);
        program.heap.take_mailbox()
    });
    program.recorder.push_stop(&error.unwrap_err());
    saved(program.recorder.recording().unwrap())
}

#[test]
fn a_file_that_windows_or_a_formatter_has_saved_reads_the_same() {
    let pretty = format!("{:#}", serde_json::from_str::<Value>(VERSION_1).unwrap());
    let windows = format!("\u{feff}{}", pretty.replace('\n', "\r\n"));
    let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [pretty.as_bytes(), windows.as_bytes(), &wide] {
        assert_eq!(load(bytes).unwrap(), load(VERSION_1).unwrap());
    }
}

#[test]
fn a_file_cut_off_anywhere_is_truncated() {
    for length in 0..VERSION_1.trim_end().len() {
        let result = load(&VERSION_1[..length]);
        assert!(
            matches!(result, Err(Error::Truncated { .. })),
            "{length}: {result:?}"
        );
    }
}

#[test]
fn other_files_are_foreign() {
    let files: [&[u8]; 6] = [
        b"\x7fELF\x02\x01\xff\xfe",
        b"<!doctype html>",
        b"[1, 2",
        br#"{"version": 1, "backend": "sim"}"#,
        br#"{"format": "speedscope", "version": 9}"#,
        br#"the format is "warpheap-recording""#,
    ];
    for bytes in files {
        assert!(
            matches!(load(bytes), Err(Error::Foreign { .. })),
            "{bytes:?}"
        );
    }
}

#[test]
fn text_around_a_recording_is_named() {
    let error = load(format!("```json\n{VERSION_1}```")).unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("other text before its opening brace")
    );
}

#[test]
fn a_newer_file_is_named_whatever_it_holds() {
    let error = load(r#"{"format": "warpheap-recording", "version": 3, "heap": 5}"#).unwrap_err();
    assert!(
        error
            .to_string()
            .contains("version 3, and this warpheap reads up to version 2")
    );
}

#[test]
fn impossible_figures_are_damage() {
    for (pointer, value) in [
        ("/snapshots", json!([])),
        ("/heap/capacity_bytes", json!(0)),
        ("/heap/pages_per_cell", json!(0)),
        ("/heap/pages", json!(u64::MAX)),
        ("/snapshots/1/number", json!(0)),
        ("/snapshots/1/free_bytes", json!(u64::MAX)),
        ("/snapshots/1/classes/0/live_bytes", json!(-1)),
        ("/snapshots/1/map/0/0", json!(u32::MAX)),
    ] {
        assert!(
            matches!(edited(pointer, value), Err(Error::Damaged { .. })),
            "{pointer}"
        );
    }
}

#[test]
fn no_number_in_a_file_makes_the_report_panic() {
    for text in [VERSION_1, &version_2().to_string()] {
        let numbers = text.match_indices([':', '[', ',']).map(|(at, _)| at + 1);
        let mut loaded = 0;
        for at in numbers.filter(|&at| text.as_bytes()[at].is_ascii_digit()) {
            let rest = text[at..].trim_start_matches(|c: char| c.is_ascii_digit());
            for number in [0, 1, 1 << 47, u64::MAX] {
                if let Ok(recording) = load(format!("{}{number}{rest}", &text[..at])) {
                    loaded += u32::from(!recording.report().to_string().is_empty());
                }
            }
        }
        assert!(loaded > 50);
    }
}

#[test]
fn a_file_above_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 40).unwrap();
    assert!(matches!(
        Recording::load(&file),
        Err(Error::TooLarge { .. })
    ));
}

#[test]
#[cfg(unix)]
fn saving_follows_a_link_and_replaces_nothing_but_a_file() {
    let (folder, recording) = (tempfile::tempdir().unwrap(), load(VERSION_1).unwrap());
    let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
    fs::write(&file, "old").unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    recording.save(&link).unwrap();
    assert_eq!(Recording::load(&file).unwrap(), recording);
    for path in [folder.path(), &file.join("inside")] {
        assert!(matches!(recording.save(path), Err(Error::Write { .. })));
    }
}
