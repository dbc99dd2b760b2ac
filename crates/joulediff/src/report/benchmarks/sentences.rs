//! What was found of a suite, in words.

use crate::analysis::benchmarks::model::{
    Against, Benchmark, Comparison, Forest, Plan, Stability, SuiteAnalysis,
};
use crate::analysis::model::Verdict;
use crate::report::{Finding, plain, sentences, shortened};
use crate::store::{Cause, SampleMethod, THREADS, UNSEEDED_RANDOM};
use crate::words::{amount, count, listed, p_value, percent, rounded, signed_percent};

/// Of benchmarks that are named one by one.
const MOST_NAMED: usize = 4;
/// A width within this many of the noise floor's cannot be told from it.
const NEAR_THE_FLOOR: f64 = 2.0;
const SIGNIFICANT: f64 = 0.05;

pub(in crate::report) fn findings(analysis: &SuiteAnalysis) -> Vec<Finding> {
    let (twins, earlier): (Vec<_>, Vec<_>) = analysis.comparisons.iter().partition(|it| it.paired);
    let is_nop =
        |it: &&Comparison| analysis.variants.iter().any(|own| own.is_nop() && own.name == it.variant);
    let (nops, earlier): (Vec<_>, Vec<_>) = earlier.into_iter().partition(is_nop);
    let (nops, earlier) = if earlier.is_empty() { (earlier, nops) } else { (nops, earlier) };
    let drift: Vec<String> = nops.iter().filter_map(|it| it.outcome.change.map(signed_percent)).collect();
    let drift = drift.first().map(|_| ("machine", format!("the NOP loop changed by {}", drift.join(", "))));
    let mut against = analysis.against.as_ref().and_then(|it| changes(&it.result, &earlier));
    against
        .iter_mut()
        .zip(&analysis.against)
        .for_each(|(finding, it)| finding.reasons.extend(drift.iter().cloned().chain(stability_change(it))));
    [changes("the first project or revision", &twins), against, Some(stability(analysis))]
        .into_iter()
        .flatten()
        .map(Finding::made_plain)
        .collect()
}

fn stability(analysis: &SuiteAnalysis) -> Finding {
    let (ranked, threshold) = (analysis.ranked(), percent(analysis.method.threshold));
    let number = |verdict: fn(&Stability) -> Option<bool>| {
        ranked.iter().filter(|it| verdict(it.1) == Some(true)).count()
    };
    let (stable, pooled, all) =
        (number(|it| it.stable), number(|it| it.stable_pooled), count(ranked.len(), "benchmark"));
    let sentence = match ranked.iter().any(|it| it.1.stable.is_some()) {
        _ if ranked.is_empty() && analysis.suite.noise_floor.is_some() => {
            "Only NOP loops have figures.".to_owned()
        }
        _ if ranked.is_empty() => "No benchmark has a figure yet.".to_owned(),
        false => format!(
            "Stability takes a second iteration. Within the first, {pooled} of {all} stayed within {threshold}."
        ),
        true if pooled == stable => format!("Stable at {threshold}: {stable} of {all}."),
        true => {
            format!("Stable at {threshold}: {stable} of {all}, and {pooled} by their pooled samples alone.")
        }
    };
    let floor = analysis.suite.noise_floor.map(|it| {
        let by_iteration = it.iteration_rciw.map(|width| format!(", and {} by iteration", percent(width)));
        (
            "floor",
            format!(
                "a NOP loop has an RCIW of {} pooled{}",
                percent(it.rciw),
                by_iteration.unwrap_or_default()
            ),
        )
    });
    let blamed: Vec<String> = ranked
        .iter()
        .filter(|it| it.1.stable == Some(false))
        .flat_map(|it| {
            causes(it.0)
                .map(move |cause| format!("`{}`, by {}: {}", it.0.name, name_of(cause), cause.evidence))
        })
        .collect();
    let reasons = floor.into_iter().chain(up_to_most("unstable", blamed)).chain(correlation(analysis));
    Finding {
        class: if stable == ranked.len() && stable > 0 { "less" } else { "level" },
        sentence,
        reasons: reasons.chain(analysis.suite.forest.as_ref().map(forest)).collect(),
    }
}

fn up_to_most(label: &'static str, mut lines: Vec<String>) -> impl Iterator<Item = (&'static str, String)> {
    if lines.len() > MOST_NAMED {
        let more = lines.drain(MOST_NAMED - 1..).count();
        lines.push(format!("and {more} more, which the tables have"));
    }
    std::iter::once(label).chain(std::iter::repeat("")).zip(lines)
}

pub(super) fn causes(benchmark: &Benchmark) -> impl Iterator<Item = &Cause> {
    benchmark.code.iter().flat_map(|code| &code.causes)
}

pub(super) fn name_of(cause: &Cause) -> &str {
    match &*cause.code {
        UNSEEDED_RANDOM => "unseeded random input",
        THREADS => "threads",
        other => other,
    }
}

/// In a few words: stable or not, and why not.
pub(super) fn verdict(analysis: &SuiteAnalysis, benchmark: &Benchmark) -> String {
    let Some(stability) = &benchmark.stability else {
        return if benchmark.excluded_runs > 0 { "failed" } else { "not run" }.to_owned();
    };
    let floor =
        analysis.suite.noise_floor.filter(|_| !benchmark.is_nop()).map(|it| it.width() * NEAR_THE_FLOOR);
    let mut why: Vec<&str> = causes(benchmark).map(name_of).collect();
    why.extend(stability.outlier.filter(|it| it.now).map(|_| "an outlier"));
    match stability.stable {
        None => String::new(),
        Some(true) => "stable".to_owned(),
        Some(false) => match (stability.width() <= floor, why.is_empty()) {
            (false, true) => "unstable".to_owned(),
            (false, false) => format!("unstable: {}", why.join(", ")),
            (true, true) => "unstable, like the NOP loop".to_owned(),
            (true, false) => format!("unstable, like the NOP loop; {}", why.join(", ")),
        },
    }
}

pub(super) fn plan(Plan { iterations, samples, time_s }: Plan) -> String {
    format!(
        "{iterations} × {samples} in {}",
        rounded(std::time::Duration::try_from_secs_f64(time_s).unwrap_or_default())
    )
}

fn correlation(analysis: &SuiteAnalysis) -> Option<(&'static str, String)> {
    let all = Some(&analysis.suite.correlations).filter(|all| !all.is_empty())?;
    let clear: Vec<String> = all
        .iter()
        .filter(|it| it.holm_p < SIGNIFICANT)
        .map(|it| format!("{} ({:+.2})", it.feature, it.rho))
        .collect();
    Some((
        "features",
        match clear.is_empty() {
            true => format!("none of {} goes with the RCIW by more than chance would give", all.len()),
            false => format!("by Spearman's rho, the RCIW goes with {}", listed(clear)),
        },
    ))
}

pub(in crate::report) fn forest(Forest { r2, importances, withheld, .. }: &Forest) -> (&'static str, String) {
    let fit = r2.map(|r2| format!(" (cross-validated R² {r2:.2})")).unwrap_or_default();
    let leaders =
        importances.iter().flatten().take(3).map(|it| format!("{} {}", it.feature, percent(it.importance)));
    (
        "forest",
        match withheld {
            Some(why) => format!("no importances, since {why}{fit}"),
            None => format!("{} of the importance{fit}", listed(leaders)),
        },
    )
}

fn changes(baseline: &str, comparisons: &[&Comparison]) -> Option<Finding> {
    comparisons.first()?;
    let with = |verdict| comparisons.iter().filter(move |it| it.outcome.verdict == verdict);
    let words = [
        (Verdict::More, "more"),
        (Verdict::Less, "less"),
        (Verdict::Same, "the same"),
        (Verdict::Undecided, "undecided"),
    ];
    let tally: Vec<String> = words
        .iter()
        .map(|it| (with(it.0).count(), it.1))
        .filter(|it| it.0 > 0)
        .map(|it| format!("{} {}", it.0, it.1))
        .collect();
    let lines = |verdict| {
        let mut all: Vec<_> =
            with(verdict).filter_map(|it| Some((*it, it.outcome.change?, it.outcome.interval?))).collect();
        all.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        let line = |(it, change, [low, high]): (&Comparison, _, [f64; 2])| {
            format!(
                "`{}` {} (95%: {} to {}){}",
                it.variant,
                signed_percent(change),
                signed_percent(low),
                signed_percent(high),
                leading_function(it).map(|words| format!("; {words}")).unwrap_or_default()
            )
        };
        all.into_iter().map(line).collect()
    };
    Some(Finding {
        class: words[..2].iter().find(|it| with(it.0).next().is_some()).map_or("level", |it| it.1),
        sentence: format!("Energy against {baseline}: {}.", tally.join(", ")),
        reasons: up_to_most("more", lines(Verdict::More))
            .chain(up_to_most("less", lines(Verdict::Less)))
            .collect(),
    })
}

/// The function whose instructions moved most in the way that energy did.
fn leading_function(comparison: &Comparison) -> Option<String> {
    let (first, change) = comparison.functions.first().zip(comparison.outcome.change)?;
    let (amount, word) =
        (amount(first.delta_instructions.abs()), if change > 0.0 { "more" } else { "fewer" });
    (first.delta_instructions * change > 0.0)
        .then(|| format!("`{}` runs {amount} {word} instructions a call", shortened(&first.name, 120)))
}

fn stability_change(
    Against { stability, only_there, only_here, .. }: &Against,
) -> Vec<(&'static str, String)> {
    let change = stability.first().map(|it| {
        let direction = match it.wilcoxon_p.filter(|&p| p < SIGNIFICANT) {
            None => "no change is shown",
            Some(_) if it.a12 > 0.5 => "worse",
            Some(_) => "better",
        };
        let p = it.wilcoxon_p.map_or("-".to_owned(), p_value);
        let (there, here, pairs) =
            (percent(it.median_there), percent(it.median_here), count(it.pairs, "benchmark"));
        (
            "stability",
            format!(
                "{direction}; the median RCIW of {pairs} went from {there} to {here} (p {p}; A12 {:.2}, {})",
                it.a12, it.magnitude
            ),
        )
    });
    let only = [("gone", only_there), ("new", only_here)].into_iter().filter(|it| !it.1.is_empty());
    change
        .into_iter()
        .chain(only.map(|(label, names)| (label, listed(names.iter().map(|it| format!("`{it}`"))))))
        .collect()
}

/// Where the joules come from.
pub(in crate::report) fn basis(analysis: &SuiteAnalysis) -> Vec<String> {
    let SuiteAnalysis { meter, idle, variants, method, .. } = analysis;
    let own = || variants.iter().filter(|it| !it.is_nop() && it.method.is_some());
    let methods = match (own().filter(|it| it.method != Some(SampleMethod::Plugin)).count(), own().count()) {
        (_, 0) => None,
        (0, _) => Some("The plugin timed each sample, so each has an energy of its own.".to_owned()),
        (without, all) => Some(format!(
            "For {} without the plugin, energy is mean power × time per call: within a process, only time varies.",
            if without == all {
                "benchmarks".to_owned()
            } else {
                format!("the {}", count(without, "benchmark"))
            }
        )),
    };
    let above = method.above_idle.then(|| "Energies are above idle.".to_owned());
    sentences::source(meter, false, *idle)
        .into_iter()
        .chain(methods)
        .chain(above)
        .chain(crate::report::nodes::sentence(&analysis.nodes))
        .map(|it| plain(&it))
        .collect()
}
