//! Reasons to doubt a verdict that the figures themselves give: drift, outliers, variants that were not interleaved,
//! and channels that disagree. Each is one warning, however many variants it concerns.

use joulediff_stats::{Quantiles, Summary, cliffs_delta, mann_whitney_p};

use super::model::{Analysis, Outcome, Sample, Variant};
use crate::store::Warning;
use crate::words::{count, date, listed, signed_percent};

/// Drift is told if its test gives less than this, shared among the variants.
const DRIFT_P: f64 = 0.01;
/// Spearman's p-value is too rough for fewer runs.
const FEWEST_FOR_DRIFT: usize = 9;
/// Every outlier is flagged, and one that is far out and this far from the median is warned of.
const FAR: f64 = 0.05;
/// Beyond this Cliff's delta between two variants' starts, nine in ten pairs of runs came in one order.
const MOSTLY_APART: f64 = 0.8;

pub(super) fn all(analysis: &Analysis) -> impl Iterator<Item = Warning> {
    [not_interleaved(analysis), channels_disagree(analysis), drift(analysis), outliers(analysis)]
        .into_iter()
        .flatten()
}

fn not_interleaved(analysis: &Analysis) -> Option<Warning> {
    let baseline = &analysis.variants[analysis.baseline];
    let starts = |variant: &Variant| -> Vec<f64> {
        variant.samples.iter().filter_map(|sample| Some(sample.started_ms? as f64)).collect()
    };
    let is_apart = |variant: &&Variant| {
        let (theirs, ours) = (starts(baseline), starts(variant));
        let (Some([a, b]), Some([c, d])) = (baseline.recorded_ms, variant.recorded_ms) else { return false };
        let leans = cliffs_delta(&theirs, &ours).is_some_and(|delta| delta.abs() > MOSTLY_APART);
        b <= c || d <= a || leans && mann_whitney_p(&theirs, &ours).is_some_and(|p| p < 0.001)
    };
    let others = analysis.compared().map(|(index, _)| &analysis.variants[index]);
    let mut apart: Vec<&Variant> = others.filter(|_| analysis.method.imported).filter(is_apart).collect();
    apart.first()?;
    apart.insert(0, baseline);
    let span = |it: &&Variant| {
        it.recorded_ms.map(|[from, to]| format!("`{}` from {} to {}", it.name, date(from), date(to)))
    };
    let message = format!(
        "The variants were not interleaved: {}. Whatever else changed in between is in the difference.",
        listed(apart.iter().filter_map(span))
    );
    Some(
        Warning::new("not-interleaved", message)
            .with_help("record them in shuffled turns, as joulediff does"),
    )
}

/// Whether two channels would lead a reader to different conclusions, by more than noise.
pub(super) fn disagree(one: Outcome, other: Outcome) -> bool {
    let are_apart = one.interval.zip(other.interval).is_some_and(|([a, b], [c, d])| b < c || d < a);
    one.verdict != other.verdict && (one.verdict.differs() || other.verdict.differs()) && are_apart
}

fn channels_disagree(analysis: &Analysis) -> Option<Warning> {
    let cases = analysis.comparisons.iter().filter_map(|comparison| {
        let mut others = comparison.channels.iter().filter(|channel| channel.disagrees);
        let (other, own) = (others.next()?, signed_percent(comparison.outcome.change?));
        let more = Some(others.count())
            .filter(|&more| more > 0)
            .map(|more| format!(" (and {} too)", count(more, "other channel")));
        let there = signed_percent(other.outcome.change?);
        Some(format!(
            "`{}` is at {own} here but {there} on {}{}",
            comparison.variant,
            other.name,
            more.unwrap_or_default()
        ))
    });
    let cases = Some(listed(cases)).filter(|cases| !cases.is_empty())?;
    let message = format!("Channels disagree with {}: {cases}.", analysis.meter.channel);
    Some(
        Warning::new("channels-disagree", message)
            .with_help("name the channel with any figure that you quote; --channel chooses one"),
    )
}

/// Over several machines, it would only be their differences.
fn drift(Analysis { variants, method, nodes, .. }: &Analysis) -> Option<Warning> {
    let drifts = variants
        .iter()
        .filter(|it| it.samples.len() >= FEWEST_FOR_DRIFT && nodes.len() < 2)
        .filter_map(|variant| {
            let trend = variant.statistics.as_ref()?.spearman_with_order?;
            let (runs, third) = (&variant.samples, variant.samples.len() / 3);
            let median = |part: &[Sample]| {
                Some(Summary::of(&part.iter().map(|it| it.energy_j).collect::<Vec<_>>())?.median)
            };
            let change = median(&runs[runs.len() - third..])? / median(&runs[..third])? - 1.0;
            let is_real = trend.p < DRIFT_P / variants.len() as f64
                && change.is_finite()
                && change.abs() > method.margin;
            is_real.then(|| format!("`{}` by {}", variant.name, signed_percent(change)))
        });
    let drifts = Some(listed(drifts)).filter(|drifts| !drifts.is_empty())?;
    let effect = match method.is_paired {
        true => "What the variants share of it cancels within each round",
        false => "The interval takes the runs to be independent, and may be too narrow",
    };
    let message = format!("Energy drifted from the first third of the runs to the last: {drifts}. {effect}.");
    Some(
        Warning::new("drift", message)
            .with_help("look for heat, a filling disk or cache, or other work on the machine"),
    )
}

fn outliers(analysis: &Analysis) -> Option<Warning> {
    let mut far: Vec<(&str, &Sample, f64)> = Vec::new();
    for variant in analysis.variants.iter().filter(|variant| !variant.outliers.is_empty()) {
        let fences =
            Quantiles::of(&variant.samples.iter().map(|it| it.energy_j).collect::<Vec<_>>())?.fences(3.0);
        let beyond = variant.outliers.iter().filter(|it| !fences.contains(it.energy_j));
        far.extend(
            beyond.filter_map(|it| Some((&*variant.name, it, it.from_median.filter(|by| by.abs() > FAR)?))),
        );
    }
    far.sort_by(|a, b| b.2.abs().total_cmp(&a.2.abs()));
    let told = far.iter().map(|(variant, it, by)| {
        format!("run {} of `{variant}` by {}", it.run.trim_start_matches("run-"), signed_percent(*by))
    });
    let told = Some(listed(told)).filter(|told| !told.is_empty())?;
    Some(Warning::new(
        "outliers",
        format!("Outliers lie far from their variant's median: {told}. They count like any run."),
    ))
}
