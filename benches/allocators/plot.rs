//! The figures as SVG charts.

use std::path::Path;

use anyhow::Result;
use bytesize::ByteSize;
use indicatif::HumanCount;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::results::*;
use crate::targets::timed_workloads;

/// Told apart under the common kinds of colour blindness.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(110, 110, 110),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(213, 94, 0),
];
const GRID: RGBColor = RGBColor(225, 225, 225);
const FONT: (&str, u32) = ("sans-serif", 16);
const TITLE_FONT: (&str, u32) = ("sans-serif", 22);

pub fn draw(results: &Results, folder: &Path) -> Result<()> {
    peers(results, &folder.join("peers.svg"))?;
    for sweep in SWEEPS {
        let all = sweep.series(results);
        if all.is_empty() {
            continue;
        }
        let points = || all.iter().flat_map(|series| &series.points);
        let x = span(points().map(|point| point.0)).log_scale();
        let y = span(points().map(|point| point.1)).log_scale();
        let from_zero = 0.0..1.2 * points().map(|point| point.1).fold(0.0, f64::max);
        let path = folder.join(sweep.name).with_extension("svg");
        match sweep.name {
            "fullness" => lines(&sweep, &all, &path, 0.0..100.0, from_zero),
            "heaps" => lines(&sweep, &all, &path, x, from_zero),
            "capacity" => lines(&sweep, &all, &path, x, 0.0..100.0),
            _ => lines(&sweep, &all, &path, x, y),
        }?;
    }
    Ok(())
}

/// The values' range, with room on a logarithmic axis.
fn span(values: impl Iterator<Item = f64>) -> std::ops::Range<f64> {
    let (least, most) = values.fold((f64::MAX, 0.0_f64), |(least, most), value| {
        (least.min(value), most.max(value))
    });
    least / 2.0..most * 2.0
}

fn number(value: &f64) -> String {
    if 0.0 < *value && *value < 1.0 {
        format!("{value:.2}")
    } else {
        HumanCount(value.round() as u64).to_string()
    }
}

fn lines<X, Y>(sweep: &Sweep, all: &[Series], path: &Path, x: X, y: Y) -> Result<()>
where
    X: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
    Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let page = SVGBackend::new(path, (900, 500)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .caption(sweep.title, TITLE_FONT)
        .margin(20)
        .x_label_area_size(45)
        .y_label_area_size(90)
        .build_cartesian_2d(x, y)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .label_style(FONT)
        .x_desc(sweep.x)
        .y_desc(sweep.y)
        .x_label_formatter(&number)
        .y_label_formatter(&number)
        .draw()?;
    for (series, colour) in all.iter().zip(COLOURS.iter().cycle()) {
        let style = colour.filled().stroke_width(2);
        chart
            .draw_series(LineSeries::new(series.points.clone(), style).point_size(3))?
            .label(&series.label)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    let corner = if sweep.name == "capacity" {
        SeriesLabelPosition::LowerLeft
    } else {
        SeriesLabelPosition::UpperLeft
    };
    chart
        .configure_series_labels()
        .position(corner)
        .background_style(WHITE.mix(0.85))
        .label_font(FONT)
        .draw()?;
    Ok(page.present()?)
}

/// `burst 8192 1048576 16 4096` as `burst, 1,048,576 × 16 B–4 KiB`. Another heap is named.
fn describe(workload: &str) -> Option<String> {
    let [kind, heap_mib, threads, least, most] = *workload.split(' ').collect::<Vec<_>>() else {
        return None;
    };
    let size = |bytes: &str| Some(ByteSize(bytes.parse().ok()?).to_string().replace(".0", ""));
    let sizes = match (least, most) {
        ("0", _) => "Vec".into(),
        _ if least == most => size(least)?,
        _ => format!("{}–{}", size(least)?, size(most)?),
    };
    let heap = match heap_mib {
        "8192" => String::new(),
        _ => format!(" in {heap_mib} MiB"),
    };
    Some(format!(
        "{kind}, {} × {sizes}{heap}",
        HumanCount(threads.parse().ok()?)
    ))
}

/// The timed workloads. The peers were recorded from C++, so warpheap's C++ figures come first.
fn peers(results: &Results, path: &Path) -> Result<()> {
    let from_cpp = timed_workloads().any(|workload| results.micros(CPP, workload).is_some());
    let (ours, our_label) = if from_cpp {
        (CPP, "warpheap")
    } else {
        (RUST, "warpheap, from Rust")
    };
    let measured = |workload: &&str| results.micros(ours, workload).is_some();
    let rows: Vec<&str> = timed_workloads().filter(measured).rev().collect();
    if rows.is_empty() {
        return Ok(());
    }
    let marks = |allocator: Option<&str>| -> Vec<(f64, f64)> {
        let time = |workload| results.micros(allocator.or(results.best_peer(workload))?, workload);
        rows.iter()
            .zip(0..)
            .filter_map(|(workload, row)| Some((time(workload)?, f64::from(row))))
            .collect()
    };
    let all = [
        (our_label, marks(Some(ours))),
        ("the best peer on that row", marks(None)),
        (
            "CUDA malloc, where it finished",
            marks(Some(CPP_CUDA_MALLOC)),
        ),
    ];

    let page = SVGBackend::new(path, (900, 190 + 26 * rows.len() as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    let times = span(all.iter().flat_map(|(_, marks)| marks).map(|mark| mark.0));
    let mut chart = ChartBuilder::on(&page)
        .caption("Time to allocate and free (less is better)", TITLE_FONT)
        .margin(20)
        .margin_left(320)
        .x_label_area_size(45)
        .build_cartesian_2d(times.clone().log_scale(), -0.7..rows.len() as f64 + 2.4)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .label_style(FONT)
        .x_desc("µs")
        .x_label_formatter(&number)
        .draw()?;
    let names = TextStyle::from(FONT).pos(Pos::new(HPos::Right, VPos::Center));
    for (workload, row) in rows.iter().zip(0..) {
        let (start, end) = ((times.start, f64::from(row)), (times.end, f64::from(row)));
        let (x, y) = chart.backend_coord(&start);
        page.draw_text(&describe(workload).unwrap_or_default(), &names, (x - 10, y))?;
        chart.draw_series([PathElement::new([start, end], GRID)])?;
    }
    // The smaller marks lie on top, so that none hides another.
    for (((label, marks), colour), radius) in all.into_iter().zip(COLOURS).zip([7, 6, 4]) {
        let circles = marks
            .into_iter()
            .map(|mark| Circle::new(mark, radius, colour.filled()));
        chart
            .draw_series(circles)?
            .label(label)
            .legend(move |(x, y)| Circle::new((x + 10, y), radius, colour.filled()));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperRight)
        .background_style(WHITE)
        .label_font(FONT)
        .draw()?;
    Ok(page.present()?)
}
