//! The report's page, in headless Chromium.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::program::{KIB, MIB, Program, allocate, allocate_mixed};

const LIGHT: &str = "--blink-settings=preferredColorScheme=1";
const DARK: &str = "--blink-settings=preferredColorScheme=0";

/// What `probe.js` sees of the program's page.
fn browse(program: &mut Program, scheme: &str) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("report.html");
    program
        .recorder
        .recording()
        .unwrap()
        .report()
        .save_html(&page)
        .unwrap();
    let probe = format!("<script type=module>{}</script>", include_str!("probe.js"));
    fs::write(&page, fs::read_to_string(&page).unwrap() + &probe).unwrap();

    let output = Command::new("chromium")
        // Chromium's sandbox refuses to run as root, as containers do.
        .args([
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--no-first-run",
        ])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ])
        .args([
            "--window-size=1100,900",
            "--enable-logging=stderr",
            "--dump-dom",
            scheme,
        ])
        .arg(format!(
            "--user-data-dir={}",
            folder.path().join("profile").display()
        ))
        .arg(&page)
        .output()
        .expect("chromium on the PATH");
    let [dom, log] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(!log.contains(":CONSOLE"), "{log}");
    let (_, rest) = dom
        .split_once("<body>seen")
        .unwrap_or_else(|| panic!("{log}"));
    let bytes: Vec<u8> = serde_json::from_str(&rest[..=rest.find(']').unwrap()]).unwrap();
    serde_json::from_slice(&bytes).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn the_slider_moves_the_map_and_the_table_and_labels_stay_text() {
    let label = r#"</script><!--<script><b id=injected>&amp; "{{ 1 }}" ${1}"#;
    let mut program = Program::new(MIB);
    // One block, since the allocator is free to spread more over any number of pages.
    allocate(&program.heap, 1, KIB);
    program.record("");
    allocate(&program.heap, 3, 2048 * KIB);
    program.record(label);

    let seen = browse(&mut program, LIGHT);
    assert_eq!(seen["headline"], program.report()["findings"][0]["text"]);
    assert!(
        seen["headline"]
            .as_str()
            .unwrap()
            .contains("<b id=injected>")
    );
    assert_eq!(
        (&seen["opensOn"], &seen["injected"]),
        (&json!(label), &json!(0))
    );
    assert_eq!(
        (&seen["fetched"], &seen["refusalMarks"]),
        (&json!(0), &json!(1))
    );
    assert_eq!(seen["background"], "rgb(255, 255, 255)");
    let [start, middle, end] = [0, 1, 2].map(|index| &seen["steps"][index]);
    assert_eq!(
        (&start["usedCells"], &middle["usedCells"]),
        (&json!(0), &json!(1))
    );
    assert_eq!(start["tip"], "Page 0, at 0 B\n1 free");
    assert_eq!(middle["label"], "snapshot 1");
    assert_eq!(
        middle["tip"],
        "Page 0, at 0 B\n1 in use, 25% full\nBlock size: 1 KiB"
    );
    let rows = json!([
        ["1 KiB", "1", "+1", "1 KiB", "3 KiB", "0"],
        ["large", "0", "0", "0 B", "0 B", "3"],
    ]);
    assert_eq!(end["rows"], rows);
}

#[test]
#[ignore = "needs Chromium"]
fn a_heap_of_64_gib_is_readable_in_the_dark() {
    let mut program = Program::new(64 << 30);
    allocate(&program.heap, 1, 16 << 30);
    program.record(&"long".repeat(256));

    let seen = browse(&mut program, DARK);
    assert_eq!(seen["background"], "rgb(20, 24, 29)");
    assert!(seen["cells"].as_u64() <= Some(2048) && seen["cellWidth"].as_f64() >= Some(8.0));
    assert_eq!(seen["overflows"], false);
    assert_eq!(seen["steps"][1]["usedCells"], 512);
    assert_eq!(
        seen["steps"][1]["tip"],
        "Pages 0–511, at 0 B\n512 in use, 100% full\nBlock size: large"
    );
}

#[test]
#[ignore = "needs Chromium"]
fn a_page_of_mixed_sizes_shows_each_of_them() {
    let mut program = Program::checked(MIB);
    allocate_mixed(&program.heap, &[16, 80, 208]);
    program.record("mixed");

    let seen = &browse(&mut program, LIGHT)["steps"][1];
    let tip = seen["tip"].as_str().unwrap();
    assert!(tip.ends_with("Mixed sizes: 64 B to 256 B"), "{tip}");
    let rows = seen["rows"].as_array().unwrap().iter();
    assert!(
        rows.map(|row| &row[0]).eq(["64 B", "128 B", "256 B"]),
        "{seen}"
    );
}
