//! The tables of a result of `bench`.

use super::sentences;
use crate::analysis::benchmarks::INSTRUCTIONS;
use crate::analysis::benchmarks::model::{Benchmark, Cell, Stability, SuiteAnalysis};
use crate::report::tables::{Builder, Table, change, range};
use crate::store::{Kind, SampleMethod};
use crate::words::{brief, listed_up_to, p_value, percent, precise};

/// The rest are in the JSON, and in `export`.
const MOST_CORRELATIONS: usize = 15;
const MOST_FEATURES: usize = 8;
/// The study gathers smaller importances as "other".
const LEAST_IMPORTANCE: f64 = 0.01;

pub(super) fn all(analysis: &SuiteAnalysis) -> Vec<Table> {
    let tables = [
        comparisons,
        stability_changes,
        |it: &SuiteAnalysis| crate::report::nodes::overview(&it.nodes),
        overview,
        details,
        spreads,
        grid,
        fences,
        causes,
        correlations,
        importances,
        failures,
    ];
    tables.into_iter().filter_map(|table| table(analysis)).collect()
}

fn provenance(SuiteAnalysis { meter, method, .. }: &SuiteAnalysis) -> String {
    format!(
        "{}, channel {}{}",
        meter.kind.word(),
        meter.channel,
        if method.above_idle { ", above idle" } else { "" }
    )
}

fn of_stability(figure: fn(&Stability) -> Option<String>) -> impl Fn(&&Benchmark) -> Option<String> {
    move |it| figure(it.stability.as_ref()?)
}

pub(in crate::report) fn overview(analysis: &SuiteAnalysis) -> Option<Table> {
    let energy = match analysis.meter.kind {
        Kind::Measured => "energy".to_owned(),
        other => format!("{} energy", other.word()),
    };
    let plan = |it: &Stability| it.stable.filter(|stable| !stable).and(it.cheapest_plan).map(sentences::plan);
    Builder::new(&analysis.variants)
        .text("benchmark", |it| it.name.clone())
        .figures(&energy, of_stability(|it| Some(brief(it.median_j, "J"))))
        .figures("time", |it| Some(brief(it.time_s?.median, "s")))
        .figures(INSTRUCTIONS, |it| it.instructions().map(|count| format!("{count:.0}")))
        .figures("RCIW", of_stability(|it| it.rciw.map(percent)))
        .figures("by iteration", of_stability(|it| it.iteration_rciw.map(percent)))
        .figures("would take", of_stability(plan))
        .text("verdict", |it| sentences::verdict(analysis, it))
        .finish(format!(
            "Medians per call ({}), the RCIW of pooled samples and of iterations, and the iterations × samples that would \
             bring both within {}",
            provenance(analysis),
            percent(analysis.method.threshold)
        ))
}

fn measured(analysis: &SuiteAnalysis) -> Builder<&Benchmark> {
    Builder::new(analysis.variants.iter().filter(|it| it.stability.is_some()))
        .text("benchmark", |it| it.name.clone())
}

pub(in crate::report) fn details(analysis: &SuiteAnalysis) -> Option<Table> {
    let method = |it: &&Benchmark| {
        let source = match it.method {
            Some(SampleMethod::Plugin) => "each sample",
            Some(SampleMethod::MeanPower) => "mean power × time",
            Some(SampleMethod::Whole) | None => "all calls together",
        };
        format!("{source}, {}", if it.flat == Some(true) { "flat" } else { "linear" })
    };
    measured(analysis)
        .figures("Harrell-Davis median", of_stability(|it| Some(precise(it.median_j, "J"))))
        .figures("95% interval by iteration", of_stability(|it| range(it.interval_j, |it| brief(it, "J"))))
        .figures("power", |it| Some(brief(it.power_w?, "W")))
        .figures("iterations", |it| Some(it.runs.to_string()))
        .figures("samples", |it| Some(it.samples.to_string()))
        .figures("each", |it| Some(brief(it.sample_time_s?, "s")))
        .text("energy from", method)
        .finish(format!("Energy per call ({})", provenance(analysis)))
}

pub(in crate::report) fn spreads(analysis: &SuiteAnalysis) -> Option<Table> {
    let outlier = |it: &&Benchmark| match it.stability.as_ref().and_then(|it| it.outlier) {
        Some(it) if it.in_every_cell => "at every effort",
        Some(it) if it.now => "with all its samples",
        Some(it) if it.in_any_cell => "at some efforts",
        _ => "",
    };
    measured(analysis)
        .figures("rank", of_stability(|it| it.rank.map(|rank| rank.to_string())))
        .figures("RMAD", of_stability(|it| it.rmad.map(percent)))
        .figures("first samples differ", of_stability(|it| it.first_sample_difference.map(percent)))
        .figures("outlying samples", of_stability(|it| Some(it.outlier_samples.to_string())))
        .figures("normality p", of_stability(|it| it.normality_p.map(p_value)))
        .figures("cheapest stable plan", of_stability(|it| it.cheapest_plan.map(sentences::plan)))
        .text("RCIW is an outlier", |it| outlier(it).to_owned())
        .finish("Spread. Rank 1 is the most stable, outliers lie 1.5 IQR beyond a quartile, and plans are projections")
}

fn cells(analysis: &SuiteAnalysis, cell: impl Fn(&Cell) -> Option<String>) -> Builder<usize> {
    let suite = &analysis.suite;
    let rows = Builder::new(suite.iterations.clone()).text("iterations", usize::to_string);
    suite.samples.iter().fold(rows, |table, &samples| {
        table.figures(&format!("× {samples}"), |&row| {
            cell(suite.cells.iter().find(|it| (it.iterations, it.samples) == (row, samples))?)
        })
    })
}

pub(in crate::report) fn grid(analysis: &SuiteAnalysis) -> Option<Table> {
    cells(analysis, |it| Some(format!("{} ({})", percent(it.median), it.stable))).finish(format!(
        "The median pooled RCIW from the first iterations × samples, and how many benchmarks are within {}",
        percent(analysis.method.threshold)
    ))
}

pub(in crate::report) fn fences(analysis: &SuiteAnalysis) -> Option<Table> {
    cells(analysis, |it| Some(format!("{} ({})", percent(it.fence?), it.outliers?)))
        .finish("The pooled RCIW beyond which a benchmark is an outlier (Q3 + 1.5 IQR), and how many are")
}

pub(in crate::report) fn causes(analysis: &SuiteAnalysis) -> Option<Table> {
    let all =
        analysis.ranked().into_iter().flat_map(|it| sentences::causes(it.0).map(move |cause| (it, cause)));
    Builder::new(all)
        .text("benchmark", |it| it.0.0.name.clone())
        .figures("wider RCIW", |it| it.0.1.width().map(percent))
        .text("cause", |it| sentences::name_of(it.1).to_owned())
        .text("evidence", |it| it.1.evidence.clone())
        .finish("Known causes of instability in the code that ran, least stable first")
}

pub(in crate::report) fn correlations(analysis: &SuiteAnalysis) -> Option<Table> {
    let all = &analysis.suite.correlations;
    Builder::new(
        all.iter()
            .enumerate()
            .filter(|it| it.0 < MOST_CORRELATIONS || it.1.feature == INSTRUCTIONS)
            .map(|it| it.1),
    )
    .text("feature", |it| it.feature.clone())
    .figures("rho", |it| Some(format!("{:+.2}", it.rho)))
    .figures("p", |it| Some(p_value(it.p)))
    .figures("Holm's p", |it| Some(p_value(it.holm_p)))
    .finish(format!(
        "Spearman's correlation with the pooled RCIW over {} benchmarks; the strongest of {}",
        all.first()?.benchmarks,
        all.len()
    ))
}

/// Those worth a line each, and then all others as one.
pub(in crate::report) fn main_importances(analysis: &SuiteAnalysis) -> Option<Vec<(&str, f64)>> {
    let all = analysis.suite.forest.as_ref()?.importances.as_ref()?;
    let (main, rest) = all.split_at(all.partition_point(|it| it.importance >= LEAST_IMPORTANCE));
    let other = rest.first().map(|_| ("all others", rest.iter().map(|it| it.importance).sum()));
    Some(main.iter().map(|it| (&*it.feature, it.importance)).chain(other).collect())
}

pub(in crate::report) fn importances(analysis: &SuiteAnalysis) -> Option<Table> {
    Builder::new(main_importances(analysis)?)
        .text("feature", |it| it.0.to_owned())
        .figures("importance", |it| Some(percent(it.1)))
        .finish(format!(
            "Random-forest importances for the pooled RCIW (cross-validated R² {:.2})",
            analysis.suite.forest.as_ref()?.r2?
        ))
}

pub(in crate::report) fn features(analysis: &SuiteAnalysis) -> Option<Table> {
    let commonest = |it: &Benchmark, is_module: bool| {
        let all = it.code.iter().flat_map(|code| code.features.iter().flatten());
        let mut own: Vec<_> = all.filter(|it| it.0.contains("::") == is_module).collect();
        own.sort_by_key(|it| std::cmp::Reverse(*it.1));
        listed_up_to(
            MOST_FEATURES,
            own.into_iter().map(|(name, count)| format!("{} {count}", name.trim_start_matches("std::"))),
        )
    };
    measured(analysis)
        .text("language", |it| commonest(it, false))
        .text("standard library", |it| commonest(it, true))
        .finish("The commonest features of the code that ran: its places in the source, and functions of each module")
}

pub(in crate::report) fn comparisons(analysis: &SuiteAnalysis) -> Option<Table> {
    let has_both = analysis.against.is_some() && analysis.comparisons.iter().any(|it| it.paired);
    Builder::new(&analysis.comparisons)
        .text("benchmark", |it| it.variant.clone())
        .figures(INSTRUCTIONS, |it| it.instructions_change.map(change))
        .outcome(|it| it.outcome)
        .text("against", |it| if has_both { it.baseline.clone() } else { String::new() })
        .finish(format!(
            "Change in energy per call ({}), with intervals that all hold together",
            provenance(analysis)
        ))
}

pub(in crate::report) fn stability_changes(analysis: &SuiteAnalysis) -> Option<Table> {
    let against = analysis.against.as_ref()?;
    let words = |measure| match measure {
        "rciw" => "pooled RCIW of each benchmark",
        "iteration_rciw" => "RCIW by iteration of each benchmark",
        _ => "each cell of each grid, as in the study; cells share samples, so this p is too small",
    };
    Builder::new(&against.stability)
        .text("pairs of", |it| words(it.measure).to_owned())
        .figures("pairs", |it| Some(it.pairs.to_string()))
        .figures("median before", |it| Some(percent(it.median_there)))
        .figures("median now", |it| Some(percent(it.median_here)))
        .figures("signed-rank p", |it| it.wilcoxon_p.map(p_value))
        .figures("A12", |it| Some(format!("{:.2}", it.a12)))
        .text("effect", |it| it.magnitude.to_owned())
        .finish(format!(
            "Stability against {}, at equal effort. An A12 above 0.5 is less stable now",
            against.result
        ))
}

fn failures(analysis: &SuiteAnalysis) -> Option<Table> {
    Builder::new(&analysis.failures)
        .text("name", |it| it.name.clone())
        .text("what happened", |it| it.detail.clone())
        .text("output", |it| super::gist(it).into_iter().take(2).collect::<Vec<_>>().join(" "))
        .finish("What gave no figures")
}
