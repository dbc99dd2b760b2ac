//! Tables of the classical statistics.

use std::collections::HashMap;

use super::{Builder, Table, change, provenance, range};
use crate::analysis::model::{Analysis, PValues, Pair, Statistic, Statistics, Verdict};
use crate::words::{p_value, precise};

/// A larger matrix would not be read.
const WIDEST_MATRIX: usize = 24;
const MOST_OUTLIERS: usize = 100;

fn coefficient(value: f64) -> String {
    format!("{value:.3}")
}

impl<T> Builder<T> {
    fn p_values(self, p: impl Fn(&T) -> PValues) -> Self {
        self.figures("Welch p", |it| p(it).welch_p.map(p_value))
            .figures("Mann-Whitney p", |it| p(it).mann_whitney_p.map(p_value))
            .figures("paired t p", |it| p(it).paired_t_p.map(p_value))
            .figures("Wilcoxon p", |it| p(it).wilcoxon_p.map(p_value))
    }

    fn statistic(self, name: &str, statistic: impl Fn(&T) -> Option<Statistic>) -> Self {
        self.figures(&format!("{name} (p)"), |it| {
            statistic(it).map(|it| format!("{} ({})", coefficient(it.statistic), p_value(it.p)))
        })
    }
}

pub(in crate::report) fn tests(analysis: &Analysis) -> Option<Table> {
    let overall = analysis.tests.kruskal_wallis.map(|it| {
        format!(
            ". Kruskal-Wallis over all variants: H = {}, p = {}",
            coefficient(it.statistic),
            p_value(it.p)
        )
    });
    let baseline = &analysis.variants[analysis.baseline].name;
    Builder::new(&analysis.comparisons)
        .text("variant", |it| it.variant.clone())
        .p_values(|it| it.tests.p)
        .figures("Cohen's d", |it| it.tests.cohens_d.map(coefficient))
        .figures("Cliff's delta", |it| it.tests.cliffs_delta.map(coefficient))
        .figures("A12", |it| it.tests.vargha_delaney_a12.map(coefficient))
        .finish(format!(
            "Two-sided tests against {baseline}, not corrected for their number ({}){}",
            provenance(analysis),
            overall.unwrap_or_default()
        ))
}

/// With two variants the one pair is the comparison.
pub(in crate::report) fn pairs(analysis: &Analysis) -> Option<Table> {
    Builder::new(analysis.pairs.as_ref().filter(|pairs| pairs.len() > 1)?)
        .text("variant", |it| it.variant.clone())
        .text("against", |it| it.baseline.clone())
        .outcome(|it| it.outcome)
        .p_values(|it| it.holm)
        .finish(format!(
            "All pairs, with Bonferroni's intervals and Holm's p-values ({})",
            provenance(analysis)
        ))
}

/// Each variant against those before it.
pub(in crate::report) fn matrix(analysis: &Analysis) -> Option<Table> {
    let pairs = analysis.pairs.as_ref().filter(|_| (3..=WIDEST_MATRIX).contains(&analysis.variants.len()))?;
    let by_names: HashMap<(&str, &str), &Pair> =
        pairs.iter().map(|it| ((&*it.variant, &*it.baseline), it)).collect();
    let rows = (1..).zip(analysis.comparisons.iter().map(|it| &*it.variant)).collect::<Vec<(usize, &str)>>();
    let mut table = Builder::new(rows.clone()).text("variant", |(number, name)| format!("{number}. {name}"));
    for (number, against) in [(0, &*analysis.variants[analysis.baseline].name)].into_iter().chain(rows) {
        let cell = |&(_, name): &(usize, &str)| {
            let outcome = by_names.get(&(name, against))?.outcome;
            let shown = change(outcome.change?);
            Some(if outcome.verdict == Verdict::Undecided { format!("({shown})") } else { shown })
        };
        table = table.figures(&if number == 0 { "baseline".to_owned() } else { format!("{number}.") }, cell);
    }
    table.finish(format!("Each row against each column; in brackets if undecided ({})", provenance(analysis)))
}

fn by_variant(analysis: &Analysis) -> Builder<(&str, &Statistics)> {
    let rows = analysis.variants.iter().filter_map(|it| Some((&*it.name, it.statistics.as_ref()?)));
    Builder::new(rows).text("variant", |it| it.0.to_owned())
}

pub(in crate::report) fn shapes(analysis: &Analysis) -> Option<Table> {
    by_variant(analysis)
        .statistic("Shapiro-Wilk W", |it| it.1.shapiro_wilk)
        .statistic("D'Agostino K²", |it| it.1.dagostino_pearson)
        .statistic("Pearson, time", |it| it.1.pearson_with_time)
        .statistic("Spearman, time", |it| it.1.spearman_with_time)
        .statistic("Spearman, order", |it| it.1.spearman_with_order)
        .finish(format!(
            "Normality of energy, and its correlation with a run's time and order ({})",
            provenance(analysis)
        ))
}

pub(in crate::report) fn stability(analysis: &Analysis) -> Option<Table> {
    let (joules, share) = (|value| precise(value, "J"), |value: f64| format!("{:.2}%", value * 100.0));
    let unit = analysis.method.work_unit.as_deref().unwrap_or("run");
    by_variant(analysis)
        .figures("median", |it| it.1.harrell_davis_median_j.map(joules))
        .figures("95% interval", |it| range(it.1.median_interval_j, joules))
        .figures("quartiles", |it| range(it.1.harrell_davis_quartiles_j, joules))
        .figures("RCIW", |it| it.1.rciw.map(share))
        .figures("RMAD", |it| it.1.rmad.map(share))
        .finish(format!(
            "Harrell-Davis quantiles of energy{} per {unit}, with Maritz-Jarrett intervals ({})",
            super::above_idle(analysis),
            provenance(analysis)
        ))
}

pub(in crate::report) fn outliers(analysis: &Analysis) -> Option<Table> {
    let all =
        || analysis.variants.iter().flat_map(|variant| variant.outliers.iter().map(move |it| (variant, it)));
    let cut = Some(all().count())
        .filter(|&count| count > MOST_OUTLIERS)
        .map(|count| format!("; the first {MOST_OUTLIERS} of {count}"));
    Builder::new(all().take(MOST_OUTLIERS))
        .text("variant", |it| it.0.name.clone())
        .text("run", |it| it.1.run.clone())
        .figures("energy", |it| Some(precise(it.1.energy_j, "J")))
        .figures("from the median", |it| it.1.from_median.map(change))
        .finish(format!(
            "Outliers, beyond 1.5 interquartile ranges. They count in every figure{}",
            cut.unwrap_or_default()
        ))
}
