//! `warpheap stress`, as a user runs it.

use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

/// On a machine that the GPU tests were copied to, the program is on the path.
fn program() -> &'static Path {
    let built = Path::new(env!("CARGO_BIN_EXE_warpheap"));
    if built.exists() {
        built
    } else {
        Path::new("warpheap")
    }
}

/// Arguments are separated by spaces, and `_` is a space inside one.
fn stress(arguments: &str) -> Output {
    let arguments = arguments
        .split_whitespace()
        .map(|argument| argument.replace('_', " "));
    Command::new(program())
        .arg("stress")
        .args(arguments)
        .output()
        .unwrap()
}

#[track_caller]
fn stdout(arguments: &str) -> String {
    let output = stress(arguments);
    assert_eq!(
        (
            String::from_utf8_lossy(&output.stderr).as_ref(),
            output.status.code()
        ),
        ("", Some(0))
    );
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn json(arguments: &str) -> Value {
    serde_json::from_str(&stdout(&format!("--json {arguments}"))).unwrap()
}

#[track_caller]
fn assert_refused(arguments: &str, words: &str) {
    let output = stress(arguments);
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        matches!(output.status.code(), Some(1 | 2)) && output.stdout.is_empty(),
        "{arguments}: {message}"
    );
    assert!(
        message.lines().count() == 1 && message.contains(words),
        "{arguments}: {message}"
    );
}

#[track_caller]
fn assert_every_workload_passed(report: &Value, backend: &str) {
    assert_eq!(report["backend"], backend);
    assert_eq!(report["workloads"].as_array().unwrap().len(), 8);
    assert!(report["allocations"].as_u64() > Some(0) && report["failed"].as_u64() > Some(0));
    assert_eq!(
        (&report["corrupt"], &report["live_bytes"]),
        (&0.into(), &0.into())
    );
    assert!((0.0..=1.0).contains(&report["fragmentation"].as_f64().unwrap()));
}

#[test]
fn the_defaults_run_every_workload() {
    assert_every_workload_passed(&json("--sim"), "sim");
}

#[test]
fn the_table_names_the_back_end_and_each_workload() {
    let table = stdout("--sim --threads 100 --workload burst,Grow --sizes 48 --rounds 20");
    assert!(table.starts_with("backend sim"), "{table}");
    let row = |name| {
        table
            .lines()
            .map(str::split_whitespace)
            .map(Vec::from_iter)
            .find(|cells| cells.first() == Some(&name))
    };
    assert_eq!(
        row("burst").unwrap()[..5],
        ["burst", "48", "2,000", "0", "0"]
    );
    assert!(row("grow").is_some() && row("fill").is_none(), "{table}");
}

/// The heap was run to a refusal, and counted at least the bytes that its share stands for.
#[track_caller]
fn assert_aged(report: &Value) {
    let row = &report["workloads"][0];
    let number = |value: &Value| value.as_f64().unwrap();
    let served_bytes = number(&row["served"]) * number(&report["heap_bytes"]);
    let live_bytes = number(&row["peak_live_bytes"]);
    assert!(number(&row["failed"]) > 0.0, "{row}");
    assert!(
        (live_bytes / 2.0..=live_bytes).contains(&served_bytes),
        "{row}"
    );
    assert_eq!([&row["corrupt"], &row["live_bytes"]], [0, 0]);
}

#[test]
fn ageing_reports_what_was_live_at_its_first_refusal() {
    for settings in ["", "--rounds 2", "--sizes 3000..5000", "--sizes 16KiB"] {
        assert_aged(&json(&format!(
            "--sim --workload ageing --heap 2MiB --threads 256 {settings}"
        )));
    }
}

#[test]
fn ageing_frees_most_of_each_phase() {
    let report = json("--sim --workload ageing --heap 4MiB --threads 256 --sizes 1024");
    let row = &report["workloads"][0];
    // With no rounding, the share is the heap's own count.
    assert_eq!(
        row["served"].as_f64().unwrap() * f64::from(4 << 20),
        row["peak_live_bytes"].as_f64().unwrap()
    );
    assert!(row["allocations"].as_u64() > Some(2 * 4096), "{row}");
}

#[test]
fn only_workloads_that_fill_the_heap_have_a_share() {
    let settings = "--sim --heap 1MiB --threads 64 --workload burst,fill";
    let (rows, table) = (json(settings)["workloads"].take(), stdout(settings));
    assert!(rows[0]["served"].is_null());
    let percent = format!(" {:.1}%", 100.0 * rows[1]["served"].as_f64().unwrap());
    assert!(
        table.lines().any(|line| line.ends_with(&percent)),
        "{table}"
    );
}

#[test]
fn ageing_with_sizes_beyond_the_heap_serves_nothing() {
    let report = json("--sim --workload ageing --heap 1MiB --sizes 2MiB..1GiB");
    assert_eq!(report["workloads"][0]["served"], 0.0);
}

#[test]
fn spellings_of_the_heap_agree() {
    let run = |heap| {
        json(&format!(
            "--sim --workload mixed --threads 300 --heap {heap}"
        ))
    };
    let first = run("64MiB");
    assert_eq!(first["heap_bytes"], 64 << 20);
    assert_eq!([run("64_mib"), run("67108864")], [first.clone(), first]);
}

#[test]
fn a_seed_gives_the_same_run() {
    let run = |seed| {
        json(&format!(
            "--sim --heap 1MiB --threads 500 --workload soak --seed {seed}"
        ))["workloads"]
            .take()
    };
    assert_eq!(run(5), run(5));
    assert_ne!(run(5), run(6));
}

#[test]
fn bad_input_gets_one_clear_line() {
    for (arguments, words) in [
        ("--heap 0", "0 bytes is out of range: choose from 64.0 KiB"),
        ("--heap 100", "100 bytes is out of range"),
        (
            "--heap 18446744073709551615",
            "18446744073709551615 bytes) is out of range",
        ),
        ("--heap 99999999999999999999999", "out of range"),
        ("--heap lots", "'lots'"),
        ("--heap -5MiB", "'-5MiB'"),
        ("--heap 64M", "write 64MiB"),
        ("--threads 0", "--threads"),
        ("--threads 9999999999", "--threads"),
        ("--sizes 0", "sizes go from 1 B"),
        ("--sizes 4096..16", "smaller size comes first"),
    ] {
        assert_refused(&format!("--sim {arguments}"), words);
    }
}

#[cfg(not(feature = "cuda"))]
#[test]
fn without_cuda_the_simulator_runs_and_a_device_is_refused() {
    assert_eq!(json("--workload burst")["backend"], "sim");
    assert_refused("--device 0", "--features cuda");
}

#[cfg(feature = "cuda")]
mod gpu {
    use super::{assert_aged, assert_every_workload_passed, assert_refused, json};

    #[test]
    #[ignore = "needs a GPU"]
    fn the_defaults_run_every_workload_with_a_million_threads() {
        let report = json("");
        assert_every_workload_passed(&report, "gpu");
        assert_eq!(report["threads"], 1 << 20);
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn ageing_reports_what_was_live_at_its_first_refusal() {
        assert_aged(&json("--workload ageing --heap 256MiB"));
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn what_the_machine_lacks_gets_one_clear_line() {
        assert_refused("--heap 0", "out of range");
        assert_refused("--heap 250GiB --backing buffer", "choose from");
        assert_refused("--device 99", "no device 99");
    }
}
