//! The figures as text, and the limits that they are held to. The limits are for an H100.

use std::collections::BTreeSet;

use clap::ValueEnum;
use comfy_table::{CellAlignment, Table, presets};

use crate::results::*;
use crate::targets::{Set, TARGETS, Target, timed_workloads};

pub fn print(results: &Results) {
    for &set in Set::value_variants() {
        workloads(results, set);
    }
    SWEEPS.iter().for_each(|sweep| sweep_table(results, sweep));
    println!();
    limits(results);
}

fn print_table(title: &str, header: Vec<String>, rows: Vec<Vec<String>>) {
    if rows.is_empty() {
        return;
    }
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_header(header)
        .add_rows(rows);
    table
        .column_iter_mut()
        .skip(1)
        .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    println!("\n{title}\n{}", table.trim_fmt());
}

fn workloads(results: &Results, set: Set) {
    let figures = |micros: f64, used: Option<f64>| {
        let used = used.map_or(String::new(), |used| format!("{used:.1}% in "));
        format!("{used}{micros:.1}")
    };
    let row = |target: &Target| {
        let workload = &*target.workload;
        let cell = |allocator: Option<&str>| {
            let micros = results.micros(allocator?, workload)?;
            let used = results.figure(allocator?, workload, "used_percent");
            Some(figures(micros, used))
        };
        cell(Some(RUST)).or(cell(Some(CPP)))?;
        let peer = results.best_peer(workload);
        let cells = [Some(RUST), Some(CPP), Some(CUDA_MALLOC), Some(FLOOR), peer]
            .map(|allocator| cell(allocator).unwrap_or("-".into()));
        Some(
            [
                &[
                    workload.into(),
                    figures(target.max_us, target.min_used_percent),
                ],
                &cells[..],
                &[peer.unwrap_or("-").into()],
            ]
            .concat(),
        )
    };
    let header = [
        "workload",
        "target",
        "warpheap",
        "from C++",
        "CUDA malloc",
        "bump pointer",
        "best recorded peer",
        "",
    ];
    let name = format!("{set:?}").to_lowercase();
    let targets = TARGETS.iter().filter(|target| target.set == set);
    print_table(
        &format!("The yardstick's {name} set, in µs"),
        header.map(String::from).into(),
        targets.filter_map(row).collect(),
    );
}

fn sweep_table(results: &Results, sweep: &Sweep) {
    let all = sweep.series(results);
    let xs: BTreeSet<u64> = all
        .iter()
        .flat_map(|series| &series.points)
        .map(|&(x, _)| x as u64)
        .collect();
    let row = |x: u64| {
        let cell = |series: &Series| {
            series
                .points
                .iter()
                .find(|point| point.0 == x as f64)
                .map_or("-".into(), |(_, y)| format!("{y:.2}"))
        };
        [x.to_string()]
            .into_iter()
            .chain(all.iter().map(cell))
            .collect()
    };
    let header = [sweep.x.into()]
        .into_iter()
        .chain(all.iter().map(|series| series.label.clone()))
        .collect();
    print_table(
        &format!("{}, in {}", sweep.title, sweep.y),
        header,
        xs.into_iter().map(row).collect(),
    );
}

/// Prints the worst of the figures against its limit, if any was measured.
fn hold(claim: &str, limit: Limit, figures: impl IntoIterator<Item = (f64, String)>) {
    let (sign, bound, words) = match limit {
        Limit::AtMost(bound) => (1.0, bound, "at most"),
        Limit::AtLeast(bound) => (-1.0, bound, "at least"),
    };
    if let Some((worst, place)) = figures
        .into_iter()
        .max_by(|left, right| (sign * left.0).total_cmp(&(sign * right.0)))
    {
        let verdict = if sign * worst <= sign * bound {
            "held  "
        } else {
            "MISSED"
        };
        println!("{verdict} {claim}: {words} {bound}, and at worst {worst:.2} ({place})");
    }
}

enum Limit {
    AtMost(f64),
    AtLeast(f64),
}

fn limits(results: &Results) {
    use Limit::{AtLeast, AtMost};

    let ours = |sweep: &Sweep| {
        sweep
            .series(results)
            .into_iter()
            .filter(|series| series.allocator == RUST)
            .collect::<Vec<_>>()
    };
    let headline = "burst 8192 1048576 64 64";
    hold(
        "µs for a million blocks of 64 B",
        AtMost(80.0),
        results
            .micros(RUST, headline)
            .map(|micros| (micros, headline.into())),
    );

    let share_of_target = |target: &Target| {
        let used = results.figure(RUST, &target.workload, "used_percent")?;
        Some((used / target.min_used_percent?, target.workload.clone()))
    };
    hold(
        "share of the heap served over the yardstick's target",
        AtLeast(1.0),
        TARGETS.iter().filter_map(share_of_target),
    );

    let against_cpp = |workload: &str| {
        Some((
            results.micros(RUST, workload)? / results.micros(CPP, workload)?,
            workload.into(),
        ))
    };
    // A fill is timed once, and varies by more than the two differ.
    let ratios: Vec<(f64, String)> = timed_workloads().filter_map(against_cpp).collect();
    let logs = ratios.iter().map(|(ratio, _)| ratio.ln());
    let mean = (logs.sum::<f64>() / ratios.len() as f64).exp();
    let mean = (!ratios.is_empty()).then(|| (mean, "the geometric mean".into()));
    hold("time from Rust over time from C++", AtMost(1.0), mean);
    hold("the same in every row", AtMost(1.0), ratios);

    if let [Some(realloc), Some(copy)] =
        GROWTH.map(|way| results.micros(RUST, &format!("growth {way}")))
    {
        hold(
            "time of realloc over allocate, copy and free",
            AtMost(1.0),
            [(realloc / copy, format!("{realloc:.1} and {copy:.1} µs"))],
        );
    }

    let threads = ours(&THREADS);
    let steps = threads.iter().flat_map(|series| {
        let tenfold = series
            .points
            .windows(2)
            .filter(|pair| pair[1].0 == 10.0 * pair[0].0);
        tenfold.map(|pair| {
            (
                pair[1].1 / pair[0].1,
                format!("{}, to {} threads", series.label, pair[1].0),
            )
        })
    });
    hold(
        "growth in time for ten times the requests",
        AtMost(12.0),
        steps,
    );

    let slowdown = |series: Series| {
        let at = |percent| {
            series
                .points
                .iter()
                .find(|point| point.0 == percent)
                .map(|point| point.1)
        };
        Some((at(95.0)? / at(0.0)?, series.label))
    };
    hold(
        "churn at 95% full over churn when empty",
        AtMost(3.0),
        ours(&FULLNESS).into_iter().filter_map(slowdown),
    );

    let fills = ours(&CAPACITY).into_iter().flat_map(|series| series.points);
    hold(
        "% of the heap that one size fills",
        AtLeast(90.0),
        fills.map(|(size, used)| (used, format!("{size} B"))),
    );

    // Such a run has no figure above, and must not pass for one that kept its limit.
    let unsound = results
        .0
        .iter()
        .filter(|record| record.allocator == RUST && record.nulls != Some(0));
    for workload in unsound
        .map(|record| &record.workload)
        .collect::<BTreeSet<_>>()
    {
        println!("MISSED {workload}: requests were refused");
    }
}
