//! `warpheap report`, and the recording options of `warpheap stress`.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::files::VERSION_1;

/// The standard output of a success, or the standard error of a failure.
pub fn warpheap(folder: &Path, arguments: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpheap"));
    let output = command
        .current_dir(folder)
        .args(arguments.split(' '))
        .output()
        .unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    if output.status.success() {
        Ok(out)
    } else {
        Err(err)
    }
}

#[test]
fn a_stress_run_is_recorded_and_reported() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments| warpheap(folder.path(), arguments).unwrap();
    let table = run(
        "stress --sim --heap 2MiB --threads 512 --workload fragment --json --record run.json --report direct.html",
    );
    let summary = run("report run.json -o later.html");
    assert!(
        summary.contains("The heap of 2 MiB is too small"),
        "{summary}"
    );
    let [direct, later] =
        ["direct.html", "later.html"].map(|name| fs::read(folder.path().join(name)).unwrap());
    assert!(direct == later);

    let [table, report] =
        [table, run("report run.json --json")].map(|text| text.parse::<Value>().unwrap());
    assert_eq!(report["failed_requests"], table["failed"]);
    assert_eq!(
        report["snapshots"][3]["live_bytes"],
        table["workloads"][0]["peak_live_bytes"]
    );
    assert_eq!(
        (&report["version"], &report["heap_bytes"]),
        (&1.into(), &table["heap_bytes"])
    );
}

#[test]
fn the_printed_size_can_be_typed_back_in() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &str| warpheap(folder.path(), arguments).unwrap();
    run("stress --sim --workload burst --record run.json");
    let summary = run("report run.json");
    let size = summary
        .lines()
        .find_map(|line| line.strip_prefix("Recommended size"));
    let rerun = run(&format!(
        "stress --sim --workload burst --json --heap {}",
        size.unwrap().replace(' ', "")
    ));
    let [rerun, report] =
        [rerun, run("report run.json --json")].map(|text| text.parse::<Value>().unwrap());
    assert_eq!(rerun["heap_bytes"], report["recommended_heap_bytes"]);
    assert_eq!(rerun["failed"], 0);
}

#[test]
fn bad_paths_are_one_line_errors_that_lose_nothing() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("run.json"), VERSION_1).unwrap();
    fs::write(folder.path().join("cut.json"), &VERSION_1[..200]).unwrap();
    for (arguments, cause) in [
        ("report missing.json", "cannot read missing.json"),
        ("report cut.json -o run.json", "cut.json is truncated"),
        (
            "report run.json -o ./run.json",
            "would replace the recording",
        ),
        ("report run.json -o .", "it is a folder"),
        (
            "stress --sim --record new --report new",
            "would replace the recording",
        ),
        (
            "stress --sim --rounds 4000000000 --report no/such.html",
            "cannot write no/such.html",
        ),
    ] {
        let error = warpheap(folder.path(), arguments).unwrap_err();
        assert!(
            error.contains(cause) && error.lines().count() == 1,
            "{error}"
        );
    }
    assert_eq!(
        fs::read_to_string(folder.path().join("run.json")).unwrap(),
        VERSION_1
    );
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
#[cfg(target_os = "linux")]
fn a_limit_on_memory_gives_the_result_or_one_line() {
    let folder = tempfile::tempdir().unwrap();
    let mut file: Value = serde_json::from_str(VERSION_1).unwrap();
    let frame = |number| {
        let mut frame = file["snapshots"][0].clone();
        frame["number"] = json!(number);
        frame["map"] = json!(vec![(1, [0; 6]); 2049]);
        frame
    };
    file["snapshots"] = (0..100).map(frame).collect();
    file["heap"]["pages"] = json!(2049);
    fs::write(folder.path().join("run.json"), file.to_string()).unwrap();

    let simulate = "stress --sim --workload burst --threads 1024 --report run.html";
    for (arguments, step) in [
        (simulate, 40 << 10),
        ("report run.json --json -o run.html", 2 << 10),
    ] {
        let is_refused = |kibibytes: &u64| {
            let output = Command::new("sh")
                .args([
                    "-c",
                    &format!(r#"ulimit -v {kibibytes}; exec "$0" {arguments}"#),
                ])
                .arg(env!("CARGO_BIN_EXE_warpheap"))
                .current_dir(&folder)
                .output()
                .unwrap();
            let error = String::from_utf8_lossy(&output.stderr);
            let is_clear = error.lines().count() == 1 && error.contains("memory");
            assert!(
                output.status.success() || output.status.code() == Some(1) && is_clear,
                "{error}"
            );
            !output.status.success()
        };
        let limits = (least_to_start()..).step_by(step);
        assert!(limits.take_while(is_refused).count() > 1, "{arguments}");
    }
}

/// In KiB: the address space in which the program can be loaded, and a little more.
#[cfg(target_os = "linux")]
fn least_to_start() -> u64 {
    let starts = |mebibytes: &u64| {
        let script = format!(r#"ulimit -v {}; exec "$0" --version"#, mebibytes << 10);
        let mut command = Command::new("sh");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_warpheap")]);
        command.output().unwrap().status.success()
    };
    ((4..).step_by(2).find(starts).unwrap() + 3) << 10
}
