//! A suite's stability: by benchmark, by effort, and against what its code does.

use super::COLOURS;
use super::svg::{BELOW, Canvas, LINE, Quantity, Rows, marker, plot_edges, rectangle};
use crate::analysis::benchmarks::model::{Benchmark, Stability, SuiteAnalysis};
use crate::words::{percent, signed_percent};

const MOST_ROWS: usize = 30;
const MOST_LINES: usize = 6;
const PLOT_HEIGHT: f64 = 240.0;
/// A width of zero has no place on a scale of ratios, and is drawn here.
const LEAST_PERCENT: f64 = 1e-4;

/// The least stable first, and then the NOP loops.
fn drawn(analysis: &SuiteAnalysis) -> Vec<(&Benchmark, &Stability)> {
    let nops =
        analysis.variants.iter().filter(|it| it.is_nop()).filter_map(|it| Some((it, it.stability.as_ref()?)));
    analysis.ranked().into_iter().take(MOST_ROWS).chain(nops.take(MOST_ROWS)).collect()
}

pub(in crate::report::page) fn only_least_stable(analysis: &SuiteAnalysis) -> String {
    let all = analysis.ranked().len();
    if all > MOST_ROWS { format!(" These are the {MOST_ROWS} least stable of {all}.") } else { String::new() }
}

fn labels(rows: &[(&Benchmark, &Stability)]) -> Vec<String> {
    rows.iter().map(|it| it.0.name.clone()).collect()
}

fn in_percent(share: f64) -> f64 {
    (share * 100.0).max(LEAST_PERCENT)
}

pub(in crate::report::page) fn widths(analysis: &SuiteAnalysis, width: f64) -> Option<String> {
    let (rows, threshold) = (drawn(analysis), in_percent(analysis.method.threshold));
    let both = |it: &Stability| [it.rciw, it.iteration_rciw];
    rows.iter().find_map(|it| it.1.width())?;
    let values = rows.iter().flat_map(|it| both(it.1)).flatten().map(in_percent).chain([threshold]);
    let mut chart = Rows::new(width, &labels(&rows), 18.0, &Quantity::ratios("RCIW", "%", values));
    let band = rectangle([chart.axis.pixels[0], chart.axis.at(threshold)], [0.0, chart.bottom]);
    chart.canvas.shape("margin", &band, Some("Stable"));
    let kinds = ["samples pooled", "by iteration"];
    for ((_, stability), y) in rows.iter().zip(chart.middles.clone()) {
        let places = both(stability).map(|it| it.map(|share| (share, chart.axis.at(in_percent(share)))));
        chart.canvas.line(
            "zero",
            places
                .iter()
                .flatten()
                .map(|it| (it.1, y))
                .chain(places.iter().all(Option::is_none).then_some((0.0, y))),
        );
        for (kind, (share, x)) in places.into_iter().enumerate().filter_map(|it| Some((it.0, it.1?))) {
            chart.canvas.shape(
                &format!("c{kind} solid"),
                &marker(kind, (x, y)),
                Some(&format!("{}: {}", kinds[kind], percent(share))),
            );
        }
    }
    let end = chart.canvas.legend(chart.bottom + BELOW, &kinds, |canvas, kind, at| {
        canvas.shape(&format!("c{kind} solid"), &marker(kind, at), None);
    });
    Some(chart.canvas.finish(end, "Each benchmark's relative confidence interval width"))
}

pub(in crate::report::page) fn iterations(analysis: &SuiteAnalysis, width: f64) -> Option<String> {
    let mut rows = drawn(analysis);
    rows.retain(|it| it.1.iterations_j.len() > 1 && it.1.median_j > 0.0);
    rows.first()?;
    let shares = |it: &Stability| {
        it.iterations_j.iter().map(|joules| joules / it.median_j - 1.0).take(100).collect::<Vec<_>>()
    };
    let values = rows.iter().flat_map(|it| shares(it.1)).map(|share| share * 100.0).chain([0.0]);
    let mut chart = Rows::new(
        width,
        &labels(&rows),
        18.0,
        &Quantity::new("From the benchmark's median", "%", values).padded(),
    );
    chart.zero_line();
    for ((_, stability), y) in rows.iter().zip(chart.middles.clone()) {
        for (index, share) in shares(stability).into_iter().enumerate() {
            let tip = format!("iteration {}: {}", index + 1, signed_percent(share));
            chart.canvas.shape("run c0 solid", &marker(0, (chart.axis.at(share * 100.0), y)), Some(&tip));
        }
    }
    Some(chart.finish("How far each iteration lies from its benchmark's median"))
}

pub(in crate::report::page) fn effort(analysis: &SuiteAnalysis, width: f64) -> Option<String> {
    let suite = Some(&analysis.suite).filter(|it| it.samples.len() > 1 && !it.cells.is_empty())?;
    let every = suite.iterations.len().div_ceil(MOST_LINES);
    let mut shown: Vec<usize> = suite.iterations.iter().rev().step_by(every).copied().collect();
    shown.reverse();
    let style = |line: usize| format!("c{}", line % COLOURS);
    let (mut canvas, names) = (
        Canvas::new(width),
        shown.iter().map(|&it| crate::words::count(it, "iteration")).collect::<Vec<_>>(),
    );
    let top =
        canvas.legend(0.0, &names.iter().map(String::as_str).collect::<Vec<_>>(), |canvas, line, at| {
            canvas.shape(&format!("{} solid", style(line)), &marker(line, at), None);
        });
    let (edges, bottom) = (plot_edges(width), top + PLOT_HEIGHT);
    let cells = || suite.cells.iter().filter(|it| shown.contains(&it.iterations));
    let counts = suite.samples.iter().map(|&it| it as f64).chain([0.0]);
    let x = Quantity::new("Samples in each", "count", counts).padded().along(edges, 70.0);
    let threshold = analysis.method.threshold * 100.0;
    let y = Quantity::new("Median RCIW", "%", cells().map(|it| it.median * 100.0).chain([0.0, threshold]))
        .padded()
        .along([bottom, top], 45.0);
    canvas.x_axis(&x, top, bottom);
    canvas.y_axis(&y, edges[0], edges[1]);
    canvas.shape("margin", &rectangle(edges, [y.at(threshold), bottom]), Some("Stable"));
    for (line, &iterations) in shown.iter().enumerate() {
        let points: Vec<_> = cells()
            .filter(|it| it.iterations == iterations)
            .map(|it| (it, (x.at(it.samples as f64), y.at(it.median * 100.0))))
            .collect();
        points
            .first()
            .into_iter()
            .for_each(|_| canvas.line(&format!("{} stroke", style(line)), points.iter().map(|it| it.1)));
        for (cell, at) in points {
            let tip = format!("{iterations} × {}: {}", cell.samples, percent(cell.median));
            canvas.shape(&format!("{} solid", style(line)), &marker(line, at), Some(&tip));
        }
    }
    Some(canvas.finish(bottom + BELOW, "The suite's median RCIW, by samples and iterations"))
}

pub(in crate::report::page) fn instructions(analysis: &SuiteAnalysis, width: f64) -> Option<String> {
    let point = |(it, stability): (&'_ Benchmark, &Stability)| {
        Some((it.instructions()?.max(1.0), in_percent(stability.rciw?)))
    };
    let points: Vec<_> = analysis.ranked().into_iter().filter_map(|it| Some((it.0, point(it)?))).collect();
    points.get(2)?;
    let (mut canvas, edges, top) = (Canvas::new(width), plot_edges(width), LINE / 2.0);
    let x =
        Quantity::ratios("Instructions per call", "count", points.iter().map(|it| it.1.0)).along(edges, 70.0);
    let y = Quantity::ratios("Pooled RCIW", "%", points.iter().map(|it| it.1.1))
        .along([top + PLOT_HEIGHT, top], 45.0);
    canvas.x_axis(&x, top, top + PLOT_HEIGHT);
    canvas.y_axis(&y, edges[0], edges[1]);
    for (benchmark, (instructions, rciw)) in points {
        let class = if benchmark.code.iter().all(|it| it.causes.is_empty()) {
            "run c0 solid"
        } else {
            "run c1 hollow"
        };
        canvas.shape(class, &marker(0, (x.at(instructions), y.at(rciw))), Some(&benchmark.name));
    }
    Some(canvas.finish(top + PLOT_HEIGHT + BELOW, "Each benchmark's RCIW against its instructions"))
}

pub(in crate::report::page) fn importances(shares: &[(&str, f64)], width: f64) -> Option<String> {
    let quantity =
        Quantity::new("Importance", "%", shares.iter().map(|it| it.1 * 100.0).chain([0.0])).padded();
    let mut chart =
        Rows::new(width, &shares.iter().map(|it| it.0.to_owned()).collect::<Vec<_>>(), 18.0, &quantity);
    for ((name, share), y) in shares.iter().zip(chart.middles.clone()) {
        let bar = rectangle([chart.axis.at(0.0), chart.axis.at(share * 100.0)], [y - 6.0, y + 6.0]);
        chart.canvas.shape("c0 bar", &bar, Some(&format!("{name}: {}", percent(*share))));
    }
    Some(chart.finish("The importance of each feature"))
}
