//! The runs themselves: their spread, and their order.

use joulediff_stats::{Quantiles, Summary};

use super::Subject;
use super::svg::{BELOW, Canvas, Quantity, Rows, marker, plot_edges, through};
use crate::analysis::model::Sample;
use crate::words::precise;

/// The points in one chart. Beyond it every nth run is drawn, which keeps the page small.
const MOST_POINTS: usize = 1_500;
/// A shape from fewer runs would be that of the smoothing.
const FEWEST_FOR_VIOLIN: usize = 4;
const ROW: f64 = 64.0;
const OUTLINE_POINTS: usize = 60;

impl<'a> Subject<'a> {
    fn samples(self) -> impl Iterator<Item = (usize, &'a [Sample])> {
        self.pictures
            .drawn
            .iter()
            .map(move |&variant| (variant, &self.analysis.variants[variant].samples[..]))
    }

    /// One run in this many is drawn as a point.
    pub(in crate::report::page) fn thinning(self) -> usize {
        self.samples().map(|it| it.1.len()).sum::<usize>().div_ceil(MOST_POINTS).max(1)
    }

    fn energies(self) -> Option<Quantity> {
        let mut all = self.samples().flat_map(|it| it.1).map(|sample| sample.energy_j).peekable();
        all.peek()?;
        Some(Quantity::new(self.energy_per_unit(), "J", all).padded())
    }

    fn point(self, canvas: &mut Canvas, variant: usize, shape: usize, sample: &Sample, at: (f64, f64)) {
        let (class, remark) = if sample.is_outlier { ("hollow", ", an outlier") } else { ("solid", "") };
        let tip = format!(
            "{}: {}{remark}",
            crate::report::shortened(&sample.run, 40),
            precise(sample.energy_j, "J")
        );
        canvas.shape(&format!("run {} {class}", self.colour(variant)), &marker(shape, at), Some(&tip));
    }
}

pub(in crate::report::page) fn violins(subject: Subject, width: f64) -> Option<String> {
    let labels: Vec<String> =
        subject.samples().map(|(variant, _)| subject.analysis.variants[variant].name.clone()).collect();
    let (mut chart, thinning) = (Rows::new(width, &labels, ROW, &subject.energies()?), subject.thinning());
    for ((variant, samples), y) in subject.samples().zip(chart.middles.clone()) {
        let values: Vec<f64> = samples.iter().map(|sample| sample.energy_j).collect();
        if let Some(outline) = kernel_density(&values) {
            let side = |sign: f64| {
                outline.iter().map(move |&(value, height)| (value, y + sign * height * ROW * 0.44))
            };
            let around = side(-1.0).chain(side(1.0).rev()).map(|(value, y)| (chart.axis.at(value), y));
            chart.canvas.shape(
                &format!("violin {} wash", subject.colour(variant)),
                &(through(around) + "z"),
                None,
            );
        }
        for (index, sample) in samples.iter().enumerate().step_by(thinning) {
            // Steps of the golden ratio spread the points evenly, and the same way every time.
            let jitter = ((index / thinning) as f64 * 0.618 + 0.5).fract() - 0.5;
            let at = (chart.axis.at(sample.energy_j), y + jitter * ROW * 0.45);
            subject.point(&mut chart.canvas, variant, 0, sample, at);
        }
        if let Some(x) = Summary::of(&values).map(|it| chart.axis.at(it.median)) {
            chart.canvas.line("whiskers", [(x, y - ROW * 0.36), (x, y + ROW * 0.36)]);
        }
    }
    Some(chart.finish("The spread of each variant's energy, with its runs as points"))
}

/// Values from the least to the greatest, each with a density of at most 1. The kernel is normal, with Silverman's
/// bandwidth.
fn kernel_density(values: &[f64]) -> Option<Vec<(f64, f64)>> {
    let sd = Summary::of(values).filter(|it| it.count >= FEWEST_FOR_VIOLIN)?.sd.filter(|&sd| sd > 0.0)?;
    let sample = Quantiles::of(values)?;
    let (low, high) = (sample.linear(0.0)?, sample.linear(1.0)?);
    let step = (high - low) / OUTLINE_POINTS as f64;
    let spread = sd.min((sample.linear(0.75)? - sample.linear(0.25)?) / 1.34);
    let bandwidth = (0.9 * spread * (values.len() as f64).powf(-0.2)).max(step);
    let density =
        |at: f64| values.iter().map(|value| (-((value - at) / bandwidth).powi(2) / 2.0).exp()).sum::<f64>();
    let outline: Vec<(f64, f64)> =
        (0..=OUTLINE_POINTS).map(|it| low + it as f64 * step).map(|at| (at, density(at))).collect();
    let peak = outline.iter().map(|it| it.1).fold(f64::MIN_POSITIVE, f64::max);
    Some(outline.into_iter().map(|(at, density)| (at, density / peak)).collect())
}

pub(in crate::report::page) fn run_order(subject: Subject, width: f64) -> Option<String> {
    let mut order: Vec<(i64, i64)> =
        subject.samples().flat_map(|it| it.1).map(|sample| sample.order).collect();
    order.sort_unstable();
    // Without dates, only the order within each variant is known.
    let is_known = subject.samples().flat_map(|it| it.1).all(|sample| sample.started_ms.is_some());
    let place = |index: usize, sample: &Sample| {
        1.0 + if is_known { order.partition_point(|it| *it < sample.order) } else { index } as f64
    };
    let last = if is_known { order.len() } else { subject.samples().map(|it| it.1.len()).max()? };

    let (mut canvas, variants) = (Canvas::new(width), &subject.analysis.variants);
    let labels: Vec<&str> = subject.samples().map(|(variant, _)| &*variants[variant].name).collect();
    let top = canvas.legend(0.0, &labels, |canvas, index, at| {
        canvas.shape(
            &format!("{} solid", subject.colour(subject.pictures.drawn[index])),
            &marker(index, at),
            None,
        );
    });
    let (edges, bottom) = (plot_edges(width), top + 240.0);
    let name = if is_known { "Place in the order run" } else { "Place within its variant" };
    let x = Quantity::new(name, "count", [0.5, last as f64 + 0.5]).along(edges, 70.0);
    let y = subject.energies()?.along([bottom, top], 45.0);
    canvas.x_axis(&x, top, bottom);
    canvas.y_axis(&y, edges[0], edges[1]);
    for (shape, (variant, samples)) in subject.samples().enumerate() {
        for (index, sample) in samples.iter().enumerate().step_by(subject.thinning()) {
            subject.point(
                &mut canvas,
                variant,
                shape,
                sample,
                (x.at(place(index, sample)), y.at(sample.energy_j)),
            );
        }
    }
    Some(canvas.finish(bottom + BELOW, "Each run's energy, in the order run"))
}
